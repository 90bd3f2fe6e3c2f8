"""Reading one sample site of a NumPyro trace."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions.transforms import biject_to

from bayesreg.runtime.typing import Numeric

Site = dict[str, Any]
_CENSORED = ("LeftCensoredDistribution", "RightCensoredDistribution", "IntervalCensoredDistribution")


class Bare(NamedTuple):
    """A site's distribution without plates and masks, and how often each of its values counts."""

    distribution: dist.Distribution
    counts: Numeric


def bare(site: Site) -> Bare:
    def by_value(by_batch: Numeric, level: dist.Distribution) -> jax.Array:
        return jnp.reshape(by_batch, jnp.shape(by_batch) + (1,) * level.event_dim)

    distribution = site["fn"]
    counts = 1.0 if site["scale"] is None else by_value(site["scale"], distribution)
    while isinstance(distribution, dist.Independent | dist.ExpandedDistribution | dist.MaskedDistribution):
        if isinstance(distribution, dist.MaskedDistribution):
            counts = counts * by_value(distribution._mask, distribution)
        distribution = distribution.base_dist
    return Bare(distribution, counts)


def predictive(site: Site) -> dist.Distribution:
    """The distribution of a new value. Censoring only says which old ones were hidden, so it is left off."""
    distribution = bare(site).distribution
    while type(distribution).__name__ in _CENSORED:
        distribution = bare({"fn": distribution.base_dist, "scale": None}).distribution
    return distribution


def is_categorical(distribution: dist.Distribution) -> bool:
    return isinstance(distribution, dist.CategoricalProbs | dist.CategoricalLogits)


def moment(distribution: dist.Distribution, name: str) -> Numeric:
    """The "mean" or "variance". Categories count as their numbers."""
    if not is_categorical(distribution):
        return getattr(distribution, name)
    numbers = jnp.arange(distribution.probs.shape[-1])
    mean = distribution.probs @ numbers
    return mean if name == "mean" else distribution.probs @ numbers**2 - mean**2


def log_density(site: Site) -> jax.Array:
    values = site["fn"].log_prob(site["value"])
    return values if site["scale"] is None else site["scale"] * values


def total_log_density(site: Site, free: jax.Array | None = None) -> jax.Array:
    """Given the site's unconstrained value, it is the density of that."""
    total = log_density(site).sum()
    return total if free is None else total + log_jacobian(site, free)


def log_jacobian(site: Site, free: jax.Array) -> jax.Array:
    return jnp.sum(biject_to(site["fn"].support).log_abs_det_jacobian(free, site["value"]))
