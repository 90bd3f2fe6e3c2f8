"""What a likelihood is."""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints

from bayesreg.data.tables import Array
from bayesreg.model.handlers import HANDLER_LOCK

_NEARLY = 1e-6  # how close to a bound the mean of y is taken to be, at most


class Noise(ABC):
    """A likelihood. Subclass it and write `distribution`; every backend then fits it.

    If y may be any real number, `fit` standardises it first. Otherwise y is as you gave it.

    Examples
    --------
    >>> import jax.numpy as jnp, numpyro, numpyro.distributions as dist
    >>> import bayesreg as br
    >>> class Weibull(br.noise.Noise):
    ...     def distribution(self, f, X):
    ...         return dist.Weibull(jnp.exp(f), numpyro.sample("shape", dist.LogNormal(0, 1)))
    >>> model = br.Model(br.MLP(5), noise=Weibull())
    """

    @abstractmethod
    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        """Sample any parameters with `numpyro.sample`, and return y's distribution. `f` has y's shape."""

    @property
    def is_vague(self) -> bool:
        """Whether it has one level, about which nothing was said."""
        return False

    def function(self, output: jax.Array) -> jax.Array:
        """The f for an output of the network."""
        return output

    def known_sites(self, y: Array, row_weights: Array) -> dict[str, Array]:
        """Values for deterministic sites, which a fit that standardises takes from y, (rows, outputs)."""
        return {}

    def support(self, inputs: int, shape: tuple[int, ...]) -> tuple[float, float]:
        """The bounds on a y of this shape. One that depends on a parameter is NaN."""
        found = []

        def run(f: jax.Array, X: jax.Array) -> None:
            with HANDLER_LOCK, handlers.seed(rng_seed=0), handlers.substitute(substitute_fn=_any_value):
                found.append(bounds_of(self.distribution(f, X).support))

        jax.eval_shape(
            run, *(jax.ShapeDtypeStruct(s, jnp.result_type(float)) for s in (shape, (shape[0], inputs)))
        )
        return found[0]

    def starting_output(self, mean: Array, support: tuple[float, float]) -> Array:
        """An output of the network that suits y's mean, supposing the usual link for y's support."""
        if support == (0, 1):
            return np.log(np.maximum(mean, _NEARLY) / np.maximum(1 - mean, _NEARLY))
        return np.log(np.where(mean > 0, mean, _NEARLY)) if support == (0, np.inf) else np.zeros(len(mean))


def _any_value(site: dict[str, Any]) -> Any:
    return (
        site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape())) if site["type"] == "sample" else None
    )


def bounds_of(support: constraints.Constraint) -> tuple[float, float]:
    """NaN for a bound that is not one fixed number."""
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    if support is constraints.boolean:
        return 0.0, 1.0
    ends = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    low, high = (float(end) if isinstance(end, int | float) else np.nan for end in ends)
    return low, high
