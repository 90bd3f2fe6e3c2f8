"""The course of an ensemble, for tables and series alike: try the members, finish the best, combine them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.results import mixture_fit
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_Member = TypeVar("_Member")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def try_members(
    label: str,
    members: Sequence[_Member],
    folds: int,
    attempt: Callable[[_Member, int, np.random.Generator], _Result],
    run: Run,
) -> dict[int, dict[int, _Result]]:
    """``attempt(member, fold, rng)``, by fold and by the member's number.

    The first always runs, and the others while there is time. Every fold returned has the same members.
    """
    jobs = list(product(range(folds), range(len(members))))
    trials: dict[int, dict[int, _Result]] = {}

    def in_time(job: tuple[int, int]) -> _Result | None:
        fold, number = job
        return None if any(job) and run.is_out_of_time() else attempt(members[number], fold, run.rng(*job))

    for (fold, number), result in zip(jobs, _with_bar(label, in_time, jobs, run), strict=True):
        if result is not None:
            trials.setdefault(fold, {})[number] = result
    return {fold: done for fold, done in trials.items() if done.keys() == trials[0].keys()}


def finish_members(
    label: str, members: Sequence[_Member], finish: Callable[[_Member], _Result | None], run: Run
) -> list[_Result]:
    """Show each member all the rows. `finish` may drop one by returning None."""
    return [
        result for result in _with_bar(f"{label}, on all rows", finish, members, run) if result is not None
    ]


def _with_bar(label: str, job: Callable[[_Item], _Result], items: Sequence[_Item], run: Run) -> list[_Result]:
    with run.bar(label, " fits", len(items)) as bar:

        def counted(item: _Item) -> _Result:
            result = job(item)
            bar.update()
            return result

        return run.map(counted, items)


def combine(fits: Sequence[Fit], shares: Array, weighted_by: str, was_rushed: bool, **changes: Any) -> Fit:
    """The mixture. It has no evidence of its own, and its gamma is the average of those that have one."""
    counted = [
        (fit.effective_parameters, share) for fit, share in zip(fits, shares, strict=True) if fit.layout
    ]
    effective = float(np.average([gamma for gamma, _ in counted], weights=[share for _, share in counted]))
    changes |= {"effective_parameters": effective, "log_evidence": None, "log_symmetry": None}
    mixture = mixture_fit(fits, shares, is_committee=True, **changes)
    reason = f"{len(mixture.members)} members, weighted {weighted_by}"
    return replace(mixture, stop_reason=reason + "; the time budget cut the search short" * was_rushed)
