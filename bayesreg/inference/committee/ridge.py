"""Ridge regression tuned by exact leave-one-out, as a model with fixed precisions.

With nearly as many inputs as rows the evidence can settle far from the best strength, since its prior
gives every direction the same size. Leave-one-out assumes nothing of the kind.
"""

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.model import noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import Linear


def tuned_ridge(data: Dataset, scaling: Scaling) -> Model:
    weights = data.row_weights
    root = np.sqrt(weights)[:, None]
    X, y = scaling.inputs(data.X), scaling.targets(data.y)
    X, y = (root * (values - np.average(values, axis=0, weights=weights)) for values in (X, y))
    basis, spread, _ = np.linalg.svd(X, full_matrices=False)
    candidates = []
    for penalty in max(spread[0] ** 2, 1) * np.logspace(-9, 2, 45):
        fitted = spread**2 / (spread**2 + penalty)
        residual = y - basis @ (fitted[:, None] * (basis.T @ y))
        left = np.maximum(1 - basis**2 @ fitted - weights / weights.sum(), 1e-12)[:, None]
        # A left-out row's variance is the noise's over 1 - leverage, which gives the noise.
        variance = np.sum(residual**2 / left) / (weights.sum() * y.shape[1])
        candidates.append((np.sum((residual / left) ** 2), penalty, max(variance, 1e-20)))
    _, penalty, variance = min(candidates)
    return Model(
        Linear(), priors.Gaussian("all", penalty / variance), noise.Gaussian(hyperprior=1 / variance)
    )
