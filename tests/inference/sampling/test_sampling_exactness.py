"""Every shortcut of the sampler leaves the posterior as it is."""

import arviz_stats
import calibration
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_same_posterior, assert_within_monte_carlo_error, linear, sine
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.sampling.collapsed import CollapsedTarget
from bayesreg.model.families import DOUBLE_EXPONENTIAL, STUDENT


@pytest.mark.parametrize("noise", calibration.NOISES)
@pytest.mark.parametrize("prior", calibration.PRIORS)
def test_simulation_based_calibration(prior, noise):
    assert calibration.p_values(prior, noise, 50).min() > 1e-4


@pytest.mark.parametrize("likelihood", ["ZeroInflated", "Censored"])
def test_simulation_based_calibration_of_our_own_distributions(likelihood):
    assert calibration.p_values("Gaussian", likelihood, 50).min() > 1e-4


@pytest.mark.parametrize(
    "model",
    [
        br.Model(br.MLP(34)),
        br.Model(
            br.MLP((3, 3)),
            br.priors.Laplace("input", br.priors.Gamma(8.0, 8.0)),
            br.noise.Heteroscedastic(br.noise.StudentT(), br.Linear()),
        ),
    ],
)
def test_collapsed_and_plain_sampling_of_a_network_agree(model):
    X, y = sine(30, 0.3)
    fits = [br.fit(X, y, model, br.HMC(draws=1500, collapse=collapse)) for collapse in (True, False)]
    assert_same_posterior(*(fit.function_draws(np.linspace(-1, 1, 5)) for fit in fits))
    for name in ("weight_precision", "noise_precision"):
        assert_same_posterior(*(np.log(fit.draws().variables[name]) for fit in fits), within=0.4)


@pytest.mark.parametrize("temperatures", [1, 3])
@pytest.mark.parametrize("noise", ["Laplace", "StudentT"])
def test_heavy_tailed_noise_with_row_weights_equals_quadrature(noise, temperatures):
    X, y = linear(12, 1, noise=0.5)
    y[0] += 6
    counts = np.tile([0.5, 0.0, 2.5], 4)
    parts = br.Linear(intercept=False), br.priors.Gaussian("all", 0.25)
    model = br.Model(*parts, getattr(br.noise, noise)(hyperprior=br.priors.Gamma(2.0, 1.0)))
    method = br.HMC(draws=2000, temperatures=temperatures)
    sites = br.fit(X, y, model, method, sample_weight=counts, standardize=False).draws().variables
    w, log_beta, log_excess = np.ix_(np.linspace(-1, 4, 150), np.linspace(-5, 4, 70), np.linspace(-5, 6, 50))
    shape = stats.laplace() if noise == "Laplace" else stats.t(2.5 + np.exp(log_excess))
    log_mass = -(w**2) / 8 + 2 * log_beta - np.exp(log_beta) + 2 * log_excess - 0.1 * np.exp(log_excess)
    for x, target, count in zip(X[:, 0], y, counts, strict=True):
        log_mass = log_mass + count * (shape.logpdf((target - w * x) * np.exp(log_beta / 2)) + log_beta / 2)
    grids, draws = [w, log_beta], [sites["weights"], np.log(sites["noise_precision"])]
    if noise == "StudentT":
        grids, draws = [*grids, log_excess], [*draws, np.log(sites["noise_excess_df"])]
    first, second = (np.array([np.sum(special.softmax(log_mass) * g**k) for g in grids]) for k in (1, 2))
    assert_within_monte_carlo_error(np.concatenate(draws, axis=-1), first, np.sqrt(second - first**2))


@given(st.floats(1e-6, 30), st.floats(0.05, 4), st.sampled_from([DOUBLE_EXPONENTIAL, STUDENT]))
def test_multipliers_average_to_the_slope_of_the_log_density(z, count, family):
    with jax.enable_x64(True):
        u = np.asarray(family.multiplier(jax.random.key(0), np.full(20_000, z), count, 4.0))
    assert (u >= 0).all()
    if family is STUDENT:
        exact = stats.gamma(count * 2.5, scale=2 / (4 + z**2))
    else:
        exact = stats.invgauss(1 / (count * z), scale=count**2)
    assert stats.kstest(u, exact.cdf).pvalue > 1e-4


def test_a_poor_guiding_density_does_not_change_the_posterior(monkeypatch):
    """Single precision is far too accurate to show a missing correction, so the guide is bent on purpose."""
    X, y = sine(31, 0.3)
    model, method, exact_potential = (
        br.Model(br.MLP(12)),
        br.HMC(draws=1500),
        CollapsedTarget.potential,
    )

    def bent(self, inputs, given, position):
        tilt = (inputs.X.dtype == np.float32) * 2 * position[self.slices["noise_precision"]][0]
        return exact_potential(self, inputs, given, position) + tilt

    plain = br.fit(X, y, model, br.HMC(draws=1500, collapse=False))
    monkeypatch.setattr(CollapsedTarget, "potential", bent)
    monkeypatch.setattr("bayesreg.inference.sampling.sampler._MOST_ROUNDING", np.inf)
    guided = br.fit(X, y, model, method)
    assert_same_posterior(
        *(np.log(fit.draws().variables["noise_precision"]) for fit in (guided, plain)), within=0.3
    )


def test_nearly_noiseless_data_are_sampled_in_double_precision(rng):
    x = rng.uniform(-2, 2, 200)
    fit = br.fit(
        x, np.tanh(2 * x + 0.5) + 1e-7 * rng.normal(size=200), br.Model(br.MLP(1)), br.NUTS(draws=300)
    )
    assert "double precision" in fit.diagnostics.interventions[0]
    assert fit.converged
    np.testing.assert_allclose(fit.predict([0.0]).noise_std, 1e-7, rtol=0.2)


def test_moves_of_the_scales_speed_up_an_irrelevant_inputs_alpha(rng, monkeypatch):
    X = rng.normal(size=(60, 3))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=60)
    model = br.Model(br.MLP(30), br.priors.Gaussian("input"))

    def log_alpha():
        return np.log(br.fit(X, y, model, br.HMC(draws=1500)).draws().variables["weight_precision"][..., 1:3])

    moved = log_alpha()
    monkeypatch.setattr("bayesreg.inference.sampling.starts._scales", lambda *_: None)
    unmoved = log_alpha()
    assert_same_posterior(moved, unmoved, within=0.3)
    assert arviz_stats.ess(moved[..., 0]) > 1.5 * arviz_stats.ess(unmoved[..., 0])
