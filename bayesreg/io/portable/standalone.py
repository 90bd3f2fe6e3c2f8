"""Predictions with error bars from a model fitted by bayesreg. This module needs only NumPy.

The model's arrays are in the file beside it whose name ends in ".arrays.npz".
"""

import json
import math
import unicodedata
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

_BLOCK_ELEMENTS = 2**22


class Prediction(NamedTuple):
    """In y's units. `std` is that of a new observation: the function's and the noise's together."""

    mean: Any
    std: Any
    function_std: Any
    noise_std: Any


def predict(X: Any) -> Prediction:
    """X is (rows, columns) in the training order, or a data frame or dict with the columns by name."""
    model = _model()
    return predict_inputs(model, _inputs(model["columns"], model["given"], X))


def predict_inputs(model: dict[str, Any], inputs: Any) -> Prediction:
    mean, within, between, noise = moments(model, inputs)
    if imitation := model["imitation"]:
        x = features(imitation, inputs, between, noise)
        within = noise * np.exp(_network(imitation["within"], x)[0][0] + x[:, -1:])
        noise = noise * np.exp(_network(imitation["noise"], x)[0][0])
    mean, function, noise = np.array([mean, within + between, noise])[
        ..., 0 if model["is_vector"] else slice(None)
    ]
    return Prediction(mean, np.sqrt(function + noise), np.sqrt(function), np.sqrt(noise))


def moments(model: dict[str, Any], inputs: Any) -> Any:
    """The mean; the function's variance within the members and between them; and the noise's."""
    size, blocks = max(_BLOCK_ELEMENTS // model["elements_per_row"], 1), []
    shares = np.array([member["share"] for member in model["members"]])
    for start in range(0, len(inputs), size):
        each = np.array([_moments(member, inputs[start : start + size]) for member in model["members"]])
        mean, within, between, noise = np.tensordot(shares, each, 1)
        blocks.append([mean, within, between + np.tensordot(shares, (each[:, 0] - mean) ** 2, 1), noise])
    return np.concatenate(blocks, axis=1)


def features(imitation: dict[str, Any], X: Any, between: Any, noise: Any) -> Any:
    """The last is the log of a row's squared distance from the centre, as a line's variance grows."""
    x = (X - imitation["x_mean"]) * imitation["x_gain"]
    distance = np.log1p(np.mean(x * x, axis=1, keepdims=True))
    spreads = [np.log(0.01 + between / noise) / 2, np.log(noise / imitation["noise_variance"]) / 2]
    return np.hstack([np.arcsinh(x[:, : imitation["inputs_seen"]]), *spreads, distance])


@cache
def _model() -> dict[str, Any]:
    with np.load(Path(__file__).with_suffix(".arrays.npz")) as file:
        arrays = dict(file)
    return json.loads(arrays["model"].item(), object_hook=lambda node: arrays.get(node.get("array"), node))


def _inputs(columns: list[dict[str, Any]], given: list[str], X: Any) -> Any:
    if hasattr(X, "columns") or isinstance(X, dict):
        by_name = {str(name): X[name] for name in getattr(X, "columns", X)}
    else:
        table = (X if isinstance(X, np.ndarray) else np.asarray(X, object)).reshape(len(X), -1)
        if table.shape[1] != len(given):
            raise ValueError(f"X has {table.shape[1]} columns, but the model has {len(given)}")
        by_name = dict(zip(given, table.T, strict=True))
    parts: list[Any] = []
    for column in columns:
        name, levels = column["name"], column["levels"]
        if levels is None:
            calendar = column["calendar"]
            cells = [_days(cell, calendar) for cell in by_name[name]] if calendar else by_name[name]
            values = np.asarray(cells, float)[:, None]
            is_missing = ~((column["limits"][0] <= values) & (values <= column["limits"][1]))
            is_unknown = is_missing[:, 0] & (column["fill"] is None)
            filled = (
                [values]
                if column["fill"] is None
                else [np.where(is_missing, column["fill"], values), is_missing]
            )
            for _, period in calendar["waves"] if calendar else ():
                angle = 2 * np.pi * (filled[0] / period % 1)
                filled += [np.sin(angle), np.cos(angle)]
        else:
            labels = np.array([_label(cell, levels) for cell in by_name[name]])
            is_level = labels[:, None] == np.array(levels)
            is_unknown, filled = ~is_level.any(axis=1), [is_level[:, len(levels) == 2 :]]
        if is_unknown.any():
            raise ValueError(f"row {np.argmax(is_unknown)}, column {name!r} is missing or an unseen category")
        parts += filled
    return np.hstack(parts).astype(float)


def _label(cell: Any, levels: list[str]) -> str:
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if text in levels and not (cell is None or (isinstance(cell, float) and math.isnan(cell))):
        return text
    return "(missing)" if text.lower() in _model()["missing"] else "(other)"


def _days(cell: Any, calendar: dict[str, Any]) -> float:
    """Of a date or time, as an object or in ISO form; or of a duration."""
    if str(cell).lower() in (*_model()["missing"], "nat"):
        return math.nan
    cell = cell.astype("m8[us]").item() if isinstance(cell, np.timedelta64) else cell
    if isinstance(cell, timedelta):
        time = datetime(1970, 1, 1) + cell
    else:
        time = datetime.fromisoformat("1970-01-01 " * (str(cell)[2:3] == ":") + str(cell))
    if time.tzinfo and (zone := calendar["zone"]):
        is_offset = zone.startswith("UTC")
        time = time.astimezone(
            datetime.strptime(zone[3:] or "Z", "%z").tzinfo if is_offset else ZoneInfo(zone)
        )
    return (time.replace(tzinfo=None) - datetime.fromisoformat(calendar["origin"])) / timedelta(days=1)


def _moments(member: dict[str, Any], X: Any) -> list[Any]:
    """As `moments`, with the draws for members. Each is (rows, outputs)."""
    scaling = member["scaling"]
    x = (X - scaling["x_mean"]) * scaling["x_gain"]
    if scaling["warp"] is not None:
        origin, width, mean, std = scaling["warp"]
        x = (np.arcsinh((x - origin) / width) - mean) / std
    if scaling["axes"] is not None:
        scores = x @ scaling["axes"]
        left_out = np.linalg.norm(x - scores @ scaling["axes"].T, axis=1)
        x = scaling["axes_gain"] * (
            np.column_stack([scores, left_out]) if scaling["axes_span_rows"] else scores
        )
    elif scaling["columns"] is not None:
        x = x[:, scaling["columns"]]
    f, variance, level = _process(member, x) if "points" in member else (*_network(member["network"], x), 1)
    noise = np.ones_like(f) * member["noise_variance"] * level
    if member.get("log_scale") is not None:
        noise = noise * np.exp(2 * np.clip(np.add(*_network(member["log_scale"], x)), *member["bounds"]))
    spread = (scaling["y_scale"] * member["calibration"]) ** 2
    mean = f.mean(axis=0) * scaling["y_scale"] + scaling["y_mean"]
    return [mean, variance.mean(axis=0) * spread, f.var(axis=0) * spread, noise.mean(axis=0) * spread]


def _process(member: dict[str, Any], x: Any) -> tuple[Any, Any, Any]:
    """A Gaussian process's mean and variance, as `_network` gives them, and the level of its noise."""
    (knots, heights, matrix), known, kernel = member["metric"], member["points"], member["covariance"]
    slopes = np.ptp(heights, axis=1) / np.maximum(np.ptp(knots, axis=1), 1e-300)
    beyond = (x - np.clip(x, knots[:, 0], knots[:, -1])) * slopes
    points = (np.column_stack(list(map(np.interp, x.T, knots, heights))) + beyond) @ matrix

    def covariance(a: Any, b: Any) -> Any:
        distance = np.sqrt(sum((a[..., :, None, j] - b[..., None, :, j]) ** 2 for j in range(len(matrix))))
        (s, t), (first, second) = (distance * rate for rate in kernel["rates"]), kernel["variances"]
        if kernel["is_smooth"]:
            radial = first * (1 + s + s * s / 3) * np.exp(-s) + second * np.exp(-t * t / 2)
        else:
            radial = first * np.exp(-s) + second * (1 + t) * np.exp(-t)
        return radial + kernel["height"] - first - second

    if kernel["is_smooth"]:
        rows, between = np.tile(np.arange(len(known)), (len(x), 1)), covariance(points, known)
        weights = np.linalg.solve(covariance(known, known) + np.diag(member["row_noise"]), between.T).T
    else:
        rows = np.argsort(np.sum(known**2, axis=1) - 2 * points @ known.T)[:, : member["neighbors"][0]]
        between = covariance(points[:, None], known[rows])[:, 0]
        among = covariance(known[rows], known[rows]) + member["row_noise"][rows, None] * np.eye(rows.shape[1])
        weights = np.linalg.solve(among, between[..., None])[..., 0]
    level = member["levels"][rows[:, : member["neighbors"][1]]].mean(axis=1)
    variance = member["function_share"] * np.maximum(kernel["height"] - np.sum(weights * between, axis=1), 0)
    return (
        np.einsum("rk,rko->ro", weights, member["targets"][rows])[None],
        (variance[:, None] * level)[None],
        level,
    )


def _network(network: dict[str, Any], x: Any) -> tuple[Any, Any]:
    """Its values and their variances, as (draws, rows, outputs). Weights have the draws first."""
    weights, layers, slopes = network["weights"], [x[None]], []
    for depth in range(1, network["depth"] + 1):
        total = layers[-1] @ weights[f"layer{depth}"].swapaxes(1, 2) + weights[f"bias{depth}"][:, None]
        activity, slope = _activate(network["activation"], total)
        layers.append(activity)
        slopes.append(slope[0])
    read = {
        name: layers[-1 if name == "output" else 0]
        for name in ("output", "bypass", "linear")
        if name in weights
    }
    f = sum(values @ weights[name].swapaxes(1, 2) for name, values in read.items())
    f = f + weights["intercept"][:, None] if "intercept" in weights else f
    variance = np.zeros_like(f)
    for output in range(variance.shape[2]) if network["root"] is not None else ():
        pick = np.tile(np.eye(variance.shape[2])[output], (len(x), 1))
        by = {name: pick[..., None] * values[0][:, None] for name, values in read.items()} | {
            "intercept": pick
        }
        sensitivity = pick @ weights["output"][0] if slopes else pick
        for depth in range(len(slopes), 0, -1):
            by[f"bias{depth}"] = sensitivity = sensitivity * slopes[depth - 1]
            by[f"layer{depth}"] = sensitivity[..., None] * layers[depth - 1][0][:, None]
            sensitivity = sensitivity @ weights[f"layer{depth}"][0]
        jacobian = np.hstack([by[name].reshape(len(x), -1) for name in weights])
        if isinstance(root := network["root"], dict):
            spread = jacobian * root["scale"] + jacobian @ root["right"].T @ root["left"].T
        else:
            spread = jacobian @ root.T
        variance[0, :, output] = np.sum(spread**2, axis=1)
    return f, variance


def _activate(name: str, a: Any) -> tuple[Any, Any]:
    """The activation and its slope."""
    if name == "tanh":
        return (h := np.tanh(a)), 1 - h * h
    if name == "erf":
        return np.vectorize(math.erf)(a), 2 / math.sqrt(math.pi) * np.exp(-a * a)
    s = 0.5 + 0.5 * np.tanh(a / 2)
    return {
        "logistic": (s, s * (1 - s)),
        "relu": (np.maximum(a, 0), a > 0),
        "softplus": (np.logaddexp(a, 0), s),
        "silu": (a * s, s * (1 + a * (1 - s))),
    }[name]
