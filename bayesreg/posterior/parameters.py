"""The parameters of a `Function`, by name, with their uncertainty."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.networks import Function
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.posterior.unknown_level import variance_factor

if TYPE_CHECKING:
    from bayesreg.posterior.fit import Fit


def table(fit: "Fit", probability: float) -> pd.DataFrame:
    layout, tail = _layout(fit), (1 + probability) / 2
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
    layout = _layout(fit)
    if isinstance(fit.posterior, GaussianPosterior):
        spread = fit.posterior.network.root
    else:
        spread = (draws := _draws(fit, layout)) - draws.mean(axis=0)
    with np.errstate(invalid="ignore"):  # a pruned parameter has none
        unit = spread / np.linalg.norm(spread, axis=0)
    order = _given_order(layout)
    return pd.DataFrame(unit.T @ unit, _names(layout), _names(layout)).iloc[order, order]


def _layout(fit: "Fit") -> Layout:
    if fit.layout is None or not isinstance(fit.layout.network, Function):
        raise ValueError("named parameters need a Model with a Function; for other fits see to_arviz")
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
    names = [
        block.name + (f"[{', '.join(map(str, at))}]" if at else "")
        for block in layout.blocks
        for at in np.ndindex(block.shape)
    ]
    return pd.Index(names, name="parameter")
