"""The parameters of a `Function` or a NumPyro model, by name, with their uncertainty."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.networks import Function
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.posterior.unknown_level import variance_factor

if TYPE_CHECKING:
    from bayesreg.posterior.fit import Fit


def table(fit: "Fit", probability: float) -> pd.DataFrame:
    tail = (1 + probability) / 2
    if is_of_program(fit):
        draws = _site_draws(fit)
        found = draws.quantile([1 - tail, tail]).T.set_axis(["lower", "upper"], axis=1)
        found = pd.concat([draws.mean().rename("mean"), draws.std(ddof=0).rename("std"), found], axis=1)
        mode = getattr(fit.posterior, "mode", None)
        return found.assign(mode=np.hstack([np.ravel(v) for v in mode.values()])) if mode else found
    layout = _layout(fit)
    if isinstance(fit.posterior, GaussianPosterior):
        mean, df = fit.posterior.network.weights, fit.posterior.level_df
        error = np.linalg.norm(fit.posterior.network.root, axis=0) * np.mean(fit.posterior.calibration)
        reach = error * (special.ndtri(tail) if df is None else special.stdtrit(df, tail))
        std, ends = error * np.sqrt(variance_factor(df)), np.array([mean - reach, mean + reach])
    else:
        draws = _draws(fit, layout)
        mean, std, ends = draws.mean(axis=0), draws.std(axis=0), np.quantile(draws, [1 - tail, tail], axis=0)
        error = np.full(len(mean), np.nan)
    columns = {"mean": mean, "std": std, "lower": ends[0], "upper": ends[1], "standard_error": error}
    return pd.DataFrame(columns, _names(layout)).iloc[_given_order(layout)]


def correlations(fit: "Fit") -> pd.DataFrame:
    if is_of_program(fit):
        draws = _site_draws(fit)
        with np.errstate(invalid="ignore", divide="ignore"):  # a site that is held has none
            return pd.DataFrame(np.atleast_2d(np.corrcoef(draws.T)), draws.columns, draws.columns)
    layout = _layout(fit)
    if isinstance(fit.posterior, GaussianPosterior):
        spread = fit.posterior.network.root
    else:
        spread = (draws := _draws(fit, layout)) - draws.mean(axis=0)
    with np.errstate(invalid="ignore"):  # a pruned parameter has none
        unit = spread / np.linalg.norm(spread, axis=0)
    order = _given_order(layout)
    return pd.DataFrame(unit.T @ unit, _names(layout), _names(layout)).iloc[order, order]


def is_of_program(fit: "Fit") -> bool:
    """Whether its sites are in the user's own units."""
    posterior = fit.posterior
    return isinstance(posterior, ProgramDraws) and fit.layout is None and not fit.scaling.x_mean.any()


def _site_draws(fit: "Fit") -> pd.DataFrame:
    sites = fit.posterior.pooled  # type: ignore[attr-defined]
    names = [name for site, values in sites.items() for name in _elements(site, values.shape[1:])]
    draws = np.hstack([values.reshape(len(values), -1) for values in sites.values()])
    return pd.DataFrame(draws.astype(float), columns=pd.Index(names, name="parameter"))


def _elements(name: str, shape: tuple[int, ...]) -> list[str]:
    return [name + (f"[{', '.join(map(str, at))}]" if at else "") for at in np.ndindex(shape)]


def _layout(fit: "Fit") -> Layout:
    if fit.layout is None or not isinstance(fit.layout.network, Function):
        raise ValueError(
            "named parameters need a NumPyro model, or a Model with a Function; for other fits see to_arviz"
        )
    return fit.layout


def _draws(fit: "Fit", layout: Layout) -> Array:
    return layout.from_sites(fit.draws(5000).variables).reshape(-1, layout.size)


def _given_order(layout: Layout) -> Array:
    """JAX sorts a dict's keys; this puts the parameters back as the user listed them."""
    init = getattr(layout.network, "init", None)
    rank = {str(key): at for at, key in enumerate(init)} if isinstance(init, dict) else {}
    ranks = [rank.get(block.layer, 0) for block in layout.blocks for _ in range(block.size)]
    return np.argsort(ranks, kind="stable")


def _names(layout: Layout) -> pd.Index:
    names = [name for block in layout.blocks for name in _elements(block.name, block.shape)]
    return pd.Index(names, name="parameter")
