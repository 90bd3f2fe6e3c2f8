"""Which weights cost least to delete, by the quadratic model of the cost at its minimum.

Each rule takes the weights, the Hessian, which weights may go, and how many are to. It returns the new
weights and the positions deleted.
"""

import numpy as np
from scipy.linalg import blas

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.data.tables import Array


def brain_damage(weights: Array, hessian: Array, may_go: Array, count: int) -> tuple[Array, Array]:
    deleted = np.argsort(np.where(may_go, hessian.diagonal() * weights**2, np.inf), kind="stable")[:count]
    return np.where(np.isin(np.arange(len(weights)), deleted), 0.0, weights), deleted


def brain_surgeon(weights: Array, hessian: Array, may_go: Array, count: int) -> tuple[Array, Array]:
    # Without weight decay some directions are free, and a move along them would leave the quadratic model.
    floor = 1e-10 * np.where(hessian.diagonal() > 0, hessian.diagonal(), 1)
    root = Cholesky.of(hessian, floor).inverse_root()
    inverse, weights, may_go, deleted = np.asfortranarray(root.T @ root), weights.copy(), may_go.copy(), []
    for _ in range(count):
        candidates = np.flatnonzero(may_go)
        k = candidates[np.argmin(weights[candidates] ** 2 / np.abs(inverse.diagonal()[candidates]))]
        column = inverse[:, k].copy()
        weights -= weights[k] / column[k] * column
        inverse = blas.dger(-1 / column[k], column, column, a=inverse, overwrite_a=True)  # of the survivors
        may_go[k] = False
        deleted.append(k)
    weights[deleted] = 0
    return weights, np.array(deleted)
