"""Generated data, and independent closed forms, that several test files use."""

import numpy as np
from scipy import stats

import bayesreg as br

SHORT_HMC = br.HMC(chains=2, warmup=150, draws=300)
BACKENDS = {"regularized": br.Regularized(1e-4), "evidence": br.Evidence(), "map": br.MAP(), "hmc": SHORT_HMC}


def sine(rows=60, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, np.sin(np.pi * x[:, 0]) + noise * rng.normal(size=rows)


def linear(rows=40, inputs=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, inputs))
    return X, X @ np.linspace(1.5, -1, inputs) + noise * rng.normal(size=rows)


def known_linear_model(alpha, std, prior=br.priors.Gaussian):
    return br.Model(br.Linear(intercept=False), prior("all", alpha), br.noise.Gaussian(std=std))


def linear_posterior(X, y, alpha, beta):
    """Mean, covariance and log evidence; the last from the density of y, with no Occam factor in sight."""
    covariance = np.linalg.inv(beta * X.T @ X + alpha * np.eye(X.shape[1]))
    evidence = stats.multivariate_normal(cov=X @ X.T / alpha + np.eye(len(y)) / beta).logpdf(y)
    return beta * covariance @ X.T @ y, covariance, evidence


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
