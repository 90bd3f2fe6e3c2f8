import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from problems import (
    SHORT_HMC,
    assert_within_monte_carlo_error,
    known_linear_model,
    linear,
    linear_posterior,
    sine,
)
from scipy import special, stats

import bayesreg as br
from bayesreg.posterior.diagnostics import Diagnostics


@pytest.mark.parametrize("method", [br.NUTS(), br.NUTS(collapse=False), br.HMC(), br.HMC(collapse=False)])
def test_sampling_a_linear_model_agrees_with_the_closed_form(method):
    X, y = linear(20)
    fit = br.fit(X, y, known_linear_model(4.0, 0.5), method, standardize=False)
    mean, covariance, _ = linear_posterior(X, y, 4.0, 4.0)
    assert fit.converged
    assert_within_monte_carlo_error(fit.function_draws(np.eye(3)), mean, np.sqrt(covariance.diagonal()))
    np.testing.assert_allclose(fit.predict(X).noise_std, 0.5)


@pytest.mark.parametrize("collapse", [True, False])
@pytest.mark.parametrize("prior", [br.priors.Gaussian, br.priors.Laplace])
def test_the_posterior_over_a_weight_alpha_and_beta_equals_quadrature(prior, collapse):
    X, y = linear(12, 1, noise=3.0)
    model = br.Model(br.Linear(intercept=False), prior("all", br.priors.Gamma(3.0, 2.0)))
    fit = br.fit(X, y, model, br.NUTS(draws=1500, collapse=collapse), standardize=False)
    w, log_alpha = np.linspace(-8, 8, 1601)[:, None], np.linspace(-7, 4, 300)
    alpha, squares = np.exp(log_alpha), np.sum((y - w * X[:, 0]) ** 2, axis=1, keepdims=True)
    weight = stats.norm(scale=alpha**-0.5) if prior is br.priors.Gaussian else stats.laplace(scale=1 / alpha)
    mass = special.softmax(weight.logpdf(w) + 3 * log_alpha - 2 * alpha - 6 * np.log(squares))
    first = np.array([np.sum(mass * value) for value in (w, log_alpha, 12 / squares)])
    second = np.array([np.sum(mass * value) for value in (w**2, log_alpha**2, 12 * 14 / squares**2)])
    sites = fit.to_arviz(prior=False).posterior
    draws = np.concatenate(
        [sites["weights"], np.log(sites["weight_precision"]), sites["noise_precision"]], axis=-1
    )
    assert_within_monte_carlo_error(draws, first, np.sqrt(second - first**2))


def users_line(X, y=None):
    slope = numpyro.sample("slope", dist.Normal(jnp.zeros(X.shape[1]), 0.5))
    f = numpyro.deterministic("f", X @ slope)
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Normal(f, 0.5), obs=y)


def test_a_users_model_is_sampled_predicted_and_compared(compilations):
    X, y = linear(20)
    counts = np.arange(20) % 3
    fit = br.fit(X, y, users_line, sample_weight=counts)
    mean, covariance, _ = linear_posterior(np.repeat(X, counts, axis=0), np.repeat(y, counts), 4.0, 4.0)
    assert fit.converged
    assert_within_monte_carlo_error(fit.function_draws(np.eye(3)), mean, np.sqrt(covariance.diagonal()))
    exact = stats.norm(X @ mean, np.sqrt(0.25 + np.einsum("ij,jk,ik->i", X, covariance, X)))
    prediction = fit.predict(X)
    np.testing.assert_allclose(prediction.interval(0.9), exact.interval(0.9), atol=0.05)
    np.testing.assert_allclose(prediction.log_density(y), exact.logpdf(y), atol=0.12)
    assert {"f", "slope"} <= set(fit.to_arviz().posterior.data_vars)
    assert br.compare({"mine": fit}).at["mine", "r_hat"] < 1.02
    assert "users_line" in fit.summary()
    compilations.clear()
    br.fit(X + 1, y, users_line, sample_weight=counts, seed=1)
    assert not compilations


def test_a_users_model_finds_its_way_on_badly_scaled_data(rng):
    def model(x, y=None):
        a, b = (numpyro.sample(name, dist.Normal(0, 1e4)) for name in "ab")
        sigma = numpyro.sample("sigma", dist.HalfCauchy(2.5))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("f", a + b * x), sigma), obs=y)

    x = rng.normal(100, 15, 300)
    y = 2500 + 0.6 * x + rng.normal(0, 18, 300)
    fit = br.fit(x, y, model, br.NUTS())
    assert fit.converged
    np.testing.assert_allclose(
        fit.predict([70, 130]).mean, np.polyval(np.polyfit(x, y, 1), [70, 130]), atol=0.4
    )


def test_a_function_is_sampled(rng):
    x = np.linspace(0, 4, 50)
    y = 30 * np.exp(-0.7 * x) + 0.3 * rng.normal(size=50)
    model = br.Model(br.Function(lambda p, X: p[0] * jnp.exp(-p[1] * X[:, 0]), [10.0, 1.0]))
    sampled, gaussian = (br.fit(x, y, model, method).predict(x) for method in (SHORT_HMC, br.Evidence()))
    np.testing.assert_allclose(sampled.mean, gaussian.mean, atol=0.04)
    np.testing.assert_allclose(sampled.function_std, gaussian.function_std, rtol=0.2)


def test_too_few_draws_are_not_called_converged():
    X, y = sine()
    for method, budget in [
        (br.HMC(chains=2, warmup=5, draws=10), None),
        (br.HMC(chains=2, draws=10**6), 1e-3),
    ]:
        fit = br.fit(X, y, br.Model(br.MLP(3)), method, time_budget=budget)
        assert not fit.converged
        assert ("time budget" in fit.stop_reason) == (budget is not None)


def test_a_stuck_chain_is_named(rng):
    log_likelihood = rng.normal(size=(4, 200))
    log_likelihood[2] -= 30
    acceptance = np.full((4, 200), 0.8) * [[1], [1], [1], [0.1]]
    diagnostics = Diagnostics.of(rng.normal(size=(4, 200, 5)), log_likelihood, {}, acceptance, 0, 800)
    assert diagnostics.stuck_chains == (2, 3)
    assert "chain 2" in diagnostics.problems()[0]
