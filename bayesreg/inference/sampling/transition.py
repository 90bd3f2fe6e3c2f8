"""One exact transition: NumPyro's kernel, a correction for single precision, and moves of the scales."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from bayesreg.inference.sampling.metric import Metric
from bayesreg.inference.sampling.targets import Draw, Target
from bayesreg.program.bound import Inputs
from bayesreg.runtime.typing import AnyArray, Numeric, PyTree

_MOST_SCALE_MOVES = 8  # in one transition, as each costs a density; further groups take turns
_SCALE_MOVE = 0.7  # the median deviation of a move in a log precision; it varies, to suit any funnel
# The step and the length vary by uniform factors with mean one, so that no trajectory keeps in time with an
# oscillation of the posterior.
_LEAST_STEP_FACTOR, _STEP_FACTOR_RANGE = 0.6, 0.8
_LEAST_LENGTH_FACTOR, _MOST_LENGTH_FACTOR = 0.5, 1.5  # one apart
_LEAST_STEP, _SHARE_OF_SHORT_STEPS = 0.1, 0.15  # the shortest as a share of the usual step, and how often
_STEP_MARGIN = 1e-6  # NumPyro rounds length / step up, so rounding error could otherwise add a step


@dataclass(frozen=True)
class Kernel:
    """`limit` is NUTS's tree depth, or HMC's steps. With `single`, trajectories use single precision."""

    algorithm: str
    limit: int
    single: bool = False

    def within(self, steps: float) -> "Kernel":
        depth = int(math.log2(steps))  # whole powers of two, so that few kernels are ever compiled
        return replace(self, limit=min(self.limit, depth if self.algorithm == "NUTS" else 2**depth))


class Scales(NamedTuple):
    """Groups whose weights can be stretched together with their precision.

    `precision` holds each group's coordinate in the position. For each coordinate, `owner` is that of its
    group's precision and `exponent` the power of the precision that it scales with; zero for no weight.
    """

    precision: AnyArray
    owner: AnyArray
    exponent: AnyArray

    def moved(self, position: jax.Array, number: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A proposal that leaves the weights' prior as it is, and the log of its Jacobian.

        Trajectories cross a group's funnel only by a random walk; this goes straight along it.
        """
        size, direction = jax.random.normal(key, (2,))
        shift, at = _SCALE_MOVE * jnp.exp(size) * direction, self.precision[number % len(self.precision)]
        log_stretch = jnp.where(self.owner == at, shift * self.exponent, 0.0)
        return (position * jnp.exp(log_stretch)).at[at].add(shift), log_stretch.sum()


class Rung(NamedTuple):
    """The tuning at one temperature. `power` is that of the likelihood, and None without tempering."""

    metric: Metric
    inverse_metric: Metric
    length: Numeric
    power: Any


class TransitionInfo(NamedTuple):
    """`z` and `gradient` are in round coordinates; `rounding` is the error of the guiding density."""

    position: jax.Array
    draw: Draw
    stats: dict[str, jax.Array]
    z: jax.Array
    gradient: jax.Array
    rounding: jax.Array


def transition(
    target: Target,
    kernel: Kernel,
    inputs: Inputs,
    scales: Scales | None,
    rung: Rung,
    position: jax.Array,
    memory: dict[str, jax.Array],
    step_size: jax.Array,
    jitter: jax.Array,
    key: jax.Array,
    iteration: jax.Array,
) -> TransitionInfo:
    """`jitter` is three uniform numbers, for the step and the length."""
    condition_key, move_key, settle_key = jax.random.split(key, 3)
    given = target.condition(inputs, rung.power, memory, condition_key)
    guide = inputs._replace(X=inputs.X.astype(jnp.float32)) if kernel.single else inputs

    @jax.jit  # traced once, for the start and for the loop
    def potential(z: jax.Array) -> jax.Array:
        return target.potential(guide, given, rung.metric(z))

    step_size *= _LEAST_STEP_FACTOR + _STEP_FACTOR_RANGE * jitter[0]
    steps = jnp.minimum(rung.length / step_size, kernel.limit / _MOST_LENGTH_FACTOR)
    steps = jnp.maximum(jnp.round(steps * (_LEAST_LENGTH_FACTOR + jitter[1])), 1)
    # Without some far shorter steps, chains would all keep out of tightly curved places, and agree wrongly.
    step_size *= _LEAST_STEP ** jnp.maximum(1 - jitter[2] / _SHARE_OF_SHORT_STEPS, 0)
    z = rung.inverse_metric(position)
    start, advance = hmc(potential, algo=kernel.algorithm)
    before = start(
        ParamInfo(z, *jax.value_and_grad(potential)(z)),
        num_warmup=0,
        step_size=step_size,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        trajectory_length=step_size * (steps - _STEP_MARGIN),
        max_tree_depth=kernel.limit if kernel.algorithm == "NUTS" else 1,
        rng_key=move_key,
    )
    after = advance(before)
    # The kernel is reversible for the guiding density. So its move, accepted by the ratio of the exact
    # density to that one, leaves the exact posterior unchanged (Liu's surrogate transition).
    offers = jnp.stack([position] * kernel.single + [rung.metric(after.z)])
    bonus = after.potential_energy - before.potential_energy
    rescalings = 0 if scales is None else min(len(scales.precision), _MOST_SCALE_MOVES)

    def consider(held: PyTree, number: jax.Array) -> tuple[PyTree, jax.Array]:
        offer_key, draw_key, accept_key = jax.random.split(jax.random.fold_in(settle_key, number), 3)
        offer, log_ratio = offers[jnp.minimum(number, len(offers) - 1)], bonus
        if scales is not None:
            rescaled = scales.moved(held[0], iteration * rescalings + number, offer_key)
            offer, log_ratio = select(number < len(offers), (offer, log_ratio), rescaled)
        energy, draw = evaluate(offer, draw_key)
        accepted = (number == 0) | (held[1] - energy + log_ratio > -jax.random.exponential(accept_key))
        return select(accepted, (offer, energy, draw), held), energy

    @jax.jit
    def evaluate(offer: jax.Array, draw_key: jax.Array) -> tuple[jax.Array, Draw]:
        return target.potential(inputs, given, offer), target.draw(inputs, given, offer, draw_key)

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, position, key))
    draw: Any
    (position, energy, draw), energies = jax.lax.scan(
        consider, (position, *nothing), jnp.arange(len(offers) + rescalings)
    )
    stats = {
        "diverging": after.diverging,
        "energy": after.energy,
        "lp": -energy,
        "n_steps": after.num_steps,
        "acceptance_rate": after.accept_prob,
        "step_size": step_size,
    }
    rounding = energies[len(offers) - 1] - after.potential_energy
    return TransitionInfo(position, draw, stats, after.z, after.z_grad, rounding)


def select(condition: jax.Array | np.bool_, if_true: PyTree, if_false: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
