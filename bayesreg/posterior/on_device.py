"""Predicting where a fit was made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.posterior.base import Draws, Posterior
from bayesreg.posterior.components import Components
from bayesreg.runtime.devices import computing_on


@dataclass(frozen=True, eq=False)
class OnDevice(Posterior):
    """A posterior that predicts where it was fitted."""

    posterior: Posterior
    names: Sequence[str]

    @property
    def size(self) -> int:
        return self.posterior.size

    def components(self, X: Array) -> Sequence[Components]:
        with computing_on(self.names):
            return self.posterior.components(X)

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        with computing_on(self.names):
            return self.posterior.sample(X, count, rng)

    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        draws = self.posterior.draws(shape, rng)
        return replace(draws, components=computing_on(self.names)(draws.components))
