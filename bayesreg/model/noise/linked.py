"""Likelihoods for positive amounts, counts and shares, in which f is a logarithm or a logit."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayesreg.data.options import check_positive
from bayesreg.model import hyperpriors
from bayesreg.model.noise.base import Noise

# Flat near zero, so that precise data are not held back, and mild up to a scatter as large as y itself.
_USUAL_DISPERSION = hyperpriors.Gamma(1.0, 1.0)


@dataclass(frozen=True)
class Dispersed(Noise):
    """A likelihood with a relative scatter for each output, at the site "noise_dispersion".

    Parameters
    ----------
    dispersion : optional
        A number if it is known, or its prior: a positive NumPyro distribution. The default is Exponential(1).
    """

    dispersion: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.dispersion, Real):
            check_positive("dispersion", self.dispersion)
        if self.dispersion is not None:
            object.__setattr__(self, "dispersion", hyperpriors.as_hyperprior(self.dispersion))

    def dispersion_site(self, f: jax.Array) -> jax.Array:
        prior, outputs = self.dispersion or _USUAL_DISPERSION, f.size // len(f)
        prior.check_size(outputs, "outputs, as the dispersion")
        return prior.site("noise_dispersion", outputs)


@dataclass(frozen=True)
class LogNormal(Dispersed):
    """A positive y whose logarithm is normal, with the mean f and the deviation `dispersion`."""

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        return dist.LogNormal(f, self.dispersion_site(f))


@dataclass(frozen=True)
class Gamma(Dispersed):
    """A positive y with the mean exp(f), and a deviation of `dispersion` times that."""

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        shape = self.dispersion_site(f) ** -2
        return dist.Gamma(shape, shape * jnp.exp(-f))


@dataclass(frozen=True)
class Poisson(Noise):
    """Counts with the mean, and the variance, exp(f)."""

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        return dist.Poisson(jnp.exp(f))


@dataclass(frozen=True)
class NegativeBinomial(Dispersed):
    """Counts with the mean m = exp(f), and the variance ``m + (dispersion * m)**2``."""

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        return dist.NegativeBinomial2(jnp.exp(f), self.dispersion_site(f) ** -2)


@dataclass(frozen=True)
class Beta(Dispersed):
    """A share strictly between 0 and 1, with the mean expit(f) and the concentration ``dispersion**-2``."""

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        concentration = self.dispersion_site(f) ** -2
        return dist.Beta(concentration * jax.nn.sigmoid(f), concentration * jax.nn.sigmoid(-f))
