"""One table for several fits of the same data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesreg.assess.leave_one_out import loo
from bayesreg.data.options import check_instance, check_probability
from bayesreg.data.tables import Array, Table, encoded
from bayesreg.data.typing import Pair, TableLike
from bayesreg.posterior.prediction import Prediction
from bayesreg.results.fit import Fit
from bayesreg.results.summary import describe

COLUMNS = (
    *("model", "same_model", "converged"),
    *("elpd_loo", "elpd_se", "pareto_k", "high_k", "loo_through"),
    *("log_evidence", "log_evidence_total", "effective_parameters", "strength"),
    *("rmse", "log_density", "coverage"),
    *("r_hat", "ess", "r_hat_f", "ess_f"),
    *("mean_distance", "spread_ratio", "seconds"),
)
_DISTANCE_ROWS = 2000


def compare(
    fits: Mapping[str, Fit],
    test: Pair | None = None,
    *,
    probability: float = 0.9,
    groups: TableLike = None,
) -> pd.DataFrame:
    """Compare fits of the same data, one row for each. A cell that does not apply is empty.

    Parameters
    ----------
    fits : mapping from name to Fit
    test : (X, y), optional
        Held-out rows, for `rmse`, `log_density` (the mean over rows) and `coverage`.
    probability : float
        That of the intervals whose `coverage` is given.
    groups : array, optional
        A label for each training row. `elpd_loo` then leaves out whole groups. By default these are the
        groups of the first fit that has any.

    Returns
    -------
    DataFrame
        `model`, `same_model`
            The model in words, and whether it is the reference's: the first sampled fit, or else the first.
        `elpd_loo`, `elpd_se`, `pareto_k`, `high_k`, `loo_through`
            PSIS-LOO, its standard error, the largest Pareto k, the rows whose k is too high, and whether it
            came from "draws", the "linearised" network, or a committee's "held-out rows".
        `log_evidence`, `log_evidence_total`
            For one mode, and with all its equivalent modes. Compare architectures by the second.
        `effective_parameters`, `strength`
            Gamma, and the implied xi as a geometric mean over the weights.
        `r_hat`, `ess`, `r_hat_f`, `ess_f`
            The worst over the predictions, log-likelihood and hyperparameters; and the predictions' median.
        `mean_distance`, `spread_ratio`
            Against the sampled posterior of f, on the test rows if given: the root mean square difference
            in the mean, in posterior deviations, and the geometric mean ratio of the deviations.
    """
    _check(fits)
    check_probability("probability", probability)
    sampled = [fit for fit in fits.values() if fit.diagnostics is not None]
    reference = (sampled or list(fits.values()))[0]
    if test is not None:
        reference.data.new_rows("test", test)
    # Fits may use different columns, so without a test set each is run on its own training rows.
    predictions = {
        id(fit): fit.predict(spread_rows(fit) if test is None else test[0]) for fit in fits.values()
    }
    rows = {}
    if groups is None:
        groups = next((fit.data.groups for fit in fits.values() if fit.data.groups is not None), None)
    for name, fit in fits.items():
        rows[name] = {
            "model": describe(fit.model),
            "same_model": _same_model(fit, reference),
            **_own_scores(fit, groups),
        }
        if fit.is_committee:
            rows[name]["model"] = f"committee of {len(fit.members)}"
        if test is not None:
            rows[name] |= _test_scores(fit, predictions[id(fit)], test[1], probability)
        if sampled and fit is not reference:
            rows[name] |= distances(predictions[id(fit)], predictions[id(reference)])
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=COLUMNS).fillna(np.nan).infer_objects()


def spread_rows(fit: Fit) -> Table:
    """A bounded number of the training rows."""
    return encoded(fit.data.X[:: -(-len(fit.data.X) // _DISTANCE_ROWS)])


def _check(fits: Mapping[str, Fit]) -> None:
    check_instance("fits", fits, Mapping, 'a mapping of names to fits, such as {"evidence": fit}')
    if not fits:
        raise ValueError("fits is empty")
    for name, fit in fits.items():
        check_instance(f"fits[{name!r}]", fit, Fit, "the result of bayesreg.fit")
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if not (
            np.array_equal(fit.data.y, first.data.y)
            and np.allclose(fit.data.counts, first.data.counts, rtol=1e-12, atol=0)
        ):
            raise ValueError(
                f"fits {first_name!r} and {name!r} have different y or row weights, so cannot be compared"
            )


def _same_model(fit: Fit, reference: Fit) -> bool:
    if fit.is_committee or reference.is_committee:
        return fit is reference
    return bool(fit.model == reference.model) and np.array_equal(fit.scaling.x_gain, reference.scaling.x_gain)


def _own_scores(fit: Fit, groups: TableLike) -> dict[str, object]:
    left_out = loo(fit, groups=groups)
    scores = {
        "converged": fit.converged,
        "elpd_loo": left_out.elpd,
        "elpd_se": left_out.standard_error,
        "pareto_k": left_out.pareto_k.max(),
        "high_k": int(np.sum(left_out.pareto_k > left_out.reliable_k)),
        "loo_through": left_out.through,
        "effective_parameters": fit.effective_parameters,
        "seconds": fit.seconds,
    }
    if fit.log_evidence is not None:
        scores["log_evidence"] = fit.log_evidence
        if fit.log_symmetry is not None:
            scores["log_evidence_total"] = fit.log_evidence + fit.log_symmetry
    if fit.strength is not None and fit.layout is not None and not fit.is_committee:
        share = fit.model.prior.partition(fit.layout).sizes
        scores["strength"] = np.prod(np.array(list(fit.strength.values())) ** (share / share.sum()))
    if fit.diagnostics is not None:
        table = fit.diagnostics.table
        scores |= {"r_hat": table["r_hat"].max(), "ess": table["ess"].min()}
        scores |= {"r_hat_f": table.at["f (median)", "r_hat"], "ess_f": table.at["f (median)", "ess"]}
    return scores


def _test_scores(fit: Fit, prediction: Prediction, y: TableLike, probability: float) -> dict[str, float]:
    targets: Array = fit.data.shaped_like_y(fit.data.new_targets(y, len(prediction.mean)))
    return {
        "rmse": float(np.sqrt(np.mean((targets - prediction.mean) ** 2))),
        "log_density": float(prediction.log_density(y).mean()),
        "coverage": float(np.mean(np.abs(prediction.cdf(y) - 0.5) <= probability / 2)),
    }


def distances(prediction: Prediction, exact: Prediction) -> dict[str, float]:
    uncertain = exact.function_std.ravel() > 0
    deviation = exact.function_std.ravel()[uncertain]
    shift = (prediction.mean.ravel() - exact.mean.ravel())[uncertain] / deviation
    with np.errstate(divide="ignore"):
        log_ratio = np.log(prediction.function_std.ravel()[uncertain] / deviation)
    return {
        "mean_distance": float(np.sqrt(np.mean(shift**2))),
        "spread_ratio": float(np.exp(log_ratio.mean())),
    }
