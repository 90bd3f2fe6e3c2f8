"""Generated data, and independent closed forms, that several test files use."""

import arviz_stats
import numpy as np
import pandas as pd
from scipy import stats

import bayesreg as br

SHORT_HMC = br.HMC(chains=2, warmup=150, draws=300)
BACKENDS = {"regularized": br.Regularized(1e-4), "evidence": br.Evidence(), "map": br.MAP(), "hmc": SHORT_HMC}
EFFECTS = {"oak": 0.0, "pine": 2.0, "teak": -3.0}


def sine(rows=60, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, np.sin(np.pi * x[:, 0]) + noise * rng.normal(size=rows)


def linear(rows=40, inputs=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, inputs))
    return X, X @ np.linspace(1.5, -1, inputs) + noise * rng.normal(size=rows)


def planks(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "width": rng.normal(size=rows),
            "wood": rng.choice(list(EFFECTS), rows),
            "dry": rng.random(rows) < 0.5,
            "grade": pd.Categorical(rng.choice([1, 2], rows)),
        }
    )
    return X, (X["width"] + X["wood"].map(EFFECTS) + X["dry"] + 0.1 * rng.normal(size=rows)).rename("load")


def known_linear_model(alpha, std, prior=br.priors.Gaussian):
    return br.Model(br.Linear(intercept=False), prior("all", alpha), br.noise.Gaussian(std=std))


def linear_posterior(X, y, alpha, beta):
    """Mean, covariance and log evidence; the last from the density of y, with no Occam factor in sight."""
    covariance = np.linalg.inv(beta * X.T @ X + alpha * np.eye(X.shape[1]))
    evidence = stats.multivariate_normal(cov=X @ X.T / alpha + np.eye(len(y)) / beta).logpdf(y)
    return beta * covariance @ X.T @ y, covariance, evidence


def assert_within_monte_carlo_error(draws, mean, std):
    """`draws` is (chain, draw, values)."""
    for values, exact_mean, exact_std in zip(np.moveaxis(draws, -1, 0), mean, std, strict=True):
        assert abs(values.mean() - exact_mean) < 4 * arviz_stats.mcse(values, method="mean")
        assert abs(values.std() - exact_std) < 4 * arviz_stats.mcse(values, method="sd")


def assert_same(found, expected, tolerance=0.0):
    for name in ("mean", "std", "function_std", "noise_std"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), tolerance, tolerance)


def assert_same_posterior(first, second, within=0.2):
    """Means and deviations agree to Monte Carlo error, and to `within` deviations however large that is."""
    for a, b in zip(np.moveaxis(first, -1, 0), np.moveaxis(second, -1, 0), strict=True):
        for moment, name in [(np.mean, "mean"), (np.std, "sd")]:
            error = np.hypot(arviz_stats.mcse(a, method=name), arviz_stats.mcse(b, method=name))
            assert abs(moment(a) - moment(b)) < min(4 * error, within * b.std())


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def coverage(prediction, y):
    low, high = prediction.interval(0.9)
    return np.mean((low < y) & (y < high))
