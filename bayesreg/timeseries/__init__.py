"""Forecasting and system identification."""

from bayesreg.timeseries.ensemble import Ensemble
from bayesreg.timeseries.fitted import FittedNARX
from bayesreg.timeseries.lag_selection import LagSelection, select_lags
from bayesreg.timeseries.narx import NARX
from bayesreg.timeseries.scores import ResidualTests, average_relative_variance
from bayesreg.timeseries.trajectory import DivergenceWarning, Trajectory
from bayesreg.timeseries.validation import validate

__all__ = [
    "NARX",
    "DivergenceWarning",
    "Ensemble",
    "FittedNARX",
    "LagSelection",
    "ResidualTests",
    "Trajectory",
    "average_relative_variance",
    "select_lags",
    "validate",
]
