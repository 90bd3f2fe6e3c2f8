"""The default for series: members fitted at several horizons, and weighted by their error in free run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bayesreg.data.lags import Lagged
from bayesreg.data.options import check_count
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import ensemble
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.inference.results import gaussian_fit, gaussian_posterior
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Linear
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.timeseries.multistep import DescentState, descend, linear_start, one_step_outcome
from bayesreg.timeseries.probes import Calibration, Probes, Response
from bayesreg.timeseries.rollout import Task
from bayesreg.timeseries.simulator import Simulator
from bayesreg.timeseries.unrolled import WindowedProblem

_PARTS, _BLOCKS_A_PART, _LEAST_BLOCK = 4, 4, 8
_FEW_ROWS, _MANY_ROWS = 24, 6000
_MOST_COMPONENTS, _FAINT = 40, 0.1
_LEAST_SHARE, _PSEUDO_SHARE = 0.03, 0.02
_TRIALS_SHARE_OF_BUDGET = 0.7


class _Recipe(NamedTuple):
    """A model is fitted at each of its horizons in turn, and is a candidate after each."""

    problem: Problem
    horizons: tuple[int, ...]


class _Candidate(NamedTuple):
    problem: Problem
    horizon: int
    state: DescentState
    response: Response


@dataclass(frozen=True)
class Ensemble:
    """What `NARX.fit` does when it has neither a model nor a method.

    A linear model, and networks with a linear bypass, are fitted on one-step and on multi-step error with
    some stretches of the records held out. Their errors in free run over those stretches set their shares,
    and calibrate the bands at each horizon. Those that earn a share then take in all the rows.

    Parameters
    ----------
    folds : int, optional
        How many times each member is tried, from a new start and with other stretches held out. Time grows
        in proportion. The default is four, or one for more than 6,000 rows.
    """

    folds: int | None = None

    def __post_init__(self) -> None:
        if self.folds is not None:
            check_count("folds", self.folds)

    def fit(self, lagged: Lagged, horizon: int | None, run: Run) -> tuple[Fit, Array, Calibration | None]:
        """The mixture, the horizon on which each member was fitted, and the calibration."""
        rows, recipes = len(lagged.data.X), _recipes(lagged, horizon)
        if rows < _FEW_ROWS:
            line = recipes[0].problem
            outcome = one_step_outcome(line, descend(line, linear_start(line, run, run.rng(0)), 40, run), run)
            note = "There are too few rows to choose among models, so this one is linear."
            return replace(gaussian_fit(self, outcome), notes=(note,)), np.ones(1, int), None
        folds = self.folds or (_PARTS if rows <= _MANY_ROWS else 1)
        probes, trials = _try(recipes, lagged, folds, run.first(_TRIALS_SHARE_OF_BUDGET))
        shares = _best_shares(probes, trials)
        shares = np.where(shares >= min(_LEAST_SHARE, shares.max()), shares, 0)
        kept, shares = np.flatnonzero(shares), shares[shares > 0] / shares.sum()
        trials = [[trial[number] for number in kept] for trial in trials]
        responses = [[candidate.response for candidate in trial] for trial in trials]
        calibration = Calibration.of(list(zip(probes, responses, strict=True)), shares)
        members = [(c, share) for trial in trials for c, share in zip(trial, shares, strict=True)]
        fit, horizons = self._complete(members, lagged, run)
        return fit, horizons, calibration

    def _complete(
        self, members: list[tuple[_Candidate, float]], lagged: Lagged, run: Run
    ) -> tuple[Fit, Array]:
        # On all the rows a linear model has one solution, whichever trial it comes from.
        merged: dict[object, tuple[_Candidate, float]] = {}
        for candidate, share in members:
            key = candidate.horizon if candidate.problem.is_linear else candidate.state
            merged[key] = candidate, share + (merged[key][1] if key in merged else 0)
        members = sorted(merged.values(), key=lambda member: -member[1])

        def finish(candidate: _Candidate) -> tuple[Fit, bool]:
            problem, state = candidate.problem, candidate.state
            if not run.is_out_of_time():
                state = _stage(problem, lagged, candidate.horizon, state, run, is_final=True)
            fit = gaussian_fit(self, one_step_outcome(problem, state, run))
            reason = f"{fit.stop_reason}, on the error over {candidate.horizon} steps"
            return replace(fit, stop_reason=reason), _holds(fit, lagged, run)

        finished = ensemble.finish_members("ensemble", [candidate for candidate, _ in members], finish, run)
        fits, holds = zip(*finished, strict=True)
        shares = np.array([share for _, share in members]) * (np.array(holds) | (not any(holds)))
        horizon_of = {fit: candidate.horizon for fit, (candidate, _) in zip(fits, members, strict=True)}
        weighted_by = "by their free-run error on held-out stretches"
        mixture = ensemble.combine(fits, shares, weighted_by, run.is_out_of_time())
        return mixture, np.array([horizon_of[fit] for fit in mixture.members])


def _recipes(lagged: Lagged, horizon: int | None) -> list[_Recipe]:
    data, is_driven = lagged.data, lagged.channels.inputs > 0
    # Neighbouring lags are all but equal, and what matters is often their differences.
    standard = Scaling.standard(data)
    scaling = standard.whitened(data, _MOST_COMPONENTS, _FAINT)
    whole = scaling if data.X.shape[1] <= _MOST_COMPONENTS else standard
    line = Problem(with_outputs(Model(Linear()), data), data, whole)
    network = Problem(
        with_outputs(Model(MLP((8 if len(data.X) <= _MANY_ROWS else 10,), bypass=True)), data), data, scaling
    )
    short, long = (64, 256) if is_driven else (4, 12)
    plans: list[tuple[int, ...]] = [(1, long), (1, short), (short, long), (short, long), (short, long)]
    if not is_driven or len(data.X) > _MANY_ROWS:
        plans = [(1, long), (1, short), (1, short), (1, long)]
    if horizon is not None or not lagged.lags.fed_back:
        only = horizon if horizon and lagged.lags.fed_back else 1
        plans = [(only,)] * len(plans)
    longest = max(map(len, lagged.runs))
    plans = [tuple(dict.fromkeys(min(steps, longest) for steps in plan)) for plan in plans]
    return [_Recipe(line, plans[0]), *(_Recipe(network, plan) for plan in plans[1:])]


def _stage(
    problem: Problem, lagged: Lagged, horizon: int, state: DescentState, run: Run, is_final: bool = False
) -> DescentState:
    steps = 40 if horizon == 1 or len(problem.X) <= _MANY_ROWS else 16
    if horizon > 1:
        problem = WindowedProblem.of(problem, lagged, horizon)
    return descend(problem, state, steps // 3, run, 1) if is_final else descend(problem, state, steps, run)


def _held_out(rows: int, fold: int) -> Array:
    """Several stretches, spread over the records, so that no kind of behaviour is wholly unseen."""
    blocks = _PARTS * int(np.clip(rows // (_PARTS * _LEAST_BLOCK), 1, _BLOCKS_A_PART))
    return np.flatnonzero(np.arange(rows) * blocks // rows % _PARTS == (_PARTS - 1 - fold) % _PARTS)


def _try(
    recipes: Sequence[_Recipe], lagged: Lagged, folds: int, run: Run
) -> tuple[list[Probes], list[list[_Candidate]]]:
    """Each fold's probes and candidates. Every fold returned has the same candidates."""
    held_out = [_held_out(len(lagged.data.X), fold) for fold in range(folds)]
    probes = [Probes.of(lagged, rows, run.rng(2**22, fold)) for fold, rows in enumerate(held_out)]

    def attempt(recipe: _Recipe, fold: int, rng: np.random.Generator) -> list[_Candidate]:
        partial, found = recipe.problem.without_rows(held_out[fold]), []
        state = linear_start(partial, run, rng)
        for horizon in recipe.horizons:
            state = _stage(partial, lagged, horizon, state, run)
            posterior = gaussian_posterior(partial, one_step_outcome(partial, state, run).mode)
            simulator = Simulator.of(posterior, lagged, [horizon], run.device_names)
            response = probes[fold].response(simulator, rng, lagged.channels.inputs > 0)
            found.append(_Candidate(recipe.problem, horizon, state, response))
        return found

    trials = ensemble.try_members("ensemble", recipes, folds, attempt, run)
    candidates = [[one for found in done.values() for one in found] for done in trials.values()]
    return [probes[fold] for fold in trials], candidates


def _best_shares(probes: Sequence[Probes], trials: Sequence[Sequence[_Candidate]]) -> Array:
    """Minimise the log of the mixture's squared error, summed over folds, outputs and bands of horizons.

    With inputs, the long horizons count most. Without, all count alike, since far ahead nothing is known.
    """
    products, emphasis = [], []
    for fold, trial in zip(probes, trials, strict=True):
        errors = np.array([candidate.response.errors for candidate in trial])
        for band in np.unique(fold.band):
            for part in errors[..., fold.band == band].swapaxes(0, 1):
                part = part / max(np.abs(part).max(), 1e-300)
                products.append(part @ part.T + 1e-30)
                emphasis.append(2.0 ** min(band, 6) if fold.lagged.channels.inputs else float(band <= 4))
    matrices, weights = np.array(products), np.array(emphasis) / np.sum(emphasis)
    count = matrices.shape[-1]

    def cost(logits: Array) -> tuple[float, Array]:
        log_shares = special.log_softmax(logits)
        shares = np.exp(log_shares)
        covariances = matrices @ shares
        squared = covariances @ shares
        slope = 2 * shares * (weights / squared @ covariances) - _PSEUDO_SHARE / count
        return weights @ np.log(squared) - _PSEUDO_SHARE * log_shares.mean(), slope - shares * slope.sum()

    return special.softmax(optimize.minimize(cost, np.zeros(count), jac=True, method="L-BFGS-B").x)


def _holds(fit: Fit, lagged: Lagged, run: Run) -> bool:
    """Whether the free run over the longest unbroken stretch stays bounded."""
    longest = max(lagged.runs, key=len)
    task = Task(lagged.joined, lagged.joined_times[longest[:1]], len(longest))
    simulator = Simulator.of(fit.posterior, lagged, [1], run.device_names)
    return bool(simulator.paths(task, 0, run.rng(0)).alive.all())
