"""Plots. Each function returns a matplotlib `Figure`."""

from bayesreg.plots.checks import calibration, residuals
from bayesreg.plots.curves import bands, partial_dependence
from bayesreg.plots.inside import history, relevance, weights

__all__ = ["bands", "calibration", "history", "partial_dependence", "relevance", "residuals", "weights"]
