"""Error bars for a new group, from leaving each group out of the linearised model.

They hold whatever the errors within a group have in common: an offset, a gain, or a drift.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.curvature.binding import bind
from bayesreg.data.groups import members_of
from bayesreg.data.tables import Array
from bayesreg.inference.problem import Problem
from bayesreg.inference.search import Mode
from bayesreg.model.networks import MLP
from bayesreg.posterior.gaussian import GaussianPosterior

_BLOCK_ELEMENTS = 2**22
_JITTER = 1e-8  # for a direction that one group alone determines
_MATCHED_QUANTILE = 0.95
_MOST_PROBED_ROWS, _USUAL_ROWS = 500, 0.8


class LeftOut(NamedTuple):
    """`residual` is each row's without its group. The matrices are in units in which the covariance is one.

    `scatter` sums the outer products of the weights' moves, and `information` is the data's curvature.
    """

    residual: Array
    scatter: Array
    information: Array


def leave_groups_out(
    problem: Problem, weights: Array, root: Array, precision: Array, score: Array
) -> LeftOut:
    """One Newton step for each group. `precision` and `score` are the rows' curvature and gradient."""
    assert problem.data.groups is not None
    residual, size = problem.y - problem.rows.values(weights), len(root)
    precision, scatter, information = precision + 0 * residual, np.zeros((size, size)), np.zeros((size, size))
    members = members_of(problem.data.groups)
    block_of = np.cumsum(list(map(len, members))) * size * len(residual) // _BLOCK_ELEMENTS
    for block in members_of(block_of):
        rows = [members[number] for number in block]
        whitened = bind(problem.layout, problem.X[np.concatenate(rows)], True).tangents(weights, root)
        moves = []
        for at, part in zip(
            rows, np.split(whitened, np.cumsum(list(map(len, rows)))[:-1], axis=2), strict=True
        ):
            J = part.reshape(size, -1)
            moves.append(_solve_without(J * np.sqrt(precision[:, at].ravel()), J @ score[:, at].ravel()))
            residual[:, at] += (moves[-1] @ J).reshape(len(residual), -1)
        scaled = (whitened * np.sqrt(precision[:, np.concatenate(rows)])).reshape(size, -1)
        scatter += np.transpose(moves) @ moves
        information += scaled @ scaled.T
    return LeftOut(residual, scatter, information)


def _left_out_at(problem: Problem, mode: Mode) -> LeftOut:
    """The scatter has the jackknife's factor for the number of groups."""
    data, level, residual = problem.data, mode.level, problem.y - mode.point.values
    likelihood = problem.likelihood(level)
    score = likelihood.family.reweighting(residual / level.scale, level.df) * residual / level.scale**2
    precision, score = likelihood.information * data.row_weights, score * data.row_weights
    found = leave_groups_out(problem, mode.point.weights, mode.approximation.root, precision, score)
    return found._replace(scatter=found.scatter * (1 - 1 / _count_groups(problem)))


def _count_groups(problem: Problem) -> int:
    assert problem.data.groups is not None
    return len(np.unique(problem.data.groups[problem.data.row_weights > 0]))


def design_effect(problem: Problem, mode: Mode) -> float:
    """The jackknife's variance over the likelihood's, where that ratio is greatest.

    It is taken for the function at the rows, and for the parameters too unless they are a network's weights.
    """
    left_out, root = _left_out_at(problem, mode), mode.approximation.root
    X = problem.X[:: -(-len(problem.X) // _MOST_PROBED_ROWS)]
    directions = bind(problem.layout, X, True).tangents(mode.point.weights, root).reshape(len(root), -1)
    if not isinstance(problem.model.network, MLP):
        directions = np.hstack([directions, root])
    excess = np.sum(directions * ((left_out.scatter - left_out.information) @ directions), axis=0)
    ratios = 1 + excess / np.maximum(np.sum(directions**2, axis=0), 1e-300)
    # A network's ratio is wild at the few rows that one group alone decides.
    return float(np.quantile(ratios, _USUAL_ROWS if isinstance(problem.model.network, MLP) else 1))


def _solve_without(Z: Array, vector: Array) -> Array:
    """(I - Z Z')^-1 times the vector, by whichever side of Z is shorter."""
    if Z.shape[1] >= len(Z):
        return np.linalg.solve((1 + _JITTER) * np.eye(len(Z)) - Z @ Z.T, vector)
    return vector + Z @ np.linalg.solve((1 + _JITTER) * np.eye(Z.shape[1]) - Z.T @ Z, vector @ Z)


def for_a_new_group(problem: Problem, mode: Mode, posterior: GaussianPosterior) -> GaussianPosterior:
    """With the jackknife's covariance where the data decide, the prior's elsewhere, and noise to match."""
    data, weights, root = problem.data, mode.point.weights, mode.approximation.root
    family, level, residual = posterior.family, mode.level, problem.y - mode.point.values
    left_out, groups, rows = _left_out_at(problem, mode), _count_groups(problem), data.counts.sum()
    values, vectors = np.linalg.eigh(left_out.scatter + np.eye(len(root)) - left_out.information)
    root = np.flip(np.linalg.qr(((vectors * np.sqrt(np.maximum(values, 0))).T @ root)[:, ::-1], "r"))

    def variance_ratio(errors: Array) -> Array:
        """The square of the noise scale that suits these errors, over that of the fit's own."""
        z, ratio = errors / level.scale, np.ones((len(errors), 1))
        for _ in range(8):
            squares = family.reweighting(z / np.sqrt(ratio), level.df) * z * z
            ratio = np.maximum(np.average(squares, 1, data.counts, keepdims=True), 1e-12)
        return ratio

    of_function: Array = problem.rows.variances(weights, root) / level.scale**2 / family.variance(level.df)
    ratio = variance_ratio(left_out.residual) - np.average(of_function, 1, data.counts, keepdims=True)
    factor = np.sqrt(np.maximum(ratio, 1.0 if posterior.level_df is None else variance_ratio(residual)))
    # The shared part of the noise is known from the groups, and the rest from all the rows (Satterthwaite).
    between, correlation = max(groups - 1, 1), data.correlation
    level_df = 1 / (correlation**2 / between + (1 - correlation) ** 2 / max(rows - groups, between))
    widening = special.stdtrit(between, _MATCHED_QUANTILE) / special.stdtrit(level_df, _MATCHED_QUANTILE)
    network = replace(posterior.network, root=np.ascontiguousarray(root * widening / factor.min()))
    return replace(posterior, network=network, calibration=factor, level_df=float(level_df))


def log_evidence_of_groups(problem: Problem, mode: Mode) -> float:
    """In y's units, with the discounted likelihood exchanged for that of correlated rows."""
    data, likelihood = problem.data, problem.likelihood(mode.level)
    assert data.groups is not None
    whole = replace(likelihood, row_weights=data.counts)
    z = (
        (problem.y - mode.point.values)
        / mode.level.scale
        / np.sqrt(likelihood.family.variance(mode.level.df))
    )
    rho, sizes = min(data.correlation, 1 - 1e-9), np.bincount(data.groups, data.counts)
    inflation = 1 + np.maximum(sizes - 1, 0) * rho
    sums = np.array([np.bincount(data.groups, data.counts * output) for output in z])
    quadratic = rho / (1 - rho) * (np.sum(z**2 @ data.counts) - np.sum(sums**2 / inflation))
    log_determinant = len(z) * np.sum(np.maximum(sizes - 1, 0) * np.log1p(-rho) + np.log(inflation))
    log_jacobian = -data.counts.sum() * np.log(problem.scaling.y_scale).sum()
    exchanged = mode.log_evidence + likelihood(mode.point) - whole(mode.point)
    return float(exchanged - (quadratic + log_determinant) / 2 + log_jacobian)
