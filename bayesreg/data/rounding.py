"""Columns that vary only by rounding error, which scaling would blow up into inputs."""

import numpy as np

from bayesreg.data.tables import Array

_SURELY_ROUNDING = 1e-12  # a range, over the size of the values, that no instrument resolves
_MAYBE_ROUNDING = 1e-5  # single precision, after subtracting numbers a hundred times the size
_NEAR_ZERO, _FEW_BITS = 1e-9, 2.0**16


def is_constant(X: Array) -> Array:
    """For each column, whether its values are one number, but for rounding."""
    spread, size = np.ptp(X, axis=0), np.abs(X).max(axis=0)
    constant = spread <= 4 * np.finfo(float).eps * size
    for column in np.flatnonzero(~constant & ((spread < _MAYBE_ROUNDING * size) | (size < _NEAR_ZERO))):
        constant[column] = _is_rounding(np.unique(X[:, column]))
    return constant


def _is_rounding(values: Array) -> bool:
    """Cancellation, as in (a + 0.3) - a, leaves the one true value cut off at different binary places."""
    if (values % 1 == 0).all():  # such as time stamps
        return False
    spread, size = np.ptp(values), np.abs(values).max()
    if spread < _SURELY_ROUNDING * size:
        return True
    values = values[values != 0]
    fraction, exponent = np.frexp(values)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    last_place = np.ldexp((digits & -digits).astype(float), exponent - 53)
    if spread >= _MAYBE_ROUNDING * size:  # the true value would be zero; measurements have more bits
        return bool((np.abs(values) < _FEW_BITS * last_place).all())
    if (values - 2 * last_place).max() > (values + 2 * last_place).min():
        return False
    return any(float(f"{value:.12g}") != value for value in values)  # or else someone typed them
