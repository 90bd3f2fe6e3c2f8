"""The estimators of Goutte (1997), chapter 6. Each maps z, a number or an array, to an estimate of theta."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import elementwise

from bayesreg.data.options import check_choice, check_count, check_positive
from bayesreg.data.tables import Array, read_table
from bayesreg.data.typing import Floats
from bayesreg.model.families import LOG_2PI

Estimator = Callable[[Array], Array]


def normal_pdf(z: Array) -> Array:
    return np.exp(-(z * z + LOG_2PI) / 2)


def weight_decay(z: ArrayLike, strength: Floats) -> Array:
    """Under a Gaussian prior of fixed variance 1/strength."""
    return np.asarray(z, float) / (1 + np.asarray(strength))


def soft_threshold(z: ArrayLike, threshold: Floats) -> Array:
    """The mode under a Laplace prior of fixed precision `threshold`."""
    return np.sign(z) * np.maximum(np.abs(z) - np.asarray(threshold, float), 0)


def gg1(z: ArrayLike) -> Array:
    """The weight decay of least risk if theta were z."""
    z = np.asarray(z, float)
    return z - z / (z * z + 1)


def mpg(z: ArrayLike) -> Array:
    """The weight decay of greatest evidence."""
    return soft_threshold(z, 1 / np.maximum(np.abs(z), 1))


def bgs(z: ArrayLike) -> Array:
    """The MAP framework under either prior, and the approximate evidence under the Laplace prior."""
    z = np.asarray(z, float)
    return np.where(np.abs(z) < 2, 0.0, z / 2 * (1 + np.sqrt(1 - 4 / np.maximum(z * z, 4))))


def _thresholded(z: Array, rising: Callable[..., Array], known: Array) -> Array:
    """Shrunk by the root of `rising(threshold, known)`; zero if that lies beyond the size of z."""
    size = np.maximum(np.abs(z), 1e-3)
    found = elementwise.find_root(rising, (1e-300, size), args=(known,))
    return soft_threshold(z, np.where(found.success, found.x, np.where(rising(size, known) < 0, np.inf, 0)))


def gl(z: ArrayLike, iterations: int = 1) -> Array:
    """The soft threshold of least risk if theta were z. Further iterations take the estimate for theta."""
    check_count("iterations", iterations)

    def risk_slope(t: Array, theta: Array) -> Array:
        tails = special.ndtr(theta - t) + special.ndtr(-theta - t)
        return t * tails - normal_pdf(theta - t) - normal_pdf(theta + t)

    z = theta = np.asarray(z, float)
    for _ in range(iterations):
        theta = _thresholded(z, risk_slope, np.abs(theta))
    return theta


def _log_sides(z: Floats, t: Floats) -> tuple[Array, Array]:
    return special.log_ndtr(z - t) - t * z, special.log_ndtr(-z - t) + t * z


def laplace_log_evidence(z: ArrayLike, threshold: Floats) -> Array:
    """The exact ln p(z) under a Laplace prior of precision `threshold`."""
    t = np.asarray(threshold, float)
    return np.log(t / 2) + t * t / 2 + np.logaddexp(*_log_sides(np.asarray(z, float), t))


def mpl(z: ArrayLike) -> Array:
    """The soft threshold of greatest exact evidence."""

    def evidence_fall(t: Array, z: Array) -> Array:
        near, far = _log_sides(z, t)
        edge = 2 * np.exp(-(z * z + t * t + LOG_2PI) / 2 - np.logaddexp(near, far))
        return t * (z * np.tanh((near - far) / 2) + edge - t) - 1

    z = np.asarray(z, float)
    # Far out the threshold is 1/z, and the terms above would cancel.
    return np.where(np.abs(z) > 1e3, mpg(z), _thresholded(z, evidence_fall, np.minimum(np.abs(z), 1e3)))


ESTIMATORS: dict[str, Estimator] = {
    "ml": lambda z: np.asarray(z, float),
    "gg1": gg1,
    "gl": gl,
    "mpg": mpg,
    "mpl": mpl,
    "bgs": bgs,
}


def as_estimator(estimator: str | Estimator) -> Estimator:
    if callable(estimator):
        return estimator
    check_choice("estimator", estimator, ESTIMATORS)
    return ESTIMATORS[estimator]


def _observations(y: ArrayLike) -> Array:
    values = read_table("y", y).values
    if values.shape[1] != 1:
        raise ValueError(f"y must be one column of observations, not {values.shape[1]}")
    return values[:, 0]


def maximum_likelihood(y: ArrayLike, noise: str = "gaussian") -> float:
    """The mean, or under "laplace" noise the median."""
    check_choice("noise", noise, ("gaussian", "laplace"))
    return float((np.mean if noise == "gaussian" else np.median)(_observations(y)))


def estimate(y: ArrayLike, std: float, estimator: str | Estimator = "mpg") -> float:
    """The location of observations with normal noise of known `std`, in their own units."""
    check_positive("std", std)
    values = _observations(y)
    unit = std / np.sqrt(len(values))
    return float(unit * as_estimator(estimator)(values.mean() / unit))
