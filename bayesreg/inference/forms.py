"""Which form a problem's curvature takes, and whether it fits in memory."""

from dataclasses import replace

from bayesreg.inference.problem import Problem
from bayesreg.model.networks import Function

MOST_DENSE, MOST_WEIGHTS = 12_000, 200_000
_LEAST_FOR_ROW_SPACE, _LEAST_FOR_SKETCH, _SKETCH_COLUMNS = 400, 4000, 2048
_COPIES = 9  # of the curvature: its own, its factors, and those of the best, kept and latest modes


def best(problem: Problem) -> Problem:
    """Row space if the rows are far fewer than the weights, a sketch if both are many, and else a matrix."""
    size, targets = problem.layout.size, problem.y.size
    is_plain = type(problem) is Problem and not isinstance(problem.model.network, Function)
    if not is_plain or problem.model.prior.is_sparse or size < _LEAST_FOR_ROW_SPACE:
        return problem
    if 3 * targets <= size and targets <= 2 * _SKETCH_COLUMNS:
        return replace(problem, columns=targets)
    return replace(problem, columns=_SKETCH_COLUMNS) if size > _LEAST_FOR_SKETCH else problem


def check_memory(problem: Problem) -> None:
    size = problem.layout.size
    needed = _COPIES * 8 * size * min(problem.columns or size, size)
    if needed < 2**28:
        return
    import psutil

    memory, limit = psutil.virtual_memory().total, MOST_WEIGHTS if problem.columns else MOST_DENSE
    if size > limit or needed > memory:
        bound = f"the limit is {limit}" if size > limit else f"this machine has {memory / 1e9:.1f} GB"
        other = ", or Evidence or MAP with an MLP and a Gaussian prior, which need far less" * (
            not problem.columns
        )
        raise ValueError(
            f"the model has {size} weights, whose curvature would take {needed / 1e9:.1f} GB, and {bound}. "
            f"Use fewer units, inputs or outputs{other}"
        )
