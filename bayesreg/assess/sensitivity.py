"""How much the predictions depend on the hyperprior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from bayesreg.assess.comparison import distances, spread_rows
from bayesreg.data.options import check_instance
from bayesreg.data.typing import TableLike
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.map import MAP
from bayesreg.inference.refitting import fresh_method, problem_of, working_on
from bayesreg.inference.sampling.methods import Sampling
from bayesreg.model.hyperpriors import Fixed, Gamma, Hyperprior, HyperpriorLike, NonInformative
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit

_NOTICEABLE_SHIFT, _NOTICEABLE_SPREAD = 0.3, 0.2
_SAME = "same, another seed"


def hyperprior_sensitivity(
    fit: Fit,
    X: TableLike = None,
    *,
    alternatives: Mapping[str, HyperpriorLike] | None = None,
    time_budget: float | None = None,
    seed: int = 1,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit again by the same method under other hyperpriors on alpha, and see how far the function moves.

    Parameters
    ----------
    fit : Fit
        Of a `Model`, by `Evidence`, `MAP`, `NUTS` or `HMC`.
    X : array or data frame, optional
        The rows at which to compare; by default the training rows.
    alternatives : mapping from name to hyperprior, optional
        By default the weights' expected sizes are halved and doubled, and a Gamma is also made vaguer.
        `NonInformative` has its bounds moved in and out.
    time_budget : float, optional
        For each fit.

    Returns
    -------
    DataFrame
        One row for each alternative, after one that changes only the seed and so shows the method's own
        scatter. `mean_distance` and `spread_ratio` are as in `compare`. `matters` says that the mean
        moved by 0.3 deviations, or the deviation by 20%, beyond that scatter.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    if (
        fit.is_committee
        or not isinstance(fit.model, Model)
        or not isinstance(fit.method, Evidence | MAP | Sampling)
    ):
        raise ValueError("fit must be of a Model, by Evidence, MAP, NUTS or HMC; no other has one hyperprior")
    if fit.model.prior.is_flat:
        raise ValueError("fit has a flat prior, which has no hyperprior to vary")
    prior, problem = fit.model.prior, problem_of(fit)
    if alternatives is None:
        alternatives = _alternatives(prior.hyperprior_for(problem.layout), 2.0**prior.power)
    check_instance("alternatives", alternatives, Mapping, "a mapping of names to hyperpriors")
    priors = {_SAME: prior} | {name: replace(prior, hyperprior=other) for name, other in alternatives.items()}
    for other in priors.values():
        other.hyperprior_for(problem.layout)
    X = spread_rows(fit) if X is None else X
    reference, rows = fit.predict(X), {}
    method = fresh_method(fit)
    assert not isinstance(method, Committee)
    for name, other in priors.items():
        with working_on(fit, seed, time_budget, progress) as run:
            refit = method.fit(problem.with_prior(other), run)
        rows[name] = distances(refit.predict(X), reference) | {"converged": refit.converged}
    table = pd.DataFrame.from_dict(rows, orient="index")
    shift, spread = table["mean_distance"], np.abs(np.log(table["spread_ratio"]))
    moved = shift**2 > shift[_SAME] ** 2 + _NOTICEABLE_SHIFT**2
    return table.assign(matters=moved | (spread > spread[_SAME] + np.log1p(_NOTICEABLE_SPREAD)))


def _alternatives(hyperprior: Hyperprior, halving: float) -> Mapping[str, HyperpriorLike]:
    """Multiplying alpha by `halving` halves the weights."""
    if isinstance(hyperprior, NonInformative):
        low, high = hyperprior.low, hyperprior.high
        factor = (high / low) ** 0.25
        return {
            "narrower bounds": NonInformative(low * factor, high / factor),
            "wider bounds": NonInformative(low / factor, high * factor),
        }
    found = {
        "smaller weights": _scaled(hyperprior, halving),
        "larger weights": _scaled(hyperprior, 1 / halving),
    }
    if isinstance(hyperprior, Gamma):
        found["vaguer"] = Gamma(np.divide(hyperprior.shape, 4), np.divide(hyperprior.rate, 4))  # type: ignore[arg-type]
    return found


def _scaled(hyperprior: Hyperprior, factor: float) -> Hyperprior:
    if isinstance(hyperprior, Gamma):
        return replace(hyperprior, rate=np.divide(hyperprior.rate, factor).tolist())
    if isinstance(hyperprior, Fixed):
        return Fixed(np.multiply(hyperprior.value, factor).tolist())
    source = hyperprior.distribution()
    return dist.TransformedDistribution(source, dist.transforms.AffineTransform(0.0, factor, source.support))
