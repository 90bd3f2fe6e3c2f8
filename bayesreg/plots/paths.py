"""Plots of estimated error along a path, and of the location estimators' risks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayesreg.assess.paths import Path
from bayesreg.data.options import check_instance
from bayesreg.data.typing import Pair
from bayesreg.location import ESTIMATORS, risk
from bayesreg.plots.canvas import POINTS, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def path(
    networks: Path, estimates: Sequence[str] = ("loo", "gcv", "bic"), *, validation: Pair | None = None
) -> "Figure":
    """The estimates against xi, or against the number of weights for a path at one xi. Dots mark minima."""
    check_instance("networks", networks, Path, "a regularisation or pruning path")
    curves = {name: networks.scores(name) for name in estimates}
    if validation is not None:
        curves["validation"] = networks.scores("validation", validation=validation)
    table = networks.table
    across, label = ("strength", "xi") if table["strength"].nunique() > 1 else ("weights", "weights left")
    figure, (axes,) = panels(1)
    axes.plot(table[across], table["training"], color=POINTS, linestyle="dashed", label="training")
    for name, scores in curves.items():
        axes.plot(table[across], scores, marker="o", markevery=[int(np.argmin(scores))], label=name)
    axes.set(xlabel=label, ylabel="mean squared error", xscale="log", yscale="log")
    axes.legend(frameon=False, fontsize="small")
    return figure


def location_risks(reach: float = 8.0) -> "Figure":
    """Each estimator of the location problem, and its risk curve."""
    figure, (left, right) = panels(2)
    grid = np.linspace(0, reach, 401)
    for name, estimator in ESTIMATORS.items():
        left.plot(grid / 2, estimator(grid / 2), label=name.upper())
        right.plot(grid, risk(estimator, grid))
    left.set(xlabel="mean of the data, in standard errors", ylabel="estimate")
    right.set(xlabel="true location, in standard errors", ylabel="risk, relative to the mean's")
    left.legend(frameon=False, fontsize="small")
    return figure
