"""A compiled block of one chain's transitions. One program serves warm-up and sampling."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import dual_averaging

from bayesreg.data.tables import Array
from bayesreg.inference.sampling import tempering
from bayesreg.inference.sampling.targets import Target
from bayesreg.inference.sampling.transition import Kernel, Rung, Scales, TransitionInfo, select, transition
from bayesreg.program.bound import Inputs
from bayesreg.runtime.typing import AnyArray, PyTree

CHAIN_AXIS = "chains"
_AVERAGING_SHRINKAGE = 0.1  # twice NumPyro's default, so that the step swings less while it is tuned
_, _update_averaging = dual_averaging(gamma=_AVERAGING_SHRINKAGE)


class Chain(NamedTuple):
    """All but `seed` have an entry for each temperature, coldest first."""

    position: AnyArray
    memory: PyTree
    averaging: tuple[Array, ...]
    seed: Array


class Settings(NamedTuple):
    """What the chains share. `rungs` has an entry for each temperature."""

    rungs: Rung
    scales: Scales | None
    target_accept: np.float64
    adapt: np.bool_
    seed: np.int64
    iteration: np.int64
    transitions: np.int64


def averaging_from(log_step: Array) -> tuple[Array, ...]:
    """NumPyro's dual-averaging state: the step, its average, the mean error, the count and the centre."""
    return log_step, log_step, np.zeros(log_step.shape), np.zeros(log_step.shape, np.int64), log_step


@dataclass(frozen=True)
class TransitionBlock:
    """At most `capacity` transitions.

    With `lockstep` it runs under a map over `CHAIN_AXIS`, and all chains take the same number of steps, so
    that none waits for another.
    """

    target: Target
    kernel: Kernel
    capacity: int
    lockstep: bool

    def __call__(self, inputs: Inputs, settings: Settings, chain: Chain) -> tuple[Chain, dict[str, PyTree]]:
        @jax.jit  # traced once, for the shapes and for the loop
        def step(chain: Chain, index: jax.Array) -> tuple[Chain, dict[str, PyTree]]:
            return self._step(inputs, settings, chain, settings.iteration + index)

        def body(index: jax.Array, carry: tuple[Chain, PyTree]) -> tuple[Chain, PyTree]:
            chain, record = step(carry[0], index)
            return chain, jax.tree.map(lambda all, one: all.at[index].set(one), carry[1], record)

        shapes = jax.eval_shape(step, chain, settings.transitions)[1]
        empty = jax.tree.map(lambda leaf: jnp.zeros((self.capacity, *leaf.shape), leaf.dtype), shapes)
        return jax.lax.fori_loop(np.int64(0), settings.transitions, body, (chain, empty))

    def _pooled(self, value: jax.Array) -> jax.Array:
        return jax.lax.pmean(value, CHAIN_AXIS) if self.lockstep else value

    def _step(
        self, inputs: Inputs, settings: Settings, chain: Chain, iteration: jax.Array
    ) -> tuple[Chain, dict[str, PyTree]]:
        # Keys come from the iteration's number, so draws do not depend on how blocks are cut.
        key = jax.random.fold_in(jax.random.key(chain.seed), iteration)
        keys = jax.random.split(key, len(chain.position) + 2)
        shared_key = jax.random.fold_in(jax.random.key(settings.seed), iteration)
        jitter = jax.random.uniform(shared_key if self.lockstep else keys[-2], (3,))
        step_size = jnp.exp(self._pooled(jnp.where(settings.adapt, chain.averaging[0], chain.averaging[1])))

        def move(replica: tuple[PyTree, ...]) -> TransitionInfo:
            *state, key = replica
            return transition(
                self.target, self.kernel, inputs, settings.scales, *state, jitter, key, iteration
            )  # type: ignore[call-arg]

        replicas = (settings.rungs, chain.position, chain.memory, step_size, keys[:-2])
        outcome = jax.lax.map(move, replicas)
        error = settings.target_accept - self._pooled(outcome.stats["acceptance_rate"])
        averaging = select(settings.adapt, _update_averaging(error, chain.averaging), chain.averaging)
        sites, stats = jax.tree.map(lambda values: values[0], (outcome.draw.sites, outcome.stats))
        record = {"sites": sites, "stats": stats, "log_likelihood": outcome.draw.log_likelihood}
        record |= {"z": outcome.z, "gradient": outcome.gradient, "rounding": outcome.rounding[0]}
        state = outcome.position, outcome.draw.memory
        if settings.rungs.power is not None:
            order, record["swap_rate"] = tempering.swaps(
                settings.rungs.power, outcome.draw.log_likelihood, iteration, keys[-1]
            )
            state = jax.tree.map(lambda values: values[order], state)
        return Chain(*state, averaging, chain.seed), record
