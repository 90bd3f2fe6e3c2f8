"""A law with a learnt correction."""

import numpy as np
import numpyro
import numpyro.distributions as dist

import bayesreg as br


def growth(t, y=None):
    level, rate = numpyro.sample("level", dist.Normal(4, 5)), numpyro.sample("rate", dist.Normal(0, 0.1))
    correction = br.latent_function("g", t, br.MLP(4, intercept=False), scale=0.3)
    f = numpyro.deterministic("f", level + rate * (t - 1900) + correction)
    numpyro.sample("y", dist.Normal(f, numpyro.sample("s", dist.HalfNormal(0.2))), obs=y)


def test_the_laws_intervals_from_different_seeds_overlap(rng):
    t = np.arange(1790.0, 2001, 10)
    y = np.log(440 / (1 + np.exp(-(t - 1976) / 46))) - 0.7 * np.exp((1790 - t) / 30)
    y += 0.015 * rng.normal(size=len(t))
    fits = [br.fit(t, y, growth, br.Evidence(), seed=seed) for seed in range(5)]
    low, high = np.transpose([fit.parameters().loc["rate", ["lower", "upper"]] for fit in fits])
    assert low.max() < high.min()
