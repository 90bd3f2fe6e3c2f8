"""Newton's method for a few logarithms of scales, whose cost is far from quadratic."""

from collections.abc import Callable

import numpy as np

from bayesreg.data.tables import Array

_HALVINGS = 8
_NEGLIGIBLE = 1e-11  # nats


def positive_part(hessian: Array) -> tuple[Array, Array]:
    """A matrix M, and its inverse, such that M' M is the Hessian with its negative eigenvalues mirrored."""
    unit = np.sqrt(np.where(hessian.diagonal() != 0, np.abs(hessian.diagonal()), 1.0))
    values, vectors = np.linalg.eigh((hessian + hessian.T) / np.outer(2 * unit, unit))
    root = np.sqrt(np.maximum(np.abs(values), 1e-12))
    return (vectors * root).T * unit, vectors / root / unit[:, None]


def descend_by_newton(
    cost: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    start: Array,
    steps: int,
    radius: float,
    enough: float = _NEGLIGIBLE,
) -> tuple[Array, float]:
    """The point reached and the fall in cost. No coordinate moves much further than `radius` in a step."""
    point, value = start, (first := cost(start))
    for _ in range(steps):
        gradient, hessian = derivatives(point)
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            break
        root = positive_part(hessian)[0]
        # Where the cost is nearly linear this damping sets the step; at the minimum it vanishes.
        move = -np.linalg.solve(root.T @ root + np.diag(np.abs(gradient) / radius), gradient)
        if (expected := -gradient @ move / 2) <= _NEGLIGIBLE:
            break
        for halving in range(_HALVINGS):
            if (lower := cost(trial := point + move / 2**halving)) < value:
                point, value = trial, lower
                break
        if point is not trial or expected <= enough:
            break
    return point, first - value
