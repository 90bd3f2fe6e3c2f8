"""A series model from the options."""

import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import bayesreg as br
from bayesreg.choices import method_named
from bayesreg.cli import settings, tables

_MOST_SELECTED_LAG = 24


def fit(options: Namespace) -> Any:
    if options.weight or options.group or options.categorical or options.ignore:
        raise ValueError(
            "a series takes --target and --inputs, but no --weight, --group, --categorical or --ignore"
        )
    table, notation = tables.series(options.data, options, [*options.target, *options.inputs], options.time)
    table = table[::-1] if options.time and table.index.is_monotonic_decreasing else table
    if table[options.target].iloc[-1].isna().all():
        note = "the last rows have no target, and count as a gap; a forecast begins after them"
        warnings.warn(f"{options.data}: {note}", br.DataWarning, stacklevel=1)
    y, u = table[options.target].squeeze(axis=1), table[options.inputs] if options.inputs else None
    method = method_named(options.method, options.hidden)
    has_bypass = options.hidden and options.method not in ("trainbr", "brnn")
    model = settings.model(
        options, method, table.shape[1], br.Model(br.MLP(bypass=True)) if has_bypass else None
    )
    with tables.blaming(options.data):
        fitted = br.timeseries.NARX(*_lags(options, y, u), model).fit(
            y, u, method, **settings.running(options)
        )
    return replace(fitted, regression=replace(fitted.regression, notation=notation))


def _lags(options: Namespace, y: Any, u: Any) -> tuple[Any, Any]:
    """Those given, or else those that a search selects."""
    if options.y_lags is not None:
        as_far_as_y = () if u is None else int(np.max(options.y_lags))
        return options.y_lags, as_far_as_y if options.u_lags is None else options.u_lags
    most, progress = int(np.clip(len(y) // 5, 1, _MOST_SELECTED_LAG)), settings.running(options)["progress"]
    chosen = br.timeseries.select_lags(
        y, most, u=u, max_u_lag=options.u_lags, seed=options.seed, progress=progress
    )
    settings.say(options, f"Selected {', '.join(chosen.names) or 'no lag, so the first is used'}.")
    return chosen.lags or [1], chosen.u_lags or (() if u is None else [0])


def columns(fitted: Any) -> tuple[list[str], list[str]]:
    """The names of its outputs, and of its inputs."""
    channels = fitted.lagged.channels
    return list(channels.names[: channels.outputs]), list(channels.names[channels.outputs :])
