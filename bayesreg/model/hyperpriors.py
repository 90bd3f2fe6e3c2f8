"""Priors on a precision, alpha or beta.

Given the weights, a precision enters the density as ``precision**count * exp(-precision * total)``.
The optimising backends need only the mode and the mean of that factor times the hyperprior.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms
from scipy import integrate, special

from bayesreg.data.options import check_positive
from bayesreg.data.tables import Array


class Hyperprior(ABC):
    @abstractmethod
    def distribution(self) -> dist.Distribution: ...

    @abstractmethod
    def mode(self, count: Array, total: Array) -> Array:
        """The best precision, taken as a mode in its logarithm: the evidence update."""

    def mean(self, count: Array, total: Array) -> Array:
        """The conditional mean of the precision: the value that a MAP solution implies."""
        return self.mode(count, total)

    @abstractmethod
    def log_density(self, precision: Array) -> Array:
        """The log density of ln(precision), up to a constant."""

    def at_bound(self, precision: Array) -> Array:
        return np.zeros(np.shape(precision), bool)

    def check_size(self, size: int, of: str) -> None:
        """Refuse a list of values whose length is not `size`."""
        for values in vars(self).values():
            if isinstance(values, tuple) and isinstance(values[0], float) and len(values) != size:
                raise ValueError(f"{len(values)} values were given for {size} {of}: {values}")

    def site(self, name: str, size: int) -> jax.Array:
        return numpyro.sample(name, self.distribution().expand((size,)).to_event(1))


def as_positive(name: str, value: object) -> float | tuple[float, ...]:
    """One positive number or a tuple of them: hashable, so that it can key compiled code."""
    numbers = np.asarray(value).tolist()
    for number in numbers if isinstance(numbers, list) else [numbers]:
        check_positive(name, number)
    return tuple(map(float, numbers)) if isinstance(numbers, list) else float(numbers)


@dataclass(frozen=True)
class Fixed(Hyperprior):
    """A known precision: one number, or one for each group."""

    value: float | tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", as_positive("hyperprior", self.value))

    def distribution(self) -> dist.Distribution:
        return dist.Delta(jnp.asarray(self.value))

    def mode(self, count: Array, total: Array) -> Array:
        return np.zeros(np.shape(total)) + self.value

    def log_density(self, precision: Array) -> Array:
        return np.zeros(np.shape(precision))

    def site(self, name: str, size: int) -> jax.Array:
        return numpyro.deterministic(name, jnp.broadcast_to(self.distribution().mean, (size,)))


@dataclass(frozen=True)
class Zero(Fixed):
    """The precision of a flat prior."""

    value: float = 0.0

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True)
class Gamma(Hyperprior):
    """A Gamma density with mean shape/rate. Each is one number, or one for each group."""

    shape: float | tuple[float, ...]
    rate: float | tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", as_positive("shape", self.shape))
        object.__setattr__(self, "rate", as_positive("rate", self.rate))

    def distribution(self) -> dist.Distribution:
        return dist.Gamma(jnp.asarray(self.shape), jnp.asarray(self.rate))

    def mode(self, count: Array, total: Array) -> Array:
        return (count + self.shape) / (total + self.rate)

    def log_density(self, precision: Array) -> Array:
        return np.log(precision) * self.shape - precision * self.rate


@dataclass(frozen=True)
class NonInformative(Hyperprior):
    """The density 1/alpha between `low` and `high`. Without bounds the posterior would be improper."""

    low: float = 1e-12
    high: float = 1e12

    def __post_init__(self) -> None:
        check_positive("low", self.low)
        check_positive("high", self.high)
        if self.low >= self.high:
            raise ValueError(f"low must be below high, but they are {self.low} and {self.high}")

    def distribution(self) -> dist.Distribution:
        return _LogUniform(self.low, self.high)

    def mode(self, count: Array, total: Array) -> Array:
        ratio = np.where(total * self.high > count, count / np.maximum(total, 1e-280), self.high)
        return np.maximum(ratio, self.low)

    def log_density(self, precision: Array) -> Array:
        return np.zeros(np.shape(precision))

    def at_bound(self, precision: Array) -> Array:
        return (precision <= 1.05 * self.low) | (precision >= self.high / 1.05)


class _LogInterval(constraints.interval):
    """An interval that samplers cross on the log scale."""


@transforms.biject_to.register(_LogInterval)
def _log_interval_transform(interval: _LogInterval) -> transforms.Transform:
    low, high = jnp.log(interval.lower_bound), jnp.log(interval.upper_bound)
    # The first factor makes a unit step near the middle a unit step in the logarithm.
    return transforms.ComposeTransform(
        [
            transforms.AffineTransform(0.0, 4 / (high - low)),
            transforms.SigmoidTransform(),
            transforms.AffineTransform(low, high - low),
            transforms.ExpTransform(),
        ]
    )


class _LogUniform(dist.LogUniform):
    """NumPyro's own is unconstrained on the linear scale, where wide bounds make it unusable."""

    @property
    def support(self) -> constraints.Constraint:
        return _LogInterval(self.low, self.high)


@jax.jit
def _log_prob(distribution: dist.Distribution, value: jax.Array) -> jax.Array:
    return distribution.log_prob(value)


@dataclass(frozen=True)
class Quadrature(Hyperprior):
    """Any positive NumPyro distribution, integrated numerically over the log precision."""

    source: dist.Distribution = field(compare=False)
    _identity: tuple[object, ...] = field(init=False, repr=False)
    _range: Array = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        name = type(self.source).__name__
        if self.source.shape() != ():
            raise ValueError(
                f"hyperprior must be a scalar distribution, but {name} has {self.source.shape()}"
            )
        low = float(getattr(self.source.support, "lower_bound", -math.inf))
        high = float(getattr(self.source.support, "upper_bound", math.inf))
        if self.source.is_discrete or low < 0:
            raise ValueError(f"hyperprior must be a continuous distribution on positive numbers, not {name}")
        leaves, tree = jax.tree.flatten(self.source)
        object.__setattr__(self, "_identity", (str(tree), *(np.asarray(leaf).tobytes() for leaf in leaves)))
        inside = (math.log(max(low, 1e-30)) + 1e-9, math.log(min(high, 1e30)) - 1e-9)
        object.__setattr__(self, "_range", np.array(inside))

    def distribution(self) -> dist.Distribution:
        return self.source

    def log_density(self, precision: Array) -> Array:
        return np.asarray(_log_prob(self.source, precision)) + np.log(precision)

    def _zoom(self, count: Array, total: Array, depth: float, rounds: int) -> tuple[Array, Array]:
        """A grid for each group over where the log integrand is within `depth` of its peak."""
        low, high = (np.full(np.shape(total), end) for end in self._range)
        for _ in range(rounds):
            grid = np.linspace(low, high, 257)
            height = count * grid - total * np.exp(grid) + self.log_density(np.exp(grid))
            inside = height >= height.max(axis=0) - depth
            step = grid[1] - grid[0]
            low = np.maximum(np.where(inside, grid, np.inf).min(axis=0) - step, low)
            high = np.minimum(np.where(inside, grid, -np.inf).max(axis=0) + step, high)
        return grid, height

    def mode(self, count: Array, total: Array) -> Array:
        grid, height = self._zoom(count, total, depth=0, rounds=5)
        return np.exp(np.take_along_axis(grid, height.argmax(axis=0)[None], axis=0)[0])

    def mean(self, count: Array, total: Array) -> Array:
        grid, height = self._zoom(count, total, depth=40, rounds=4)
        density = special.softmax(height, axis=0)
        return integrate.simpson(density * np.exp(grid), axis=0) / integrate.simpson(density, axis=0)


HyperpriorLike: TypeAlias = Hyperprior | dist.Distribution | float


def as_hyperprior(value: Any) -> Hyperprior:
    if isinstance(value, Hyperprior):
        return value
    if type(value) is dist.Gamma and value.shape() == ():
        return Gamma(float(value.concentration), float(value.rate))
    if type(value) is dist.LogUniform and value.shape() == ():
        return NonInformative(float(value.low), float(value.high))
    if isinstance(value, dist.Distribution):
        return Quadrature(value)
    if isinstance(value, Real):
        return Fixed(value)  # type: ignore[arg-type]
    raise TypeError(
        "hyperprior must be a number, NonInformative(), Gamma(shape, rate) or a positive NumPyro "
        f"distribution, not {value!r}"
    )
