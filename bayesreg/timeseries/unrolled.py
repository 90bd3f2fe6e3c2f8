"""The multi-step error as a least-squares problem, which the optimising backends solve as any other."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.curvature.rows import Rows, most_block_rows
from bayesreg.data.lags import Lagged, Lags
from bayesreg.data.tables import Array
from bayesreg.inference.problem import Problem
from bayesreg.model.layout import Layout

_ROWS_TO_CUT, _MOST_CUTS = 5000, 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Unrolled:
    """A network run on its own predictions, from measured values at the start of each window.

    A row holds the network's measured inputs, its targets, and the greatest error that it may feed back: zero
    for a row of padding. Each `horizon` rows are a window. `feedback` is how an error in each lag of y
    moves the inputs: (those lags, inputs).
    """

    layout: Layout = field(metadata={"static": True})
    lags: Lags = field(metadata={"static": True})
    horizon: int = field(metadata={"static": True})
    feedback: jax.Array

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def outputs(self) -> int:
        return self.layout.outputs

    def _lagged(self, past: jax.Array) -> jax.Array:
        """From (memory, outputs, ...), latest first, to (lags of y, ...)."""
        return jnp.stack([past[lag - 1, channel] for channel, lag in self.lags.fed_back])

    def _run(self, weights: jax.Array, X: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The predictions and the inputs that gave them, each (columns, rows)."""

        def step(errors: jax.Array, row: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            measured, target, reach = jnp.split(row, [self.layout.inputs, len(row) - 1])
            inputs = measured + self.feedback.T @ self._lagged(errors)
            f = self.layout(weights, inputs.T)
            return jnp.concatenate([jnp.clip(f - target, -reach, reach)[None], errors[:-1]]), (f, inputs)

        by_step = X.T.reshape(X.shape[1], -1, self.horizon).transpose(2, 0, 1)
        start = jnp.zeros((self.lags.memory, self.outputs, by_step.shape[-1]))
        f, inputs = (
            part.transpose(1, 2, 0).reshape(-1, len(X)) for part in jax.lax.scan(step, start, by_step)[1]
        )
        return f, inputs

    def __call__(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        return self._run(weights, X)[0]

    def jacobian(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        """The one-step Jacobian along the run, filtered by the run's linearised dynamics."""
        inputs = self._run(weights, X)[1].T
        f, slope = jax.linearize(lambda rows: self.layout(weights, rows), inputs)
        gains = jax.vmap(lambda move: slope(jnp.broadcast_to(move, inputs.shape)))(self.feedback)
        is_fed = jnp.abs(f - X.T[self.layout.inputs : -1]) < X.T[-1]

        def by_step(values: jax.Array) -> jax.Array:
            return values.reshape(*values.shape[:2], -1, self.horizon).transpose(3, 1, 2, 0)

        def step(past: jax.Array, now: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            total, gain, passes = now
            for number, (channel, lag) in enumerate(self.lags.fed_back):
                total += gain[..., number, None] * past[lag - 1, channel]
            return jnp.concatenate([(total * passes)[None], past[:-1]]), total

        direct = by_step(self.layout.jacobian(weights, inputs))
        start = jnp.zeros((self.lags.memory, *direct.shape[1:]))
        totals = jax.lax.scan(step, start, (direct, by_step(gains), by_step(is_fed[None])))[1]
        return totals.transpose(3, 1, 2, 0).reshape(self.size, self.outputs, -1)


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowedProblem(Problem):
    """`source` is each row's number in the one-step problem, or -1 if it pads a window."""

    lags: Lags
    horizon: int
    source: Array
    block_rows: int

    @classmethod
    def of(cls, problem: Problem, lagged: Lagged, horizon: int) -> "WindowedProblem":
        """Few rows are cut into windows in several ways, since a network that meets few initial states can
        grow unstable modes that only those leave at rest."""
        horizon = min(horizon, max(map(len, lagged.runs)))
        cuts = int(np.clip(_ROWS_TO_CUT // len(problem.X), 1, _MOST_CUTS))
        shifts = np.unique(np.arange(cuts) * horizon // cuts)
        padded = [
            np.pad(run, (shift, -(len(run) + shift) % horizon), constant_values=-1)
            for run in lagged.runs
            for shift in shifts
        ]
        source = np.concatenate(padded)
        windows = len(source) // horizon
        blocks = -(-windows // max(most_block_rows(problem.layout) // horizon, 1))
        block_rows = -(-windows // blocks) * horizon
        source = np.pad(source, (0, -len(source) % block_rows), constant_values=-1)
        data = problem.data.take(source)
        data = replace(data, row_weights=data.row_weights * (source >= 0) / len(shifts))
        shape: dict[str, Any] = {"horizon": horizon, "source": source, "block_rows": block_rows}
        return cls(problem.model, data, problem.scaling, lags=lagged.lags, **shape)

    @property
    def is_linear(self) -> bool:
        return False

    @cached_property
    def rows(self) -> Rows:
        scaling, count = self.scaling, len(self.lags.fed_back)
        units = scaling.y_scale[[channel for channel, _ in self.lags.fed_back], None]
        moved = scaling.x_mean + units * np.eye(count, len(scaling.x_mean))
        feedback = scaling.inputs(moved) - scaling.inputs(scaling.x_mean[None])
        function = Unrolled(self.layout, self.lags, self.horizon, jax.device_put(feedback))
        # Bounding what is fed back keeps the error of an unstable network finite, so that it can be mended.
        reach = 2 * np.ptp(self.y, axis=1).max() * (self.source >= 0)
        return Rows(function, np.column_stack([self.X, self.y.T, reach]), self.block_rows)
