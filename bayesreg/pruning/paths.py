"""Paths from a fitted network down to its intercepts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.assess.estimates import Solution, check_solution
from bayesreg.assess.paths import Path, check_strengths, solved, warm_started
from bayesreg.assess.tuning import as_regularized
from bayesreg.data.options import check_count, check_positive
from bayesreg.data.tables import Array
from bayesreg.inference.refitting import working_on
from bayesreg.model import priors
from bayesreg.pruning import saliency
from bayesreg.pruning.compaction import compacted
from bayesreg.results.fit import Fit

STRENGTHS = tuple(np.geomspace(1e-5, 1, 26))


def obd(fit: Fit, *, fraction: float = 0.05, retrain_steps: int = 10, progress: bool = True) -> Path:
    """Optimal brain damage: delete the weights whose loss, on their own, raises the cost least. See `obs`."""
    return _by_saliency(saliency.brain_damage, fit, fraction, retrain_steps, progress)


def obs(fit: Fit, *, fraction: float = 0.05, retrain_steps: int = 10, progress: bool = True) -> Path:
    """Optimal brain surgeon: delete weights one at a time, each time moving the others to make up for it.

    Parameters
    ----------
    fit : Fit
        One network with Gaussian noise. The cost keeps its `strength` all along the path.
    fraction : float
        The share of the remaining weights deleted between two networks of the path; at least one weight.
    retrain_steps : int
        Steps of training after each such round. A fit taken from the path is trained to its minimum.
    """
    return _by_saliency(saliency.brain_surgeon, fit, fraction, retrain_steps, progress)


def _by_saliency(
    rule: Callable[[Array, Array, Array, int], tuple[Array, Array]],
    fit: Fit,
    fraction: float,
    retrain_steps: int,
    progress: bool,
) -> Path:
    check_solution(fit)
    check_count("retrain_steps", retrain_steps)
    check_positive("fraction", fraction, allow_zero=True)
    if fraction >= 1:
        raise ValueError(f"fraction must be below 1, not {fraction}")
    with working_on(fit, progress=progress) as run, run.bar("pruning", " networks") as bar:
        method, start = as_regularized(fit)
        brief = replace(method, max_steps=retrain_steps)
        solutions = [solved(brief, start.cost, start.weights, run)]
        while True:
            cost, weights = solutions[-1].cost, solutions[-1].weights
            live = cost.live(weights)
            may_go = (cost.group_of < len(cost.strengths))[live]
            if not may_go.any():
                return Path(fit, method, tuple(solutions), compacted)
            hessian = (cost.loss_curvature(weights) + np.diag(cost.penalty.ridge))[live][:, live]
            moved, deleted = rule(weights[live], hessian, may_go, max(int(fraction * may_go.sum()), 1))
            pinned = ~np.isin(np.arange(cost.problem.layout.size), np.delete(cost.free[live], deleted))
            smaller = replace(cost, problem=cost.problem.with_pins(pinned))
            # Far from the quadratic model, the compensating move can do more harm than none.
            starts = [np.delete(values, deleted) for values in (moved, weights[live])]
            solutions.append(solved(brief, smaller, starts[np.nanargmin([*map(smaller.total, starts)])], run))
            bar.update()


def laplace(fit: Fit, strengths: ArrayLike = STRENGTHS, *, progress: bool = True) -> Path:
    """The pruning prior: an absolute penalty in place of the fit's own, at rising strengths.

    Parameters
    ----------
    fit : Fit
        One network with Gaussian noise, whose weights are the start.
    strengths : sequence of float
        Values of xi; by default 26, from 1e-5 to 1.
    """
    check_solution(fit)
    strengths = check_strengths(strengths)
    with working_on(fit, progress=progress) as run:
        method, start = as_regularized(fit)
        problem = start.cost.problem.with_prior(priors.Laplace(fit.model.prior.groups))
        start = Solution(replace(start.cost, problem=problem), start.weights)
        return Path(
            fit, method, warm_started(method.for_estimates(fit.model), start, strengths, run), compacted
        )
