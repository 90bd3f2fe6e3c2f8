"""`bayesreg fit`, `predict` and `forecast`."""

import warnings
from argparse import Namespace
from dataclasses import replace

import pandas as pd

import bayesreg as br
from bayesreg.choices import method_named
from bayesreg.cli import results, series, settings, tables
from bayesreg.io.saved.storage import SAVED_FIT

_ROWS_TO_CHECK = 10_000


def fit(options: Namespace) -> None:
    results.check_output(options.out, SAVED_FIT, options.data)
    is_series = options.y_lags is not None or options.u_lags is not None or options.time
    if options.effort and (is_series or options.method or settings.model(options, None, 1)):
        raise ValueError(
            "--effort is for the default fit of a table; leave out the model's and series' options"
        )
    if is_series:
        fitted = series.fit(options)
    else:
        X, y, by_row, notation = tables.regression_rows(options.data, options)
        method = (
            br.Committee(effort=options.effort)
            if options.effort
            else method_named(options.method, options.hidden)
        )
        model = settings.model(options, method, X.shape[1])
        with tables.blaming(options.data):
            fitted = br.fit(X, y, model, method, **by_row, **settings.running(options))
        fitted = tables.with_date_order(replace(fitted, notation=notation), options.dates)
    fitted.save(options.out)
    if not options.quiet:
        print(fitted.summary())


def predict(options: Namespace) -> None:
    results.check_kept(options.keep)
    results.check_output(options.out, kind := results.predictions(*options.keep), options.data, options.fit)
    fitted = br.load(options.fit)
    if isinstance(fitted, br.Fit):
        X = tables.new_rows(options.data, options, fitted, options.keep)
        results.check_length(options.out, len(X))
        outputs = list(fitted.data.output_names)
        with tables.blaming(options.data):
            prediction = fitted.predict(X)
        if len(X) <= _ROWS_TO_CHECK and (is_outside := prediction.extrapolating).any():
            _warn_of_extrapolation(fitted, X[is_outside], len(X))
    else:
        outputs, inputs = series.columns(fitted)
        table = tables.later_series(options.data, options, [*outputs, *inputs], fitted)
        with tables.blaming(options.data):
            prediction = fitted.predict(table[outputs], table[inputs] if inputs else None)
    result = results.bands(prediction, outputs, options.probability)
    if options.keep:
        kept = tables.read(
            options.data, options, options.keep, text=options.keep, keep_empty=isinstance(fitted, br.Fit)
        )[0]
        result = pd.concat([kept[list(dict.fromkeys(options.keep))].reset_index(drop=True), result], axis=1)
    results.write(result, options.out, kind)


def _warn_of_extrapolation(fitted: br.Fit, outside: pd.DataFrame, rows: int) -> None:
    with warnings.catch_warnings(action="ignore"):  # predicting has given them
        is_off = fitted.support.is_off_range(fitted.data.encoded(outside))
    names = [repr(name) for name, at in fitted.data.columns.items() if is_off[:, at].any()]
    warnings.warn(
        f"{len(outside)} of {rows} rows, the first being row {outside.index[0]}, lie outside the training "
        "data, where error bars are not reliable"
        + f"; check the values and units of {', '.join(names)}"
        * bool(names),
        stacklevel=1,
    )


def forecast(options: Namespace) -> None:
    if options.target is None and options.data.suffix.lower() in results.TABLES:
        raise ValueError(f"{options.data} is a table, so say which column to forecast with --target")
    if options.inputs and options.future is None:
        raise ValueError("a forecast with --inputs needs their values at the times ahead; give --future")
    fitted = None if options.target else br.load(options.data)
    if isinstance(fitted, br.Fit):
        raise ValueError(f"{options.data} is not a series model; fit one with --y-lags, or use predict")
    kind = results.predictions("step", fitted.lagged.recordings[-1].index.name if fitted else options.time)
    results.check_output(options.out, kind, options.data, options.future)
    fitted = fitted or series.fit(options)
    outputs, inputs = series.columns(fitted)
    if bool(inputs) != (options.future is not None):
        raise ValueError(
            f"--future must hold the inputs at the times ahead, and the model's are {inputs or 'none'}"
        )
    u, steps = None, options.steps or 10
    if inputs:
        u = tables.later_series(options.future, options, inputs, fitted)
        if u.index.name is None:
            u = u[: options.steps]
        last = fitted.lagged.recordings[-1].index[-1]
        is_comparable = u.index.name is not None and u.index.dtype.kind == pd.Index([last]).dtype.kind
        steps = options.steps or (max(int((u.index > last).sum()), 1) if is_comparable else len(u))
    with tables.blaming(options.future or options.data):
        ahead = fitted.forecast(steps, u, seed=options.seed)
    result = results.bands(ahead, outputs, options.probability)
    is_timed = ahead.index.name is not None
    result.insert(
        0, ahead.index.name or "step", ahead.index if is_timed else result.index + 1, allow_duplicates=True
    )
    results.write(result, options.out, kind)
