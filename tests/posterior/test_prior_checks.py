"""ArviZ's workflow from the prior onwards."""

from dataclasses import dataclass

import arviz_stats
import jax
import numpy as np
import pytest
from numpyro import distributions, handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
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


def test_the_default_model_simulates_data_of_a_standardised_size():
    drawn = Predictive(br.Model(), num_samples=1000)(jax.random.key(0), X)
    assert 0.5 < np.median(np.abs(drawn["y"])) < 3 and np.quantile(np.abs(drawn["y"]), 0.99) < 30
    # Of the 22 decades of beta, two lie below one.
    np.testing.assert_allclose(np.mean(drawn["noise_precision"] < 1), 2 / 22, atol=0.03)


def test_the_prior_that_is_drawn_from_gives_the_posterior_that_was_fitted(float64):
    model, rng = br.Model(br.MLP(3)), np.random.default_rng(0)
    inputs, target = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    draws = br.fit(inputs, target, model, SHORT_HMC).draws().variables
    gaps = []
    for at in rng.integers(draws["weights"].shape[1], size=20):
        sites = {name: values[0, at] for name, values in draws.items()}
        narrow = log_density(handlers.condition(model, {"y": target}), (inputs,), {}, sites)[0]
        gaps.append(narrow - log_density(model, (inputs, target), {}, sites)[0])
    np.testing.assert_allclose(gaps, np.log(1000 / 2.5 * 40 / 22), atol=0.01)


@pytest.mark.parametrize(
    ("noise", "target", "link"),
    [(br.noise.Gaussian(), 5e6 + 1e3 * y, None), (br.noise.LogNormal(), 1e-9 * np.exp(y / 4), np.log)],
)
def test_prior_draws_lie_around_y_in_any_units(noise, target, link):
    tree = br.fit(X, target, br.Model(br.Linear(), noise=noise)).to_arviz(draws=2000)
    level, unit = (link(target.mean()), 1) if link else (target.mean(), target.std())
    means = (tree.prior["f"].mean("row").values - level) / unit
    np.testing.assert_allclose(np.quantile(means, [0.16, 0.5, 0.84]), [-2.5, 0, 2.5], atol=0.3)


def test_a_likelihood_that_cannot_be_hashed_has_prior_draws():
    @dataclass
    class Known(br.noise.Noise):
        std: float

        def distribution(self, f, X):
            return distributions.Normal(f, self.std)

    tree = br.fit(X, y, br.Model(br.Linear(), noise=Known(0.5)), br.Evidence()).to_arviz()
    np.testing.assert_allclose((tree.prior_predictive["y"] - tree.prior["f"]).std(), 0.5 * y.std(), rtol=0.05)


def test_a_censored_fit_of_a_coded_design_does_not_depend_on_units():
    design = np.tile([[-1.0, -1], [-1, 1], [1, -1], [1, 1]], (7, 1))
    target = np.maximum(design @ [1, 0.5] + 0.3 * np.random.default_rng(0).normal(size=28), -1)
    means = [
        br.fit(design, unit * target, br.Model(br.Linear(), noise=br.noise.Censored(low=-unit)))
        .predict(design[:4])
        .mean
        / unit
        for unit in (1.0, 1e6)
    ]
    np.testing.assert_allclose(*means, atol=0.02)


def test_data_as_given_keep_priors_wide_enough_for_them():
    model, target = br.Model(br.Linear()), 300 + 100 * y
    sites = handlers.trace(handlers.seed(model, 0)).get_trace(X, target)
    assert np.isfinite(sites["noise_precision"]["fn"].log_prob(np.array([1e-8])))
    assert sites["intercept"]["fn"].log_prob(np.array([300.0])) > -10
    fit = br.fit(X, target, model, standardize=False)
    np.testing.assert_allclose(fit.predict(X).mean.mean(), target.mean(), rtol=1e-3)


def test_counts_from_a_wide_prior_overflow_quietly():
    model = br.Model(br.Linear(), br.priors.Gaussian(intercept_std=500), br.noise.Poisson())
    tree = br.fit(X, np.arange(30) % 5, model).to_arviz()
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
