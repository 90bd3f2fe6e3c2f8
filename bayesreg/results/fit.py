"""The result of every backend."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg.data.atomic import check_destination, replacing
from bayesreg.data.options import check_count, check_probability
from bayesreg.data.tables import Array
from bayesreg.io.arviz_tree import NETCDF, to_datatree
from bayesreg.io.portable import writing
from bayesreg.io.saved import storage
from bayesreg.posterior.record import FitRecord
from bayesreg.results import parameters, relevance
from bayesreg.results.summary import Summary, summarize

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(FitRecord):
    """A fitted model.

    Weights, precisions and strengths refer to the standardised data; predictions and scores are in the
    user's units. For a mixture they are those of its leading member, except that a committee's
    `effective_parameters` is its members' average.
    For a sampler the precisions are
    posterior medians, and the weights are posterior means, or for an MLP one typical draw.

    Attributes
    ----------
    converged : bool
    stop_reason : str
    log_evidence : float or None
        ln p(y | alpha, beta), from the evidence backend.
    log_symmetry : float or None
        The log of the number of equivalent modes. Add it to `log_evidence` to compare architectures.
    effective_parameters : float or None
        Gamma, the number of weights that the data determine; also `effective_parameters_by_group`.
    weights : ndarray, or a pytree like `init` for a `Function`
        All weights as one vector, intercepts last; `layers` has them as named arrays. For a NumPyro model
        under an optimising backend, a dict of every latent site at the optimum.
    weight_precision, strength : mapping from group name to float
        Alpha, and the xi of the regularised cost with the same minimum.
    noise_precision : float, or ndarray for a two-dimensional y
        Beta, one over the squared scale of the noise.
    history : DataFrame or None
        The course of an optimisation.
    members, shares : tuple of Fit, tuple of float
        The parts of a mixture, best first, though a line or network always leads; empty for any other fit.
    without_kernels : Fit or None
        For a committee that has Gaussian processes, the one that its lines and networks make alone.
    diagnostics : Diagnostics or None
        R-hat, effective sample sizes and stuck chains, from a sampler.
    pinned : ndarray of bool, or None
        The weights that pruning has fixed at zero.
    held_out : ndarray of int, or None
        The rows that early stopping set aside.
    outliers : ndarray of int, or None
        The positions of the rows that a committee set aside.
    held_out_density : ndarray, or None
        A committee's log density for each training row while it was held out; NaN if it never was.
    devices : tuple of str
        Where it was fitted, such as "gpu:0". It predicts on the first, or on the CPU where that is absent.
    """

    members: tuple["Fit", ...] = ()
    without_kernels: "Fit | None" = None

    def __repr__(self) -> str:
        return f"<Fit by {type(self.method).__name__}: {self.stop_reason}>"

    def function_draws(self, X: Any, *, draws: int = 500, seed: int = 0) -> Array:
        """Draws of the function without noise, as (chain, draw, rows[, outputs]); see `draws`."""
        return self.data.shaped_like_y(self.draws(draws, seed).function(self.data.new_inputs(X)))

    def to_arviz(
        self,
        *,
        draws: int = 500,
        seed: int = 0,
        rows: Any = slice(None),
        prior: bool = True,
        by_output: bool = False,
    ) -> "DataTree":
        """The posterior as an `xarray.DataTree`, with "f", "y" and "noise_std" in y's units.

        Parameters
        ----------
        draws : int
            From the prior, and for each of the four chains of a Gaussian posterior.
        rows : slice or array
            The training rows to include.
        prior : bool
            Add the groups "prior", "prior_predictive" and "log_prior", where the fit has one model's prior.
            The first call for each shape of model takes some seconds to compile them.
        by_output : bool
            Give the log-likelihood of each output, as `loo_pit` needs, and not that of each whole row.
        """
        check_count("draws", draws)
        has_prior = prior and not self.is_committee and getattr(self.method, "uses_hyperprior", False)
        return to_datatree(self, draws, seed, rows, has_prior, by_output)

    def save(self, path: Any) -> None:
        """Write the whole fit, with its training rows, to one file that `bayesreg.load` reads."""
        storage.save(self, path)

    def to_netcdf(self, path: Any, **options: Any) -> None:
        """Write `to_arviz(**options)` to a file that ArviZ's `from_netcdf` reads."""
        check_destination(path, NETCDF)
        tree = self.to_arviz(**options)
        with replacing(path, NETCDF) as partial:
            tree.to_netcdf(partial, engine="h5netcdf")

    def to_numpy(self, path: Any, *, exact: bool = False) -> Summary:
        """Write a Python module that predicts with NumPy alone, and its arrays beside it.

        For "pump.py" they are in "pump.arrays.npz". Its `predict(X)` gives the mean and the deviations.
        Where the exact deviations could give training rows away they are imitated, unless `exact` is true.
        The text returned says which, and how close the imitation is.
        """
        return Summary(writing.write(self, path, exact))

    def parameters(self, probability: float = 0.9) -> pd.DataFrame:
        """The parameters of a line, a `Function` or a NumPyro model: `mean`, `std`, `lower` and `upper`.

        These allow for the noise level being estimated. `standard_error` does not: it is what
        least-squares programs report. For a NumPyro model the optimising backends add the `mode`.
        """
        check_probability("probability", probability)
        return parameters.table(self, probability)

    def parameter_correlations(self) -> pd.DataFrame:
        """The posterior correlations between the `parameters`."""
        return parameters.correlations(self)

    def relevance(self) -> pd.DataFrame:
        """How much each input matters, and how far the members or chains agree; most relevant first."""
        return relevance.table(self)

    def summary(self) -> Summary:
        """What was fitted and what was found, as text."""
        return summarize(self)
