"""One of the user's columns as the horizontal axis of a plot: numbers, categories or times."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.encoding import Column
from bayesreg.data.tables import Array
from bayesreg.plots.canvas import LINE, plain

_POINTS_OF_A_CYCLE_PLOT, _POINTS_A_PERIOD = 200, 3.5
_PLAIN_POWERS = (-3, 4)  # of ten; longer labels run into each other in a small panel
_LONGEST_LABEL, _LABEL_POINTS, _ALL_LABELS_POINTS = 16, 8.3, 55  # the last for each inch of a panel


def positions(column: Column, inputs: Array) -> Array:
    """Each row's number of its level, or its value; NaN if that is missing."""
    if column.levels:
        return inputs[:, 0] if inputs.shape[1] == 1 else inputs.argmax(axis=1).astype(float)
    return inputs[:, 0] if column.fill is None else np.where(inputs[:, 1], np.nan, inputs[:, 0])


def line_across(column: Column, x: Array, points: int, margin: float) -> Array:
    """Across the values."""
    low, high = np.nanmin(x), np.nanmax(x)
    points = _POINTS_OF_A_CYCLE_PLOT if column.calendar and column.calendar.waves else points
    line = np.linspace(low - margin * (high - low), high + margin * (high - low), points)
    if not (period := held_period(column, line[1] - line[0])):
        return line
    step, middle = np.ceil((line[1] - line[0]) / period) * period, np.nanquantile(x, 0.5, method="lower")
    return middle + step * np.arange((line[0] - middle) // step, (line[-1] - middle) // step + 1)


def held_period(column: Column, step: float) -> float:
    """Of the longest cycle that is too quick to draw in such steps, and is held at one phase; or zero."""
    waves = dict(column.calendar.waves if column.calendar else ())
    return next(
        (waves[name] for name in ("week", "day") if waves.get(name, np.inf) < _POINTS_A_PERIOD * step), 0
    )


def inputs_at(column: Column, line: Array) -> Array:
    return column.of_levels(line) if column.levels else column.of_numbers(line)


def shown(column: Column, x: Array) -> Array:
    if column.calendar is None:
        return x
    times = column.calendar.times(x)
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "h") if column.calendar.is_duration else times


def draw_band(
    axes: Any, column: Column, line: Array, ends: Any, alpha: float, label: str | None = None
) -> None:
    if column.levels:
        axes.bar(line, ends[1] - ends[0], 0.6, ends[0], color=LINE, alpha=alpha, lw=0, label=label)
        axes.use_sticky_edges = False
    else:
        axes.fill_between(shown(column, line), *ends, color=LINE, alpha=alpha, lw=0, label=label)


def draw_mean(axes: Any, column: Column, line: Array, mean: Array) -> None:
    """With the axis's labels."""
    axes.plot(shown(column, line), mean, "o" if column.levels else "-", color=LINE, label="mean", zorder=3)
    is_duration = bool(column.calendar and column.calendar.is_duration)
    held = ""
    if column.calendar and (period := held_period(column, line[1] - line[0])):
        time, waves = pd.Timestamp(shown(column, line)[0]), dict(column.calendar.waves)
        held = f", on {time.day_name()}s" * (period > 1) + f", at {time:%H:%M}" * ("day" in waves)
    axes.set_xlabel(plain(column.name) + ", in hours" * is_duration + held)
    if column.levels:
        names = [_shortened(column.levels[int(number)]) for number in line]
        size = min(
            _LABEL_POINTS,
            _ALL_LABELS_POINTS * axes.figure.get_figwidth() / axes.get_gridspec().ncols / len(names),
        )
        axes.set_xticks(line, map(plain, names), rotation=90 * (sum(map(len, names)) > 24), fontsize=size)
    elif column.calendar and not is_duration:
        from matplotlib import dates

        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.ticklabel_format(axis="x", scilimits=_PLAIN_POWERS)
    axes.tick_params(labelbottom=True)


def _shortened(level: str) -> str:
    return level if len(level) <= _LONGEST_LABEL else f"{level[: _LONGEST_LABEL - 5]}\u2026{level[-4:]}"
