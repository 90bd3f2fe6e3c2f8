"""Counts or amounts with extra zeros."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayesreg.data.options import check_instance
from bayesreg.model.noise.base import Noise
from bayesreg.model.noise.linked import Gamma, LogNormal, NegativeBinomial, Poisson


@dataclass(frozen=True)
class ZeroInflated(Noise):
    """y is zero with a chance that is the same for every row, and otherwise follows `base`.

    That chance is at the site "noise_zero_share", with a uniform prior.

    Parameters
    ----------
    base : Poisson, NegativeBinomial, Gamma or LogNormal
    """

    base: Noise = field(default_factory=Poisson)

    def __post_init__(self) -> None:
        kinds = Poisson | NegativeBinomial | Gamma | LogNormal
        check_instance(
            "base", self.base, kinds, "noise.Poisson(), NegativeBinomial(), Gamma() or LogNormal()"
        )

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        share = numpyro.sample("noise_zero_share", dist.Uniform().expand([f.size // len(f)]).to_event(1))
        return WithZeros(self.base.distribution(f, X), share)


class WithZeros(dist.Distribution):
    """NumPyro's own takes only counts. For an amount, `log_prob` of zero is that of its probability."""

    pytree_data_fields = ("base_dist", "gate")

    def __init__(self, base_dist: dist.Distribution, gate: jax.Array) -> None:
        self.base_dist, self.gate = base_dist, gate
        super().__init__(jnp.broadcast_shapes(base_dist.batch_shape, gate.shape))

    @property
    def support(self) -> constraints.Constraint:
        return self.base_dist.support if self.base_dist.is_discrete else constraints.nonnegative

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        first, second = jax.random.split(key)
        drawn = self.base_dist.sample(first, sample_shape)
        return jnp.where(jax.random.bernoulli(second, self.gate, drawn.shape), 0, drawn)

    def log_prob(self, value: jax.Array) -> jax.Array:
        is_count = self.base_dist.is_discrete
        rest = jnp.log1p(-self.gate) + self.base_dist.log_prob(
            value if is_count else jnp.where(value == 0, 1, value)
        )
        return jnp.where(
            value == 0, jnp.logaddexp(jnp.log(self.gate), rest) if is_count else jnp.log(self.gate), rest
        )

    @property
    def mean(self) -> jax.Array:
        return (1 - self.gate) * self.base_dist.mean

    @property
    def variance(self) -> jax.Array:
        return (1 - self.gate) * (self.base_dist.variance + self.gate * self.base_dist.mean**2)
