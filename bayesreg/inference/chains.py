"""Chains of NumPyro's kernels, run in blocks on all cores, with a metric that they tune together."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.hmc_util import dual_averaging
from numpyro.infer.util import ParamInfo

from bayesreg.data.tables import Array
from bayesreg.inference.metric import Metric
from bayesreg.inference.run import Run, cores
from bayesreg.inference.targets import Inputs, Target

_BLOCK = 100
_BLOCK_SECONDS = 1.0
_WINDOW_ENDS = (0.15, 0.35, 0.7, 1.0)
_WARMUP_SHARE_OF_BUDGET = 0.2
_, _update_averaging = dual_averaging(gamma=0.1)


class Kernel(NamedTuple):
    """`limit` is NUTS's tree depth, or HMC's steps."""

    algorithm: str
    limit: int


class Chain(NamedTuple):
    position: Any
    averaging: Any
    seed: Any
    iteration: Any


@partial(jax.jit, static_argnums=(0, 1))
def _advance(
    target: Target,
    kernel: Kernel,
    inputs: Inputs,
    chain: Chain,
    metric: Metric,
    settings: dict[str, jax.Array],
) -> tuple[Chain, dict[str, Any]]:
    """Take `settings["count"]` transitions, at most `_BLOCK`. One program serves warm-up and sampling."""

    def potential(z: jax.Array) -> jax.Array:
        return target.potential(inputs, metric(z))

    start, transition = hmc(potential, algo=kernel.algorithm)
    root_key = jax.random.key(chain.seed)
    state = start(
        ParamInfo(chain.position, *jax.value_and_grad(potential)(chain.position)),
        num_warmup=0,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        trajectory_length=1.0,
        max_tree_depth=kernel.limit if kernel.algorithm == "NUTS" else 1,
        rng_key=root_key,
    )

    def step(state: Any, averaging: Any, iteration: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        # Keys come from the iteration's number, so draws do not depend on how blocks are cut.
        move_key, jitter_key, site_key = jax.random.split(jax.random.fold_in(root_key, iteration), 3)
        jitter = jax.random.uniform(jitter_key, (2,))
        # Varying the step lets a chain out of places that are too curved for the usual one.
        step_size = jnp.exp(jnp.where(settings["adapt"], averaging[0], averaging[1])) * (
            0.6 + 0.8 * jitter[0]
        )
        steps = jnp.ceil(jnp.minimum(settings["length"] / step_size, kernel.limit / 1.5) * (0.5 + jitter[1]))
        adapt_state = state.adapt_state._replace(step_size=step_size)
        state = state._replace(
            adapt_state=adapt_state, rng_key=move_key, trajectory_length=step_size * (steps - 1e-6)
        )
        state = transition(state)
        updated = _update_averaging(settings["target_accept"] - state.accept_prob, averaging)
        averaging = jax.tree.map(lambda new, old: jnp.where(settings["adapt"], new, old), updated, averaging)
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": step_size,
        }
        return (
            state,
            averaging,
            {
                "z": state.z,
                "gradient": state.z_grad,
                "stats": stats,
                "sites": target.sites(inputs, metric(state.z), site_key),
            },
        )

    step = jax.jit(step)  # traced once, for the shapes and for the loop

    def body(index: jax.Array, carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        state, averaging, record = step(carry[0], carry[1], chain.iteration + index)
        return state, averaging, jax.tree.map(lambda all, one: all.at[index].set(one), carry[2], record)

    state = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, leaf.dtype if hasattr(leaf, "dtype") else None), state
    )
    shapes = jax.eval_shape(step, state, chain.averaging, chain.iteration)[2]
    empty = jax.tree.map(lambda leaf: jnp.zeros((_BLOCK, *leaf.shape), leaf.dtype), shapes)
    state, averaging, records = jax.lax.fori_loop(0, settings["count"], body, (state, chain.averaging, empty))
    return Chain(state.z, averaging, chain.seed, chain.iteration + settings["count"]), records


def _averaging_from(log_step: Any) -> tuple[Any, ...]:
    """NumPyro's dual-averaging state: the step, its average, the mean error, the count and the centre."""
    log_step = np.float64(log_step)
    return log_step, log_step, np.float64(0), np.int64(0), log_step


@dataclass
class Sampler:
    target: Target
    inputs: Inputs
    kernel: Kernel
    target_accept: float
    length: float
    run: Run

    def sample(self, starts: Array, metric: Metric, warmup: int, draws: int) -> dict[str, Any]:
        """The draws' "sites" and "stats", each (chain, draw, ...)."""
        seeds = self.run.rng(2**20).integers(2**31, size=len(starts))
        first, starts = _averaging_from(np.log(0.03)), metric.inverse()(starts)
        self._chains = [
            Chain(start, first, seed, np.int64(0)) for start, seed in zip(starts, seeds, strict=True)
        ]
        self._count, done = 2, 0
        with self.run.bar(self.kernel.algorithm, " draws", warmup + draws) as self._bar:
            self._block(0, metric, False)  # compile before the budget is shared out
            begun = self.run.elapsed
            left = self.run.budget - begun
            for end in _WINDOW_ENDS:
                until = begun + end * _WARMUP_SHARE_OF_BUDGET * left
                if (count := round(end * warmup) - done) > 0:
                    window = self._phase(count, until, 2, metric, adapt=True)
                    done += window["z"].shape[1]
                    if end < 1 and self.target.size:
                        metric = self._retuned(metric, window)
            return self._phase(draws, self.run.budget, 8, metric, adapt=False)

    def _retuned(self, metric: Metric, window: dict[str, Array]) -> Metric:
        revised = metric.updated(window["z"], window["gradient"])
        to_round = revised.inverse()
        # Keep the change in energy over one step as it was, so that the step size starts about right.
        before = window["gradient"].reshape(-1, self.target.size)[-200:]
        after = revised.transposed()(metric.inverse().transposed()(before))
        shift = 0.5 * np.log((np.sum(before**2) + 1e-30) / (np.sum(after**2) + 1e-30))
        self._chains = [
            chain._replace(
                position=to_round(metric(chain.position)),
                averaging=_averaging_from(chain.averaging[1] + shift),
            )
            for chain in self._chains
        ]
        return revised

    def _phase(self, count: int, until: float, least: int, metric: Metric, adapt: bool) -> dict[str, Any]:
        blocks, done = [], 0
        while done < count and (done < least or self.run.elapsed < until):
            size, began = min(self._count, count - done), time.perf_counter()
            blocks.append(self._block(size, metric, adapt))
            pace = (time.perf_counter() - began) / size
            seconds = min(_BLOCK_SECONDS, until - self.run.elapsed)
            self._count = int(np.clip(seconds / pace, 2, min(4 * self._count, _BLOCK)))
            done += size
            self._bar.update(size)
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)

    def _block(self, count: int, metric: Metric, adapt: bool) -> dict[str, Any]:
        settings = {
            "count": count,
            "adapt": adapt,
            "target_accept": self.target_accept,
            "length": self.length,
        }

        def advance(chain: Chain) -> tuple[Chain, Any]:
            chain, records = jax.device_get(
                _advance(self.target, self.kernel, self.inputs, chain, metric, settings)
            )
            wanted = ("z", "gradient") if adapt else ("sites", "stats")
            return chain, jax.tree.map(
                lambda values: values[:count], {name: records[name] for name in wanted}
            )

        chains = self._chains if count else self._chains[:1]
        # More threads than cores lets the system even out chains of unequal cost.
        results = self.run.map(advance, chains, workers=min(len(chains), 4 * cores()))
        if count:
            self._chains = [chain for chain, _ in results]
        return jax.tree.map(lambda *parts: np.stack(parts), *(records for _, records in results))
