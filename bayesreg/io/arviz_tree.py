"""A posterior as an ArviZ tree, with the same names from every backend."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.data.atomic import Kind
from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.model.model import Model
from bayesreg.posterior.base import GAUSSIAN_CHAINS, Draws
from bayesreg.posterior.prior_draws import FitPrior
from bayesreg.posterior.record import FitRecord
from bayesreg.posterior.sampled import SampledPosterior

if TYPE_CHECKING:
    from xarray import DataTree


def _is_posterior(path: Path) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "posterior" in file


_MOST_VALUES = 2**28
_NOISE_ROWS = 64
NETCDF = Kind("a posterior in netCDF", _is_posterior)
_SITE_DIMENSIONS = {
    "weights": ["weight"],
    "intercept": ["output"],
    "noise_precision": ["output"],
    "noise_df": ["output"],
    "noise_dispersion": ["output"],
    "noise_zero_share": ["output"],
    "noise_sigma": ["output"],
}


def _check_size(draws: int, values: int) -> None:
    """Of so many draws, each of so many values."""
    if draws * values > _MOST_VALUES:
        raise ValueError(
            f"{draws:,} draws would take {draws * values * 24 / 1e9:.0f} GB; ask for fewer, or for some "
            "of the rows, as in to_arviz(rows=slice(0, 5000))"
        )


def to_datatree(
    fit: FitRecord, count: int, seed: int, rows: Any, has_prior: bool, by_output: bool
) -> "DataTree":
    """See `Fit.to_arviz`."""
    from arviz_base import from_dict

    data, rng = fit.data.take(rows), np.random.default_rng([seed, 1])
    if isinstance(fit.posterior, SampledPosterior):
        _check_size(fit.posterior.size, data.y.size)
    else:
        _check_size(GAUSSIAN_CHAINS * count, max(data.y.size, fit.layout.size if fit.layout else 0))
    draws, is_model = fit.draws(count, seed), isinstance(fit.model, Model)

    def variables(drawn: Draws) -> dict[str, Array]:
        found = _named(drawn.variables) | {"f": data.shaped_like_y(drawn.function(data.X))}
        return found | {"noise_std": _noise_std(drawn, fit.data)} if is_model else found

    def simulated(drawn: Draws) -> dict[str, Array]:
        return {"y": data.shaped_like_y(drawn.evaluate(data.X, lambda part, _: part.simulate(rng)))}

    contents = {
        "posterior": variables(draws),
        "posterior_predictive": simulated(draws),
        "observed_data": {"y": data.shaped_like_y(data.y)},
        "constant_data": {"X": data.X, "sample_weight": data.counts}
        | ({} if data.groups is None else {"row_group": data.groups}),
        **({"sample_stats": dict(fit.sample_stats)} if fit.sample_stats else {}),
    }
    like_y = ["row"] if data.targets.is_vector else ["row", "output"]
    dims = {"f": like_y, "y": like_y, "X": ["row", "input"], "sample_weight": ["row"], "row_group": ["row"]}
    numbers = {"row": np.arange(len(fit.data.X))[rows]}
    coords: dict[str, Any] = numbers | {"input": list(data.input_names), "output": list(data.output_names)}
    if fit.layout is not None:
        dims |= _SITE_DIMENSIONS
    if fit.weight_precision is not None:
        dims["weight_precision"], coords["group"] = ["group"], list(fit.weight_precision)
    dims |= {"noise_std": ["output"]} if is_model else {}
    tree = from_dict(contents, dims=dims, coords=coords)
    if by_output and not data.targets.is_vector:
        terms = draws.evaluate(data.X, lambda part, at: part.log_density(data.y[at].T)) * data.counts[:, None]
    else:  # a row is left out whole
        terms, like_y = draws.log_likelihood(data.X, data.y, data.counts), ["row"]
    tree["log_likelihood"] = from_dict({"log_likelihood": {"y": terms}}, dims={"y": like_y}, coords=coords)[
        "log_likelihood"
    ]
    if has_prior:
        prior = FitPrior(fit)
        if densities := _named(prior.log_density(draws)):
            tree["log_prior"] = from_dict({"log_prior": densities})["log_prior"]
        with np.errstate(over="ignore", invalid="ignore"):
            if (drawn := prior.draws(count, rng)) is not None:
                groups = {"prior": variables(drawn), "prior_predictive": simulated(drawn)}
                tree.update(from_dict(groups, dims=dims, coords=coords).children)
    return tree


def _named(variables: Mapping[str, Array]) -> dict[str, Array]:
    """A DataTree reads a slash as a path."""
    return {name.replace("/", "."): values for name, values in variables.items()}


def _noise_std(draws: Draws, data: Dataset) -> Array:
    """In y's units: the root mean square over some of the rows, as (chain, draw, outputs)."""
    X = data.X[:: -(-len(data.X) // _NOISE_ROWS)]
    variance = draws.evaluate(X, lambda part, _: np.broadcast_to(part.noise_variance, part.mean.shape))
    return np.sqrt(variance.mean(axis=2))
