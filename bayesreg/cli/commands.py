"""What `fit`, `predict`, `compare` and `forecast` do."""

import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bayesreg as br
from bayesreg.choices import method_named, model_named
from bayesreg.cli import tables
from bayesreg.data.atomic import replacing

_ROWS_TO_CHECK = 10_000
_COMPARED_UNITS, _SAMPLING_SECONDS = 20, 120.0
_LEAST_TO_COMPARE = 15
_MOST_SELECTED_LAG = 24


def _running(options: Namespace) -> dict[str, Any]:
    shows_progress = sys.stderr.isatty() and not options.quiet
    return {
        "seed": options.seed,
        "time_budget": options.time_budget,
        "device": options.device,
        "progress": shows_progress,
    }


def _model(options: Namespace, method: Any, inputs: int, base: Any = None) -> Any:
    parts = options.hidden, options.activation, options.prior, options.groups, options.noise
    return model_named(base, method, inputs, *parts)


def _say(options: Namespace, text: str) -> None:
    if not options.quiet:
        print(text, file=sys.stderr)


def fit(options: Namespace) -> None:
    tables.check_output(options.out, options.data)
    if options.y_lags is not None or options.u_lags is not None or options.time:
        fitted = _fit_series(options)
    else:
        X, y, weights = tables.regression_rows(options.data, options)
        method = method_named(options.method, options.hidden)
        model = _model(options, method, X.shape[1])
        with tables.blaming(options.data):
            fitted = br.fit(X, y, model, method, sample_weight=weights, **_running(options))
    fitted.save(options.out)
    if not options.quiet:
        print(fitted.summary())


def _fit_series(options: Namespace) -> Any:
    if options.weight or options.categorical or options.ignore:
        raise ValueError("a series takes --target and --inputs, but no --weight, --categorical or --ignore")
    table = tables.series(options.data, options, [*options.target, *options.inputs], options.time)
    y, u = table[options.target], table[options.inputs] if options.inputs else None
    y, y_lags, u_lags = y.squeeze(axis=1), options.y_lags, options.u_lags
    with tables.blaming(options.data):
        if y_lags is None:
            most = int(np.clip(len(table) // 5, 1, _MOST_SELECTED_LAG))
            progress = _running(options)["progress"]
            chosen = br.timeseries.select_lags(
                y, most, u=u, max_u_lag=u_lags, seed=options.seed, progress=progress
            )
            y_lags, u_lags = chosen.lags or [1], chosen.u_lags or ([0] if options.inputs else None)
            _say(options, f"Selected {', '.join(chosen.names) or 'no lag, so the first is used'}.")
        if u_lags is None:
            u_lags = (
                (y_lags if isinstance(y_lags, int) else max(y_lags))
                if options.inputs and not isinstance(y_lags, dict)
                else ()
            )
        method = method_named(options.method, options.hidden)
        base = (
            br.Model(br.MLP(bypass=True))
            if options.hidden and options.method not in ("trainbr", "brnn")
            else None
        )
        narx = br.timeseries.NARX(
            y_lags, u_lags if u_lags != 0 else [0], _model(options, method, table.shape[1], base)
        )
        return narx.fit(y, u, method, **_running(options))


def _channels(fitted: Any) -> tuple[list[str], list[str]]:
    channels = fitted.lagged.channels
    return list(channels.names[: channels.outputs]), list(channels.names[channels.outputs :])


def predict(options: Namespace) -> None:
    tables.check_output(options.out, options.data, options.fit)
    fitted = br.load(options.fit)
    if isinstance(fitted, br.Fit):
        X, outputs = (
            tables.new_rows(options.data, options, fitted, options.keep),
            list(fitted.data.output_names),
        )
        with tables.blaming(options.data):
            prediction = fitted.predict(X)
        if len(X) <= _ROWS_TO_CHECK and (is_outside := prediction.extrapolating).any():
            found = f"{is_outside.sum()} of {len(X)} rows, the first being row {X.index[is_outside][0]},"
            warnings.warn(
                f"{found} lie outside the training data, where error bars are not reliable", stacklevel=1
            )
    else:
        outputs, inputs = _channels(fitted)
        table = tables.series(options.data, options, [*outputs, *inputs], None)
        with tables.blaming(options.data):
            prediction = fitted.predict(table[outputs], table[inputs] if inputs else None)
    result = tables.bands(prediction, outputs, options.probability)
    if options.keep:
        kept = tables.read(options.data, options, options.keep, text=options.keep)
        result = pd.concat([kept.reset_index(drop=True), result], axis=1)
    tables.write(result, options.out)


def forecast(options: Namespace) -> None:
    tables.check_output(options.out, options.data, options.future)
    if options.target is None and options.data.suffix.lower() in (
        ".csv",
        ".tsv",
        ".txt",
        ".xlsx",
        ".parquet",
    ):
        raise ValueError(f"{options.data} is a table, so say which column to forecast with --target")
    if options.inputs and options.future is None:
        raise ValueError("a forecast with --inputs needs their values at the times ahead; give --future")
    fitted = _fit_series(options) if options.target else br.load(options.data)
    if isinstance(fitted, br.Fit):
        raise ValueError(f"{options.data} is not a series model; fit one with --y-lags, or use predict")
    outputs, inputs = _channels(fitted)
    if bool(inputs) != (options.future is not None):
        raise ValueError(
            f"--future must hold the inputs at the times ahead, and the model's are {inputs or 'none'}"
        )
    u = tables.series(options.future, options, inputs, None)[: options.steps] if inputs else None
    ahead = fitted.forecast(options.steps or (10 if u is None else len(u)), u, seed=options.seed)
    result = tables.bands(ahead, outputs, options.probability)
    is_timed = ahead.index.name is not None
    result.insert(
        0, ahead.index.name or "step", ahead.index if is_timed else result.index + 1, allow_duplicates=True
    )
    tables.write(result, options.out)


def compare(options: Namespace) -> None:
    from bayesreg.cli import report, verdict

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
    model = _model(options, None, X.shape[1], br.Model(br.MLP((_COMPARED_UNITS,))))
    fits = {}
    for name in dict.fromkeys(options.methods):
        _say(options, f"Fitting: {name}")
        running = _running(options)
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
