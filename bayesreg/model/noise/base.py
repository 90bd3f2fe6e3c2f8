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
from bayesreg.model.handlers import HANDLER_LOCK, written_in_jax

_NEARLY = 1e-6  # how close to a bound y is taken to be, at most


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
            with (
                written_in_jax(),
                HANDLER_LOCK,
                handlers.seed(rng_seed=0),
                handlers.substitute(substitute_fn=_any_value),
            ):
                found.append(bounds_of(self.distribution(f, X).support))

        jax.eval_shape(
            run, *(jax.ShapeDtypeStruct(s, jnp.result_type(float)) for s in (shape, (shape[0], inputs)))
        )
        return found[0]

    def linked(self, y: Array, support: tuple[float, float]) -> Array:
        """Roughly the f for each value of y, supposing the usual link for its support."""
        if np.isfinite(support).all():
            share = (y - support[0]) / (support[1] - support[0])
            return np.log(np.maximum(share, _NEARLY) / np.maximum(1 - share, _NEARLY))
        return np.log(np.where(y > 0, y, _NEARLY)) if support == (0, np.inf) else y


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
