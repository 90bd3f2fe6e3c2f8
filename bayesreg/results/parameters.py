"""The parameters of a line, a `Function` or a NumPyro model, by name and in the user's units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from bayesreg.data.tables import Array
from bayesreg.model.gaussian_process import GaussianProcess
from bayesreg.model.layout import Layout
from bayesreg.model.model import Model
from bayesreg.model.networks import Function
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.posterior.record import FitRecord
from bayesreg.posterior.unknown_level import variance_factor

_DRAWS = 5000  # for each chain, from a mixture of Gaussians
_OF_NETWORK = re.compile("weight|intercept|noise_precision")


def table(fit: FitRecord, probability: float) -> pd.DataFrame:
    tail, posterior = (1 + probability) / 2, fit.posterior
    if isinstance(posterior, GaussianPosterior):
        units, df = _UserUnits.of(fit), posterior.level_df
        mean = units(posterior.network.weights)
        error = np.linalg.norm(_spread(fit, units), axis=0) * np.mean(posterior.calibration)
        reach = error * (special.ndtri(tail) if df is None else special.stdtrit(df, tail))
        columns = {"mean": mean, "std": error * np.sqrt(variance_factor(df)), "lower": mean - reach}
        return pd.DataFrame(columns | {"upper": mean + reach, "standard_error": error}, units.names)
    draws = _draws(fit)
    lower, upper = np.quantile(draws, [1 - tail, tail], axis=0)
    found = pd.DataFrame({"mean": draws.mean(), "std": draws.std(ddof=0), "lower": lower, "upper": upper})
    if isinstance(fit.model, Model):
        return found
    mode = getattr(posterior, "mode", None)
    return found.assign(mode=np.hstack([np.ravel(value) for value in mode.values()])) if mode else found


def correlations(fit: FitRecord) -> pd.DataFrame:
    if isinstance(fit.posterior, GaussianPosterior):
        names, spread = (units := _UserUnits.of(fit)).names, _spread(fit, units)
    else:
        names, spread = (draws := _draws(fit)).columns, (draws - draws.mean()).to_numpy()
    with np.errstate(invalid="ignore"):  # a parameter that is pruned or held has none
        unit = spread / np.linalg.norm(spread, axis=0)
    return pd.DataFrame(unit.T @ unit, names, names)


def are_named(fit: FitRecord) -> bool:
    if isinstance(fit.model, GaussianProcess):
        return False
    return not isinstance(fit.model, Model) or _has_named_weights(fit) or bool(_of_likelihood(fit))


def _has_named_weights(fit: FitRecord) -> bool:
    is_line = fit.layout is not None and fit.layout.is_linear and not fit.is_committee
    is_law = fit.layout is not None and isinstance(fit.layout.network, Function)
    return is_law or (is_line and fit.scaling.warp is None and fit.scaling.axes is None)


@dataclass(frozen=True, eq=False)
class _UserUnits:
    """The parameters are ``weights @ matrix + offset``."""

    names: pd.Index
    matrix: Any
    offset: Any = 0.0

    def __call__(self, weights: Array) -> Array:
        return weights @ self.matrix + self.offset

    @classmethod
    def of(cls, fit: FitRecord) -> "_UserUnits":
        if fit.layout is None or not _has_named_weights(fit):
            raise ValueError(
                "named parameters need a NumPyro model, or a Model with a Function or Linear; a network's "
                "weights mean nothing one by one, so see relevance() or to_arviz()"
            )
        return cls._of_line(fit, fit.layout) if fit.layout.is_linear else cls._of_law(fit.layout)

    @classmethod
    def _of_law(cls, layout: Layout) -> "_UserUnits":
        """JAX sorts a dict's keys; this puts the parameters back as the user listed them."""
        init = getattr(layout.network, "init", None)
        rank = {str(key): at for at, key in enumerate(init)} if isinstance(init, dict) else {}
        ranks = [rank.get(block.layer, 0) for block in layout.blocks for _ in range(block.size)]
        order = np.argsort(ranks, kind="stable")
        names = [name for block in layout.blocks for name in _elements(block.name, block.shape)]
        return cls(
            pd.Index(names, name="parameter")[order], sparse.eye_array(layout.size, format="csc")[:, order]
        )

    @classmethod
    def _of_line(cls, fit: FitRecord, layout: Layout) -> "_UserUnits":
        scaling, known = fit.scaling, getattr(fit.posterior, "known", {})
        kept: Any = slice(None) if scaling.columns is None else scaling.columns
        gain, centre = scaling.x_gain[kept], scaling.x_mean[kept]
        y_mean, y_scale = known.get("y_mean", scaling.y_mean), known.get("y_scale", scaling.y_scale)
        names, outputs = list(scaling.names(fit.data.input_names)), sparse.diags_array(y_scale)
        labels = [""] if fit.data.targets.is_vector else [f"{name}: " for name in fit.data.output_names]
        index = [label + name for label in labels for name in names]
        matrix, offset = sparse.kron(outputs, sparse.diags_array(gain)), np.zeros(len(index))
        if layout.intercepts:
            matrix = sparse.block_array(
                [[matrix, sparse.kron(outputs, -(gain * centre)[:, None])], [None, outputs]]
            )
            index, offset = index + [f"{label}intercept" for label in labels], np.append(offset, y_mean)
        return cls(pd.Index(index, name="parameter"), matrix.tocsc(), offset)


def _spread(fit: FitRecord, units: _UserUnits) -> Array:
    """A root of a Gaussian posterior's covariance."""
    root = fit.posterior.network.root  # type: ignore[attr-defined]
    return (root if isinstance(root, np.ndarray) else root @ np.eye(len(root.scale))) @ units.matrix


def _draws(fit: FitRecord) -> pd.DataFrame:
    if isinstance(fit.model, GaussianProcess):
        raise ValueError("a GaussianProcess has no named parameters; relevance() says which inputs matter")
    """One column for each parameter."""
    if not isinstance(fit.model, Model):
        return _frame(fit.posterior.pooled)  # type: ignore[attr-defined]
    frames = [_frame(sites)] if (sites := _of_likelihood(fit)) else []
    if _has_named_weights(fit) or not frames:
        units, drawn = _UserUnits.of(fit), fit.draws(_DRAWS).variables
        assert fit.layout is not None
        weights = fit.layout.from_sites(drawn).reshape(-1, fit.layout.size)
        frames.insert(0, pd.DataFrame(units(weights), columns=units.names))
    return pd.concat(frames, axis=1)


def _of_likelihood(fit: FitRecord) -> dict[str, Array]:
    """Draws of a likelihood's own sites, if it has no closed form and y was not scaled."""
    if (
        not isinstance(fit.posterior, ProgramDraws)
        or fit.scaling.y_mean.any()
        or (fit.scaling.y_scale != 1).any()
    ):
        return {}
    sites = {name: draws for name, draws in fit.posterior.pooled.items() if not _OF_NETWORK.search(name)}
    return {name: draws.reshape(-1) if draws[0].size == 1 else draws for name, draws in sites.items()}


def _frame(sites: Mapping[str, Array]) -> pd.DataFrame:
    names = [name for site, values in sites.items() for name in _elements(site, values.shape[1:])]
    draws = np.hstack([values.reshape(len(values), -1) for values in sites.values()])
    return pd.DataFrame(draws.astype(float), columns=pd.Index(names, name="parameter"))


def _elements(name: str, shape: tuple[int, ...]) -> list[str]:
    return [name + (f"[{', '.join(map(str, at))}]" if at else "") for at in np.ndindex(shape)]
