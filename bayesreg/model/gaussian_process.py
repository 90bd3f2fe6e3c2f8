"""A Gaussian process with a learnt metric: the variable-metric kernel smoother, with a posterior."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.data.options import check_instance
from bayesreg.data.tables import Array

# Of the constant term, in units of y's variance; the function's mean is all but free.
_CONSTANT = 1.0
_JITTER = 1e-10  # of the kernel's height, which keeps a matrix of repeated rows positive
_NEARLY_NORMAL, _TAIL_POWER = 100, 4  # degrees of freedom; and how far random features lean to the tail


@dataclass(frozen=True)
class GaussianProcess:
    """A model for `fit` that predicts from the rows that are near, by a measure of distance that it learns.

    Parameters
    ----------
    smooth : bool
        False suits measured data of any size: the function may be rough, and each prediction reads the 48
        nearest rows. True suits simulators and short tables: the function is smooth, each input has a length
        scale, and the posterior is exact.
    warp : bool
        Also learn to stretch each input where y changes quickly, as at a step. A smooth process does not.

    Examples
    --------
    >>> import bayesreg as br
    >>> X, y = br.datasets.motorcycle()
    >>> low, high = br.fit(X, y, br.GaussianProcess()).predict(X).interval(0.9)
    """

    smooth: bool = False
    warp: bool = True

    def __post_init__(self) -> None:
        check_instance("smooth", self.smooth, bool, "True or False")
        check_instance("warp", self.warp, bool, "True or False")

    def describe(self) -> str:
        return "smooth Gaussian process" if self.smooth else "local Gaussian process" + ", warped" * self.warp


class Metric(NamedTuple):
    """Input j is mapped from `knots[j]` to `heights[j]`, linearly between them, and then through `matrix`."""

    knots: Array
    heights: Array
    matrix: Array

    def __call__(self, X: Array) -> Array:
        spans = np.ptp(self.knots, axis=1)
        slopes = np.divide(np.ptp(self.heights, axis=1), spans, out=np.zeros(len(spans)), where=spans > 0)
        inside = np.column_stack(list(map(np.interp, X.T, self.knots, self.heights)))
        # Distance must go on growing outside the training range, or the error bars would not.
        return (inside + (X - np.clip(X, self.knots[:, 0], self.knots[:, -1])) * slopes) @ self.matrix


class Covariance(NamedTuple):
    """Two radial terms, a constant and noise.

    The terms are Matérn 1/2 and 3/2; or if `is_smooth`, Matérn 5/2 and the squared exponential. Each has a
    variance, and a rate by which it multiplies the distance.
    """

    is_smooth: bool
    variances: Array
    rates: Array
    noise: float

    @property
    def height(self) -> float:
        return float(self.variances.sum()) + _CONSTANT

    def __call__(self, distance: Array) -> Array:
        first, second = self.terms(distance)[0]
        return first + second + _CONSTANT

    def noise_at(self, row_weights: Array) -> Array:
        return self.noise / row_weights + _JITTER * self.height

    def terms(self, distance: Array, with_slopes: bool = False) -> tuple[tuple[Array, ...], ...]:
        """Their values; and on request, minus their derivatives by the log of the distance."""
        s, t = distance * self.rates[0], distance * self.rates[1]
        first = self.variances[0] * np.exp(-s)
        second = self.variances[1] * np.exp(-t * t / 2 if self.is_smooth else -t)
        if self.is_smooth:
            values = first * (1 + s + s * s / 3), second
            return (values, (first * s * s * (1 + s) / 3, second * t * t)) if with_slopes else (values,)
        values = first, second * (1 + t)
        return (values, (first * s, second * t * t)) if with_slopes else (values,)

    def random_features(self, inputs: int, count: int, rng: np.random.Generator) -> "Waves":
        """A Matérn term's spectrum is Student's t, with twice its order as the degrees of freedom.

        What the data leave open lies far out in its tail, so that is sampled more, and weighted less.
        """
        term, place = np.arange(count) % 2, (np.arange(count) // 2 + 0.5) / (count // 2)
        df = np.array((5, _NEARLY_NORMAL) if self.is_smooth else (1, 3))[term]
        chi_squared = 2 * special.gammaincinv(df / 2, place**_TAIL_POWER)
        rates = self.rates[term] * np.sqrt(np.where(df == _NEARLY_NORMAL, df, 1) / chi_squared)
        frequencies, phases = rng.normal(size=(inputs, count)) * rates, rng.uniform(0, 2 * np.pi, count)
        shares = _TAIL_POWER * place ** (_TAIL_POWER - 1) / (count // 2)
        return Waves(frequencies, phases, np.sqrt(2 * self.variances[term] * shares))


class Waves(NamedTuple):
    """Features whose inner products approximate a `Covariance` without its noise."""

    frequencies: Array
    phases: Array
    amplitudes: Array

    def __call__(self, points: Array) -> Array:
        waves = self.amplitudes * np.cos(points @ self.frequencies + self.phases)
        return np.column_stack([waves, np.full(len(points), np.sqrt(_CONSTANT))])


def distances_within(points: Array) -> Array:
    """Of (blocks, rows, inputs), as (blocks, rows, rows)."""
    points = points - points[:, :1]  # so that close rows lose no digits
    squares = np.einsum("bri,bri->br", points, points)
    found = points @ (-2 * points.swapaxes(1, 2))
    found += squares[:, :, None]
    found += squares[:, None]
    np.einsum("brr->br", found)[:] = 0
    return np.sqrt(np.maximum(found, 0, out=found), out=found)
