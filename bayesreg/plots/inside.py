"""Plots of the fit itself: its training, its weights and its inputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.networks import Function
from bayesreg.plots.canvas import LINE, NEGATIVE, POINTS, panels, plain
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 30


def history(fit: Fit) -> "Figure":
    """The course of an optimisation, or for a sampler each chain's log density and noise precision."""
    if fit.history is None:
        if fit.diagnostics is None:
            raise ValueError("this fit has no history to draw")
        return _traces(fit)
    table = fit.history.set_index("step")
    labels = {
        "training_error": "training MSE (standardised)",
        "validation_error": "validation MSE (standardised)",
        "cost": "regularised cost",
        "log_evidence": "log evidence",
        "effective_parameters": "effective parameters",
    }
    shown = [name for name in labels if name in table]
    alphas = table.filter(regex="^alpha ")
    alphas_moved = "cost" not in table
    figure, grid = panels(len(shown) + alphas_moved)
    for axes, name in zip(grid, shown, strict=False):
        axes.plot(table[name], color=LINE)
        axes.set(
            xlabel="step", ylabel=labels[name], yscale="log" if name.endswith(("error", "cost")) else "linear"
        )
    if not alphas_moved:
        return figure
    for name in alphas:
        grid[-1].plot(alphas[name], label=plain(name.removeprefix("alpha ")))
    grid[-1].set(xlabel="step", ylabel="alpha", yscale="log" if (alphas > 0).any(axis=None) else "linear")
    if alphas.shape[1] <= 12:
        grid[-1].legend(frameon=False, fontsize="small", ncols=2)
    return figure


def _traces(fit: Fit) -> "Figure":
    assert fit.sample_stats is not None
    series = {"log density": fit.sample_stats["lp"]}
    if fit.layout is not None:
        series["noise precision"] = fit.draws().variables["noise_precision"][..., 0]
    figure, grid = panels(len(series))
    for axes, (name, values) in zip(grid, series.items(), strict=True):
        for chain, trace in enumerate(values):
            axes.plot(trace, lw=0.6, label=f"chain {chain}")
        axes.set(xlabel="draw", ylabel=name)
    grid[0].legend(frameon=False, fontsize="small", ncols=4)
    return figure


def weights(fit: Fit) -> "Figure":
    """The network as a diagram: a line's width is its weight's size, blue positive and red negative.

    Weights that are exactly zero are not drawn. A `Function`'s parameters are shown as bars.
    """
    layers = fit.layers
    if layers is None or fit.layout is None:
        raise ValueError(
            "a GaussianProcess, or a NumPyro model or density of your own, has no network to draw"
        )
    if isinstance(fit.layout.network, Function):
        return _parameter_bars(layers)
    chain = [block.name for block in fit.layout.blocks if len(block.shape) == 2 and block.name != "bypass"]
    widths = [layers[chain[0]].shape[1], *(len(layers[name]) for name in chain)]
    heights = [-(np.arange(width) + 0.5) / width for width in widths]
    figure, (axes,) = panels(1, size=(3.5 + 2 * len(chain), min(3 + 0.12 * max(widths), 10)))
    for depth, name in enumerate(chain):
        _connect(axes, layers[name], (depth, depth + 1), heights[depth], heights[depth + 1])
        if (bias := layers.get(f"bias{depth + 1}")) is not None:
            _connect(axes, bias[:, None], (depth + 0.4, depth + 1), np.array([-1.08]), heights[depth + 1])
            axes.text(depth + 0.4, -1.09, "bias", ha="center", va="top")
    if "bypass" in layers:
        _connect(axes, layers["bypass"], (0, len(chain)), heights[0], heights[-1], linestyles="dashed")
    for depth, height in enumerate(heights):
        axes.scatter(np.full(len(height), depth), height, s=60, c="white", edgecolors=POINTS, zorder=3)
    if fit.scaling.axes is None and widths[0] <= 2 * _MOST_LABELS:
        for name, height in zip(fit.scaling.names(fit.data.input_names), heights[0], strict=True):
            axes.text(-0.06, height, plain(name), ha="right", va="center")
    for name, height in zip(fit.data.output_names, heights[-1], strict=True):
        axes.text(len(chain) + 0.06, height, plain(name), va="center")
    axes.set_title("Weights: blue positive, red negative, width by size within a layer", fontsize="medium")
    axes.set_axis_off()
    return figure


def _connect(
    axes: "Axes", matrix: Array, x: tuple[float, float], below: Array, above: Array, **style: Any
) -> None:
    from matplotlib.collections import LineCollection

    to, source = np.nonzero(matrix)
    values = matrix[to, source]
    segments = [((x[0], below[j]), (x[1], above[i])) for i, j in zip(to, source, strict=True)]
    colours = np.where(values > 0, LINE, NEGATIVE)
    axes.add_collection(
        LineCollection(
            segments,
            linewidths=0.2 + 3.5 * np.abs(values) / np.abs(matrix).max(initial=1e-300),
            colors=colours,
            alpha=0.7,
            **style,
        )
    )


def _parameter_bars(layers: dict[str, Array]) -> "Figure":
    cells = [(name, index, value) for name, array in layers.items() for index, value in np.ndenumerate(array)]
    labels = [plain(name) + (str(list(index)) if index else "") for name, index, _ in cells]
    values = np.array([value for *_, value in cells])
    figure, (axes,) = panels(1)
    axes.barh(np.arange(len(values)), values, color=np.where(values > 0, LINE, NEGATIVE))
    if len(labels) <= _MOST_LABELS:
        axes.set_yticks(np.arange(len(labels)), labels)
    axes.set(xlabel="value", ylabel="parameter")
    axes.invert_yaxis()
    return figure


def relevance(fit: Fit) -> "Figure":
    """`Fit.relevance` for the thirty most relevant inputs, with the range over members or chains."""
    table = fit.relevance().head(_MOST_LABELS)
    has_ard = table["ard_std"].notna().any()
    figure, grid = panels(1 + int(has_ard), size=(5.0, 1.4 + 0.28 * len(table)), sharey=True)
    rows = np.arange(len(table))
    grid[0].barh(rows, table["relevance"], color=LINE, alpha=0.6)
    grid[0].hlines(rows, table["low"], table["high"], color=POINTS)
    grid[0].set_yticks(rows, map(plain, table.index))
    grid[0].set(xlabel="effect, in deviations of y (line: range over members)")
    grid[0].invert_yaxis()
    if has_ard:
        grid[1].barh(rows, table["ard_std"], color=LINE, alpha=0.6)
        grid[1].set(xlabel="ARD prior deviation, relative to the largest")
    return figure
