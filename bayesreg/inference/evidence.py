"""The evidence framework: integrate over the weights, optimise the hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import special

from bayesreg.data.options import check_choice, check_count
from bayesreg.data.tables import Array
from bayesreg.inference import forms, loop
from bayesreg.inference.general import backends
from bayesreg.inference.method import Optimizing
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.results import Outcome, gaussian_fit, mixture_fit
from bayesreg.inference.search import CycleBreaker, Mode, Search, tolerance_for
from bayesreg.model.hyperpriors import Fixed
from bayesreg.model.networks import MLP
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_LEAST_PILOT_ROWS, _PILOT_ROWS_A_WEIGHT = 10_000, 50  # enough to show the function's shape
_WARM_UP_ROUNDS, _WARM_UP_STEPS, _WARM_UP_TOLERANCE = 20, 5, 1e-6  # a law or a line is fitted nearly whole
_NETWORK_WARM_UP_STEPS = 4  # more would begin to fit the noise
_RESUMING_UPDATES = 30  # they cost no steps, and usually settle far sooner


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

    def fit_program(self, problem: ProgramProblem, run: Run) -> Fit:
        return backends.evidence(self, problem, run)

    def search(
        self, problem: Problem, run: Run, restart: int, on_step: Callable[[], object] = lambda: None
    ) -> Outcome:
        """One start, run to its end."""
        if problem.model.prior.is_sparse:
            search = self.start_from_gaussian_fit(problem, run, restart, on_step)
        elif self.init is None and (rows := _pilot_rows(problem)):
            search = self._start_from_pilot(problem, rows, run, restart, on_step)
        else:
            rng = run.rng(restart)
            search = Search.fresh(problem, self.starting_weights(problem, rng, restart), rng, on_step=on_step)
            search.allow_float32(self.tolerance)
            if self.init is None or restart:
                warm_up(search, run)
            else:
                _resume(search)
        return self.continue_search(search, run)

    def _start_from_pilot(
        self, problem: Problem, rows: int, run: Run, restart: int, on_step: Callable[[], object]
    ) -> Search:
        """Most steps only find the function's rough shape, which a sample of the rows shows as well."""
        chosen = run.rng(2**24).choice(np.flatnonzero(problem.data.row_weights), rows, replace=False)
        sample = replace(problem, data=problem.data.take(np.sort(chosen)))
        pilot = replace(self, tolerance=None).search(sample, run.first(0.5), restart, on_step)
        mode = pilot.mode
        search = Search(
            problem, mode.point.weights, mode.precision, problem.noise.adopt(mode.level), on_step=on_step
        )
        search.allow_float32(self.tolerance)
        search.minimiser, search.steps = pilot.search.minimiser, pilot.search.steps
        return search

    def start_from_gaussian_fit(
        self, problem: Problem, run: Run, restart: int, on_step: Callable[[], object]
    ) -> Search:
        """A search from a rough evidence fit under the default Gaussian prior.

        Rules that count weights, and not well-determined ones, collapse to zero from a random start.
        """
        prior = problem.model.prior
        smooth = problem.with_prior(problem.model.prior.smooth())
        rough = Evidence(
            max_steps=min(self.max_steps, loop.ROUGH_STEPS), tolerance=loop.ROUGH_TOLERANCE, init=self.init
        )
        first = rough.search(smooth, run, restart, on_step)
        weights, level = first.mode.point.weights, first.mode.level
        if self.init is not None and not restart:
            weights = self.starting_weights(problem, run.rng(restart))
        if prior.is_sparse and first.mode.approximation.effective > loop.INTERPOLATING * problem.count:
            # Without noise there is no penalty, and nothing would ever be pruned.
            level = problem.noise.start(problem.y_variance / 10, run.rng(restart))
        precision = first.mode.precision if prior.is_flat else prior.precision_for(first.mode.precision**-0.5)
        hyperprior = prior.hyperprior_for(problem.layout)
        if isinstance(hyperprior, Fixed):
            precision = hyperprior.mode(precision, precision)
        search = Search(problem, weights, precision, level, on_step=on_step)
        search.allow_float32(self.tolerance)
        search.minimiser, search.steps = first.search.minimiser, first.search.steps
        if prior.is_sparse and self.init is None:
            search.descend(4)  # let idle weights reach zero before the live ones are counted
        return search

    def continue_search(self, search: Search, run: Run) -> Outcome:
        """Alternate updates and steps until they settle, or the evidence has passed its peak."""
        problem = search.problem
        watches_peak = self.stop == "peak" and isinstance(problem.model.network, MLP)
        outcome = run_to_end(
            self, search, run, evidence_rule, lambda peak, latest: watches_peak, problem.model.prior.is_sparse
        )
        is_saturated = outcome.mode.approximation.effective > problem.count - 0.5
        if search.prior.prior.is_sparse and is_saturated and not isinstance(problem.noise.hyperprior, Fixed):
            reason = "the noise collapsed to zero: as many weights are live as there are rows; give its std"
            return replace(outcome, converged=False, reason=reason)
        return outcome


def run_to_end(
    method: Optimizing,
    search: Search,
    run: Run,
    rule: loop.Rule,
    may_go_back: Callable[[Mode, Mode], bool],
    counts_weights: bool,
) -> Outcome:
    """See `loop.follow` and `loop.network_tolerance`."""
    problem, cycles = search.problem, CycleBreaker()
    for_mlp = loop.network_tolerance(problem.count, problem.layout.size, counts_weights, problem.is_sketched)
    settling = loop.Settling(search, run, tolerance_for(problem, method.tolerance, for_mlp), method.max_steps)

    def unless_cycling(search: Search, mode: Mode) -> float:
        return 0.0 if cycles.is_cycling(search) else rule(search, mode)

    steps = 1 if problem.is_linear else loop.STEPS_A_ROUND
    mode, converged, reason = loop.follow(search, settling, steps, unless_cycling, may_go_back)
    return Outcome(search, search.exactly(mode), converged, reason)


def _pilot_rows(problem: Problem) -> int:
    """How many rows a first fit should take, or zero if that would save little."""
    rows = max(_LEAST_PILOT_ROWS, _PILOT_ROWS_A_WEIGHT * problem.layout.size)
    is_worth = (
        isinstance(problem.model.network, MLP) and np.count_nonzero(problem.data.row_weights) > 3 * rows
    )
    return rows if is_worth else 0


def evidence_rule(search: Search, mode: Mode) -> float:
    return search.set(*evidence_update(search, mode), mode.approximation.determined)


def evidence_update(search: Search, mode: Mode) -> tuple[Array, NoiseLevel]:
    prior, approximation = search.prior, mode.approximation
    totals = prior.totals(mode.point.weights)
    precision = prior.hyperprior.mode(approximation.determined / prior.prior.power, totals)
    if prior.prior.is_sparse:
        precision = np.where(totals > 0, precision, mode.precision)  # an empty group has left the model
    level = search.problem.noise.update(mode.level, search.residual, search.leverage(approximation))
    return precision, level


def warm_up(search: Search, run: Run) -> None:
    """Hold the hyperparameters until there is a fit to judge; updating at once can collapse it to zero."""
    hyperprior = search.prior.hyperprior
    if isinstance(hyperprior, Fixed):
        search.precision = hyperprior.mode(search.precision, search.precision)
    if not isinstance(search.problem.model.network, MLP):
        for _ in range(_WARM_UP_ROUNDS):
            if (
                search.descend(_WARM_UP_STEPS) < _WARM_UP_TOLERANCE * search.problem.count
                or run.is_out_of_time()
            ):
                break
        return
    for _ in range(_NETWORK_WARM_UP_STEPS):
        if not search.descend(1) or run.is_out_of_time():
            break


def _resume(search: Search) -> None:
    """Bring the hyperparameters into line with given weights before any step is taken."""
    for _ in range(_RESUMING_UPDATES):
        if evidence_rule(search, search.mode()) < 1e-12:
            break
