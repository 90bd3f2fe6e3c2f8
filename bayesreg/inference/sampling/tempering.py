"""Parallel tempering: replicas whose likelihood is raised to falling powers, and which swap states."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, special

from bayesreg.data.tables import Array

_GAP = 1.2  # in deviations of the log-likelihood; about 40% of swaps then succeed
# The first ladder, until warm-up respaces it: the last power before zero, or else each over the one before.
_FIRST_LEAST_POWER, _FIRST_RATIO = 1e-9, 0.8
_RUNAWAY = 1e100  # a log-likelihood beyond this is of a hot replica that has run off along a flat prior
_LEAST_SPREAD = 1e-12  # of the log-likelihood, as it is divided by and is zero for a replica that never moved


def swaps(
    powers: jax.Array, log_likelihood: jax.Array, iteration: jax.Array, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The replicas' new order, and each neighbouring pair's chance of a swap.

    Even and odd pairs take turns, so that a state keeps its direction on the ladder (Syed et al. 2022).
    """
    chance = jnp.exp(jnp.minimum(-jnp.diff(powers) * jnp.diff(log_likelihood), 0))
    has_turn = jnp.arange(len(chance)) % 2 == iteration % 2
    swapped = (has_turn & (jax.random.uniform(key, chance.shape) < chance)).astype(int)
    return jnp.arange(len(powers)) + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0)), chance


@dataclass(frozen=True)
class Ladder:
    """`size` powers from one down towards `least`.

    A ladder whose `least` is zero always reaches the prior. Any other stops where swaps would get rare.
    """

    size: int
    least: float

    def first_powers(self) -> Array:
        if self.least == 0:
            return np.append(np.geomspace(1, _FIRST_LEAST_POWER, self.size - 1), 0)
        return np.geomspace(1, max(self.least, _FIRST_RATIO ** (self.size - 1)), self.size)

    def respaced(self, powers: Array, log_likelihood: Array) -> Array:
        """Powers with equal overlap between neighbours, from (draws, replicas) of the log-likelihood."""
        if not (np.abs(log_likelihood) < _RUNAWAY).all():
            return np.sqrt(powers)
        spread = np.maximum(log_likelihood.std(axis=0), _LEAST_SPREAD)
        offset = 1 / spread[-1] if self.least == 0 else 0.0  # below this power, all is much like the prior
        depth, pace = -np.log(powers + offset), spread * (powers + offset)
        deepest = -np.log(self.least + offset)
        depth, pace = np.append(depth, max(deepest, depth[-1])), np.append(pace, pace[-1])
        distance = integrate.cumulative_trapezoid(pace, depth, initial=0)
        reach = distance[-1] if self.least == 0 else min(distance[-1], _GAP * (self.size - 1))
        inner = np.exp(-np.interp(np.linspace(0, reach, self.size)[1:], distance, depth)) - offset
        return np.concatenate([[1.0], inner[:-1], [0.0 if self.least == 0 else inner[-1]]])


def log_evidence(powers: Array, log_likelihood: Array) -> Array:
    """From (..., draws, replicas) on a ladder that ends at zero, by a bridge between each two neighbours."""
    half_gap = -np.diff(powers) / 2
    from_hot = special.logsumexp(half_gap * log_likelihood[..., 1:], axis=-2)
    from_cold = special.logsumexp(-half_gap * log_likelihood[..., :-1], axis=-2)
    return np.sum(from_hot - from_cold, axis=-1)
