"""The fitted function, with its uncertainty."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.encoding import Column
from bayesreg.data.options import check_probability
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array, encoded
from bayesreg.plots import axis
from bayesreg.plots.canvas import POINTS, named_fits, panels, plain, position
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS, _BACKGROUND_ROWS, _MOST_PANELS = 5000, 64, 12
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
        axis.draw_band(axes, column, line, outer, 0.15, f"{probability:.0%} for y")
        inner = np.quantile(draws[..., which], _ends(probability), axis=0)
        axis.draw_band(axes, column, line, inner, 0.35, f"{probability:.0%} for f")
        axis.draw_mean(axes, column, line, _pick(prediction.mean, which))
        y, several = (
            data.y[:, which],
            len(data.columns) > 1 or bool(axis.held_period(column, np.ptp(line[:2]))),
        )
        if several:
            y = y + _pick(fit.predict(encoded(on_slice)).mean - fit.predict(data.inputs).mean, which)
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) * bool(column.levels)
        label = "data, moved to the slice" if several else "data"
        axes.plot(axis.shown(column, x), y, ".", color=POINTS, ms=3, label=label)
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
        x = axis.positions(source, data.X[:, at])
        line = np.arange(len(source.levels)) if source.levels else axis.line_across(source, x, 32, 0)
        rows = np.tile(background, (len(line), 1))
        rows[:, at] = np.repeat(axis.inputs_at(source, line), len(background), axis=0)
        curves = draws.function(rows)[..., which].reshape(-1, len(line), len(background)).mean(axis=-1)
        axis.draw_band(axes, source, line, np.quantile(curves, _ends(probability), axis=0), 0.3)
        axis.draw_mean(axes, source, line, curves.mean(axis=0))
        if source.levels is None:
            ticks = axis.shown(source, np.nanquantile(x, np.linspace(0, 1, 41)))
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
    x, everywhere = axis.positions(column, shown[:, at]), axis.positions(column, data.X[:, at])
    others = np.delete(Scaling.standard(data).inputs(data.X), at, axis=1)
    oddness = np.abs(others - np.median(others, axis=0)).sum(axis=1) + _NEVER * (data.row_weights == 0)
    if column.levels:
        oddness += np.abs(others - others[np.argmin(oddness)]).sum(axis=1)
        order = np.argsort(oddness, kind="stable")
        line, first = np.unique(everywhere[order], return_index=True)
        on_line = data.X[order[first]]
        return x, line, on_line, on_line[np.searchsorted(line, x)]
    line = axis.line_across(column, everywhere, 200, 0.08)
    on_line, on_slice = (np.tile(data.X[np.argmin(oddness)], (len(part), 1)) for part in (line, x))
    on_line[:, at], on_slice[:, at] = axis.inputs_at(column, line), shown[:, at]
    if period := axis.held_period(column, line[1] - line[0]):
        is_known, held = ~np.isnan(x), line[0] + period * np.round((x - line[0]) / period)
        on_slice[is_known, at] = axis.inputs_at(column, held[is_known])
    return x, line, on_line, on_slice


def _pick(values: Array, output: int) -> Array:
    return values.reshape(len(values), -1)[:, output]


def _ends(probability: float) -> list[float]:
    return [(1 - probability) / 2, (1 + probability) / 2]
