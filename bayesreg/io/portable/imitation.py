"""Small networks that imitate the part of a fit's deviations that its covariances give.

They learn from made-up rows, and have too few weights to hold the real ones.
"""

import warnings
from typing import Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.encoding import MISSING
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array, encoded
from bayesreg.io.portable import standalone
from bayesreg.io.portable.disclosure import distinct_rows, harmless_numbers
from bayesreg.posterior.record import FitRecord
from bayesreg.runtime.threads import single_threaded_blas

_MADE_UP_ROWS, _FOLDS = 3000, 5
_LEAST_UNITS, _MOST_UNITS, _STEPS = 4, 32, 400
_ROWS_AN_INPUT = 5  # with fewer, the networks do not see the inputs themselves
_JITTER, _SHARE_FAR, _FURTHEST = 0.1, 0.2, 3.0
_FAINT = 1e-9


def imitate(fit: FitRecord, model: dict[str, Any], rng: np.random.Generator) -> tuple[dict[str, Any], Array]:
    """The "imitation" for a model without covariances; and other rows, on which to check it."""
    scaling, rows = Scaling.standard(fit.data), distinct_rows(fit.data)
    X, source = made_up_rows(fit.data, _MADE_UP_ROWS, rng)
    is_taught = source % _FOLDS > 0
    X, source, unseen = X[is_taught], source[is_taught], X[~is_taught]
    # Rows further out teach it how the error bars grow there.
    far = rng.uniform(1, _FURTHEST, (len(X), 1)) ** (rng.random((len(X), 1)) < _SHARE_FAR)
    X = scaling.x_mean + (X - scaling.x_mean) * far
    # Those rows also mix the categories anew, which is how it meets the rarest.
    is_indicator = _is_indicator(fit.data)
    for at in (at for at in fit.data.columns.values() if is_indicator[at].any()):
        donors = np.where(far[:, 0] > 1, rng.integers(len(rows), size=len(X)), source)
        X[:, at] = np.where(is_indicator[at], rows[donors, at], X[:, at])
    (_, _, between, noise), exact = standalone.moments(model, X), fit.predict(encoded(X))
    imitation = {
        "x_mean": scaling.x_mean,
        "x_gain": scaling.x_gain,
        "inputs_seen": rows.shape[1] * (len(rows) >= _ROWS_AN_INPUT * rows.shape[1]),
        "noise_variance": np.median(noise, axis=0),
    }
    features = standalone.features(imitation, X, between, noise)
    units = int(np.clip(harmless_numbers(rows) // (2 * features.shape[1] + 4), _LEAST_UNITS, _MOST_UNITS))
    function, true_noise = (std.reshape(noise.shape) ** 2 for std in (exact.function_std, exact.noise_std))
    within = np.log(np.maximum(function - between, _FAINT * function + 1e-300) / noise) - features[:, -1:]
    networks = {"within": within, "noise": np.log(true_noise / noise)}
    return imitation | {name: _network(features, part, units) for name, part in networks.items()}, unseen


def _network(features: Array, targets: Array, units: int) -> dict[str, Any]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    centre, spread = targets.mean(axis=0), targets.std(axis=0)
    weights = {"linear": np.zeros((len(centre), features.shape[1])), "intercept": centre}
    if spread.max() > _FAINT:
        network = MLPRegressor(
            hidden_layer_sizes=(units,),
            activation="tanh",
            solver="lbfgs",
            alpha=0.1,
            max_iter=_STEPS,
            random_state=0,
        )
        scaled = (targets - centre) / np.maximum(spread, _FAINT)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), single_threaded_blas():
            network.fit(features, scaled[:, 0] if len(centre) == 1 else scaled)
        (first, last), (bias, intercept) = network.coefs_, network.intercepts_
        weights = {
            "layer1": first.T,
            "bias1": bias,
            "output": (last * spread).T,
            "intercept": centre + intercept * spread,
        }
    one_draw = {name: values[None] for name, values in weights.items()}
    return {"weights": one_draw, "root": None, "depth": int("layer1" in weights), "activation": "tanh"}


def made_up_rows(data: Dataset, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows such as new ones will be, and the number of the training row that each resembles.

    New rows lie further along the training rows' faint directions than those do, and off their span.
    So each principal score is stretched to the size that it has in held-out rows.
    """
    scaling = Scaling.standard(data)
    rows = scaling.inputs(distinct_rows(data)[:_MADE_UP_ROWS])
    scores, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    rank, folds = int(np.sum(sizes > _FAINT * sizes[0])), np.arange(len(rows)) % _FOLDS
    rank = min(rank, len(rows) - np.sum(folds == 0) - 1)
    held_out = np.vstack(
        [
            rows[folds == k] @ np.linalg.svd(rows[folds != k], full_matrices=False).Vh[:rank].T
            for k in range(_FOLDS)
        ]
    )
    along, axes = np.linalg.norm(held_out, axis=0), axes[:rank]
    source = rng.integers(len(rows), size=count)
    chosen = scores[source, :rank]
    near = (chosen + _JITTER / np.sqrt(len(rows)) * rng.normal(size=chosen.shape)) * along @ axes
    off = rng.normal(size=near.shape) * (scaling.x_gain > 0)
    off -= off @ axes.T @ axes
    off_squared = max(np.sum(rows**2) - np.sum(along**2), 0) / len(rows)
    near += off * np.sqrt(off_squared / max(np.mean(np.sum(off**2, axis=1)), 1))
    X = scaling.x_mean + np.divide(near, scaling.x_gain, out=np.zeros_like(near), where=scaling.x_gain > 0)
    return np.where(_is_indicator(data), distinct_rows(data)[source], X), source


def _is_indicator(data: Dataset) -> Array:
    """The inputs that stand for a category or a gap, which no real row has between their two values."""
    names = [
        column.levels is not None or name.endswith(MISSING)
        for column in data.sources
        for name in column.input_names
    ]
    return np.array(names)
