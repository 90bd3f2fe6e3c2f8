"""The fitted function, with its uncertainty."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_probability
from bayesreg.data.tables import Array, encoded
from bayesreg.plots.canvas import LINE, POINTS, named_fits, panels, plain, position
from bayesreg.posterior.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS, _BACKGROUND_ROWS, _MOST_PANELS = 5000, 64, 12


def bands(
    fits: Fit | Mapping[str, Fit], *, along: int | str = 0, output: int | str = 0, probability: float = 0.9
) -> "Figure":
    """The data with each fit's mean and bands, a panel for each fit.

    With several inputs the curve runs `along` one of them with the others at their medians or
    commonest categories, and each point is moved to that slice: it is drawn at the curve plus its
    own residual.
    """
    check_probability("probability", probability)
    named = named_fits(fits)
    figure, grid = panels(len(named), sharex=True, sharey=True)
    for axes, (name, fit) in zip(grid, named.items(), strict=True):
        data = fit.data.take(slice(None, None, -(-len(fit.data.X) // _MOST_POINTS)))
        column, which = (
            position("along", along, data.input_names),
            position("output", output, data.output_names),
        )
        x, y = data.X[:, column], data.y[:, which]
        line = np.linspace(x.min() - 0.08 * np.ptp(x), x.max() + 0.08 * np.ptp(x), 200)
        on_line, on_slice = (_slice(data, column, values) for values in (line, x))
        prediction = fit.predict(encoded(on_line))
        low, high = (_pick(values, which) for values in prediction.interval(probability))
        draws = fit.function_draws(encoded(on_line), draws=250)
        inner = np.quantile(
            draws.reshape(-1, len(line), data.y.shape[1])[..., which], _ends(probability), axis=0
        )
        axes.fill_between(line, low, high, color=LINE, alpha=0.15, lw=0, label=f"{probability:.0%} for y")
        axes.fill_between(line, *inner, color=LINE, alpha=0.35, lw=0, label=f"{probability:.0%} for f")
        axes.plot(line, _pick(prediction.mean, which), color=LINE, label="mean")
        several = data.X.shape[1] > 1
        if several:
            y = y + _pick(fit.predict(encoded(on_slice)).mean - fit.predict(data.inputs).mean, which)
        axes.plot(x, y, ".", color=POINTS, ms=3, label="data, moved to the slice" if several else "data")
        axes.set(
            title=plain(name), xlabel=plain(data.input_names[column]), ylabel=plain(data.output_names[which])
        )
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
        at, source = data.columns[names[column]], data.encoding and data.encoding.columns[column]
        x, levels = data.X[:, at.start], source.levels if source else None
        line = np.linspace(x.min(), x.max(), 32) if levels is None else np.arange(len(levels))
        values = (
            source.of_levels(line) if source and levels else np.outer(line, np.eye(at.stop - at.start)[0])
        )
        rows = np.tile(background, (len(line), 1))
        rows[:, at] = np.repeat(values, len(background), axis=0)
        curves = draws.function(rows)[..., which].reshape(-1, len(line), len(background)).mean(axis=-1)
        ends = np.quantile(curves, _ends(probability), axis=0)
        axes.plot(line, curves.mean(axis=0), "-" if levels is None else "o", color=LINE)
        if levels is None:
            axes.fill_between(line, *ends, color=LINE, alpha=0.3, lw=0)
            ticks = np.quantile(x, np.linspace(0, 1, 41))
            axes.plot(
                ticks, np.full(len(ticks), 0.02), "|", color=POINTS, transform=axes.get_xaxis_transform()
            )
        else:
            axes.vlines(line, *ends, color=LINE, alpha=0.3, lw=6)
            axes.set_xticks(line, map(plain, levels), rotation=90 * (len(levels) > 3), fontsize="small")
            axes.set_xlim(-0.5, len(levels) - 0.5)
        axes.set_xlabel(plain(names[column]))
    figure.supylabel(f"{plain(data.output_names[which])}, with {probability:.0%} band", fontsize="medium")
    return figure


def _slice(data: Dataset, column: int, values: Array) -> Array:
    typical = np.median(data.X, axis=0)
    for at in data.columns.values():
        if at.stop - at.start > 2:  # a category for each input
            typical[at] = np.eye(at.stop - at.start)[np.argmax(data.X[:, at].sum(axis=0))]
    rows = np.tile(typical, (len(values), 1))
    rows[:, column] = values
    return rows


def _pick(values: Array, output: int) -> Array:
    return values.reshape(len(values), -1)[:, output]


def _ends(probability: float) -> list[float]:
    return [(1 - probability) / 2, (1 + probability) / 2]
