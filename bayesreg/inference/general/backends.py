"""What each optimising backend does with a program."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.inference.general import anchors, starts
from bayesreg.inference.general.marginal import Marginal
from bayesreg.inference.general.results import fit_of, node_at
from bayesreg.inference.general.search import Mode, Search
from bayesreg.inference.loop import (
    ROUGH_STEPS,
    ROUGH_TOLERANCE,
    STEPS_A_ROUND,
    Ending,
    Settling,
    follow,
    network_tolerance,
)
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.results import UNDETERMINED
from bayesreg.program.split import MOST_TO_PROBE, split_of, unflattened
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import PyTree

MOST_WEIGHTS = 4000  # the curvature is a dense matrix, and the fit holds draws
_TOLERANCE = 1e-10  # for each observation, where there is no network
_MANY_SCALES_TOLERANCE = 1e-7  # they creep on long after the predictions have settled
_HANDOVER, _HANDOVER_STEPS = 1e-4, 60  # where MacKay's rule gives way to Newton's method, which ends sooner
_GENTLY = float(np.log(1.5))  # the most that MAP moves a log precision in a step
_RUNAWAY = 12.0  # a move of a log scale, from the evidence's choice, that no mode would explain
_COLLAPSED = 0.1  # of what the evidence fit had
_MOST_LINKED_SPREAD = 3.0  # in the logarithm; a normal so wide has 90 times its median as its mean
_RESTARTS_BESIDE_A_LAW = 4  # more find rarer modes, but slowly
_DRAW_STREAM = 2**25


class Options(Protocol):
    """What is read here of an `Optimizing` backend, whose module imports this one."""

    @property
    def max_steps(self) -> int: ...

    @property
    def tolerance(self) -> float | None: ...

    @property
    def init(self) -> PyTree: ...


def check(problem: ProgramProblem, init: PyTree) -> None:
    split = split_of(problem.bound)
    size = max(split.weight_count, problem.size - split.weight_count)
    if size > MOST_WEIGHTS:
        raise ValueError(
            f"the NumPyro model has {size} weights or hyperparameters, and the optimising backends take "
            f"{MOST_WEIGHTS} of each. Use NUTS(), or for a plain network a Model"
        )
    starts.given_values(init, problem)


def _follow(
    search: Search,
    method: Options,
    run: Run,
    rule: Callable[[Search, Mode], float],
    may_go_back: Callable[[Mode, Mode], bool] = lambda peak, latest: False,
    counts_weights: bool = False,
) -> Ending:
    split, tolerance = search.split, method.tolerance
    if tolerance is None:
        of_network = network_tolerance(search.count, split.weight_count, counts_weights)
        tolerance = _TOLERANCE if len(search.hyperparameters) <= MOST_TO_PROBE else _MANY_SCALES_TOLERANCE
        tolerance = of_network if split.is_network else tolerance
    settling = Settling(search, run, tolerance, method.max_steps)
    return follow(search, settling, 1 if split.is_quadratic else STEPS_A_ROUND, rule, may_go_back)


def _every(search: Search) -> Array:
    return np.ones(len(search.hyperparameters), bool)


def _evidence_rule(search: Search, mode: Mode, among: Array | None = None) -> float:
    among = _every(search) if among is None else among
    return search.update(among, search.slopes(mode).volume) if among.any() else 0.0


def _rough_evidence(search: Search, run: Run, tolerance: float, max_steps: int) -> Ending:
    steps = 1 if search.split.is_quadratic else STEPS_A_ROUND
    settling = Settling(search, run, tolerance, max_steps)
    return follow(search, settling, steps, _evidence_rule, lambda peak, latest: search.split.is_network)


def rough_mode(problem: ProgramProblem, run: Run, restart: int) -> Mode:
    """A start for a sampler."""
    return _rough_evidence(starts.begin(problem, None, run, restart), run, _HANDOVER, _HANDOVER_STEPS).mode


def _evidence_search(search: Search, method: Options, run: Run) -> tuple[Ending, Marginal | None]:
    if not search.split.has_smooth_marginal:
        watches_peak = search.split.is_network and getattr(method, "stop", "peak") == "peak"
        return _follow(search, method, run, _evidence_rule, lambda peak, latest: watches_peak), None
    ending = _rough_evidence(search, run, _HANDOVER, min(_HANDOVER_STEPS, method.max_steps))
    marginal = Marginal(search, ending.mode, run)
    if marginal.maximise():
        return Ending(marginal.mode, True, "reached the greatest evidence"), marginal
    reason = "the evidence has no clear maximum; give the hyperparameters firmer priors, or use NUTS"
    return Ending(marginal.mode, False, "the time budget ended" if run.is_out_of_time() else reason), marginal


def _restarts(method: Any, problem: ProgramProblem) -> int:
    """A network can take over part of a law in several ways, and each mode alone is too sure of the law."""
    is_shared = anchors.in_law(split_of(problem.bound)).any() and method.init is None
    return max(method.restarts, _RESTARTS_BESIDE_A_LAW) if is_shared else method.restarts


def evidence(method: Any, problem: ProgramProblem, run: Run) -> Fit:
    with run.bar("evidence", " steps") as bar:

        def restart(number: int) -> tuple[Search, Ending, Marginal | None] | None:
            if number and run.is_out_of_time():
                return None
            search = starts.begin(problem, method.init, run, number, bar.update)
            return search, *_evidence_search(search, method, run)

        found = sorted(
            filter(None, run.map(restart, range(_restarts(method, problem)))),
            key=lambda one: -one[1].mode.score,
        )
        (search, ending, marginal), rng = found[0], run.rng(_DRAW_STREAM)
        if marginal is not None:
            nodes = marginal.nodes(rng)
        else:  # as for a Model, a network's sound modes are averaged
            found = found if search.split.is_network else found[:1]
            shares = special.softmax([one[1].mode.log_evidence / np.sqrt(problem.count) for one in found])
            nodes = [
                node_at(s, e.mode, _every(s), share) for (s, e, _), share in zip(found, shares, strict=True)
            ]
            nodes = anchors.widened(problem, [one[1].mode for one in found], nodes, run)
    log_evidence = ending.mode.log_evidence + (problem.stock.log_jacobian if problem.stock else 0.0)
    return fit_of(method, search, _judged(search, ending), nodes, rng, log_evidence=log_evidence)


def _judged(search: Search, ending: Ending) -> Ending:
    """Not converged, if the Gaussian at the mode cannot stand for the posterior."""
    mode, split = ending.mode, search.split
    if split.in_noise and mode.determined.sum() > search.count - 0.5:
        reason = "the noise collapsed to zero: the weights fit every row exactly; give it a firmer prior"
    elif mode.condition > UNDETERMINED:
        reason = "some weights act only in combination; give them a proper prior, or drop a category's level"
    elif split.is_linked and search.linked_spread(mode) > _MOST_LINKED_SPREAD:
        reason = (
            "the data bound the mean from one side only at some rows; use a firmer prior or strength, or NUTS"
        )
    else:
        return ending
    return Ending(mode, False, reason)


def _has_collapsed(search: Search, first: Mode, mode: Mode) -> bool:
    """Whether a prior has closed in on weights that the evidence found a use for."""
    if search.split.is_network:
        return bool(np.var(search.fitted(mode)[0]) < _COLLAPSED * np.var(search.fitted(first)[0]))
    before, after = (unflattened(search.split.weights, one.determined) for one in (first, mode))
    return any(after[name].sum() < _COLLAPSED * (before[name].sum() - 0.5) for name in before)


def maximum_a_posteriori(method: Options, problem: ProgramProblem, run: Run) -> Fit:
    with run.bar("MAP", " steps") as bar:
        search = starts.begin(problem, method.init, run, on_step=bar.update)
        split = search.split
        first = _rough_evidence(
            search,
            run,
            ROUGH_TOLERANCE if split.is_network else _HANDOVER,
            min(method.max_steps, ROUGH_STEPS),
        ).mode
        if split.in_function and split.has_smooth_marginal:
            (marginal := Marginal(search, first, run)).maximise()
            first = marginal.mode
        search.move_to(first.weights, first.hyperparameters)
        # A scale that multiplies its effects has no useful joint mode with them, so it stays where it is.
        moving, noise = (
            ~split.among_hyperparameters(split.in_function),
            split.among_hyperparameters(split.in_noise),
        )

        def runaways() -> Array:
            return np.abs(search.hyperparameters - first.hyperparameters) > _RUNAWAY

        def rule(search: Search, mode: Mode) -> float:
            return search.update(moving & ~runaways(), radius=_GENTLY, steps=1)

        def has_overfitted(peak: Mode, latest: Mode) -> bool:
            """The evidence also falls when the weights collapse, but then the misfit rises."""
            return split.is_network and latest.terms[0] < peak.terms[0]

        ending = _follow(search, method, run, rule, has_overfitted, counts_weights=True)
        lost = [
            site.name
            for site in split.hyperparameters
            if runaways()[split.among_hyperparameters([site.name])].any()
        ]
        if lost:
            reason = f"the density has no mode, but a pole that {', '.join(lost)} runs into; use Evidence"
            ending = Ending(ending.mode, False, reason)
        elif _has_collapsed(search, first, ending.mode):
            reason = "the weights collapsed towards zero, as there is no other mode; use Evidence"
            ending = Ending(ending.mode, False, reason)
        search.move_to(ending.mode.weights, ending.mode.hyperparameters)
        for _ in range(2):  # allow for what the fit has taken out of the residuals
            _evidence_rule(search, search.mode(), noise)
        mode = search.mode()
    ending = _judged(search, ending)
    nodes = anchors.widened(problem, [mode], [node_at(search, mode, ~runaways())], run)
    return fit_of(method, search, ending, nodes, run.rng(_DRAW_STREAM))


def regularized(method: Options, problem: ProgramProblem, run: Run, strength: float | None) -> Fit:
    with run.bar("regularised cost", " steps") as bar:
        search = starts.begin(problem, method.init, run, on_step=bar.update)
        noise = search.split.among_hyperparameters(search.split.in_noise)

        def set_power() -> None:
            if strength is not None:
                power = (
                    strength * search.count * float(search.fitted()[1] * np.mean(problem.function_unit**2))
                )
                search.move_to(search.point.weights, np.where(noise, search.hyperparameters, 0.0), power)

        def rule(search: Search, mode: Mode) -> float:
            before = search.hyperparameters
            _evidence_rule(search, mode, noise)
            set_power()
            return search.count * float(np.sum((search.hyperparameters - before) ** 2))

        set_power()
        ending = _follow(search, method, run, rule)
    nodes = anchors.widened(problem, [ending.mode], [node_at(search, ending.mode, noise)], run)
    fields: dict[str, Any] = {}
    if problem.stock is not None and strength is not None:  # the strength stands in for the precisions
        fields = {"weight_precision": None, "strength": dict.fromkeys(problem.stock.group_names, strength)}
    return fit_of(method, search, _judged(search, ending), nodes, run.rng(_DRAW_STREAM), **fields)
