"""The hidden units' activation functions."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from bayesreg.data.tables import Array


class Activation(NamedTuple):
    """The derivatives are for NumPy, in terms of a unit's total input a, its output h and its slope g."""

    in_jax: Callable[[jax.Array], jax.Array]
    in_numpy: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]
    curvature: Callable[[Array, Array, Array], Array]
    is_odd: bool = False


def _sigmoid(total: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * total)


ACTIVATIONS = {
    "tanh": Activation(
        jax.lax.tanh, np.tanh, lambda a, h: 1 - h * h, lambda a, h, g: -2 * h * g, is_odd=True
    ),
    "erf": Activation(
        jax.lax.erf,
        special.erf,
        lambda a, h: 2 / np.sqrt(np.pi) * np.exp(-a * a),
        lambda a, h, g: -2 * a * g,
        is_odd=True,
    ),
    "logistic": Activation(
        jax.lax.logistic, _sigmoid, lambda a, h: h - h * h, lambda a, h, g: g * (1 - 2 * h)
    ),
    "relu": Activation(
        jax.nn.relu, lambda a: np.maximum(a, 0), lambda a, h: (a > 0) * 1.0, lambda a, h, g: 0 * g
    ),
    "softplus": Activation(
        jax.nn.softplus,
        lambda a: np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a))),
        lambda a, h: _sigmoid(a),
        lambda a, h, g: g - g * g,
    ),
    "silu": Activation(
        jax.nn.silu,
        lambda a: a * _sigmoid(a),
        lambda a, h: h + _sigmoid(a) * (1 - h),
        lambda a, h, g: (s := _sigmoid(a)) * (1 - s) * (2 + a - 2 * h),
    ),
}
