"""Plots. Each function returns a matplotlib `Figure`."""

from bayesreg.plots.checks import calibration, residuals
from bayesreg.plots.curves import bands, partial_dependence
from bayesreg.plots.inside import history, relevance, weights
from bayesreg.plots.paths import location_risks, path
from bayesreg.plots.series import correlations, forecast, selection

__all__ = [
    "bands",
    "calibration",
    "correlations",
    "forecast",
    "history",
    "location_risks",
    "partial_dependence",
    "path",
    "relevance",
    "residuals",
    "selection",
    "weights",
]
