"""Ridge and a Gaussian process from scikit-learn, and bde in an environment of its own."""

import time
import warnings

import numpy as np
from common import in_subprocess, normal_scores, rmse, standardized
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import RidgeCV

import bayesreg as br

# scikit-learn's gradient takes rows x rows x inputs of memory and time for each of its many steps.
_MOST_ARD_INPUTS = 60


def _in_users_units(split, mean, std):
    return mean * split.y.std() + split.y.mean(), std * split.y.std()


def default(split, seed=0):
    fit = br.fit(split.X, split.y, seed=seed, progress=False)
    prediction = fit.predict(split.X_test)
    low, high = prediction.interval(0.9)
    return {
        "rmse": rmse(split.y_test, prediction.mean),
        "log_density": prediction.log_density(split.y_test).mean(),
        "coverage": np.mean((low <= split.y_test) & (split.y_test <= high)),
        "seconds": fit.seconds,
    }


def ridge_mean(split):
    scaled = standardized(split)
    mean = RidgeCV(np.logspace(-6, 5, 45)).fit(scaled.X, scaled.y).predict(scaled.X_test)
    return _in_users_units(split, mean, 1)[0]


def ridge(split):
    return {"rmse": rmse(split.y_test, ridge_mean(split))}


def gaussian_process(split):
    """An RBF kernel with a length for each input (one for all, past 60 inputs), plus white noise."""
    scaled, inputs = standardized(split), split.X.shape[1]
    length = np.sqrt(inputs) * (np.ones(inputs) if inputs <= _MOST_ARD_INPUTS else 1)
    kernel = ConstantKernel() * RBF(length) + WhiteKernel(0.1, (1e-8, 10))
    began = time.perf_counter()
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        process = GaussianProcessRegressor(kernel).fit(scaled.X, scaled.y)
    seconds = time.perf_counter() - began
    moments = _in_users_units(split, *process.predict(scaled.X_test, return_std=True))
    return normal_scores(split.y_test, *moments) | {"seconds": seconds}


def bde(split, python):
    result = in_subprocess("bde_peer.py", [], standardized(split)._asdict(), python)
    moments = _in_users_units(split, result["mean"], result["std"])
    return normal_scores(split.y_test, *moments) | {"seconds": float(result["seconds"])}
