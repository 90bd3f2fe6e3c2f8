"""A posterior as an ArviZ tree, with the same names from every backend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.data.atomic import Kind
from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.posterior.base import Draws

if TYPE_CHECKING:
    from xarray import DataTree


def _is_posterior(path: Path) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "posterior" in file


_MOST_VALUES = 2**28
NETCDF = Kind("a posterior in netCDF", _is_posterior)
_SITE_DIMENSIONS = {
    "weights": ["weight"],
    "intercept": ["output"],
    "weight_precision": ["group"],
    "noise_precision": ["output"],
    "noise_df": ["output"],
}


def check_size(draws: int, values: int) -> None:
    """Of so many draws, each of so many values."""
    if draws * values > _MOST_VALUES:
        raise ValueError(
            f"{draws:,} draws would take {draws * values * 24 / 1e9:.0f} GB; ask for fewer, or for some "
            "of the rows, as in to_arviz(rows=slice(0, 5000))"
        )


def to_datatree(
    draws: Draws,
    data: Dataset,
    rows: Array,
    groups: Sequence[str] | None,
    sample_stats: Mapping[str, Array] | None,
    rng: np.random.Generator,
) -> "DataTree":
    """`rows` numbers the data. `groups` names the weight groups of a `Model`, and is None for a program."""
    from arviz_base import from_dict

    like_y = ["row"] if data.targets.is_vector else ["row", "output"]
    simulated = draws.evaluate(data.X, lambda part, rows: part.simulate(rng))
    # A DataTree reads a slash as a path.
    variables = {name.replace("/", "."): values for name, values in draws.variables.items()}
    contents = {
        "posterior": {**variables, "f": data.shaped_like_y(draws.function(data.X))},
        "posterior_predictive": {"y": data.shaped_like_y(simulated)},
        "observed_data": {"y": data.shaped_like_y(data.y)},
        "constant_data": {"X": data.X, "sample_weight": data.counts}
        | ({} if data.groups is None else {"row_group": data.groups}),
        **({"sample_stats": dict(sample_stats)} if sample_stats else {}),
    }
    dims = {"f": like_y, "y": like_y, "X": ["row", "input"], "sample_weight": ["row"], "row_group": ["row"]}
    coords: dict[str, Any] = {"row": rows, "input": list(data.input_names), "output": list(data.output_names)}
    if groups is not None:
        dims |= _SITE_DIMENSIONS
        coords["group"] = list(groups)
    tree = from_dict(contents, dims=dims, coords=coords)
    # A row is left out whole, so the log-likelihood has no output dimension even where y has.
    pointwise = {"log_likelihood": {"y": draws.log_likelihood(data.X, data.y, data.counts)}}
    tree["log_likelihood"] = from_dict(pointwise, dims={"y": ["row"]}, coords={"row": rows})["log_likelihood"]
    return tree
