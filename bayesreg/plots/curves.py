"""The fitted function, with its uncertainty."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.encoding import Column
from bayesreg.data.options import check_probability
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array, encoded
from bayesreg.plots.canvas import LINE, POINTS, named_fits, panels, plain, position
from bayesreg.posterior.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS, _BACKGROUND_ROWS, _MOST_PANELS = 5000, 64, 12
_POINTS_OF_A_CYCLE_PLOT, _POINTS_A_PERIOD = 200, 3.5
_LONGEST_LABEL, _LABEL_POINTS, _ALL_LABELS_POINTS = 16, 8.3, 55  # the last for each inch of a panel
_NEVER = 1e9  # oddness of a row that does not count


def bands(
    fits: Fit | Mapping[str, Fit], *, along: int | str = 0, output: int | str = 0, probability: float = 0.9
) -> "Figure":
    """The data with each fit's mean and bands, a panel for each fit.

    With several columns the curve runs `along` one of them, through the most typical training row, and each
    point is moved to that slice: it is drawn at the curve plus its own residual. Along a categorical column
    there is an interval for each level, at the most typical row of that level.
    """
    check_probability("probability", probability)
    named = named_fits(fits)
    figure, grid = panels(len(named), sharex=True, sharey=True)
    for axes, (name, fit) in zip(grid, named.items(), strict=True):
        data = fit.data.take(slice(None, None, -(-len(fit.data.X) // _MOST_POINTS)))
        which, column = position("output", output, data.output_names), _column_named(data, along)
        x, line, on_line, on_slice = _slice(fit.data, data.X, column)
        prediction = fit.predict(encoded(on_line))
        outer = [_pick(values, which) for values in prediction.interval(probability)]
        draws = fit.function_draws(encoded(on_line), draws=250).reshape(-1, len(line), data.y.shape[1])
        _band(axes, column, line, outer, 0.15, f"{probability:.0%} for y")
        inner = np.quantile(draws[..., which], _ends(probability), axis=0)
        _band(axes, column, line, inner, 0.35, f"{probability:.0%} for f")
        _mean(axes, column, line, _pick(prediction.mean, which))
        y, several = data.y[:, which], len(data.columns) > 1 or bool(_held_period(column, np.ptp(line[:2])))
        if several:
            y = y + _pick(fit.predict(encoded(on_slice)).mean - fit.predict(data.inputs).mean, which)
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) * bool(column.levels)
        label = "data, moved to the slice" if several else "data"
        axes.plot(_shown(column, x), y, ".", color=POINTS, ms=3, label=label)
        axes.set(title=plain(name), ylabel=plain(data.output_names[which]))
    grid[0].legend(frameon=False, fontsize="small")
    return figure


def partial_dependence(
    fit: Fit, inputs: Sequence[int | str] | None = None, *, output: int | str = 0, probability: float = 0.9
) -> "Figure":
    """The function against each input, averaged over training rows for the others, with its band.

    By default the inputs are all of them, or the twelve most relevant.
    """
    check_probability("probability", probability)
    data, rng = fit.data, np.random.default_rng(0)
    which = position("output", output, data.output_names)
    names = tuple(data.columns)
    if inputs is None:
        inputs = list(fit.relevance().index[:_MOST_PANELS] if len(names) > _MOST_PANELS else names)
    columns = [
        position("inputs", chosen, names)
        for chosen in ([inputs] if isinstance(inputs, str | int) else inputs)
    ]
    background = data.X[
        rng.choice(len(data.X), _BACKGROUND_ROWS, p=data.row_weights / data.row_weights.sum())
    ]
    draws = fit.draws(100)
    figure, grid = panels(len(columns), 4, (3.2, 2.7), sharey=True)
    for axes, column in zip(grid, columns, strict=True):
        at, source = data.columns[names[column]], data.sources[column]
        x = _positions(source, data.X[:, at])
        line = np.arange(len(source.levels)) if source.levels else _line(source, x, 32, 0)
        rows = np.tile(background, (len(line), 1))
        rows[:, at] = np.repeat(_inputs(source, line), len(background), axis=0)
        curves = draws.function(rows)[..., which].reshape(-1, len(line), len(background)).mean(axis=-1)
        _band(axes, source, line, np.quantile(curves, _ends(probability), axis=0), 0.3)
        _mean(axes, source, line, curves.mean(axis=0))
        if source.levels is None:
            ticks = _shown(source, np.nanquantile(x, np.linspace(0, 1, 41)))
            axes.plot(
                ticks, np.full(len(ticks), 0.02), "|", color=POINTS, transform=axes.get_xaxis_transform()
            )
    figure.supylabel(f"{plain(data.output_names[which])}, with {probability:.0%} band", fontsize="medium")
    return figure


def _column_named(data: Dataset, chosen: int | str) -> Column:
    """By its name or number, or by the name of one of its inputs."""
    owners = [column for column in data.sources if chosen in column.input_names]
    return owners[0] if owners else data.sources[position("along", chosen, tuple(data.columns))]


def _slice(data: Dataset, shown: Array, column: Column) -> tuple[Array, Array, Array, Array]:
    """The positions of the rows `shown` and of a line across them; and the slice's inputs at both."""
    at = data.columns[column.name]
    x, everywhere = _positions(column, shown[:, at]), _positions(column, data.X[:, at])
    others = np.delete(Scaling.standard(data).inputs(data.X), at, axis=1)
    oddness = np.abs(others - np.median(others, axis=0)).sum(axis=1) + _NEVER * (data.row_weights == 0)
    if column.levels:
        oddness += np.abs(others - others[np.argmin(oddness)]).sum(axis=1)
        order = np.argsort(oddness, kind="stable")
        line, first = np.unique(everywhere[order], return_index=True)
        on_line = data.X[order[first]]
        return x, line, on_line, on_line[np.searchsorted(line, x)]
    line = _line(column, everywhere, 200, 0.08)
    on_line, on_slice = (np.tile(data.X[np.argmin(oddness)], (len(part), 1)) for part in (line, x))
    on_line[:, at], on_slice[:, at] = _inputs(column, line), shown[:, at]
    if period := _held_period(column, line[1] - line[0]):
        is_known, held = ~np.isnan(x), line[0] + period * np.round((x - line[0]) / period)
        on_slice[is_known, at] = _inputs(column, held[is_known])
    return x, line, on_line, on_slice


def _positions(column: Column, inputs: Array) -> Array:
    """Each row's number of its level, or its value; NaN if that is missing."""
    if column.levels:
        return inputs[:, 0] if len(column.levels) == 2 else inputs.argmax(axis=1).astype(float)
    return inputs[:, 0] if column.fill is None else np.where(inputs[:, 1], np.nan, inputs[:, 0])


def _line(column: Column, x: Array, points: int, margin: float) -> Array:
    """Across the values."""
    low, high = np.nanmin(x), np.nanmax(x)
    points = _POINTS_OF_A_CYCLE_PLOT if column.calendar and column.calendar.waves else points
    line = np.linspace(low - margin * (high - low), high + margin * (high - low), points)
    if not (period := _held_period(column, line[1] - line[0])):
        return line
    step, middle = np.ceil((line[1] - line[0]) / period) * period, np.nanquantile(x, 0.5, method="lower")
    return middle + step * np.arange((line[0] - middle) // step, (line[-1] - middle) // step + 1)


def _held_period(column: Column, step: float) -> float:
    """Of the longest cycle that is too quick to draw in such steps, and is held at one phase; or zero."""
    waves = dict(column.calendar.waves if column.calendar else ())
    return next(
        (waves[name] for name in ("week", "day") if waves.get(name, np.inf) < _POINTS_A_PERIOD * step), 0
    )


def _inputs(column: Column, line: Array) -> Array:
    return column.of_levels(line) if column.levels else column.of_numbers(line)


def _shown(column: Column, x: Array) -> Array:
    if column.calendar is None:
        return x
    times = column.calendar.times(x)
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "h") if column.calendar.is_duration else times


def _band(axes: Any, column: Column, line: Array, ends: Any, alpha: float, label: str | None = None) -> None:
    if column.levels:
        axes.bar(line, ends[1] - ends[0], 0.6, ends[0], color=LINE, alpha=alpha, lw=0, label=label)
        axes.use_sticky_edges = False
    else:
        axes.fill_between(_shown(column, line), *ends, color=LINE, alpha=alpha, lw=0, label=label)


def _mean(axes: Any, column: Column, line: Array, mean: Array) -> None:
    """With the axis's labels."""
    axes.plot(_shown(column, line), mean, "o" if column.levels else "-", color=LINE, label="mean", zorder=3)
    is_duration = bool(column.calendar and column.calendar.is_duration)
    held = ""
    if column.calendar and (period := _held_period(column, line[1] - line[0])):
        time, waves = pd.Timestamp(_shown(column, line)[0]), dict(column.calendar.waves)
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


def _shortened(level: str) -> str:
    return level if len(level) <= _LONGEST_LABEL else f"{level[: _LONGEST_LABEL - 5]}\u2026{level[-4:]}"


def _pick(values: Array, output: int) -> Array:
    return values.reshape(len(values), -1)[:, output]


def _ends(probability: float) -> list[float]:
    return [(1 - probability) / 2, (1 + probability) / 2]
