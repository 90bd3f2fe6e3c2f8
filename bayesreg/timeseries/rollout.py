"""Feeding predictions back, as one compiled scan over a chunk of steps."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.lags import Lags
from bayesreg.data.tables import Array
from bayesreg.runtime.typing import PyTree
from bayesreg.timeseries.dynamics import Batch, Step

_CHUNKS = (1, 4, 16, 64, 256, 1024)  # few lengths, so that few are compiled


@dataclass(frozen=True, eq=False)
class Task:
    """Runs of `steps` steps in a recording, whose first predictions are for the times `origins`.

    With `uses_known`, a value of y that was measured is fed back in place of the prediction.
    """

    values: Array
    origins: Array
    steps: int
    uses_known: bool = False

    @property
    def times(self) -> Array:
        """(steps, origins); a run that passes the end of the recording stays at its last time."""
        return np.minimum(self.origins + np.arange(self.steps)[:, None], len(self.values) - 1)


@partial(jax.jit, static_argnums=0)
def _chunk(
    lags: Lags,
    step: Step,
    past: jax.Array,
    inputs: jax.Array,
    known: PyTree,
    shocks: PyTree,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array | None]]:
    channel, lag = np.array(lags.fed_back, int).reshape(-1, 2).T

    def one_path(
        step: Step, past: jax.Array, inputs: jax.Array, known: PyTree, shock: PyTree
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array | None]]:
        is_whole = np.array_equal((lag - 1) * lags.outputs + channel, np.arange(len(past)))
        lagged = past if is_whole else past[(lag - 1) * lags.outputs + channel]
        f, scale, y = step(jnp.concatenate([lagged, inputs]).T, shock)
        if known is not None:
            y = jnp.where(jnp.isnan(known), y, known)
        return jnp.concatenate([y, past])[: len(past)], (f, scale)

    def advance(past: jax.Array, now: PyTree) -> tuple[jax.Array, tuple[jax.Array, jax.Array | None]]:
        return jax.vmap(one_path, (0, 0, None, None, 0))(step, past, *now)

    return jax.lax.scan(advance, past, (inputs, known, shocks))


def roll(batch: Batch, lags: Lags, task: Task, reach: Array | None, rng: np.random.Generator) -> list[Array]:
    """f, and the noise's scale unless `reach` is None, as (paths, outputs, steps, origins).

    `reach` is the share of each path's noise that is fed back.
    """
    length = next((size for size in _CHUNKS if size >= task.steps), _CHUNKS[-1])
    padded = -(-task.steps // length) * length
    times = Task(task.values, task.origins, padded).times
    y = task.values[:, : lags.outputs]
    history = y[task.origins - np.arange(1, lags.memory + 1)[:, None]].swapaxes(1, 2)
    past = np.tile(history.reshape(-1, len(task.origins)), (len(batch.weight), 1, 1))
    step, parts = jax.device_put(batch.step), []
    for now in np.split(times, padded // length):
        inputs = lags.matrix(task.values, now)[..., len(lags.fed_back) :].swapaxes(1, 2)
        known = y[now].swapaxes(1, 2) if task.uses_known else None
        shocks = None
        if reach is not None:
            shocks = batch.shocks(rng, length, lags.outputs, len(task.origins)) * reach[:, None, None]
        past, results = _chunk(lags, step, past, inputs, known, shocks)
        parts.append(results[: 1 + (reach is not None)])
    return [np.concatenate(each)[: task.steps].transpose(1, 2, 0, 3) for each in zip(*parts, strict=True)]
