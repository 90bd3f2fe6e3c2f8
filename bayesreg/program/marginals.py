"""NumPyro's usual distributions as SciPy's, which have every cdf, and draw without being compiled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayesreg.data.tables import Array
from bayesreg.model.noise.zero_inflated import WithZeros
from bayesreg.runtime.typing import AnyArray

_MOST_COUNT = 1e15


def _binomial(d: dist.Distribution) -> tuple[Any, ...]:
    return "binom", getattr(d, "total_count", 1), d.probs


# By exact type: the name in `scipy.stats`, and then its arguments in order.
_IN_SCIPY: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    dist.Normal: lambda d: ("norm", d.loc, d.scale),
    dist.MultivariateNormal: lambda d: ("norm", d.loc, jnp.sqrt(d.variance)),
    dist.LogNormal: lambda d: ("lognorm", d.scale, 0.0, jnp.exp(d.loc)),
    dist.StudentT: lambda d: ("t", d.df, d.loc, d.scale),
    dist.Gamma: lambda d: ("gamma", d.concentration, 0.0, 1 / d.rate),
    dist.Poisson: lambda d: ("poisson", d.rate),
    dist.BetaBinomial: lambda d: ("betabinom", d.total_count, d.concentration1, d.concentration0),
    **dict.fromkeys([dist.Beta, dist.BetaProportion], lambda d: ("beta", d.concentration1, d.concentration0)),
    **dict.fromkeys(
        [dist.BernoulliLogits, dist.BernoulliProbs, dist.BinomialLogits, dist.BinomialProbs], _binomial
    ),
    **dict.fromkeys(
        [dist.GammaPoisson, dist.NegativeBinomial2, dist.NegativeBinomialLogits, dist.NegativeBinomialProbs],
        lambda d: ("nbinom", d.concentration, d.rate / (1 + d.rate)),
    ),
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Marginal:
    """The distribution of each value of y on its own. With the chance `gate` it is zero instead."""

    name: str = field(metadata={"static": True})
    arguments: tuple[AnyArray, ...]
    gate: AnyArray | None = None

    @classmethod
    def of(cls, distribution: dist.Distribution) -> "Marginal | None":
        gate = None
        if isinstance(distribution, dist.discrete.ZeroInflatedProbs | WithZeros):
            gate, distribution = distribution.gate, distribution.base_dist
        while isinstance(distribution, dist.ExpandedDistribution):
            distribution = distribution.base_dist
        if type(distribution) not in _IN_SCIPY:
            return None
        name, *arguments = _IN_SCIPY[type(distribution)](distribution)
        return cls(name, tuple(arguments), gate)

    @property
    def _family(self) -> Any:
        from scipy import stats  # slow to load

        return getattr(stats, self.name)

    def cdf(self, y: Array) -> Array:
        below = self._family.cdf(y, *self.arguments)
        return below if self.gate is None else self.gate * (y >= 0) + (1 - self.gate) * below

    def simulate(self, rng: np.random.Generator) -> Array:
        """NaN where a parameter has overflowed, as one drawn from a wide prior may."""
        family, drawn = self._family, np.full(self.arguments[0].shape, np.nan)
        with np.errstate(all="ignore"):
            is_sound = np.isfinite(self.arguments).all(axis=0) & ~np.isnan(family.support(*self.arguments)[0])
            if hasattr(family, "pmf"):
                is_sound &= family.mean(*self.arguments) < _MOST_COUNT
            first, *others = (values[is_sound] for values in self.arguments)
            first = first.astype(int) if self.name in ("binom", "betabinom") else first
            drawn[is_sound] = family.rvs(first, *others, random_state=rng)
        return drawn if self.gate is None else drawn * (rng.random(drawn.shape) >= self.gate)
