"""Shares for the members, and a calibration of their error bars, from held-out predictions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from bayesreg.data.tables import Array
from bayesreg.posterior.components import NoisyComponents

_PSEUDO_ROWS, _WEIGHT_OF_MEAN = 16.0, 2.0
_LOG_FACTORS = np.linspace(-1.2, 0.9, 15)
_LEVELS = np.linspace(0.85, 0.95, 11)
_GAIN_IN_COVERAGE = 0.08
_OUTLYING = 8.0


class Stack(NamedTuple):
    """`calibration`, (outputs, 1), multiplies every member's deviations.

    `log_density` is the calibrated mixture's, on each held-out row, and `errors` are those of its mean.
    """

    shares: Array
    calibration: Array
    log_density: Array
    errors: Array


def stack(
    candidates: Sequence[Sequence[NoisyComponents]],
    y: Array,
    row_weights: Array,
    worth: float = 1.0,
) -> Stack:
    """`candidates[c][k]` is candidate c's prediction for fold k, and y is (outputs, rows of all folds).

    `worth` is the share of an independent row that each is worth.
    """
    targets = np.split(y, np.cumsum([part.mean.shape[-1] for part in candidates[0]])[:-1], axis=1)

    def gather(measure: Callable[[NoisyComponents, Array], Any], factor: Any = 1.0) -> Array:
        """A measure of each candidate's rescaled predictions, as (candidates, outputs, rows)."""

        def of(part: NoisyComponents, fold: Array) -> Array:
            variance = part.function_variance * factor**2
            scaled = replace(part, scale=part.scale * factor, function_variance=variance)
            return np.broadcast_to(measure(scaled, fold), part.mean.shape)[0]

        return np.array([np.concatenate(list(map(of, parts, targets)), axis=1) for parts in candidates])

    errors = gather(lambda part, fold: part.mean - fold)
    own_variance = gather(lambda part, _: part.function_variance + part.scale**2)
    cdfs = np.array([gather(NoisyComponents.cdf, factor) for factor in np.exp(_LOG_FACTORS)])
    calibration = np.ones((len(y), 1))
    for _ in range(2):
        log_density = gather(NoisyComponents.log_density, calibration).sum(axis=1)
        # A few wild rows would drown every difference in squared error, so rows far outside the error bars
        # of the best single candidate count for little there. That shifts no mean: each candidate is centred.
        best = np.argmax(log_density @ row_weights)
        credibility = 1 / (1 + (errors[best] ** 2 / own_variance[best] / _OUTLYING**2) ** 2)
        shares = _best_shares(log_density, errors * credibility, row_weights, worth)
        between = np.tensordot(shares, (errors - np.tensordot(shares, errors, 1)) ** 2, 1)
        within = np.tensordot(shares, own_variance, 1) * calibration**2
        disagreement = np.median(between / (between + within), axis=1)
        mixed = np.tensordot(shares, cdfs, (0, 1)).swapaxes(0, 1)
        factors = [
            _best_factor(*output, row_weights, len(targets), worth)
            for output in zip(mixed, disagreement, strict=True)
        ]
        calibration = np.array(factors)[:, None]
    log_density = gather(NoisyComponents.log_density, calibration).sum(axis=1)
    mixed_density = special.logsumexp(log_density, axis=0, b=shares[:, None])
    return Stack(shares, calibration, mixed_density, np.tensordot(shares, errors, 1))


def _best_factor(cdfs: Array, disagreement: float, row_weights: Array, folds: int, worth: float) -> float:
    """The factor at which one output's intervals near 90% cover as they should; `cdfs` is (factors, rows).

    `disagreement` is the share of the variance that lies between the members. Their own error bars allow
    for that already, so the more there is, the more readily they are narrowed. A committee from several
    folds has more members than any one of them, and then covers more than they do. Few rows prove little,
    so they keep the factor near one and the intervals on the wide side.
    """
    rows = len(row_weights) * worth
    inside = np.mean(2 * np.abs(cdfs[..., None] - 0.5) < _LEVELS, axis=-1)
    wanted = _LEVELS.mean() - (folds > 1) * _GAIN_IN_COVERAGE * disagreement**2 + min(1.5 / rows, 0.05)
    fine = np.linspace(_LOG_FACTORS[0], _LOG_FACTORS[-1], 211)
    excess = np.interp(fine, _LOG_FACTORS, np.average(inside, axis=-1, weights=row_weights)) - wanted
    prior_std = np.where(fine < 0, 0.03 + 0.6 * disagreement, 0.3)
    return float(np.exp(fine[np.argmin(excess**2 * rows / 0.07 + (fine / prior_std) ** 2)]))


def _best_shares(log_density: Array, errors: Array, row_weights: Array, worth: float) -> Array:
    """Maximise the mixture's log density plus the normal log score of its mean.

    The density alone would trade accuracy of the mean for well-placed error bars. A few imaginary rows,
    spread evenly over the candidates, keep the shares from chasing the luck of a small sample.
    """
    density = np.exp(log_density - log_density.max(axis=0))
    rows, count = row_weights.sum(), len(density)
    errors = errors / np.maximum(np.abs(errors).max(axis=(0, 2), keepdims=True), 1e-300)
    products = np.einsum("aor,bor,r->oab", errors, errors, row_weights / rows) + 1e-30
    prior = min(_PSEUDO_ROWS, len(row_weights) * worth / 10) / count / worth

    def cost(logits: Array) -> tuple[float, Array]:
        log_shares = special.log_softmax(logits)
        shares = np.exp(log_shares)
        mixture, covariances = shares @ density + 1e-300, products @ shares
        squared = covariances @ shares
        value = (
            row_weights @ np.log(mixture)
            - _WEIGHT_OF_MEAN * rows / 2 * np.log(squared).sum()
            + prior * log_shares.sum()
        )
        slope = (
            shares
            * (
                density @ (row_weights / mixture)
                - _WEIGHT_OF_MEAN * rows * (covariances / squared[:, None]).sum(axis=0)
            )
            + prior
        )
        return -value, shares * slope.sum() - slope

    return special.softmax(optimize.minimize(cost, np.zeros(count), jac=True, method="L-BFGS-B").x)
