"""Choosing which columns a model should read. `timeseries.select_lags` does the same for lags."""

from bayesreg.selection.delta import delta_test
from bayesreg.selection.inputs import Selection, select_inputs

__all__ = ["Selection", "delta_test", "select_inputs"]
