"""From a member's own location to the mean of y.

Under skewed noise a Student-t member finds the mode, and one with input-dependent noise explains large values
away. Their residuals then do not average zero.
"""

from dataclasses import replace

import numpy as np

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.data.tables import Array
from bayesreg.inference.problem import Problem
from bayesreg.inference.search import Mode
from bayesreg.inference.weight_prior import WeightPrior

_CHANCE, _SMALL_BIAS = 3.0, 0.015  # in standard errors, and in standard deviations of y
_FAINT = 1e-6


def centred(problem: Problem, mode: Mode, counts: Array, suspects: Array | None = None) -> Mode:
    """The mode, moved so that the residuals, counted so often, average zero. Hidden layers do not change.

    `suspects` marks far rows, which count towards that average but have no say in the shape of the move.
    """
    layout, weights, f = problem.layout, mode.point.weights, mode.point.values
    scale, residual = mode.level.scale + 0 * f, problem.y - f
    mean = np.average(residual, 1, counts)
    standard_error = np.sqrt((residual - mean[:, None]) ** 2 @ counts) / counts.sum()
    # A bias that is both small and within chance would cost precise rows more than it gains.
    harmless = np.minimum(_CHANCE * standard_error, _SMALL_BIAS * np.sqrt(problem.y_variance))
    kept = 1 - (harmless / np.maximum(np.abs(mean), harmless + 1e-300)) ** 4
    if not kept.any():
        return mode
    # Rows that a member thinks all but exact must not decide where the others' mean lies.
    usual = counts if suspects is None else counts * ~suspects
    precision = usual / (scale**2 + np.average(scale, 1, counts, keepdims=True) ** 2)
    shift = np.array(list(map(_mean_of_noise, residual, f, scale, precision)))
    shift += scale * (np.average(residual - shift, 1, counts) / np.average(scale, 1, counts))[:, None]
    curvature, downhill = problem.rows.normal_equations(weights, precision, kept[:, None] * shift)
    last = np.concatenate([np.full(b.size, b.role not in ("hidden", "bias")) for b in layout.blocks])
    ridge = WeightPrior(problem.model.prior, layout).penalty(mode.precision).ridge
    moved = weights.copy()
    moved[last] += Cholesky.of(curvature[np.ix_(last, last)], ridge[last]).solve(downhill[last])
    values = problem.rows.values(moved)
    rest = kept * mean - np.average(values - f, 1, counts)
    moved[-layout.intercepts :] += rest
    return replace(mode, point=replace(mode.point, weights=moved, values=values + rest[:, None]))


def _mean_of_noise(residual: Array, f: Array, scale: Array, precision: Array) -> Array:
    """A regression of one output's residuals on f and the noise's scale, by which skew shifts a mean.

    Its slopes are shrunk by James and Stein's rule, so that symmetric noise leaves the fit all but unchanged.
    """
    root, level = np.sqrt(precision), np.average(residual, weights=precision)
    columns = np.column_stack([f, scale])
    columns = root[:, None] * (columns - np.average(columns, 0, precision))
    size = np.linalg.norm(root[:, None] * np.column_stack([f, scale]), axis=0) + 1e-300
    basis, spread, _ = np.linalg.svd(columns / size, full_matrices=False)
    basis = basis[:, spread > _FAINT]
    terms = basis * (root * (residual - level))[:, None]
    slopes = terms.sum(axis=0)
    chi_squared = slopes @ np.linalg.pinv(terms.T @ terms) @ slopes
    kept = max(1 - len(slopes) / max(chi_squared, 1e-300), 0)
    return level + kept * np.divide(basis @ slopes, root, out=np.zeros(len(f)), where=root > 0)
