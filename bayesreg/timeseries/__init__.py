"""Forecasting and system identification."""

from bayesreg.timeseries.ensemble import Ensemble
from bayesreg.timeseries.fitted import FittedNARX
from bayesreg.timeseries.narx import NARX
from bayesreg.timeseries.scores import ResidualTests, average_relative_variance
from bayesreg.timeseries.trajectory import DivergenceWarning, Trajectory
from bayesreg.timeseries.validation import validate
