"""The evidence framework: integrate over the weights, optimise the hyperparameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from bayesreg.data.options import check_choice, check_count
from bayesreg.data.tables import Array
from bayesreg.inference import forms
from bayesreg.inference.method import Optimizing
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import Outcome, gaussian_fit, mixture_fit, observations_left
from bayesreg.inference.run import Run
from bayesreg.inference.search import Mode, Search, Settling
from bayesreg.model.hyperpriors import Fixed
from bayesreg.model.networks import MLP
from bayesreg.posterior.fit import Fit

_STEPS_A_ROUND, _LEAST_PILOT_ROWS, _WIDE = 2, 10_000, 400
INTERPOLATING = 0.8  # effective parameters for each observation
FALL, _SMALL_FALL, _PATIENCE = 10.0, 1.0, 8


@dataclass(frozen=True)
class Evidence(Optimizing):
    """Gauss-Newton Bayesian regularisation: Levenberg-Marquardt steps between updates of alpha and beta.

    Parameters
    ----------
    restarts : int
        Random starts, which are combined as a mixture. One that is far worse gets no share.
    stop : {"peak", "settled"}
        A network that is too wide for its data overfits on its way to the mode, and its evidence falls.
        "peak" then stops at the peak, or a little past it on clean data, at weights that are not a
        minimum of the cost. "settled" always runs to the fixed point of the updates.

    See `Optimizing` for the other options. The default tolerance for an MLP grows with the problem, from
    1e-5 to 2e-4; under the Laplace prior it is 2e-3 from 400 weights.
    """

    restarts: int = 1
    stop: str = "peak"
    works_in_row_space: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("restarts", self.restarts)
        check_choice("stop", self.stop, ("peak", "settled"))

    def fit(self, problem: Problem, run: Run) -> Fit:
        problem = forms.best(problem, run.budget)
        with run.bar("evidence", " steps") as bar:

            def restart(number: int) -> Fit | None:
                if number and run.is_out_of_time():
                    return None
                return gaussian_fit(self, self.search(problem, run, number, bar.update), has_evidence=True)

            fits = [fit for fit in run.map(restart, range(self.restarts)) if fit is not None]
        if len(fits) == 1:
            return fits[0]
        # Sound modes differ in log evidence by about root N, and failures by about N. Dividing by
        # root N averages over the first kind, which predicts better than the best one alone.
        evidence = np.array([fit.log_evidence for fit in fits])
        return mixture_fit(fits, special.softmax(evidence / np.sqrt(problem.count)))

    def search(
        self, problem: Problem, run: Run, restart: int, on_step: Callable[[], Any] = lambda: None
    ) -> Outcome:
        """One start, run to its end."""
        if problem.model.prior.is_sparse:
            search = self.start_from_gaussian_fit(problem, run, restart, on_step)
        elif self.init is None and (rows := _pilot_rows(problem)):
            search = self._start_from_pilot(problem, rows, run, restart, on_step)
        else:
            rng = run.rng(restart)
            search = Search.fresh(problem, self.starting_weights(problem, rng, restart), rng, on_step=on_step)
            search.allow_rounding(self.tolerance)
            if self.init is None or restart:
                warm_up(search, run)
            else:
                _resume(search)
        return self.continue_search(search, run)

    def _start_from_pilot(
        self, problem: Problem, rows: int, run: Run, restart: int, on_step: Callable[[], Any]
    ) -> Search:
        """Most steps only find the function's rough shape, which a sample of the rows shows as well."""
        chosen = run.rng(2**24).choice(np.flatnonzero(problem.data.row_weights), rows, replace=False)
        sample = replace(problem, data=problem.data.take(np.sort(chosen)))
        pilot = replace(self, tolerance=None).search(sample, run.first(0.5), restart, on_step)
        mode = pilot.mode
        search = Search(
            problem, mode.point.weights, mode.precision, problem.noise.adopt(mode.level), on_step=on_step
        )
        search.allow_rounding(self.tolerance)
        search.minimiser, search.steps = pilot.search.minimiser, pilot.search.steps
        return search

    def start_from_gaussian_fit(
        self, problem: Problem, run: Run, restart: int, on_step: Callable[[], Any]
    ) -> Search:
        """A search from a rough evidence fit under the default Gaussian prior.

        Rules that count weights, and not well-determined ones, collapse to zero from a random start.
        """
        prior = problem.model.prior
        smooth = problem.with_prior(problem.model.prior.smooth())
        rough = Evidence(max_steps=min(self.max_steps, 100), tolerance=1e-3, init=self.init)
        first = rough.search(smooth, run, restart, on_step)
        weights, level = first.mode.point.weights, first.mode.level
        if self.init is not None and not restart:
            weights = self.starting_weights(problem, run.rng(restart))
        if prior.is_sparse and first.mode.approximation.effective > INTERPOLATING * problem.count:
            # Without noise there is no penalty, and nothing would ever be pruned.
            level = problem.noise.start(problem.y_variance / 10, run.rng(restart))
        precision = first.mode.precision if prior.is_flat else prior.precision_for(first.mode.precision**-0.5)
        hyperprior = prior.hyperprior_for(problem.layout)
        if isinstance(hyperprior, Fixed):
            precision = hyperprior.mode(precision, precision)
        search = Search(problem, weights, precision, level, on_step=on_step)
        search.allow_rounding(self.tolerance)
        search.minimiser, search.steps = first.search.minimiser, first.search.steps
        if prior.is_sparse and self.init is None:
            search.descend(4)  # let idle weights reach zero before the live ones are counted
        return search

    def continue_search(self, search: Search, run: Run) -> Outcome:
        """Alternate updates and steps until they settle, or the evidence has passed its peak."""
        problem = search.problem
        settling = Settling(
            search, run, self.tolerance, self.max_steps, mlp_tolerance(problem, problem.model.prior.is_sparse)
        )
        watches_peak = self.stop == "peak" and isinstance(problem.model.network, MLP)
        outcome = follow(search, settling, evidence_rule, lambda peak, latest: watches_peak)
        is_saturated = outcome.mode.approximation.effective > problem.count - 0.5
        if search.prior.prior.is_sparse and is_saturated and not isinstance(problem.noise.hyperprior, Fixed):
            reason = "the noise collapsed to zero: as many weights are live as there are rows; give its std"
            return replace(outcome, converged=False, reason=reason)
        return outcome


def follow(
    search: Search,
    settling: Settling,
    rule: Callable[[Search, Mode], float],
    may_go_back: Callable[[Mode, Mode], bool],
) -> Outcome:
    """Run to the rule's fixed point; or, if the evidence falls on the way, go back to near its peak."""
    problem = search.problem
    for best, latest in rounds(search, settling, 1 if problem.is_linear else _STEPS_A_ROUND, rule):
        fall = best.score - latest.score
        if fall <= _harmless_fall(problem, best.mode):
            kept = latest.mode
        elif fall > FALL and latest.mode.step >= kept.step + _PATIENCE and may_go_back(kept, latest.mode):
            break
    else:
        # With few observations left the evidence has little room to fall, so a small fall counts too.
        has_fallen = fall > _SMALL_FALL and problem.noise.is_short(observations_left(problem, latest.mode))
        if not (has_fallen and kept is not latest.mode and may_go_back(kept, latest.mode)):
            return Outcome(search, search.exactly(latest.mode), settling.converged, settling.reason)
    reason = f"stopped at step {kept.step}, short of a mode that overfits: the evidence peaked"
    return Outcome(search, search.exactly(kept), True, f"{reason} at step {best.mode.step}")


def _pilot_rows(problem: Problem) -> int:
    """How many rows a first fit should take, or zero if that would save little."""
    rows = max(_LEAST_PILOT_ROWS, 50 * problem.layout.size)
    is_worth = (
        isinstance(problem.model.network, MLP) and np.count_nonzero(problem.data.row_weights) > 3 * rows
    )
    return rows if is_worth else 0


def mlp_tolerance(problem: Problem, counts_weights: bool) -> float:
    """The last steps change predictions by far less than their error bars, so only small fits take them.

    A sketch is too rough to settle closely. So are rules that count weights, and not well-determined ones:
    on a wide network they creep on for hundreds of steps, fitting the noise.
    """
    size = problem.layout.size
    if problem.is_sketched or (counts_weights and size >= _WIDE):
        return 2e-3
    return float(np.clip(4e-9 * problem.count * size, 1e-5, 2e-4))


def _harmless_fall(problem: Problem, peak: Mode) -> float:
    """On clean data predictions go on improving some way past the peak; on noisy data they do not."""
    noise_share = float(np.mean(peak.level.precision**-1 / problem.y_variance))
    return problem.count * float(np.clip(0.012 * (-np.log(noise_share) - 1), 0, 0.05))


class Scored(NamedTuple):
    """A mode, with its log evidence plus the log hyperprior."""

    mode: Mode
    score: float


def evidence_rule(search: Search, mode: Mode) -> float:
    return search.set(*evidence_update(search, mode), mode.approximation.determined)


def rounds(
    search: Search, settling: Settling, steps: int, rule: Callable[[Search, Mode], float] = evidence_rule
) -> Iterator[tuple[Scored, Scored]]:
    """Update the hyperparameters by `rule` every `steps` steps. Yields the best and the latest state."""
    best, progress, cycles = None, np.inf, CycleBreaker()
    while True:
        mode = search.mode()
        search.record(mode)
        score = mode.log_evidence + search.problem.noise.log_prior(
            mode.level, observations_left(search.problem, mode)
        )
        latest = Scored(mode, score + float(search.prior.hyperprior.log_density(mode.precision).sum()))
        if best is None or latest.score > best.score:
            best = latest
        yield best, latest
        if settling.is_over(progress):
            return
        progress = 0.0
        if not cycles.is_cycling(search):
            progress = rule(search, mode)
        progress += search.descend(steps)


def evidence_update(search: Search, mode: Mode) -> tuple[Array, NoiseLevel]:
    prior, approximation = search.prior, mode.approximation
    totals = prior.totals(mode.point.weights)
    precision = prior.hyperprior.mode(approximation.determined / prior.prior.power, totals)
    if prior.prior.is_sparse:
        precision = np.where(totals > 0, precision, mode.precision)  # an empty group has left the model
    level = search.problem.noise.update(mode.level, search.residual, search.leverage(approximation))
    return precision, level


class CycleBreaker:
    """The count of non-zero weights jumps, so its update can circle a fixed point that does not exist."""

    def __init__(self) -> None:
        self._last: Array | None = None
        self._directions: Any = 0
        self._reversals: Any = 0

    def is_cycling(self, search: Search) -> bool:
        if not search.prior.prior.is_sparse:
            return False
        counts = search.prior.counts(search.point.weights)
        if self._last is not None:
            direction = np.sign(counts - self._last)
            self._reversals = self._reversals + (direction * self._directions < 0)
            self._directions = np.where(direction != 0, direction, self._directions)
        self._last = counts
        return bool(np.max(self._reversals) >= 20)


def warm_up(search: Search, run: Run) -> None:
    """Hold the hyperparameters until there is a fit to judge; updating at once can collapse it to zero."""
    hyperprior = search.prior.hyperprior
    if isinstance(hyperprior, Fixed):
        search.precision = hyperprior.mode(search.precision, search.precision)
    if not isinstance(search.problem.model.network, MLP):
        for _ in range(20):
            if search.descend(5) < 1e-6 * search.problem.count or run.is_out_of_time():
                break
        return
    for _ in range(4):
        if not search.descend(1) or run.is_out_of_time():
            break


def _resume(search: Search) -> None:
    """Bring the hyperparameters into line with given weights before any step is taken."""
    for _ in range(30):
        if evidence_rule(search, search.mode()) < 1e-12:
            break
