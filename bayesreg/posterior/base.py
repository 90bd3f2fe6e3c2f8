"""What every kind of posterior offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.data.unknowns import DONORS
from bayesreg.posterior.components import Components

_BLOCK_ELEMENTS = 2**22
# Each block of rows costs a pass over all the draws, so ever smaller blocks would take their square.
LEAST_ROWS = 64
GAUSSIAN_CHAINS = 4  # that independent draws are dealt into


def row_blocks(rows: int, per_row: int, elements: int = _BLOCK_ELEMENTS, least: int = 1) -> list[slice]:
    """Slices of the rows that each hold a bounded number of elements."""
    size = max(elements // per_row, least)
    size = size // 256 * 256 or size  # whole blocks of the compiled kernels
    return [slice(start, start + size) for start in range(0, rows, size)]


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws from a posterior. `variables` are (chain, draw, ...).

    `components(X)` has one component for each draw; `order` sorts them by chain and then by draw.
    """

    shape: tuple[int, int]
    variables: dict[str, Array]
    components: Callable[[Array], Sequence[Components]]
    order: Array | None = None

    def evaluate(self, X: Array, measure: Callable[[Components, slice], Array]) -> Array:
        """`measure(components, rows)` over blocks of rows, as (chain, draw, rows, outputs)."""
        result: Array | None = None
        for rows in row_blocks(len(X), self.shape[0] * self.shape[1], least=LEAST_ROWS):
            values = np.concatenate([measure(part, rows) for part in self.components(X[rows])])
            if result is None:
                result = np.empty((len(values), len(X), values.shape[1]))
            result[:, rows] = (values if self.order is None else values[self.order]).swapaxes(1, 2)
        assert result is not None
        return result.reshape(*self.shape, *result.shape[1:])

    def function(self, X: Array) -> Array:
        return self.evaluate(X, lambda part, rows: part.function)

    def log_likelihood(self, X: Array, y: Array, row_weights: Array) -> Array:
        """(chain, draw, rows): each row's outputs together, counted as often as its weight."""
        return self.evaluate(X, lambda part, rows: part.log_density(y[rows].T)).sum(axis=-1) * row_weights


class Predictor(ABC):
    @property
    @abstractmethod
    def size(self) -> int:
        """The number of components in a prediction."""

    @abstractmethod
    def components(self, X: Array) -> Sequence[Components]:
        """The predictive mixture at rows given in the user's units."""

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of y, as (count, rows, outputs)."""
        raise TypeError("this prediction has a distribution for each row, but no joint draws")


class Posterior(Predictor):
    @abstractmethod
    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        """Fresh draws in this (chain, draw) shape; a sampled posterior gives those it has."""

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        return self.draws((1, count), rng).evaluate(X, lambda part, rows: part.simulate(rng))[0]


@dataclass(frozen=True, eq=False)
class OverUnknowns(Predictor):
    """A mixture over the ways to complete rows that have unknown values, which widens their error bars."""

    predictor: Predictor
    data: Dataset

    @property
    def size(self) -> int:
        return self.predictor.size * DONORS

    def components(self, X: Array) -> Sequence[Components]:
        if not np.isnan(X).any():
            return self.predictor.components(X)
        versions = map(self.predictor.components, self.data.completions(X))
        return [part.weighted(1 / DONORS) for parts in versions for part in parts]

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        versions = zip(
            self.data.completions(X), rng.multinomial(count, np.full(DONORS, 1 / DONORS)), strict=True
        )
        return rng.permutation(np.concatenate([self.predictor.sample(X, n, rng) for X, n in versions if n]))
