"""The samplers' metric, as a linear map from coordinates in which the posterior is roughly round."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesreg.data.tables import Array

MOST_DENSE = 100  # coordinates; a dense metric costs their square at every step
_ROAMING = 10  # how many times further than it moved in a window a unit is expected to go
_UNSETTLED_PART = 4  # the first of this many parts of a window is left out, while the step is still adapting
_LEAST_DRAWS = 4  # of each chain; fewer say too little about a spread
_MOST_EXCURSION = 4  # times the median size of a unit's move
_LEAST_EIGENVALUE = 1e-30  # of the greatest, so that fractional and negative powers are finite
_TINY = 1e-300  # keeps a division by a zero norm finite


@partial(jax.tree_util.register_dataclass, data_fields=["scale", "unit_maps"], meta_fields=["layers"])
@dataclass(frozen=True, eq=False)
class Metric:
    """`scale` is a matrix, or the diagonal of one, for the coordinates outside `layers`.

    Each of `layers` is (start, units, inputs): a hidden layer's matrix followed by its biases. Units take
    each other's place, so they all share one small map of their incoming weights, from `unit_maps`.
    """

    scale: Array
    layers: tuple[tuple[int, int, int], ...] = ()
    unit_maps: tuple[Array, ...] = ()

    def __call__(self, z: Any) -> Any:
        """Unconstrained positions for round coordinates; both have the coordinates last."""
        xp = z.__array_namespace__()
        x = z * self.scale if self.scale.ndim == 1 else z @ self.scale.T
        for (start, units, inputs), unit_map in zip(self.layers, self.unit_maps, strict=True):
            moved = _by_unit(z, start, units, inputs) @ unit_map.T
            middle = [moved[..., :-1].reshape(*z.shape[:-1], -1), moved[..., -1]]
            x = xp.concat([x[..., :start], *middle, x[..., start + units * (inputs + 1) :]], axis=-1)
        return x

    def inverse(self) -> "Metric":
        scale = 1 / self.scale if self.scale.ndim == 1 else np.linalg.inv(self.scale)
        return replace(self, scale=scale, unit_maps=tuple(map(np.linalg.inv, self.unit_maps)))

    def transposed(self) -> "Metric":
        return replace(self, scale=self.scale.T, unit_maps=tuple(unit_map.T for unit_map in self.unit_maps))

    def updated(self, z: Array, gradients: Array) -> "Metric":
        """Revise from a window of draws and their gradients, each (chain, draw, round coordinates).

        The spread of the draws says how far a chain has to go, and that of the gradients how long a step
        it can take. For a normal posterior the two agree; otherwise their geometric mean serves best.
        """
        first = z.shape[1] // _UNSETTLED_PART
        z, gradients = z[:, first:], gradients[:, first:]
        if z.shape[1] < _LEAST_DRAWS:
            return self
        centred = z - z.mean(axis=1, keepdims=True)
        maps = []
        for layer, unit_map in zip(self.layers, self.unit_maps, strict=True):
            whole, moves, slopes = (
                _by_unit(v, *layer).reshape(-1, layer[2] + 1) for v in (z, centred, gradients)
            )
            # A unit may come to be where any other is, unless the data pin them all down.
            reach = min(_ROAMING * np.linalg.norm(moves) / (np.linalg.norm(whole) + _TINY), 1)
            maps.append(unit_map @ _balance(_reined_in(moves + reach * (whole - moves)), slopes))
        centred = centred.reshape(-1, z.shape[-1])
        gradients = gradients.reshape(centred.shape)
        if self.scale.ndim == 2:
            return replace(self, scale=self.scale @ _balance(centred, gradients))
        return replace(self, scale=self.scale * _stretch(centred, gradients), unit_maps=tuple(maps))


def _by_unit(z: Any, start: int, units: int, inputs: int) -> Any:
    """A layer's coordinates as (..., units, inputs + 1)."""
    end = start + units * inputs
    matrix = z[..., start:end].reshape(*z.shape[:-1], units, inputs)
    return z.__array_namespace__().concat([matrix, z[..., end : end + units, None]], axis=-1)


def _reined_in(units: Array) -> Array:
    """One excursion into a heavy tail would otherwise set the metric, and shorten every later step."""
    size = np.linalg.norm(units, axis=1, keepdims=True) + _TINY
    return units * np.minimum(_MOST_EXCURSION * np.median(size) / size, 1)


def _stretch(draws: Array, gradients: Array) -> Array:
    spread, steepness = np.mean(draws**2, axis=0), np.mean(gradients**2, axis=0)
    usable = (spread > 0) & (steepness > 0)
    return np.where(usable, spread / np.where(usable, steepness, 1), 1) ** 0.25


def _balance(draws: Array, gradients: Array) -> Array:
    """A map after which draws and gradients, each (samples, coordinates), have the same second moments."""
    stretch = _stretch(draws, gradients)
    spread, steepness = _moments(draws / stretch), _moments(gradients * stretch)
    root = _power(steepness, 0.5)
    return stretch[:, None] * (_power(steepness, -0.5) @ _power(root @ spread @ root, 0.25))


def _moments(samples: Array) -> Array:
    """Second moments, shrunk towards their diagonal when the samples are few."""
    moments = samples.T @ samples / len(samples)
    diagonal = np.where(moments.diagonal() > 0, moments.diagonal(), 1)
    doubt = len(moments) / (len(moments) + len(samples))
    return (1 - doubt) * moments + doubt * np.diag(diagonal)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, _LEAST_EIGENVALUE * values.max()) ** exponent) @ vectors.T
