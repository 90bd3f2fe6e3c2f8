"""A law with a learnt correction."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayesreg as br
from bayesreg.inference.general import anchors


def growth(t, y=None):
    level, rate = numpyro.sample("level", dist.Normal(4, 5)), numpyro.sample("rate", dist.Normal(0, 0.1))
    correction = br.latent_function("g", t, br.MLP(4, intercept=False), scale=0.3)
    f = numpyro.deterministic("f", level + rate * (t - 1900) + correction)
    numpyro.sample("y", dist.Normal(f, numpyro.sample("s", dist.HalfNormal(0.2))), obs=y)


def test_the_laws_intervals_from_different_seeds_agree(rng):
    t = np.arange(1790.0, 2001, 10)
    y = np.log(440 / (1 + np.exp(-(t - 1976) / 46))) - 0.7 * np.exp((1790 - t) / 30)
    y += 0.015 * rng.normal(size=len(t))
    fits = [br.fit(t, y, growth, br.Evidence(), seed=seed) for seed in range(5)]
    low, high = np.transpose([fit.parameters().loc["rate", ["lower", "upper"]] for fit in fits])
    assert low.max() < high.min()
    # NUTS gives a deviation of about 0.009, and the Gaussian at the likeliest mode 0.002.
    np.testing.assert_allclose((high - low) / 3.29, 0.009, rtol=0.5)


def test_anchored_gaussians_sum_to_a_linear_models_posterior(rng, monkeypatch):
    def lines(X, y=None):
        prior = br.priors.Gaussian("all", 4.0)
        f = numpyro.sample("slope", dist.Normal(0, 3)) * X[:, 0]
        f += br.latent_function("g", X, br.Linear(intercept=False), prior)
        numpyro.sample("y", dist.Normal(f, 0.5), obs=y)

    X = rng.normal(size=(30, 2))
    X, y = (X - X.mean(0)) / X.std(0), rng.normal(size=30)
    monkeypatch.setattr(anchors, "_STAGES", ((256, 0.0),))
    slope = br.fit(X, y, lines, br.MAP()).parameters().loc["slope"]
    design = np.column_stack([X[:, 0], X])
    covariance = np.linalg.inv(design.T @ design / 0.25 + np.diag([1 / 9, 4, 4]))
    assert slope.iloc[0] == pytest.approx((covariance @ design.T @ y / 0.25)[0], abs=1e-3)
    assert slope.iloc[1] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.12)
