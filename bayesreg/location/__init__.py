"""Estimating one location from noisy observations: the smallest problem on which the priors differ.

Estimators work in units of the mean's standard error, where z is Normal(theta, 1). `estimate` takes data.
"""

from bayesreg.location.estimators import (
    ESTIMATORS,
    bgs,
    estimate,
    gg1,
    gl,
    laplace_log_evidence,
    maximum_likelihood,
    mpg,
    mpl,
    soft_threshold,
    weight_decay,
)
from bayesreg.location.risks import (
    integrated_excess,
    mean_excess,
    risk,
    soft_threshold_risk,
    weight_decay_risk,
)

__all__ = [
    "ESTIMATORS",
    "bgs",
    "estimate",
    "gg1",
    "gl",
    "integrated_excess",
    "laplace_log_evidence",
    "maximum_likelihood",
    "mean_excess",
    "mpg",
    "mpl",
    "risk",
    "soft_threshold",
    "soft_threshold_risk",
    "weight_decay",
    "weight_decay_risk",
]
