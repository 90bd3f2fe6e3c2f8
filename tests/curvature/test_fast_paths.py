"""Each closed form that a backend uses, against the NumPyro model or brute force."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from problems import linear, sine
from scipy import integrate, optimize, special, stats

import bayesreg as br
from bayesreg.curvature.rows import Rows
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.sampling.collapsed import Collapsed
from bayesreg.inference.weight_prior import WeightPrior
from bayesreg.model import families
from bayesreg.model.hyperpriors import Quadrature
from bayesreg.model.layout import Layout
from bayesreg.model.symmetry import log_symmetry

PRIORS = [br.priors.Gaussian, br.priors.Laplace]


@pytest.mark.parametrize(
    "network",
    [
        *(br.MLP(3, name) for name in ("tanh", "erf", "logistic", "relu", "softplus", "silu")),
        br.MLP((4, 3, 2), bypass=True),
        br.MLP((40,), intercept=False),
        br.Linear(),
        br.Function(lambda p, X: jnp.sin(X @ p["a"]) * p["b"], {"a": np.ones((5, 2)), "b": 1.0}),
    ],
)
def test_blockwise_curvature_equals_automatic_differentiation(network, rng, float64):
    layout, X = Layout(network, 5, 2), rng.normal(size=(45, 5))
    w, direction = rng.normal(size=(2, layout.size))
    precision, residual = rng.uniform(size=(2, 2, 45))
    root = np.tril(rng.normal(size=(layout.size, layout.size)))
    J = np.asarray(jax.jit(jax.jacfwd(layout))(w, X))
    second = np.asarray(jax.jit(jax.jacfwd(jax.jacfwd(lambda t: layout(w + t * direction, X))))(0.0))
    rows = Rows(layout, X, block_rows=32)
    matrix, vector = rows.normal_equations(w, precision, residual)
    np.testing.assert_allclose(matrix, np.einsum("onp,on,onq->pq", J, precision, J), atol=1e-9)
    np.testing.assert_allclose(vector, np.einsum("onp,on->p", J, precision * residual), atol=1e-9)
    np.testing.assert_allclose(rows.variances(w, root), np.sum((J @ root.T) ** 2, axis=-1), rtol=1e-9)
    np.testing.assert_allclose(
        rows.geodesic_term(w, direction, precision), np.einsum("onp,on->p", J, precision * second), atol=1e-8
    )


def test_an_mlp_is_the_textbook_function(rng):
    X, y = linear()
    fit = br.fit(
        X, y, br.Model(br.MLP((4, 3), "erf", bypass=True)), br.Evidence(max_steps=4), standardize=False
    )
    w = fit.layers
    hidden = special.erf(special.erf(X @ w["layer1"].T + w["bias1"]) @ w["layer2"].T + w["bias2"])
    np.testing.assert_allclose(
        fit.predict(X).mean, hidden @ w["output"][0] + X @ w["bypass"][0] + w["intercept"]
    )


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(
    ("groups", "noise"),
    [("all", br.noise.Gaussian()), ("layer", br.noise.Laplace()), ("input", br.noise.StudentT())],
)
def test_the_optimisers_cost_and_gradient_are_the_models(prior, groups, noise, rng, float64):
    X, y, counts = rng.normal(size=(20, 3)), rng.normal(size=(20, 2)), rng.integers(0, 3, 20)
    model, data = br.Model(br.MLP(4, bypass=True), prior(groups), noise), Dataset.read(X, y, counts)
    problem = Problem(model, data, Scaling.identity(data))
    weight_prior = WeightPrior(model.prior, problem.layout)
    w, alpha = rng.normal(size=problem.layout.size), rng.uniform(1, 3, len(weight_prior.groups))
    beta, excess = np.array([2.0, 5.0]), np.array([1.0, 9.0])
    hyperparameters = {"weight_precision": alpha, "noise_precision": beta, "noise_excess_df": excess}

    def joint(w):
        total, trace = log_density(model, (X, y, counts), {}, problem.layout.sites(w) | hyperparameters)
        return total - sum(
            trace[name]["fn"].log_prob(value) for name, value in hyperparameters.items() if name in trace
        )

    value, gradient = jax.jit(jax.value_and_grad(joint))(w)
    likelihood = problem.likelihood(NoiseLevel(beta[:, None] ** -0.5, 2.5 + excess[:, None]))
    point, penalty = likelihood.at(w), weight_prior.penalty(alpha)
    assert weight_prior.log_density(w, alpha) - likelihood(point) == pytest.approx(float(value), rel=1e-10)
    pull = penalty.ridge * w + (0 if penalty.lasso is None else penalty.lasso * np.sign(w))
    np.testing.assert_allclose(likelihood.expand(point).descent - pull, gradient, atol=1e-8)


@pytest.mark.parametrize("noise", [br.noise.Gaussian(), br.noise.Heteroscedastic(network=br.Linear())])
@pytest.mark.parametrize("units", [3, 33])
def test_the_collapsed_density_is_the_models_with_the_last_layer_integrated_out(noise, units, rng, float64):
    X, y, counts = rng.normal(size=(20, 3)), rng.normal(size=(20, 2)), rng.uniform(0.5, 2, 20)
    model = br.Model(br.MLP((4, units), bypass=True), noise=noise)
    layout = Layout(model.network, 3, 2)
    collapsed = Collapsed(model, layout)
    sites = {
        "sampled_weights": rng.normal(size=len(collapsed.sampled)),
        "weight_precision": rng.uniform(1, 3, 6),
    }
    if isinstance(noise, br.noise.Heteroscedastic):
        sites |= {
            "noise_weights": rng.normal(size=6) / 4,
            "noise_intercept": np.ones(2),
            "noise_weight_precision": np.ones(1),
        }
    else:
        sites["noise_precision"] = np.array([2.0, 5.0])

    def integrated(sites):
        def joint(last):
            weights = jnp.zeros(layout.size).at[collapsed.sampled].set(sites["sampled_weights"])
            weights = layout.sites(weights.at[collapsed.integrated.ravel()].set(last))
            return log_density(model, (X, y, counts), {}, sites | weights)[0]

        zero = jnp.zeros(collapsed.integrated.size)  # the joint is quadratic in these
        A, b = -jax.hessian(joint)(zero), jax.grad(joint)(zero)
        return joint(zero) + b @ jnp.linalg.solve(A, b) / 2 - jnp.linalg.slogdet(A / (2 * np.pi))[1] / 2

    fast = jax.jit(jax.value_and_grad(lambda s: log_density(collapsed, (X, y, counts), {}, s)[0]))(sites)
    slow = jax.jit(jax.value_and_grad(integrated))(sites)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-8), fast, slow)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("hyperprior", [dist.Gamma(2.0, 0.5), dist.LogNormal(1.0, 0.7)])
def test_map_is_a_mode_of_the_density_with_alpha_and_beta_integrated_out(prior, hyperprior, float64):
    X, y = linear(30, 2, noise=1.0)
    fit = br.fit(
        X, y, br.Model(br.Linear(intercept=False), prior("all", hyperprior)), br.MAP(), standardize=False
    )
    grid = np.exp(np.linspace(-12, 8, 2001))
    weight = (
        stats.norm(scale=grid[:, None] ** -0.5)
        if prior is br.priors.Gaussian
        else stats.laplace(scale=1 / grid[:, None])
    )
    on_alpha = np.asarray(hyperprior.log_prob(grid)) + np.log(grid)

    def cost(w):
        fit_term = stats.norm.logpdf(y - X @ w, scale=grid[:, None] ** -0.5).sum(1)
        return -special.logsumexp(fit_term) - special.logsumexp(weight.logpdf(w).sum(1) + on_alpha)

    np.testing.assert_allclose(fit.weights, optimize.minimize(cost, [1.5, -1.0], tol=1e-7).x, atol=1e-5)


@given(st.floats(0.3, 20), st.floats(0.01, 20), st.floats(0.5, 1e5), st.floats(1e-3, 1e4))
def test_quadrature_agrees_with_the_gamma_closed_form(shape, rate, count, total):
    with jax.enable_x64(True):
        numeric, arrays = Quadrature(dist.Gamma(shape, rate)), (np.array([count]), np.array([total]))
        for estimate in (numeric.mode, numeric.mean):
            assert estimate(*arrays)[0] == pytest.approx((shape + count) / (rate + total), rel=1e-5)


@pytest.mark.parametrize(
    ("family", "df", "truth"),
    [
        (families.NORMAL, None, stats.norm()),
        (families.DOUBLE_EXPONENTIAL, None, stats.laplace()),
        (families.STUDENT, 2.6, stats.t(2.6)),
        (families.STUDENT, 40.0, stats.t(40.0)),
    ],
)
def test_noise_families_against_scipy(family, df, truth, rng):
    z, grid = np.array([-9.0, -1.0, 0.2, 3.0]), np.linspace(-12, 12, 48001)
    np.testing.assert_allclose(family.log_pdf(z, df), truth.logpdf(z))
    np.testing.assert_allclose(family.cdf(z, df), truth.cdf(z), atol=1e-15)
    assert family.variance(df) == pytest.approx(truth.var())
    assert stats.kstest(family.simulate(rng, (2000,), df), truth.cdf).pvalue > 0.001
    slope = (truth.logpdf(grid + 1e-6) - truth.logpdf(grid - 1e-6)) / 2e-6
    assert family.information(df) == pytest.approx(
        integrate.simpson(slope**2 * truth.pdf(grid), x=grid), rel=2e-3
    )
    spread = integrate.simpson((1 + grid * slope) ** 2 * truth.pdf(grid), x=grid)
    assert family.log_scale_information(df) == pytest.approx(spread, rel=0.03)
    for added_variance in (1e-4, 0.5, 30.0):
        shifted, kernel = z[:, None] - np.sqrt(added_variance) * grid, stats.norm.pdf(grid)
        density = integrate.simpson(truth.pdf(shifted) * kernel, x=grid)
        np.testing.assert_allclose(
            family.convolved_log_pdf(z, np.full(4, added_variance), df), np.log(density), atol=1e-4
        )
        below = integrate.simpson(truth.cdf(shifted) * kernel, x=grid)
        np.testing.assert_allclose(family.convolved_cdf(z, np.full(4, added_variance), df), below, atol=2e-4)


def test_the_model_runs_in_numpyros_own_tools():
    X, y = sine()
    model = br.Model(br.MLP(3))
    prior = Predictive(model, num_samples=5)(jax.random.key(0), X)
    assert prior["f"].shape == prior["y"].shape == (5, 60)
    assert np.isfinite(prior["y"]).all()
    mcmc = MCMC(NUTS(model, max_tree_depth=7), num_warmup=200, num_samples=100, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y)
    f = Predictive(model, mcmc.get_samples())(jax.random.key(1), X[:9])["f"]
    np.testing.assert_allclose(f.mean(0), np.sin(np.pi * X[:9, 0]), atol=0.25)


def test_the_symmetry_term_counts_only_live_and_distinct_units():
    layout = Layout(br.MLP(3), 1, 1)

    def modes(*units):
        return np.exp(log_symmetry(layout, np.append(np.transpose(units), 0.0)))

    assert modes((1, 2, 3), (2, 1, 1), (3, 0, 1)) == pytest.approx(2**3 * 6)
    assert modes((1, 2, 3), (2, 1, 1), (0, 0, 0)) == pytest.approx(2**2 * 6)
    assert modes((1, 2, 3), (-1, -2, -3), (3, 0, 1)) == pytest.approx(2**3 * 3)


def test_projecting_wide_inputs_leaves_a_linear_models_predictions_unchanged(rng):
    X, y = linear(10, 40)
    data, new = Dataset.read(X, y), rng.normal(size=(5, 40))
    plain = Scaling.standard(data)
    projected = plain.projected(data, 100)
    for rows in (X, new):
        a, b = plain.inputs(rows), projected.inputs(rows) / projected.axes_gain
        np.testing.assert_allclose(
            b @ projected.inputs(X).T / projected.axes_gain, a @ plain.inputs(X).T, atol=1e-9
        )
        np.testing.assert_allclose(np.sum(b**2, axis=1), np.sum(a**2, axis=1))
