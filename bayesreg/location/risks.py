"""The risk E(estimate - theta)**2, in units in which the plain mean has a risk of one."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, special

from bayesreg.data.options import check_positive
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.location.estimators import Estimator, as_estimator, normal_pdf

# Midpoints between whole numbers, where the jumps and most of the kinks are.
_NODES = (np.arange(500) + 0.5) / 500
_REACH = np.arange(-9, 10)


def weight_decay_risk(theta: ArrayLike, strength: Floats) -> Array:
    strength = np.asarray(strength, float)
    return ((strength * np.asarray(theta)) ** 2 + 1) / (1 + strength) ** 2


def soft_threshold_risk(theta: ArrayLike, threshold: Floats) -> Array:
    t = np.asarray(threshold, float)
    a, b = np.asarray(theta) - t, np.asarray(theta) + t
    return (
        1 + t * t + (a * b - 1) * (special.ndtr(b) - special.ndtr(a)) + a * normal_pdf(b) - b * normal_pdf(a)
    )


def risk(estimator: str | Estimator, theta: ArrayLike) -> Array:
    """The risk curve of an estimator, given by name or as a function of z, by quadrature."""
    theta = np.asarray(theta, float)
    if not np.isfinite(theta).all():
        raise ValueError("theta must be finite")
    cells = np.unique(np.unique(np.floor(theta))[:, None] + _REACH)
    z = cells[:, None] + _NODES
    estimates = as_estimator(estimator)(z)

    def at(truth: float) -> float:
        near = np.searchsorted(cells, np.floor(truth)) + _REACH
        return float(np.sum((estimates[near] - truth) ** 2 * normal_pdf(z[near] - truth))) / len(_NODES)

    return np.reshape([at(truth) for truth in theta.ravel()], theta.shape)


def mean_excess(estimator: str | Estimator, std: float = 1.0) -> float:
    """The mean of the risk less one, for theta drawn from Normal(0, std**2). Goutte's Gs."""
    check_positive("std", std)
    unit = np.linspace(-8, 8, 64 * int(np.ceil(std)) + 1)
    return float(integrate.trapezoid((risk(estimator, std * unit) - 1) * normal_pdf(unit), unit))


def integrated_excess(estimator: str | Estimator, reach: float | None = None) -> float:
    """The integral of the risk less one, for theta within `reach` of zero or everywhere. Goutte's U."""
    if reach is not None:
        check_positive("reach", reach)
        theta = np.linspace(-reach, reach, 20 * int(np.ceil(reach)) + 1)
        return float(integrate.simpson(risk(estimator, theta) - 1, x=theta))
    # By Stein's identity it is the integral of the squared shrinkage. The tails are taken in 1/z.
    z = np.concatenate([(np.arange(-20, 20)[:, None] + _NODES).ravel(), 20 / _NODES, -20 / _NODES])
    stretch = np.where(np.abs(z) < 20, 1, z * z / 20)
    return float(stretch @ (as_estimator(estimator)(z) - z) ** 2) / len(_NODES)
