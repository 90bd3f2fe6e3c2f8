"""The regularised cost C = S + sum of xi R, as a function of the weights that are not pinned at zero."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.curvature.rows import Differentiable, Rows
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.inference.problem import Problem
from bayesreg.inference.search import minimiser_for
from bayesreg.model.smoothness import Stacked
from bayesreg.optimize.levenberg_marquardt import Expansion, LevenbergMarquardt, Point
from bayesreg.optimize.penalty import Penalty

_KINK = 1e-3  # |w| is rounded off over this width for optimisers that need a gradient
_MOST_PENALTY_TERMS = 2**26


class Smoothing(NamedTuple):
    """The deviation of the input jitter, and the strengths on the first and second derivatives."""

    jitter: float = 0.0
    slope: float = 0.0
    curvature: float = 0.0


_NO_SMOOTHING = Smoothing()


@dataclass(frozen=True, eq=False)
class Cost:
    """`strengths` is xi by group. `emphasis` multiplies each output's squared errors, as (outputs, 1).

    As a `Loss` it is all of C but `penalty`. Weights are the free ones, unless they are called `whole`.
    """

    problem: Problem
    strengths: Array
    smoothing: Smoothing = _NO_SMOOTHING
    emphasis: Floats = 1.0

    @cached_property
    def free(self) -> Array:
        pinned = self.problem.pinned
        return np.arange(self.problem.layout.size) if pinned is None else np.flatnonzero(~pinned)

    def whole(self, weights: Array | float) -> Array:
        whole = np.zeros(self.problem.layout.size)
        whole[self.free] = weights
        return whole

    def _on_free(self, matrix: Any) -> Any:
        return matrix if self.problem.pinned is None else np.asarray(matrix)[self.free][:, self.free]

    @cached_property
    def group_of(self) -> Array:
        """Each free weight's group; that of an intercept is one past the last."""
        groups = self.problem.model.prior.partition(self.problem.layout)
        return np.append(groups.index, [len(groups)] * self.problem.layout.intercepts).astype(int)[self.free]

    @cached_property
    def penalty(self) -> Penalty:
        each = np.append(self.strengths, 0.0)[self.group_of]
        return Penalty(0 * each, each) if self.problem.model.prior.is_sparse else Penalty(2 * each)

    def live(self, weights: Array) -> Array:
        """The free weights that are in the model: all but those that an absolute penalty holds at zero."""
        lasso = self.penalty.lasso
        return np.ones(len(weights), bool) if lasso is None else (weights != 0) | (lasso == 0)

    @property
    def rows(self) -> int:
        return len(self.problem.X)

    @cached_property
    def _stacked(self) -> Stacked:
        jitter, slope, curvature = self.smoothing
        return Stacked(self.problem.layout, float(jitter), slope > 0, curvature > 0)

    def check_size(self) -> None:
        if any(self.smoothing) and (terms := self._stacked.outputs * self.rows) > _MOST_PENALTY_TERMS:
            raise ValueError(
                f"jitter and derivative penalties would add {terms:.2g} terms to the cost, and the limit is "
                f"{_MOST_PENALTY_TERMS:.2g}. Use fewer rows or inputs"
            )

    @cached_property
    def _row_shares(self) -> Array:
        return self.problem.data.row_weights / self.problem.count

    @cached_property
    def _terms(self) -> tuple[Rows, Array, Array]:
        """The loss is the sum of share * (target - value)**2."""
        problem, stacked = self.problem, self._stacked
        if not any(self.smoothing):
            return problem.rows, problem.y, self.emphasis * self._row_shares
        shares = stacked.shares(*self.smoothing[1:])[:, None] * self._row_shares
        return Rows(stacked, problem.X), stacked.targets(problem.y), shares

    @cached_property
    def _latest(self) -> dict[bytes, Point]:
        return {}

    def at(self, weights: Array) -> Point:
        point = self._latest.get(weights.tobytes())
        if point is None:
            point = Point(weights.copy(), self._terms[0].values(self.whole(weights)))
            self._latest.clear()
            self._latest[weights.tobytes()] = point
        return point

    def __call__(self, point: Point) -> float:
        _, target, share = self._terms
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.sum(share * (target - point.values) ** 2))

    def total(self, weights: Array) -> float:
        return self(self.at(weights)) + self.penalty(weights)

    def residual(self, weights: Array) -> Array:
        if self.smoothing.jitter:
            return self.problem.y - self.problem.rows.values(self.whole(weights))
        return self.problem.y - self.at(weights).values[: len(self.problem.y)]

    def training_error(self, weights: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.sum(self.residual(weights) ** 2 @ self._row_shares))

    def expand(self, point: Point) -> Expansion:
        rows, target, share = self._terms
        weights = self.whole(point.weights)
        matrix, descent = rows.held_normal_equations(weights, 2 * share, target - point.values)
        return Expansion(self._on_free(matrix), descent[self.free], 2 * share)

    def geodesic_term(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        if self.problem.is_linear:
            return None
        return self._terms[0].geodesic_term(
            self.whole(point.weights), self.whole(direction), expansion.precision
        )[self.free]

    def damped(self) -> LevenbergMarquardt:
        return minimiser_for(self.problem.layout)

    def data_curvature(self, weights: Array) -> Array:
        """The Gauss-Newton Hessian of S alone."""
        plain = replace(self, smoothing=_NO_SMOOTHING) if any(self.smoothing) else self
        return np.asarray(plain.expand(plain.at(weights)).curvature)

    def loss_curvature(self, weights: Array, exact: bool = False) -> Array:
        (rows, target, share), point = self._terms, self.at(weights)
        matrix = np.asarray(self.expand(point).curvature)
        if exact and not self.problem.is_linear:
            return matrix - self._on_free(
                rows.hessian(self.whole(weights), 2 * share * (target - point.values))
            )
        return matrix

    def curvature(self, weights: Array, exact: bool = False) -> Array:
        ridge, lasso = self.penalty.ridge, self.penalty.lasso
        # The quadratic that touches the rounded |w| from above; its own curvature vanishes off the kink.
        rounded = 0.0 if lasso is None else lasso / np.hypot(weights, _KINK)
        return self.loss_curvature(weights, exact) + np.diag(ridge + rounded)

    def smooth(self, weights: Array) -> tuple[float, Array]:
        (rows, target, share), point, lasso = self._terms, self.at(weights), self.penalty.lasso
        value = self(point) + self.penalty(weights)
        if not np.isfinite(value):
            return np.inf, np.zeros(len(weights))
        gradient = rows.gradient(self.whole(weights), 2 * share * (point.values - target))[self.free]
        if lasso is not None:
            value += _KINK * float(lasso @ np.log1p(np.exp(-2 * np.abs(weights) / _KINK)))
            gradient = gradient + lasso * np.tanh(weights / _KINK)
        return value, gradient + self.penalty.ridge * weights

    def stochastic_steps(self, weights: Array, rates: Array, batch: int, rng: np.random.Generator) -> Array:
        problem, stacked, lasso = self.problem, replace(self._stacked, jitter=0.0), self.penalty.lasso
        drawn = rng.choice(self.rows, (len(rates), batch), p=self._row_shares * len(problem.y))
        X = problem.X[drawn]
        if self.smoothing.jitter:
            X = X + self.smoothing.jitter * rng.standard_normal(X.shape)
        shares = stacked.shares(*self.smoothing[1:]) / (batch * len(problem.y))
        coefficients = (1.0, self.penalty.ridge, 0.0 if lasso is None else lasso)
        steps = rates, X, stacked.targets(problem.y).T[drawn]
        whole = _stochastic_steps(stacked, self.whole(weights), steps, shares, *map(self.whole, coefficients))
        return np.asarray(whole)[self.free]


@partial(jax.jit, static_argnums=0)
def _stochastic_steps(
    function: Differentiable,
    weights: jax.Array,
    steps: tuple[jax.Array, ...],
    shares: jax.Array,
    is_free: jax.Array,
    ridge: jax.Array,
    lasso: jax.Array,
) -> jax.Array:
    def step(weights: jax.Array, drawn: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        rate, X, target = drawn
        gradient = jax.grad(lambda w: jnp.sum(shares * (function(w, X).T - target) ** 2))(weights)
        return weights - rate * is_free * (
            gradient + ridge * weights + lasso * jnp.tanh(weights / _KINK)
        ), None

    return jax.lax.scan(step, weights, steps)[0]
