"""`bayesreg compare`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

import bayesreg as br
from bayesreg.choices import method_named
from bayesreg.cli import report, settings, tables, verdict
from bayesreg.data.atomic import replacing

_COMPARED_UNITS, _SAMPLING_SECONDS = 20, 120.0
_LEAST_TO_COMPARE = 15


def compare(options: Namespace) -> None:
    tables.check_output(options.report, options.data, options.test)
    X, y, weights = tables.regression_rows(options.data, options)
    if len(X) < _LEAST_TO_COMPARE:
        raise ValueError(
            f"{options.data}: a comparison needs {_LEAST_TO_COMPARE} rows, and there are {len(X)}"
        )
    if options.test is None:
        order = np.random.default_rng(options.seed).permutation(len(X))
        is_test = order < max(round(options.test_share * len(X)), 1)
        test = X[is_test], y[is_test]
        X, y, weights = X[~is_test], y[~is_test], None if weights is None else weights[~is_test]
    else:
        codes = [name for name in X if X[name].dtype.kind not in "biuf"]
        alike = Namespace(
            **vars(options) | {"weight": None, "ignore": [], "inputs": list(X), "categorical": codes}
        )
        test = tables.regression_rows(options.test, alike)[:2]
    model = settings.model(options, None, X.shape[1], br.Model(br.MLP((_COMPARED_UNITS,))))
    fits = {}
    for name in dict.fromkeys(options.methods):
        settings.say(options, f"Fitting: {name}")
        running = settings.running(options)
        if name in ("nuts", "hmc"):
            running["time_budget"] = options.time_budget or _SAMPLING_SECONDS
        special = {"default": (None, None), "linear": (replace(model, network=br.Linear()), None)}
        with tables.blaming(options.data):
            fits[name] = br.fit(
                X, y, *(special.get(name) or (model, method_named(name))), sample_weight=weights, **running
            )
    with tables.blaming(options.test or options.data):
        table = br.compare(fits, test)
    findings = verdict.findings(fits, table, test)
    print(report.main_columns(table).to_string(float_format=lambda value: f"{value:.4g}", na_rep=""))
    print("", *findings, sep="\n")
    if options.report is not None:
        page = report.page(options.data.name, fits, table, test, findings)
        with replacing(options.report) as partial:
            partial.write_text(page, encoding="utf-8")
