"""The Fisher information of NumPyro's usual distributions, in parameters in which it is diagonal.

The first parameter places the distribution and the others shape it. Each is free to take any real value, so
that it can be linearised. A distribution that is not listed gets its observed information instead.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy import special

from bayesreg.runtime.typing import Numeric

_TINY = 1e-150  # keeps the logarithm of a zero rate, and its slope, finite
_LEAST_RESIDUAL = 1e-3  # in scales, so that a value fitted exactly can be left again

Arrays = tuple[jax.Array | float, ...]
StepWeight = Callable[[dist.Distribution, jax.Array], jax.Array]


@dataclass(frozen=True)
class Parametrization:
    """`information(d)` has a term for each of `parameters(d)`, and `rebuilt(d, *parameters)` inverts that.

    The density of a heavy-tailed family has no useful second derivative, so steps use `step_weight(d, value)`
    for the first term: that of iteratively reweighted least squares.
    """

    parameters: Callable[[dist.Distribution], Arrays]
    information: Callable[[dist.Distribution], Arrays]
    rebuilt: Callable[..., dist.Distribution]
    is_location: bool = False
    step_weight: StepWeight | None = None


def _log(value: Numeric) -> jax.Array:
    return jnp.log(jnp.maximum(value, _TINY))


def _trigamma(value: Numeric) -> jax.Array:
    return special.polygamma(1, jnp.asarray(value, float))


def _location_scale(
    location: float, log_scale: float, step_weight: StepWeight | None = None
) -> Parametrization:
    return Parametrization(
        lambda d: (d.loc, jnp.log(d.scale)),
        lambda d: (location / d.scale**2, log_scale),
        lambda d, loc, log_scale: type(d)(loc, jnp.exp(log_scale)),
        True,
        step_weight,
    )


def _student_information(d: dist.Distribution) -> Arrays:
    df = d.df
    about_df = (_trigamma(df / 2) - _trigamma((df + 1) / 2)) / 4 - (df + 5) / (2 * df * (df + 1) * (df + 3))
    return (df + 1) / (df + 3) / d.scale**2, 2 * df / (df + 3), df**2 * about_df


def _beta_information(d: dist.Distribution) -> Arrays:
    a, b = d.concentration1, d.concentration0
    about_size = a**2 * _trigamma(a) + b**2 * _trigamma(b) - (a + b) ** 2 * _trigamma(a + b)
    return (a * b / (a + b)) ** 2 * (_trigamma(a) + _trigamma(b)), about_size


def _logits(d: dist.Distribution) -> jax.Array:
    return d.logits if "logits" in d.arg_constraints else _log(d.probs) - _log(1 - d.probs)


def _whitened_mean(d: dist.Distribution) -> Arrays:
    return (jnp.einsum("...ij,...j->...i", jnp.linalg.inv(d.scale_tril), d.loc),)


_BINOMIAL = Parametrization(
    lambda d: (_logits(d),),
    lambda d: (d.variance,),
    lambda d, logits: dist.BinomialLogits(logits, getattr(d, "total_count", 1)),
)
_BETA = Parametrization(
    lambda d: (_log(d.concentration1 / d.concentration0), jnp.log(d.concentration1 + d.concentration0)),
    _beta_information,
    lambda d, logit, size: dist.Beta(*(jax.nn.sigmoid(sign * logit) * jnp.exp(size) for sign in (1, -1))),
)
_NEGATIVE_BINOMIAL = Parametrization(
    lambda d: (_log(d.mean), jnp.log(d.concentration)),
    # The second term has no closed form; this is that of a normal with the same variance.
    lambda d: (d.concentration / (1 + d.rate), 0.5 / (1 + d.rate) ** 2),
    lambda d, log_mean, size: dist.NegativeBinomial2(jnp.exp(log_mean), jnp.exp(size)),
)
# By exact type, since a subclass may have any density.
_KNOWN: dict[type, Parametrization] = {
    dist.Normal: _location_scale(1.0, 2.0),
    dist.LogNormal: _location_scale(1.0, 2.0),
    dist.Laplace: _location_scale(
        1.0, 1.0, lambda d, x: 1 / (d.scale * jnp.maximum(abs(x - d.loc), _LEAST_RESIDUAL * d.scale))
    ),
    dist.Cauchy: _location_scale(0.5, 0.5, lambda d, x: 2 / (d.scale**2 + (x - d.loc) ** 2)),
    dist.StudentT: Parametrization(
        lambda d: (d.loc, jnp.log(d.scale), jnp.log(d.df)),
        _student_information,
        lambda d, loc, log_scale, log_df: dist.StudentT(jnp.exp(log_df), loc, jnp.exp(log_scale)),
        True,
        lambda d, x: (d.df + 1) / (d.df * d.scale**2 + (x - d.loc) ** 2),
    ),
    dist.MultivariateNormal: Parametrization(
        _whitened_mean,
        lambda d: (1.0,),
        lambda d, white: type(d)(
            jnp.einsum("...ij,...j->...i", d.scale_tril, white), scale_tril=d.scale_tril
        ),
        True,
    ),
    dist.Poisson: Parametrization(
        lambda d: (_log(d.rate),), lambda d: (d.rate,), lambda d, log_rate: dist.Poisson(jnp.exp(log_rate))
    ),
    dist.Exponential: Parametrization(
        lambda d: (-_log(d.rate),), lambda d: (1.0,), lambda d, log_mean: type(d)(jnp.exp(-log_mean))
    ),
    dist.Gamma: Parametrization(
        lambda d: (_log(d.mean), jnp.log(d.concentration)),
        lambda d: (d.concentration, d.concentration * (d.concentration * _trigamma(d.concentration) - 1)),
        lambda d, log_mean, log_shape: dist.Gamma(jnp.exp(log_shape), jnp.exp(log_shape - log_mean)),
    ),
    **dict.fromkeys([dist.Beta, dist.BetaProportion], _BETA),
    **dict.fromkeys(
        [dist.BernoulliLogits, dist.BernoulliProbs, dist.BinomialLogits, dist.BinomialProbs], _BINOMIAL
    ),
    **dict.fromkeys(
        [dist.GammaPoisson, dist.NegativeBinomial2, dist.NegativeBinomialLogits, dist.NegativeBinomialProbs],
        _NEGATIVE_BINOMIAL,
    ),
}


def parametrization_of(distribution: dist.Distribution) -> Parametrization | None:
    return _KNOWN.get(type(distribution))
