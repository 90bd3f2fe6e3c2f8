import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import known_linear_model, linear, linear_posterior
from scipy import optimize, stats
from sklearn.linear_model import BayesianRidge, Lasso, Ridge

import bayesreg as br

VAGUE = br.priors.NonInformative()


@given(st.sampled_from([(30, 3), (10, 20)]), st.floats(0.01, 100), st.floats(0.05, 3), st.integers(0, 99))
def test_evidence_and_predictions_equal_the_closed_form(shape, alpha, std, seed):
    X, y = linear(*shape, seed=seed)
    new = np.random.default_rng(seed + 1).normal(size=(7, shape[1]))
    fit = br.fit(X, y, known_linear_model(alpha, std), br.Evidence(), standardize=False)
    mean, covariance, evidence = linear_posterior(X, y, alpha, std**-2)
    variance = np.einsum("ij,jk,ik->i", new, covariance, new)
    prediction = fit.predict(new)
    assert fit.converged
    assert fit.log_evidence == pytest.approx(evidence, rel=1e-8)
    np.testing.assert_allclose(fit.weights, mean, atol=1e-8)
    np.testing.assert_allclose(prediction.mean, new @ mean, atol=1e-8)
    np.testing.assert_allclose(prediction.function_std**2, variance, rtol=1e-8)
    exact = stats.norm(new @ mean, np.sqrt(variance + std**2))
    np.testing.assert_allclose(prediction.interval(0.8), exact.interval(0.8), atol=1e-7)
    np.testing.assert_allclose(prediction.log_density(y[:7]), exact.logpdf(y[:7]), rtol=1e-7)


def test_learnt_hyperparameters_equal_scikit_learns():
    X, y = linear()
    model = br.Model(br.Linear(intercept=False), br.priors.Gaussian("all", VAGUE))
    fit = br.fit(X, y, model, standardize=False)
    priors = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-14, **priors).fit(X, y)
    assert fit.weight_precision["all"] == pytest.approx(peer.lambda_, rel=1e-8)
    assert fit.noise_precision == pytest.approx(peer.alpha_, rel=1e-8)
    assert fit.log_evidence == pytest.approx(linear_posterior(X, y, peer.lambda_, peer.alpha_)[2], rel=1e-8)


@pytest.mark.parametrize("shape", [(40, 3), (10, 20)])
def test_weight_decay_is_ridge_with_a_free_intercept(shape):
    X, y = linear(*shape)
    fit = br.fit(X, y + 50, br.Model(br.Linear()), br.Regularized(0.1), standardize=False)
    peer = Ridge(alpha=0.1 * len(y)).fit(X, y + 50)
    np.testing.assert_allclose(fit.weights, [*peer.coef_, peer.intercept_], atol=1e-9)


@given(st.sampled_from([(40, 8), (10, 20)]), st.floats(0.02, 2), st.integers(0, 99))
def test_l1_penalty_is_the_lasso_with_exact_zeros(shape, strength, seed):
    X, y = linear(*shape, seed=seed)
    model = br.Model(br.Linear(), br.priors.Laplace())
    fit = br.fit(X, y, model, br.Regularized(strength), standardize=False)
    peer = Lasso(alpha=strength / 2, tol=1e-14, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(fit.weights, [*peer.coef_, peer.intercept_], atol=1e-7)
    np.testing.assert_array_equal(fit.weights[:-1] == 0, peer.coef_ == 0)


def test_laplace_evidence_is_the_integral_when_weights_are_far_from_zero():
    X, y = linear(200, 2, noise=0.1)
    fit = br.fit(X, y, known_linear_model(1.5, 0.1, br.priors.Laplace), standardize=False)
    axes = [np.linspace(w - 0.06, w + 0.06, 121) for w in fit.weights]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    joint = stats.norm.logpdf(y, grid @ X.T, 0.1).sum(1) + stats.laplace.logpdf(grid, scale=1 / 1.5).sum(1)
    assert fit.log_evidence == pytest.approx(np.logaddexp.reduce(joint) + 2 * np.log(0.001), abs=1e-6)


def test_hagans_linear_example_has_gamma_of_14_fifteenths():
    X, y = [[1, 1]] * 3 + [[-1, 1]], [1, 1, 1, -1]
    fit = br.fit(X, y, br.Model(br.Linear(intercept=False)), br.Regularized(1.0), standardize=False)
    assert fit.effective_parameters == pytest.approx(14 / 15, abs=1e-10)
    np.testing.assert_allclose(fit.weights, [7 / 15, 2 / 15], atol=1e-10)


def located(z, prior, method, sigma=2.0, rows=16):
    """The estimate of a location whose sample mean is z standard errors, in standard errors."""
    error = sigma / np.sqrt(rows)
    y = z * error + np.linspace(-3, 3, rows)
    model = br.Model(br.Linear(intercept=False), prior("all", VAGUE), br.noise.Gaussian(std=sigma))
    fit = br.fit(np.ones(rows), y, model, method, standardize=False)
    return fit.weights[0] / error, fit


@pytest.mark.parametrize("z", [0.5, 1.5, 2.1, 2.5, -4, 300])
def test_gaussian_evidence_gives_mpg(z):
    assert located(z, br.priors.Gaussian, br.Evidence())[0] == pytest.approx(
        (z - 1 / z) * (abs(z) > 1), abs=1e-6
    )


@pytest.mark.parametrize("z", [0.5, 1.5, 1.95, 2.1, 2.5, -4, 300])
@pytest.mark.parametrize(
    ("prior", "method"),
    [(br.priors.Laplace, br.Evidence()), (br.priors.Laplace, br.MAP()), (br.priors.Gaussian, br.MAP())],
)
def test_laplace_evidence_and_both_map_rules_give_bgs(z, prior, method):
    estimate, fit = located(z, prior, method)
    assert estimate == pytest.approx(z / 2 * (1 + np.sqrt(1 - 4 / z**2)) if abs(z) > 2 else 0, abs=1e-6)
    if isinstance(method, br.MAP):
        assert fit.converged == (abs(z) > 2)
        assert ("collapsed" in fit.stop_reason) == (abs(z) < 2)


def test_a_fit_that_touches_a_bound_says_so():
    assert "bound" in located(0.5, br.priors.Gaussian, br.Evidence())[1].stop_reason
    assert "bound" not in located(3, br.priors.Gaussian, br.Evidence())[1].stop_reason


def test_a_function_reaches_the_least_squares_solution_in_raw_units(rng):
    import jax.numpy as jnp

    x = np.linspace(50, 800, 30)
    y = 240 * (1 - np.exp(-5e-4 * x)) + 0.1 * rng.normal(size=30)
    network = br.Function(
        lambda p, X: p["top"] * (1 - jnp.exp(-p["rate"] * X[:, 0])), {"top": 500, "rate": 1e-4}
    )
    best, covariance = optimize.curve_fit(
        lambda x, a, b: a * (1 - np.exp(-b * x)), x, y, [240, 5e-4], xtol=1e-14
    )
    plain = br.fit(x, y, br.Model(network), br.Regularized(0.0))
    np.testing.assert_allclose([plain.weights["top"], plain.weights["rate"]], best, rtol=1e-6)
    for method in (br.Evidence(), br.MAP()):
        fit = br.fit(x, y, br.Model(network), method)
        assert fit.converged
        assert fit.weights["top"] == pytest.approx(best[0], abs=0.2 * covariance[0, 0] ** 0.5)


def test_wide_noisy_data_are_not_interpolated(rng):
    factors, y = linear(30, 3, noise=1.0)
    X = factors @ rng.normal(size=(3, 60)) + 0.3 * rng.normal(size=(30, 60))
    assert br.fit(X, y, br.Model(br.Linear())).predict(X).noise_std[0] == pytest.approx(1, rel=0.35)


@pytest.mark.parametrize("method", [br.Evidence(), br.MAP()])
def test_the_laplace_prior_finds_a_sparse_signal_in_wide_data(method, rng):
    X = rng.normal(size=(20, 40))
    y = 2 * X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=20)
    fit = br.fit(X, y, br.Model(br.Linear(), br.priors.Laplace()), method, standardize=False)
    np.testing.assert_allclose(fit.weights, [2, -1] + [0] * 39, atol=0.25)
