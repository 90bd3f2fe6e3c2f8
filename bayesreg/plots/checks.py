"""Plots that hold predictions against observations. Held-out rows give the honest picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import special, stats

from bayesreg.data.typing import TableLike
from bayesreg.plots.canvas import LINE, POINTS, named_fits, panels, plain, position
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _rows(fit: Fit, X: TableLike, y: TableLike) -> tuple[TableLike, TableLike, str]:
    if (X is None) != (y is None):
        raise ValueError("give both X and y, or neither to use the training rows")
    return (fit.data.inputs, fit.data.y, "training rows") if X is None else (X, y, "given rows")


def calibration(fits: Fit | Mapping[str, Fit], X: TableLike = None, y: TableLike = None) -> "Figure":
    """How often central intervals hold y, against how often they should. Above the diagonal is too wide."""
    named = named_fits(fits)
    figure, (axes,) = panels(1, size=(4.8, 4.4))
    nominal = np.linspace(0, 1, 51)
    for name, fit in named.items():
        inputs, targets, source = _rows(fit, X, y)
        needed = 2 * np.abs(fit.predict(inputs).cdf(targets).ravel() - 0.5)
        axes.plot(
            nominal, np.searchsorted(np.sort(needed), nominal, "right") / len(needed), label=plain(name)
        )
    chance = np.array(stats.binom.interval(0.95, len(needed), nominal)) / len(needed)
    axes.fill_between(nominal, *chance, color="0.88", label="calibrated (95% range)")
    axes.set(
        xlabel="probability of the interval", ylabel="share of y inside", title=f"Calibration on the {source}"
    )
    axes.legend(frameon=False, fontsize="small")
    return figure


def residuals(fit: Fit, X: TableLike = None, y: TableLike = None, *, output: int | str = 0) -> "Figure":
    """Residuals against predictions, and their normal scores against those of a calibrated fit."""
    inputs, targets, source = _rows(fit, X, y)
    which = position("output", output, fit.data.output_names)
    prediction = fit.predict(inputs)
    rows, name = len(prediction.mean), plain(fit.data.output_names[which])
    mean, below = (
        values.reshape(rows, -1)[:, which] for values in (prediction.mean, prediction.cdf(targets))
    )
    figure, (left, right) = panels(2)
    left.axhline(0, color=LINE)
    left.plot(mean, fit.data.new_targets(targets, rows)[:, which] - mean, ".", color=POINTS, ms=3)
    left.set(xlabel=f"predicted {name}", ylabel="observed - predicted", title=f"Residuals of the {source}")
    left.locator_params("x", nbins=5)
    expected = special.ndtri((np.arange(rows) + 0.5) / rows)
    right.axline((0, 0), slope=1, color=LINE)
    right.plot(expected, np.sort(special.ndtri(np.clip(below, 1e-12, 1 - 1e-12))), ".", color=POINTS, ms=3)
    right.set(xlabel="expected normal score", ylabel="observed normal score", title="Against the error bars")
    return figure
