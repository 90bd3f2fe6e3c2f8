"""ArviZ's workflow from the prior onwards."""

import arviz_stats
import numpy as np
import pytest
from problems import SHORT_HMC, linear
from scipy import stats

import bayesreg as br

X, y = linear(30, 2)


@pytest.mark.parametrize("method", [br.Evidence(), SHORT_HMC])
def test_the_prior_groups_are_in_the_users_units(method):
    model = br.Model(
        br.Linear(), br.priors.Gaussian("all", 4.0, intercept_std=2.0), br.noise.Gaussian(std=3.0)
    )
    target = 50 + 10 * y
    tree = br.fit(X, target, model, method).to_arviz(draws=4000)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    variance = target.var() * (4 + np.sum(scaled**2, axis=1) / 4)
    np.testing.assert_allclose(tree.prior["f"].var("draw")[0], variance, rtol=0.08)
    np.testing.assert_allclose(tree.prior_predictive["y"].mean(), target.mean(), atol=2)
    np.testing.assert_allclose((tree.prior_predictive["y"] - tree.prior["f"]).std(), 3, rtol=0.01)
    np.testing.assert_allclose(tree.posterior["noise_std"], 3)
    exact = stats.norm(0, 0.5).logpdf(tree.posterior["weights"]).sum(axis=-1)
    np.testing.assert_allclose(tree.log_prior["weights"], exact)
    by_group = {
        group: arviz_stats.psense(tree, group=group, var_names="intercept")
        for group in ("prior", "likelihood")
    }
    assert by_group["prior"]["intercept"].item() < 0.01 < by_group["likelihood"]["intercept"].item()


def test_a_flat_prior_has_a_density_but_no_draws_and_a_cost_has_neither():
    tree = br.fit(X, y, br.Model(br.Linear(), br.priors.Flat())).to_arviz()
    assert "prior" not in tree and not tree.log_prior["weights"].any()
    assert "log_prior" not in br.fit(X, y, br.Model(br.Linear()), br.Regularized()).to_arviz()


def test_counts_from_a_wide_prior_overflow_quietly():
    tree = br.fit(X, np.arange(30) % 5, br.Model(br.Linear(), noise=br.noise.Poisson())).to_arviz()
    assert np.isnan(tree.prior_predictive["y"]).any() and np.isfinite(tree.posterior_predictive["y"]).all()


def test_loo_pit_of_several_outputs():
    inputs, first = linear(200, 2)
    fit = br.fit(
        inputs,
        np.c_[first, linear(200, 2, seed=0)[0][:, 0] + np.random.default_rng(5).normal(size=200)],
        br.Model(br.Linear()),
    )
    pit = arviz_stats.loo_pit(fit.to_arviz(prior=False, by_output=True))["y"]
    assert pit.shape == (200, 2) and stats.kstest(pit.values.ravel(), "uniform").pvalue > 0.05
