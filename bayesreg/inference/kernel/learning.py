"""Learning a process's metric and covariance: by the evidence if it is smooth, else by leave-one-out."""

import numpy as np
from scipy import linalg, optimize

from bayesreg.data.tables import Array
from bayesreg.inference.kernel.parameters import Parametrization
from bayesreg.posterior.kernel import NEIGHBORS
from bayesreg.runtime.run import Run

_BLOCKS = 12  # of neighbouring rows, in each step
_STEPS_A_SEARCH = 20  # the metric changes too little in these to change who is near
_RATE, _MOMENTUM, _MEMORY = 0.06, 0.9, 0.98  # Adam's; the rate falls to zero over the second half
_SMOOTH_STEPS = 100
_LOG_NOISE, _LOG_BOUND = (-23.0, 2.0), 10.0  # from rounding to all of y's variance; and for the others
_LOG_TERM_PRECISION = 0.05  # a weak prior, without which a few rows drive the terms to their bounds
_RUSHED_STEPS = 5  # taken even when the time is spent, since the start knows nothing of the data


def by_leave_one_out(
    space: Parametrization, y: Array, row_weights: Array, steps: int, run: Run, rng: np.random.Generator
) -> Array:
    """Lower the log of the squared error with which each row is predicted from a block of its neighbours.

    Unlike the evidence, that does not need the noise to be normal or even.
    """
    vector, size = space.start(), min(NEIGHBORS, len(y))
    count, mean_square = int(np.clip(2 * len(y) // size - 1, 1, _BLOCKS)), 0.0
    first, second = np.zeros((2, len(vector)))
    for step in range(steps):
        if step >= _RUSHED_STEPS and run.is_out_of_time():
            break
        if step % _STEPS_A_SEARCH == 0:
            found = _neighbourhoods(space.points(vector), count * _STEPS_A_SEARCH, size, rng)
        blocks = found[step % _STEPS_A_SEARCH :: _STEPS_A_SEARCH]
        matrices, pull_back = space.matrices(vector, blocks, row_weights)
        squares, by_matrices = _squared_errors(matrices, y[blocks], row_weights[blocks])
        mean_square = _MOMENTUM * mean_square + (1 - _MOMENTUM) * squares if step else squares + 1e-300
        gradient = pull_back(by_matrices) / (2 * mean_square) + space.precision * vector / len(y)
        first += (1 - _MOMENTUM) * (gradient - first)
        second += (1 - _MEMORY) * (gradient**2 - second)
        pooled = space.parts(spread := second / (1 - _MEMORY ** (step + 1)))
        # Adam would give the full rate to a stretch or a mixing about which the data say nothing.
        for part in (pooled.stretches, pooled.mixing):
            part[:] = (part + part.sum() / max(part.size, 1)) / 2
        rate = _RATE * min(1, 2 * (1 - step / steps)) / (1 - _MOMENTUM ** (step + 1))
        vector = np.clip(
            vector - rate * space.pace * first / (np.sqrt(spread) + 1e-9), -_LOG_BOUND, _LOG_BOUND
        )
    return vector


def _neighbourhoods(points: Array, count: int, size: int, rng: np.random.Generator) -> Array:
    points = (points - points.mean(axis=0)).astype(np.float32)
    centres = points[rng.integers(len(points), size=count)]
    return np.argpartition(np.sum(points**2, axis=1) - 2 * centres @ points.T, size - 1)[:, :size]


def _squared_errors(matrices: Array, y: Array, row_weights: Array) -> tuple[float, Array]:
    """The mean squared leave-one-out error, and its slope by the matrices. y is (blocks, rows, outputs)."""
    inverse = np.linalg.inv(matrices)
    diagonal, coefficients = np.einsum("brr->br", inverse)[..., None], inverse @ y
    errors, shares = coefficients / diagonal, row_weights[..., None] / row_weights.sum()
    by_coefficients = 2 * shares * errors / diagonal
    cross = (inverse @ by_coefficients) @ coefficients.swapaxes(1, 2)
    by_diagonal = np.sum(by_coefficients * errors, axis=-1)[:, None]
    return float(np.sum(shares * errors**2)), (inverse * by_diagonal) @ inverse - (
        cross + cross.swapaxes(1, 2)
    ) / 2


def by_evidence(space: Parametrization, y: Array, row_weights: Array, run: Run) -> Array:
    """The most probable vector."""
    everything, start = np.arange(len(y))[None], space.start()
    precision = space.parts(prior := space.precision.copy())
    precision.variances[:] = precision.rates[:] = _LOG_TERM_PRECISION

    def cost(vector: Array) -> tuple[float, Array]:
        (matrix,), pull_back = space.matrices(vector, everything, row_weights)
        factor = linalg.cholesky(matrix, lower=True)
        inverse = linalg.cho_solve((factor, True), np.eye(len(y)))
        coefficients = linalg.cho_solve((factor, True), y)
        value = y.shape[1] * np.log(factor.diagonal()).sum() + np.vdot(y, coefficients) / 2
        slope = pull_back((y.shape[1] * inverse - coefficients @ coefficients.T)[None] / 2)
        return value + prior @ vector**2 / 2, slope + prior * vector

    def watch(intermediate_result: optimize.OptimizeResult) -> None:
        if run.is_out_of_time():
            raise StopIteration

    bounds = np.tile([-_LOG_BOUND, _LOG_BOUND], (len(start), 1))
    space.parts(bounds).noise[:] = _LOG_NOISE
    options = {"maxiter": _SMOOTH_STEPS, "ftol": 1e-6}
    found = optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=watch, options=options
    )
    return found.x
