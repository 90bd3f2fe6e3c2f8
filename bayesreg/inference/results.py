"""From a search's last state to a `Fit`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.groups import row_hashes
from bayesreg.data.tables import Array
from bayesreg.inference.jackknife import for_a_new_group, log_evidence_of_groups
from bayesreg.inference.noise_levels import NoiseLevel, NoiseNetworkEstimator
from bayesreg.inference.problem import Problem
from bayesreg.inference.search import Mode, Search, observations_left
from bayesreg.inference.weight_prior import Approximation
from bayesreg.model.symmetry import log_symmetry
from bayesreg.posterior.gaussian import GaussianPosterior, LinearizedNetwork, Mixture, NoiseField
from bayesreg.results.fit import Fit

UNDETERMINED = 1e12  # a condition number at which rounding, and not the data, sets the error bars


@dataclass(frozen=True, eq=False)
class Outcome:
    """The state that a search ends with, and why it ended."""

    search: Search
    mode: Mode
    converged: bool
    reason: str


def estimates(problem: Problem, weights: Array, precision: Array, noise_precision: Array) -> dict[str, Any]:
    """The fields of a `Fit` that every backend fills for one of our models."""
    return {
        "model": problem.model,
        "data": problem.data,
        "scaling": problem.scaling,
        "layout": problem.layout,
        "weight_vector": weights,
        "weight_precision": problem.by_group(precision),
        "strength": problem.by_group(precision / problem.precision_per_strength(noise_precision)),
        "noise_precision": float(noise_precision[0]) if problem.data.targets.is_vector else noise_precision,
    }


def bounds_touched(problem: Problem, precision: Array | None, noise_precision: Array) -> str:
    """A clause for the stop reason, naming the precisions that lie on a bound of their hyperprior.

    They may have draws along a first axis.
    """
    names = ["beta"] if problem.noise.hyperprior.at_bound(noise_precision).any() else []
    if precision is not None:
        touching = (
            problem.model.prior.hyperprior_for(problem.layout).at_bound(np.atleast_2d(precision)).max(axis=0)
        )
        names += [f"alpha of {name!r}" for name, at in zip(problem.group_names, touching, strict=True) if at]
    return f"; at a bound of the hyperprior: {', '.join(names)}" if names else ""


def gaussian_posterior(problem: Problem, mode: Mode) -> GaussianPosterior:
    network = LinearizedNetwork(problem.layout, mode.point.weights, mode.approximation.root)
    level, family = mode.level, problem.model.additive_noise.family
    field = _noise_field(problem, level)
    left = observations_left(problem, mode)
    if not problem.noise.can_interpolate:
        # A weight that is partly determined leaves a part of an observation, but the residuals cannot tell
        # that part from a larger weight. It counts by its square, as in Fisher's information about beta.
        size = min(
            problem.layout.size - np.sum(problem.pinned if problem.pinned is not None else 0), problem.count
        )
        undetermined = max(size - mode.approximation.effective, 0)
        left -= undetermined * (1 - undetermined / size) / len(problem.y)
    level_df = problem.noise.degrees_of_freedom(level, left)
    posterior = GaussianPosterior(
        problem.scaling, network, mode.precision, family, level.precision, level.df, field, level_df=level_df
    )
    if problem.data.discount is None or problem.columns is not None:
        return posterior
    return for_a_new_group(problem, mode, posterior)


def _noise_field(problem: Problem, level: NoiseLevel) -> NoiseField | None:
    if level.weights is None or level.approximation is None or level.weight_precision is None:
        return None
    assert isinstance(problem.noise, NoiseNetworkEstimator)
    network = LinearizedNetwork(problem.noise.layout, level.weights, level.approximation.root)
    counted = problem.data.row_weights > 0
    log_scale = np.log(level.scale[:, counted])
    low, high = log_scale.min(axis=1, keepdims=True), log_scale.max(axis=1, keepdims=True) + 1
    span = np.maximum(np.ptp(problem.y[:, counted], axis=1, keepdims=True), np.exp(low))
    return NoiseField(network, low, np.minimum(high, np.log(span)), level.weight_precision)


def gaussian_fit(
    method: object,
    outcome: Outcome,
    *,
    has_evidence: bool = False,
    tuned: bool = True,
    posterior: GaussianPosterior | None = None,
) -> Fit:
    """`tuned` says that the alphas came from their hyperprior, and not from the user.

    `posterior` is by default the Gaussian at the outcome's mode.
    """
    problem, mode = outcome.search.problem, outcome.mode
    weights, approximation = mode.point.weights, mode.approximation
    log_evidence = mode.log_evidence + problem.log_jacobian
    if has_evidence and problem.data.discount is not None:
        log_evidence = log_evidence_of_groups(problem, mode)
    return Fit(
        method=method,
        posterior=posterior or gaussian_posterior(problem, mode),
        converged=outcome.converged,
        stop_reason=outcome.reason
        + bounds_touched(problem, mode.precision if tuned else None, mode.level.precision),
        log_evidence=log_evidence if has_evidence else None,
        log_symmetry=log_symmetry(problem.layout, weights) if has_evidence else None,
        effective_parameters=approximation.effective,
        effective_parameters_by_group=problem.by_group(approximation.determined),
        history=_history(outcome.search),
        notes=_sketch_notes(problem, approximation.effective) + _undetermined_notes(problem, approximation),
        **estimates(problem, weights, mode.precision, mode.level.precision),
    )


def _sketch_notes(problem: Problem, effective: float) -> tuple[str, ...]:
    if problem.columns is None or not problem.is_sketched:
        return ()
    note = f"The evidence and the error bars come from a sketch of the rows in {problem.columns} columns."
    full = " The data all but fill it, so gamma is too low and the function's deviation too high."
    return (note + full * (effective > 0.7 * problem.columns),)


def _undetermined_notes(problem: Problem, approximation: Approximation) -> tuple[str, ...]:
    if not problem.model.prior.is_flat or approximation.condition < UNDETERMINED:
        return ()
    return ("The data do not determine every parameter: some have no effect, or only in combination.",)


def _history(search: Search) -> pd.DataFrame:
    rows = search.history
    columns = {name: [row[name] for row in rows] for name in rows[0] if name != "precision"}
    alphas = np.transpose([row["precision"] for row in rows])
    columns |= {
        f"alpha {name}": alpha for name, alpha in zip(search.problem.group_names, alphas, strict=True)
    }
    return pd.DataFrame(columns)


def by_given_row(given: Dataset, rows: Dataset, values: Array) -> Array:
    """The values of merged and shuffled rows, for the rows as they were given; NaN for the others."""
    rows = rows if given.groups is not None else replace(rows, groups=None)
    by_row = pd.Series(values, row_hashes(rows.whole_rows)).groupby(level=0).mean()
    return by_row.reindex(row_hashes(given.whole_rows)).to_numpy()


def mixture_fit(members: Sequence[Fit], shares: Array, **changes: Any) -> Fit:
    """Members with a negligible share are dropped. The largest one that has weights leads."""
    ranked = np.argsort(-shares, kind="stable")
    leader = next(i for i in ranked if members[i].layout is not None)
    order = [leader, *(i for i in ranked if i != leader and shares[i] > 1e-3 * shares.max())]
    kept, shares = tuple(members[i] for i in order), shares[order] / shares[order].sum()
    mixture = Mixture([fit.posterior for fit in kept], shares)
    return replace(kept[0], posterior=mixture, members=kept, shares=tuple(shares.tolist()), **changes)
