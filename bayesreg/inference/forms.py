"""Which form a problem's curvature takes, and whether it fits in memory."""

import math
from dataclasses import replace
from pathlib import Path

from bayesreg.curvature import device
from bayesreg.inference.problem import Problem
from bayesreg.model.networks import Function

MOST_DENSE, MOST_WEIGHTS = 12_000, 200_000
_LEAST_FOR_ROW_SPACE, _LEAST_FOR_SKETCH, _SKETCH_COLUMNS = 400, 4000, 2048
OPERATIONS_A_SECOND = 2e10  # in matrix products, on one core
_PASSES_IN_A_BUDGET, _LEAST_COLUMNS = 40, 128
_COPIES = 9  # of the curvature: its own, its factors, and those of the best, kept and latest modes
_LEAST_FOR_GPU = 3e10  # targets x weights**2: an estimate, at which a step takes a CPU core about a second
_MEMORY_QUOTAS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def best(problem: Problem, seconds: float = math.inf) -> Problem:
    """Row space if the rows are far fewer than the weights, a sketch if both are many, and else a matrix.

    A step cannot be cut short, so under a budget of `seconds` the sketch is small enough for several.
    """
    size, targets = problem.layout.size, problem.y.size
    is_plain = type(problem) is Problem and not isinstance(problem.model.network, Function)
    prior = problem.model.prior
    if not is_plain or prior.is_sparse or prior.is_flat or size < _LEAST_FOR_ROW_SPACE:
        return problem
    if (
        device.is_accelerator()
        and _suits_matrix(targets, size)
        and _bytes_for(size, size) <= device.memory() / 2
    ):
        return problem  # there the whole matrix takes less time than a sketch, which the host factors
    affordable = max(math.sqrt(OPERATIONS_A_SECOND * seconds / (_PASSES_IN_A_BUDGET * size)), _LEAST_COLUMNS)
    if size > _LEAST_FOR_SKETCH and affordable < min(targets, _SKETCH_COLUMNS):
        return replace(problem, columns=int(affordable))
    if 3 * targets <= size and targets <= 2 * _SKETCH_COLUMNS:
        return replace(problem, columns=targets)
    return replace(problem, columns=_SKETCH_COLUMNS) if size > _LEAST_FOR_SKETCH else problem


def _suits_matrix(targets: int, size: int) -> bool:
    return size < 3 * targets and size <= MOST_DENSE


def _bytes_for(size: int, columns: int) -> int:
    return _COPIES * 8 * size * min(columns, size)


def suits_gpu(targets: int, size: int) -> bool:
    """Whether a fit by Gauss-Newton steps should repay the seconds that a GPU takes to compile it."""
    return _suits_matrix(targets, size) and targets * size**2 >= _LEAST_FOR_GPU


def memory_allowed() -> int:
    """The machine's memory, or a container's share of it."""
    import psutil

    quotas = [file.read_text().strip() for file in _MEMORY_QUOTAS if file.is_file()]
    return min([psutil.virtual_memory().total, *(int(quota) for quota in quotas if quota.isdigit())])


def check_memory(problem: Problem) -> None:
    size = problem.layout.size
    needed = _bytes_for(size, problem.columns or size)
    if needed < 2**28:
        return
    memory, limit = memory_allowed(), MOST_WEIGHTS if problem.columns else MOST_DENSE
    if size > limit or needed > memory:
        bound = f"the limit is {limit}" if size > limit else f"this machine has {memory / 1e9:.1f} GB"
        other = ", or Evidence or MAP with an MLP and a Gaussian prior, which need far less" * (
            not problem.columns
        )
        raise ValueError(
            f"the model has {size} weights, whose curvature would take {needed / 1e9:.1f} GB, and {bound}. "
            f"Use fewer units, inputs or outputs{other}"
        )
