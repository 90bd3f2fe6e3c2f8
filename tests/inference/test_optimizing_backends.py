import jax
import numpy as np
import pytest
from problems import rms, sine

import bayesreg as br

GRID = np.linspace(-1, 1, 101)
TEXTBOOK = br.Model(br.MLP(20), br.priors.Gaussian("all", br.priors.NonInformative()))


def hagans_data(seed):
    x = np.linspace(-1, 1, 21)
    return x, np.sin(np.pi * x) + 0.25 * np.random.default_rng(seed).normal(size=21)


def test_hagans_1_20_1_example():
    fits = [br.fit(*hagans_data(seed), TEXTBOOK, seed=seed, standardize=False) for seed in range(25)]
    assert 4.8 < np.median([fit.effective_parameters for fit in fits]) < 7.5
    assert 0.006 < np.median([21 * fit.strength["all"] for fit in fits]) < 0.021
    errors = [rms(fit.predict(GRID).mean - np.sin(np.pi * GRID)) ** 2 for fit in fits]
    assert 0.006 < np.median(errors) < 0.031
    assert max(errors) < 0.1  # none collapsed


@pytest.mark.parametrize("model", [TEXTBOOK, br.Model(br.MLP(20))])
def test_a_gaussian_map_collapse_is_reported(model):
    fit = br.fit(*hagans_data(0), model, br.MAP())
    assert not fit.converged
    assert "collapsed" in fit.stop_reason
    assert "NO" in fit.summary()


def test_map_defaults_to_the_laplace_prior_which_does_not_collapse():
    fit = br.fit(*hagans_data(0), method=br.MAP())
    assert isinstance(fit.model.prior, br.priors.Laplace)
    assert fit.converged
    assert rms(fit.predict(GRID).mean - np.sin(np.pi * GRID)) < 0.25


@pytest.mark.parametrize("prior", [br.priors.Gaussian, br.priors.Laplace])
@pytest.mark.parametrize("backend", [br.Evidence, br.MAP])
@pytest.mark.parametrize(("tolerance", "drift"), [(None, 0.03), (1e-14, 1e-4)])
def test_regularized_at_the_settled_strength_keeps_the_weights(prior, backend, tolerance, drift):
    X, y = sine()
    model = br.Model(br.MLP(3), prior())
    settled = br.fit(X, y, model, backend(tolerance=tolerance))
    again = br.fit(X, y, model, br.Regularized(settled.strength, init=settled, tolerance=1e-14))
    assert settled.converged
    assert again.converged
    assert rms(again.weights - settled.weights) < drift * rms(settled.weights)
    np.testing.assert_array_equal(again.weights == 0, settled.weights == 0)


def test_l1_on_a_network_meets_its_optimality_conditions(float64):
    X, y = sine()
    strength = 3e-3
    model = br.Model(br.MLP(10), br.priors.Laplace("all"))
    fit = br.fit(X, y, model, br.Regularized(strength), standardize=False)
    slope = np.asarray(jax.grad(lambda w: ((y - fit.layout(w, X)[0]) ** 2).mean())(fit.weights))
    weights, live = fit.weights[:-1], fit.weights[:-1] != 0
    assert fit.converged
    assert 0 < live.sum() < 15
    np.testing.assert_allclose(slope[:-1][live], -strength * np.sign(weights[live]), atol=1e-2 * strength)
    assert np.all(np.abs(slope[:-1][~live]) <= strength)
    assert abs(slope[-1]) < 1e-2 * strength


def test_a_wide_network_on_noisy_data_stops_before_it_overfits(rng):
    X, new = rng.normal(size=(2, 400, 8))
    y = np.tanh(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.standard_t(5, 400) * 0.6
    truth = np.tanh(new[:, 0]) + new[:, 1] * new[:, 2] / 2
    peak, settled = (
        br.fit(X, y, br.Model(br.MLP(40)), br.Evidence(stop=stop, max_steps=150))
        for stop in ("peak", "settled")
    )
    assert peak.log_evidence >= settled.log_evidence
    assert rms(peak.predict(new).mean - truth) <= min(0.5, rms(settled.predict(new).mean - truth))


def test_restarts_predict_as_a_mixture_of_their_members():
    X, y = sine()
    fit = br.fit(X, y, br.Model(br.MLP(3)), br.Evidence(restarts=3))
    parts = [member.predict(GRID) for member in fit.members]
    whole, shares = fit.predict(GRID), np.array(fit.shares)
    assert len(parts) == 3
    np.testing.assert_allclose(whole.mean, shares @ [part.mean for part in parts])
    np.testing.assert_allclose(whole.std**2 + whole.mean**2, shares @ [p.std**2 + p.mean**2 for p in parts])
    np.testing.assert_allclose(
        np.exp(whole.log_density(GRID)), shares @ np.exp([p.log_density(GRID) for p in parts])
    )
    np.testing.assert_allclose(whole.cdf(whole.quantile(0.03)), 0.03, atol=1e-7)


def test_limits_on_steps_and_time_are_reported():
    X, y = sine()
    few = br.fit(X, y, br.Model(br.MLP(10)), br.Evidence(max_steps=2))
    rushed = br.fit(X, y, br.Model(br.MLP(10)), time_budget=1e-6)
    assert not few.converged and "max_steps" in few.stop_reason
    assert not rushed.converged and "time budget" in rushed.stop_reason


def test_summary_says_when_the_network_is_too_small():
    x = np.linspace(-1, 1, 200)
    y = np.exp(-20 * (x - 0.2) ** 2) + 0.02 * np.random.default_rng(0).normal(size=200)
    assert "too small" in br.fit(x, y, br.Model(br.MLP(2))).summary()
    assert "too small" not in br.fit(x, y, br.Model(br.MLP(20))).summary()
