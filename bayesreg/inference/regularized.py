"""The plain regularised cost, at a strength that the user chooses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.data.options import check_positive
from bayesreg.data.tables import Array
from bayesreg.inference.method import Optimizing
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import Outcome, gaussian_fit
from bayesreg.inference.run import Run
from bayesreg.inference.search import Search, Settling
from bayesreg.model import noise
from bayesreg.posterior.fit import Fit

_MLP_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Regularized(Optimizing):
    """Minimise C = S + sum of xi R, where S is the mean squared error.

    R is a group's sum of squared weights under a Gaussian prior, and of absolute weights under a Laplace
    prior, which gives exact zeros. Intercepts are free and the hyperprior plays no part. Error bars use
    the noise estimate N S / (N - gamma). Under other noise than the Gaussian, S is the negative
    log-likelihood times 2 / (beta N), with the noise estimated along the way.

    Parameters
    ----------
    strength : float or mapping from group name to float
        xi, for the standardised data. Another fit's `strength` will do.

    See `Optimizing` for the other options. The default tolerance for an MLP is 1e-9.
    """

    strength: Any = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.strength, Mapping):
            object.__setattr__(self, "strength", dict(self.strength))
            for group, value in self.strength.items():
                check_positive(f"strength[{group!r}]", value, allow_zero=True)
        else:
            check_positive("strength", self.strength, allow_zero=True)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        self._strengths(problem)

    def _strengths(self, problem: Problem) -> Array:
        names = problem.group_names
        if not isinstance(self.strength, Mapping):
            return np.full(len(names), float(self.strength))
        if set(self.strength) != set(names):
            raise ValueError(
                f"strength has the groups {list(self.strength)}, but the model has {list(names)}"
            )
        return np.array([self.strength[name] for name in names], float)

    def fit(self, problem: Problem, run: Run) -> Fit:
        strengths, rng = self._strengths(problem), run.rng(0)
        least_squares = isinstance(problem.model.noise, noise.Gaussian)

        def set_noise(level: NoiseLevel) -> float:
            return search.set(strengths * problem.precision_per_strength(level.precision), level)

        def estimated_noise() -> NoiseLevel:
            return problem.noise.update(
                search.level, search.residual, search.leverage(search.mode().approximation)
            )

        def pooled_noise() -> NoiseLevel:
            # One level for all outputs leaves the minimum where it is, and puts the gains in nats.
            scale = np.sqrt(max(search.mean_squared_error, 1e-30 * np.mean(problem.y**2), 1e-200))
            return replace(search.level, scale=np.full_like(search.level.scale, scale))

        with run.bar("regularised cost", " steps") as bar:
            weights = self.starting_weights(problem, rng)
            search = Search.fresh(problem, weights, rng, flat_intercept=True, on_step=bar.update)
            set_noise(pooled_noise() if least_squares else search.level)
            settling, progress = Settling(search, run, self.tolerance, self.max_steps, _MLP_TOLERANCE), np.inf
            search.record()
            while not settling.is_over(progress):
                progress = search.descend(2)
                if least_squares:
                    set_noise(pooled_noise())
                else:
                    progress += set_noise(estimated_noise())
                search.record()
        for _ in range(2 * least_squares):
            set_noise(estimated_noise())
        fit = gaussian_fit(
            self, Outcome(search, search.mode(), settling.converged, settling.reason), tuned=False
        )
        return replace(fit, strength=problem.by_group(strengths))
