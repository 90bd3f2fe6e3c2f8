"""`bayesreg compare`."""

import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import bayesreg as br
from bayesreg.choices import method_named
from bayesreg.cli import report, results, settings, tables, verdict
from bayesreg.data.atomic import replacing
from bayesreg.data.dataset import Dataset
from bayesreg.data.dates import holds_times

_COMPARED_UNITS, _SAMPLING_SECONDS = 20, 120.0
_LEAST_TO_COMPARE = 15


def _held_out(X: Any, y: Any, groups: Any, options: Namespace) -> Any:
    """A mask of a random share of the rows, with groups and replicates kept whole."""
    with tables.blaming(options.data), warnings.catch_warnings(action="ignore"):  # the fits give their own
        together = Dataset.read(X, y, None, groups).together
    units = np.arange(len(X)) if together is None else together
    order = np.random.default_rng(options.seed).permutation(units.max() + 1)
    return order[units] < max(round(options.test_share * len(order)), 1)


def compare(options: Namespace) -> None:
    results.check_output(options.report, report.REPORT, options.data, options.test)
    with warnings.catch_warnings(record=True) as caught:  # whoever reads the report should know of these too
        X, y, by_row, notation = tables.regression_rows(options.data, options)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    notes = [str(w.message).replace(f"{options.data}: left", "Left") + "." for w in caught]
    if len(X) < _LEAST_TO_COMPARE:
        raise ValueError(
            f"{options.data}: a comparison needs {_LEAST_TO_COMPARE} rows, and there are {len(X)}"
        )
    if options.test is None:
        is_test = _held_out(X, y, by_row.get("groups"), options)
        test = X[is_test], y[is_test]
        X, y, by_row = X[~is_test], y[~is_test], {name: part[~is_test] for name, part in by_row.items()}
    else:
        codes = [name for name in X if X[name].dtype.kind not in "biufM" and not holds_times(X[name])]
        alike = Namespace(
            **vars(options)
            | {"weight": None, "group": None, "ignore": [], "inputs": list(X), "categorical": codes}
        )
        test = tables.regression_rows(options.test, alike, notation)[:2]
    model = settings.model(options, None, X.shape[1], br.Model(br.MLP((_COMPARED_UNITS,))))
    fits = {}
    for name in dict.fromkeys(options.methods):
        settings.say(options, f"Fitting: {name}")
        running = settings.running(options)
        if name in ("nuts", "hmc"):
            running["time_budget"] = options.time_budget or _SAMPLING_SECONDS
        special = {"default": (None, None), "linear": (replace(model, network=br.Linear()), None)}
        own_model, method = special.get(name) or (model, method_named(name))
        with tables.blaming(options.data):
            fits[name] = br.fit(X, y, own_model, method, **by_row, **running)
    with tables.blaming(options.test or options.data):
        table = br.compare(fits, test)
    findings = verdict.findings(fits, table, test)
    print(report.main_columns(table).to_string(float_format=lambda value: f"{value:.4g}", na_rep=""))
    print("", *findings, sep="\n")
    if options.report is not None:
        page = report.page(options.data.name, fits, table, test, findings, notes)
        with replacing(options.report, report.REPORT) as partial:
            partial.write_text(page, encoding="utf-8")
