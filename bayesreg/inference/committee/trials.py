"""One member's life: fitted without some rows, scored on them, and then shown them too."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.committee.centring import centred
from bayesreg.inference.committee.outliers import FarRows
from bayesreg.inference.evidence import evidence_rule, warm_up
from bayesreg.inference.loop import FALL, Settling, rounds
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import Outcome, gaussian_posterior
from bayesreg.inference.search import Mode, Search, observations_left
from bayesreg.posterior.components import NoisyComponents
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.runtime.run import Run

_STEPS_A_ROUND = 3
_TOLERANCE = 1e-4
_MANY_LEFT = 100  # observations, past which Student's t is within 1% of the normal, and only slower


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state of one trial, with its predictions for the held-out rows and the history that led to it."""

    mode: Mode
    damping: float
    held_out: NoisyComponents
    history: list[dict[str, object]]


def run_trial(
    problem: Problem, held_out: Array, counts: Array, steps: int, run: Run, rng: np.random.Generator
) -> list[Snapshot]:
    """Two snapshots: at the peak of the evidence, and at the end.

    Past the peak a network overfits, but each one does so differently, and on clean data their average
    beats the peak's. Only held-out rows can tell which case holds. With no real fall the two are one.
    `counts` are the rows' weights in the mean of y.
    """
    partial = replace(problem, data=problem.data.take(np.delete(np.arange(len(problem.X)), held_out)))
    search = Search.fresh(partial, problem.layout.random_weights(rng, problem.X), rng)
    search.allow_float32(_TOLERANCE)
    warm_up(search, run)
    for _ in range(2 if problem.is_linear and run.is_out_of_time() else 0):
        # The one member of a spent budget must still learn the noise, which starts as all of y's variance.
        evidence_rule(search, search.mode())
        search.descend(1)
    settling = Settling(search, run, _TOLERANCE, steps)
    dampings = {}
    for best, latest in rounds(search, settling, 1 if problem.is_linear else _STEPS_A_ROUND, evidence_rule):  # noqa: B007
        dampings[latest.mode.step] = search.minimiser.damping

    def snapshot(mode: Mode) -> Snapshot:
        posterior = member_posterior(partial, centred(partial, mode, np.delete(counts, held_out)))
        predictions = posterior.components(problem.data.X[held_out])[0]
        history = [row for row in search.history if row["step"] <= mode.step]
        return Snapshot(mode, dampings[mode.step], predictions, history)

    end = snapshot(latest.mode)
    return [snapshot(best.mode) if best.score - latest.score > FALL else end, end]


def member_posterior(problem: Problem, mode: Mode) -> GaussianPosterior:
    posterior, left = gaussian_posterior(problem, mode), observations_left(problem, mode)
    if left > _MANY_LEFT:
        return replace(posterior, level_df=None)
    # The tuned ridge holds its noise level fixed, but that too is an estimate.
    return replace(posterior, level_df=posterior.level_df or max(left, 1))


def complete(problem: Problem, snapshot: Snapshot, far: FarRows, counts: Array, run: Run) -> Outcome:
    """Take in all the rows with a few more steps: enough to fit them, too few to overfit further."""
    mode = snapshot.mode
    search = Search(problem, mode.point.weights, mode.precision, problem.noise.adopt(mode.level))
    search.steps, search.history = mode.step, list(snapshot.history)
    search.minimiser.damping = snapshot.damping
    search.allow_float32(_TOLERANCE)
    search.descend(2 + mode.step // 16)
    is_linear = problem.is_linear
    settling = Settling(search, run, 1e-8, 100 if is_linear else 1)
    *_, (_, latest) = rounds(search, settling, 1 + mode.step // 32, evidence_rule)
    mode = centred(problem, search.exactly(latest.mode), counts * far.shares, far.suspects)
    return Outcome(search, mode, True, f"a committee member, stopped after {search.steps} steps")
