"""Non-parametric regression, as scikit-learn estimators that tune themselves by leave-one-out."""

from bayesreg.smoothers.kernel import GRNN, KernelSmoother
from bayesreg.smoothers.neighbors import NearestNeighbors
from bayesreg.smoothers.variable import VariableKernel, VariableMetric

__all__ = ["GRNN", "KernelSmoother", "NearestNeighbors", "VariableKernel", "VariableMetric"]
