"""Plots of forecasts, of their residuals' correlations, and of a selection of lags or columns."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesreg.data.options import check_instance
from bayesreg.data.series import is_indexed
from bayesreg.data.typing import TableLike
from bayesreg.plots.canvas import LINE, NEGATIVE, POINTS, panels, plain
from bayesreg.selection import Selection
from bayesreg.timeseries import ResidualTests, Trajectory

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELS = 40


def _times(index: pd.Index) -> pd.Index:
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def forecast(trajectory: Trajectory, y: TableLike = None, probability: float = 0.9) -> "Figure":
    """A prediction over time, with its band. `y` is drawn at its index, or else at the prediction's times if
    it has as many, or else from time zero."""
    check_instance("trajectory", trajectory, Trajectory, "the result of forecast, simulate or predict")
    names, times = trajectory.channels.y.names("y"), _times(trajectory.index)
    mean, low, high = (
        values.reshape(len(times), -1) for values in (trajectory.mean, *trajectory.interval(probability))
    )
    figure, grid = panels(len(names), 1, (8.0, 3.2), sharex=True)
    for number, (name, axes) in enumerate(zip(names, grid, strict=True)):
        if y is not None:
            measured = trajectory.channels.read_y(y)[:, number]
            own = _times(y.index) if is_indexed(y) else times if len(y) == len(times) else np.arange(len(y))
            axes.plot(own, measured, color=POINTS, linewidth=0.9, label="measured")
        axes.plot(times, mean[:, number], color=LINE, label="mean")
        band = f"{probability:.0%} band"
        axes.fill_between(
            times, low[:, number], high[:, number], color=LINE, alpha=0.25, linewidth=0, label=band
        )
        if (is_unbounded := np.isinf(high[:, number])).any():
            whole_height = axes.get_xaxis_transform()
            axes.fill_between(
                times,
                0,
                1,
                is_unbounded,
                transform=whole_height,
                color=NEGATIVE,
                alpha=0.15,
                label="diverged",
            )
        axes.set_ylabel(plain(name))
    grid[-1].set_xlabel(plain(trajectory.index.name or "time"))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def correlations(tests: ResidualTests) -> "Figure":
    """Each correlation of the one-step errors by lag, with the 95% band of white noise."""
    check_instance("tests", tests, ResidualTests, "the result of residual_tests")
    figure, grid = panels(len(tests.table))
    for axes, (name, values) in zip(grid, tests.correlations.items(), strict=True):
        axes.axhspan(-tests.band, tests.band, color=LINE, alpha=0.15, linewidth=0)
        axes.bar(values.index, values, 0.4, color=np.where(values.abs() > tests.band, NEGATIVE, LINE))
        title = f"{plain(name)}: p = {tests.table['p_value'][name]:.2g}"
        axes.set(title=title, xlabel="lag", ylabel="correlation")
        axes.xaxis.get_major_locator().set_params(integer=True)
    return figure


def selection(chosen: Selection) -> "Figure":
    """The estimated error at each step of a search, or the delta test's index of each column."""
    check_instance("chosen", chosen, Selection, "the result of select_lags or select_inputs")
    table, (figure, (axes,)) = chosen.table, panels(1, size=(8.0, 3.8))
    steps = np.arange(len(table))
    if "dependability" in table:
        labels, is_taken = table.index, table["kept"].to_numpy()
        for mask, color, label in ((is_taken, LINE, "kept"), (~is_taken, "silver", "left out")):
            axes.bar(steps[mask], table["dependability"][mask], color=color, label=label)
        axes.set_ylabel("dependability")
    else:
        labels = [f"{action} {name}" for action, name in zip(table["action"], table["input"], strict=True)]
        is_taken, error = table["taken"].to_numpy(bool), table["error"]
        axes.step(steps, error.where(is_taken).ffill(), where="post", color=LINE, linewidth=1)
        axes.scatter(steps[is_taken], error[is_taken], color=LINE, label="taken")
        axes.scatter(
            steps[~is_taken], error[~is_taken], facecolors="none", edgecolors=POINTS, label="refused"
        )
        axes.set(ylabel="estimated squared error", yscale="log")
    shown = steps if len(steps) <= _MOST_LABELS else steps[is_taken]
    axes.set_xticks(shown, [plain(labels[step]) for step in shown], rotation=90, fontsize="small")
    axes.legend(frameon=False, fontsize="small")
    return figure
