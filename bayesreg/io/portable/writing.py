"""A fit as the arrays that `standalone` reads, beside a copy of that module."""

import json
import textwrap
import warnings
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from bayesreg.curvature.row_space import LowRankRoot
from bayesreg.data.atomic import Kind, check_destination, replacing
from bayesreg.data.numbers import MISSING
from bayesreg.data.tables import Array, DataWarning, encoded
from bayesreg.io.portable import disclosure, imitation, standalone
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP
from bayesreg.model.noise import Heteroscedastic
from bayesreg.posterior.base import Posterior
from bayesreg.posterior.gaussian import GaussianPosterior, LinearizedNetwork, Mixture
from bayesreg.posterior.kernel import LEVEL_NEIGHBORS, NEIGHBORS, KernelPosterior
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.posterior.record import FitRecord
from bayesreg.posterior.sampled import NetworkDraws
from bayesreg.posterior.unknown_level import variance_factor

_MODULE = Kind.starting(
    "an export by bayesreg", rb'"""Predictions with error bars from a model fitted by bayesreg'
)
_ARRAYS = Kind.starting("the arrays of an export by bayesreg", rb"PK.{28}array0\.npy")
_LEAST_ROWS, _CHECKED_ROWS = 5, 1000
_WITHOUT_KERNELS = (
    "Gaussian processes hold the training rows, so this exports fit.without_kernels, a less accurate "
    "committee with error bars to match; exact=True exports the whole fit. "
)


def write(fit: FitRecord, path: Any, exact: bool) -> str:
    is_process = isinstance(fit.posterior, KernelPosterior)
    if is_process and not exact:
        raise ValueError(
            "a GaussianProcess is its training rows; pass exact=True if whoever gets the export may see them"
        )
    if not (is_process or (fit.layout and fit.layout.is_stock)) or isinstance(fit.posterior, ProgramDraws):
        raise ValueError(
            "a model with your own function or part, or a part with no closed form, has no NumPy export"
        )
    if Path(path).suffix != ".py":
        raise ValueError(f'the export is a Python module, so its name must end in ".py", unlike {path}')
    check_destination(path, _MODULE)
    check_destination(beside := Path(path).with_suffix(".arrays.npz"), _ARRAYS)
    preface = ""
    if fit.without_kernels is not None and not exact:
        fit, preface = fit.without_kernels, _WITHOUT_KERNELS
    posterior, data = fit.posterior, fit.data
    if isinstance(posterior, NetworkDraws):
        members = [_sampled(posterior)]
    else:
        mixture = Mixture.of(posterior)
        members = [_member(*pair) for pair in zip(mixture.members, mixture.shares, strict=True)]
    model = {
        "members": members,
        "imitation": None,
        "columns": list(map(asdict, data.sources)),
        "given": data.encoding.given if data.encoding else data.input_names,
        "missing": sorted(MISSING),
        "is_vector": data.targets.is_vector,
        "elements_per_row": max(
            _elements_per_row(fit),
            *(len(one.get("points", ())) + NEIGHBORS**2 * ("points" in one) for one in members),
        ),
    }
    sizes = [sum(values[0].size for values in network["weights"].values()) for network in _networks(members)]
    if not any("points" in member for member in members) and disclosure.covariance_hides(data, sizes):
        about = (
            "The export is exact. It holds the weights and their spread, too few numbers to give a row away."
        )
    elif exact:
        about = "The export is exact. Training rows may be recovered from it, so keep it as you keep them."
    else:
        model, about = _approximated(fit, model)
    about = preface + about
    arrays: dict[str, Any] = {}

    def set_aside(values: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = values
        return {"array": name}

    arrays["model"] = json.dumps(model, default=set_aside)
    comment = textwrap.fill(about, 100, initial_indent="# ", subsequent_indent="# ")
    with replacing(path, _MODULE) as module, replacing(beside, _ARRAYS) as archive:
        source = resources.files(__package__).joinpath("standalone.py").read_text("utf-8")
        module.write_text(source.replace("\nimport json", f"\n{comment}\n\nimport json", 1), "utf-8")
        with archive.open("wb") as file:
            np.savez(file, **arrays)
    if model["imitation"] or preface:
        warnings.warn(about, DataWarning, stacklevel=3)
    return about


def _elements_per_row(fit: FitRecord) -> int:
    if fit.layout is None:
        return 1
    return fit.layout.size * fit.data.y.shape[1] + fit.posterior.size * fit.layout.blocks[0].shape[0]


def _approximated(fit: FitRecord, model: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The model with an imitation in place of its covariances, and how close that is."""
    rows, members = disclosure.distinct_rows(fit.data), list(map(_without_covariances, model["members"]))
    draws = max(len(values) for network in _networks(members) for values in network["weights"].values())
    if len(rows) < _LEAST_ROWS or (draws > 1 and len(rows) < 2 * rows.shape[1]):
        raise ValueError(
            f"with {len(rows)} distinct rows for {rows.shape[1]} inputs, even this fit's weights could give "
            "rows away. Pass exact=True if whoever gets the export may see them"
        )
    model = model | {"members": members}
    model["imitation"], X = imitation.imitate(fit, model, np.random.default_rng(0))
    std, function = np.maximum(_errors(fit, model, X), _errors(fit, model, rows[:_CHECKED_ROWS]))
    return model, (
        "The exact error bars could give training rows away, so the export imitates them; exact=True keeps "
        "them. The mean is the fit's. For nine in ten training rows, and made-up rows like them, "
        f"std is within {std:.1%} and function_std within {function:.0%}."
    )


def _errors(fit: FitRecord, model: dict[str, Any], X: Array) -> list[float]:
    """The relative errors of `std` and `function_std` that nine in ten of these rows stay within."""
    found, exact = standalone.predict_inputs(model, X), fit.predict(encoded(X))
    return [
        np.quantile(np.abs(getattr(found, name) / np.maximum(getattr(exact, name), 1e-300) - 1), 0.9)
        for name in ("std", "function_std")
    ]


def _networks(members: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [member[part] for member in members for part in ("network", "log_scale") if member.get(part)]


def _without_covariances(member: dict[str, Any]) -> dict[str, Any]:
    """Principal axes span the rows, so they go into the first layers. A line needs only its mean draw."""
    scaling = member["scaling"]

    def bare(network: dict[str, Any]) -> dict[str, Any]:
        weights = dict(network["weights"])
        if (axes := scaling["axes"]) is not None:
            for name in weights.keys() & {"layer1", "bypass", "linear"}:
                weights[name] = weights[name][..., : axes.shape[1]] @ (axes * scaling["axes_gain"]).T
        if "linear" in weights:
            weights = {name: values.mean(axis=0, keepdims=True) for name, values in weights.items()}
        return network | {"weights": weights, "root": None}

    return member | {
        "scaling": scaling | {"axes": None, "axes_gain": 1.0},
        "network": bare(member["network"]),
        "log_scale": member["log_scale"] and bare(member["log_scale"]),
    }


def _network(layout: Layout, weights: Array, root: Any = None) -> dict[str, Any]:
    blocks = zip(layout.blocks, layout.slices, strict=True)
    network = layout.network
    return {
        "weights": {block.name: weights[:, at].reshape(-1, *block.shape) for block, at in blocks},
        "root": vars(root) if isinstance(root, LowRankRoot) else root,
        "depth": len(network.hidden) if isinstance(network, MLP) else 0,
        "activation": getattr(network, "activation", None),
    }


def _member(member: Posterior, share: float) -> dict[str, Any]:
    if isinstance(member, GaussianPosterior):
        return _gaussian(member, share)
    assert isinstance(member, KernelPosterior)
    names = "points targets levels function_share noise_variance"
    return {name: getattr(member, name) for name in names.split()} | {
        "share": share,
        "scaling": vars(member.scaling),
        "metric": member.metric,
        "covariance": member.covariance._asdict() | {"height": member.covariance.height},
        "row_noise": member.covariance.noise_at(member.row_weights),
        "neighbors": (NEIGHBORS, LEVEL_NEIGHBORS),
        "calibration": np.ravel(member.calibration) * np.sqrt(variance_factor(member.level_df)),
    }


def _gaussian(member: GaussianPosterior, share: float) -> dict[str, Any]:
    def linearised(network: LinearizedNetwork) -> dict[str, Any]:
        return _network(network.layout, network.weights[None], network.root)

    varying, unit = member.noise_field, np.ravel(member.family.variance(member.df))
    return {
        "share": share,
        "scaling": vars(member.scaling),
        "network": linearised(member.network),
        "noise_variance": unit if varying else unit / member.noise_precision,
        "log_scale": varying and linearised(varying.network),
        "bounds": varying and (varying.low[:, 0], varying.high[:, 0]),
        "calibration": np.ravel(member.calibration) * np.sqrt(variance_factor(member.level_df)),
    }


def _sampled(posterior: NetworkDraws) -> dict[str, Any]:
    sites, noise, layout = posterior.pooled, posterior.noise, posterior.layout
    variance, log_scale = (
        np.ones_like(sites["noise_precision"]) * noise.family.variance(sites.get("noise_df")),
        None,
    )
    if isinstance(noise, Heteroscedastic):
        own = noise.layout(layout.inputs, layout.outputs)
        log_scale = _network(own, own.from_sites(sites, "noise_"))
    return {
        "share": 1.0,
        "scaling": vars(posterior.scaling),
        "network": _network(layout, posterior.weights),
        "noise_variance": (variance if log_scale else variance / sites["noise_precision"])[:, None],
        "log_scale": log_scale,
        "bounds": (-np.inf, np.inf),
        "calibration": 1.0,
    }
