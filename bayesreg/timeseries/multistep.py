"""Fitting on multi-step error, by way of shorter horizons."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import signal

from bayesreg.data.lags import Lagged
from bayesreg.data.tables import Array
from bayesreg.inference.evidence import Evidence, evidence_rule
from bayesreg.inference.loop import Settling, rounds
from bayesreg.inference.method import Optimizing
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import Outcome, gaussian_fit, mixture_fit
from bayesreg.inference.search import Search
from bayesreg.model.networks import Linear
from bayesreg.model.priors import Gaussian
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.timeseries.unrolled import WindowedProblem

_TOLERANCE = 1e-4
_FIRST_HORIZON, _GROWTH = 64, 4


@dataclass(frozen=True, eq=False)
class DescentState:
    """Where a descent stands, for the next stage to go on from."""

    weights: Array
    precision: Array
    damping: float = 0.1
    steps: int = 0

    @classmethod
    def of(cls, search: Search) -> "DescentState":
        return cls(search.point.weights, search.precision, search.minimiser.damping, search.steps)


def linear_start(problem: Problem, run: Run, rng: np.random.Generator) -> DescentState:
    """A network that is the linear one-step fit, with its hidden units all but silent."""
    plain = replace(problem.model, network=Linear(bool(problem.layout.intercepts)), prior=Gaussian())
    line = Evidence(tolerance=1e-8).search(replace(problem, model=plain), run, 0).mode.point.weights
    layout = problem.layout
    weights = layout.random_weights(rng, problem.X)
    for block, at in zip(layout.blocks, layout.slices, strict=True):
        weights[at] *= 1e-3 if block.role == "output" else 1
    weights[-len(line) :] = line
    return DescentState(weights, np.ones(len(problem.group_names)))


def tempered(problem: Problem, weights: Array) -> Problem:
    """Errors along a run are correlated, so rows count only for as many independent ones as they equal."""
    if not isinstance(problem, WindowedProblem):
        return problem
    residual = (problem.y - problem.rows.values(weights)) * (problem.data.row_weights > 0)
    times = []
    for series in residual:
        products = signal.correlate(series, series, method="fft")[len(series) - 1 :]
        correlation = products / max(products[0], 1e-300)
        times.append(1 + 2 * correlation[1 : np.argmax(correlation < 0.05)].sum())
    row_weights = problem.data.row_weights
    return problem.with_row_weights(row_weights / np.clip(np.mean(times), 1, max(row_weights.sum() / 10, 1)))


def _search_from(problem: Problem, state: DescentState, rng: np.random.Generator) -> Search:
    residual = problem.y - problem.rows.values(state.weights)
    variance = np.average(residual**2, axis=1, weights=problem.data.row_weights) + 1e-30
    search = Search(problem, state.weights, state.precision, problem.noise.start(variance, rng))
    search.minimiser.damping, search.steps = min(state.damping, 0.1), state.steps
    return search


def descend(problem: Problem, state: DescentState, steps: int, run: Run, passes: int = 2) -> DescentState:
    """Evidence steps. Each pass judges anew how much the rows count."""
    for _ in range(passes):
        search = _search_from(tempered(problem, state.weights), state, run.rng(0))
        search.descend(3)
        for _ in rounds(search, Settling(search, run, _TOLERANCE, steps // passes), 2, evidence_rule):
            pass
        state = DescentState.of(search)
    return state


def one_step_outcome(problem: Problem, state: DescentState, run: Run) -> Outcome:
    """These weights with the noise and the curvature of their one-step errors, from which paths are drawn."""
    search = _search_from(problem, state, run.rng(0))
    is_plain = search.level.df is None and search.level.weights is None
    for _ in range(2 if is_plain else 12):
        leverage = search.leverage(search.mode().approximation)
        search.set(state.precision, problem.noise.update(search.level, search.residual, leverage))
    mode = search.mode()
    search.record(mode)
    return Outcome(search, mode, True, f"stopped after {state.steps} steps")


def fit_multistep(problem: Problem, lagged: Lagged, horizon: int, method: Optimizing, run: Run) -> Fit:
    last = WindowedProblem.of(problem, lagged, horizon)
    start = method.init if method.init is not None else _best_start(problem, lagged, last, run)
    weights = replace(method, init=start).starting_weights(problem, run.rng(0))
    fit = replace(method, init=weights).fit(tempered(last, weights), run)

    def for_one_step(member: Fit) -> Fit:
        assert member.weight_vector is not None and member.weight_precision is not None
        state = DescentState(member.weight_vector, np.array(list(member.weight_precision.values())))
        changes: dict[str, Any] = {
            name: getattr(member, name) for name in ("history", "strength", "converged")
        }
        reason = f"{member.stop_reason}, on the error over {last.horizon} steps"
        return replace(
            gaussian_fit(method, one_step_outcome(problem, state, run)), stop_reason=reason, **changes
        )

    members = [for_one_step(member) for member in fit.members or (fit,)]
    return mixture_fit(members, np.array(fit.shares)) if fit.members else members[0]


def _best_start(problem: Problem, lagged: Lagged, last: WindowedProblem, run: Run) -> Array:
    """The one-step fit may be unstable, so a network with a bypass also starts from the linear fit."""
    smooth = problem.with_prior(problem.model.prior.smooth())
    states = [DescentState.of(Evidence(max_steps=60, tolerance=_TOLERANCE).search(smooth, run, 0).search)]
    if getattr(problem.model.network, "bypass", False):
        states.append(linear_start(smooth, run, run.rng(1)))
    horizon = _FIRST_HORIZON
    while True:
        windowed = WindowedProblem.of(smooth, lagged, min(horizon, last.horizon))
        states = [descend(windowed, state, 40, run) for state in states]
        if horizon >= last.horizon:
            break
        horizon *= _GROWTH
    errors = [np.sum((last.y - last.rows.values(s.weights)) ** 2 @ last.data.row_weights) for s in states]
    return states[int(np.argmin(errors))].weights
