"""A line search that is exact on a quadratic, as the theory of conjugate gradients assumes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize

from bayesreg.data.tables import Array

_TRIES = 80


def line_minimum(
    cost: Callable[[Array], tuple[float, Array]],
    start: Array,
    value: float,
    gradient: Array,
    direction: Array,
    guess: float,
) -> tuple[float, float, Array] | None:
    """The step to a minimum along `direction`, with the value and gradient there; None if it is uphill."""
    if not gradient @ direction < 0:
        return None

    @cache
    def at(step: float) -> tuple[float, Array]:
        return cost(start + step * direction) if step else (value, gradient)

    def slope(step: float) -> float:
        return float(at(step)[1] @ direction)

    low, step, too_far = 0.0, guess, np.inf
    for _ in range(_TRIES):
        if slope(step) >= 0 and np.isfinite(at(step)[0]):
            step = optimize.brentq(slope, low, step, xtol=1e-300, rtol=1e-2, disp=False)
            if at(step)[0] <= at(low)[0]:
                break
        if at(step)[0] < at(low)[0]:
            low = step
        else:  # past a hump, or where the function overflows
            too_far = step
        step = min(3 * step, (low + too_far) / 2)
    else:
        step = low
    return (step, *at(step)) if at(step)[0] < value else None
