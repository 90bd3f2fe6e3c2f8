"""Crossing between modes, the exact evidence, and the check of the hyperprior."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from problems import linear, sine
from scipy import special, stats

import bayesreg as br


def squared_slope(x, y=None):
    root = numpyro.sample("root", dist.Normal(0.5, 1.5))
    numpyro.sample("y", dist.Normal(numpyro.deterministic("f", root**2 * x), 0.2), obs=y)


def test_tempering_gives_separate_modes_their_right_masses():
    x = np.linspace(-1, 1, 200)
    fit = br.fit(x, x, squared_slope, br.HMC(temperatures=6, draws=3000))
    root = np.linspace(-2, 2, 8001)
    mass = special.softmax(stats.norm.logpdf(root, 0.5, 1.5) - (root**2 - 1) ** 2 * (x @ x) / 0.08)
    by_chain = np.mean(fit.draws().variables["root"] > 0, axis=1)
    assert fit.converged and "Tempering reaches" in fit.summary()
    np.testing.assert_allclose(by_chain, mass[root > 0].sum(), atol=0.1)


def test_the_exact_evidence_of_a_linear_model_is_its_laplace_value():
    X, y = linear(30)
    fit = br.fit(X, 1000 * y, br.Model(br.Linear()), br.Evidence())
    exact = br.assess.exact_evidence(fit, tolerance=0.1)
    assert exact.converged and exact.standard_error <= 0.1
    assert exact.laplace == fit.log_evidence
    assert abs(exact.log_evidence - fit.log_evidence) < 4 * exact.standard_error


@pytest.mark.parametrize("noise", [br.noise.Gaussian(), br.noise.StudentT()])
def test_the_exact_evidence_of_one_unit_equals_quadrature_over_both_its_modes(noise, rng):
    x = rng.uniform(-2, 2, 40)
    y = np.tanh(1.5 * x + 0.5) + 0.2 * rng.normal(size=40)
    fit = br.fit(x, y, br.Model(br.MLP(1, intercept=False), noise=noise), br.Evidence(), standardize=False)
    grids = np.ix_(np.linspace(0, 5, 90), np.linspace(-1, 3, 90), np.linspace(0.5, 2, 90))
    shape = stats.norm() if fit.posterior.df is None else stats.t(fit.posterior.df.item())
    log_mass = sum(
        stats.norm.logpdf(grid, 0, alpha**-0.5) + np.log(np.ptp(grid) / 89)
        for grid, alpha in zip(grids, fit.weight_precision.values(), strict=True)
    )
    for at, target in zip(x, y, strict=True):
        residual = target - grids[2] * np.tanh(grids[0] * at + grids[1])
        log_mass = (
            log_mass + shape.logpdf(residual * fit.noise_precision**0.5) + np.log(fit.noise_precision) / 2
        )
    truth = special.logsumexp(log_mass) + np.log(2)
    exact = br.assess.exact_evidence(fit, tolerance=0.06)
    assert abs(exact.log_evidence - truth) < 4 * exact.standard_error
    assert abs(exact.laplace - truth) < 0.35  # half of what the symmetry term adds


def test_the_exact_evidence_takes_input_dependent_noise_and_functions(rng):
    x = np.linspace(0, 3, 80)
    y = 3 * np.exp(-x) + 0.1 * np.exp(x / 3) * rng.normal(size=80)
    decay = br.Function(lambda p, X: p[0] * jnp.exp(-p[1] * X[:, 0]), [2.0, 1.0])
    fit = br.fit(x, y, br.Model(decay, br.priors.Gaussian(), br.noise.Heteroscedastic(network=br.Linear())))
    exact = br.assess.exact_evidence(fit)
    assert abs(exact.log_evidence - exact.laplace) < 0.5 + 4 * exact.standard_error


def test_the_hyperprior_matters_only_where_it_outweighs_the_data():
    X, y = linear(200)
    vague = br.assess.hyperprior_sensitivity(br.fit(X, y, br.Model(br.Linear())))
    assert list(vague.index) == ["same, another seed", "smaller weights", "larger weights", "vaguer"]
    assert not vague["matters"].any() and vague["mean_distance"].max() < 0.01
    for hyperprior in (1e3, dist.LogNormal(7.0, 0.02)):
        firm = br.fit(X, y, br.Model(br.Linear(), br.priors.Gaussian(hyperprior=hyperprior)))
        assert br.assess.hyperprior_sensitivity(firm)["matters"].tolist() == [False, True, True]


def test_the_sensitivity_of_a_sampled_fit_is_judged_beside_its_own_scatter():
    X, y = sine(40)
    fit = br.fit(X, y, br.Model(br.MLP(4)), br.HMC())
    table = br.assess.hyperprior_sensitivity(fit, X[:9], alternatives={"flat": 1e4})
    assert table["matters"].tolist() == [False, True]
    assert 0 < table["mean_distance"].iloc[0] < 0.2


def test_fits_that_cannot_be_checked_are_refused():
    fit = br.fit(*linear(), br.Model(br.Linear()), br.Regularized())
    with pytest.raises(ValueError, match="Evidence"):
        br.assess.exact_evidence(fit)
    with pytest.raises(ValueError, match="hyperprior"):
        br.assess.hyperprior_sensitivity(fit)
