"""A fit as the arrays that `standalone` reads, beside a copy of that module."""

import json
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.curvature.row_space import LowRankRoot
from bayesreg.data.atomic import replacing
from bayesreg.data.encoding import Column
from bayesreg.data.numbers import MISSING
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP
from bayesreg.model.noise import Heteroscedastic
from bayesreg.posterior.gaussian import GaussianPosterior, LinearizedNetwork, Mixture
from bayesreg.posterior.sampled import NetworkDraws, ProgramDraws
from bayesreg.posterior.unknown_level import variance_factor

if TYPE_CHECKING:
    from bayesreg.posterior.fit import Fit


def write(fit: "Fit", path: Any) -> None:
    if fit.layout is None or not fit.layout.is_stock or isinstance(fit.posterior, ProgramDraws):
        raise ValueError("a model with your own function or part needs JAX, so it has no NumPy export")
    if Path(path).suffix != ".py":
        raise ValueError(f'the export is a Python module, so its name must end in ".py", unlike {path}')
    posterior, data = fit.posterior, fit.data
    if isinstance(posterior, NetworkDraws):
        members = [_sampled(posterior)]
    else:
        mixture = Mixture.of(posterior)
        members = [_gaussian(*pair) for pair in zip(mixture.members, mixture.shares, strict=True)]
    columns = data.encoding.columns if data.encoding else tuple(map(Column, data.input_names))
    model = {
        "members": members,
        "columns": list(map(asdict, columns)),
        "given": data.encoding.given if data.encoding else data.input_names,
        "missing": sorted(MISSING),
        "is_vector": data.targets.is_vector,
        "elements_per_row": fit.layout.size * data.y.shape[1]
        + posterior.size * fit.layout.blocks[0].shape[0],
    }
    arrays: dict[str, Any] = {}

    def set_aside(values: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = values
        return {"array": name}

    arrays["model"] = json.dumps(model, default=set_aside)
    with replacing(path) as module, replacing(Path(path).with_suffix(".arrays.npz")) as beside:
        module.write_bytes(resources.files(__package__).joinpath("standalone.py").read_bytes())
        with beside.open("wb") as file:
            np.savez(file, **arrays)


def _network(layout: Layout, weights: Array, root: Any = None) -> dict[str, Any]:
    blocks = zip(layout.blocks, layout.slices, strict=True)
    network = layout.network
    return {
        "weights": {block.name: weights[:, at].reshape(-1, *block.shape) for block, at in blocks},
        "root": vars(root) if isinstance(root, LowRankRoot) else root,
        "depth": len(network.hidden) if isinstance(network, MLP) else 0,
        "activation": getattr(network, "activation", None),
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
