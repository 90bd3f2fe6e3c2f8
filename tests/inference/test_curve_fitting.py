"""A `Function` is a curve fit: flat by default, and the same in any units. SciPy is the reference."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import SHORT_HMC
from scipy import optimize, stats

import bayesreg as br

METHODS = {"evidence": br.Evidence(), "map": br.MAP(), "regularized": br.Regularized(), "hmc": SHORT_HMC}
each_method = pytest.mark.parametrize("name", METHODS)
DOSES, TIMES = np.repeat(0.05 * 2.2 ** np.arange(8), 2), np.linspace(0, 5, 40)


def logistic(p, X):
    return p[0] + (p[1] - p[0]) / (1 + (p[2] / X[:, 0]) ** p[3])


def hill(p, X):
    return p[0] / (1 + (X[:, 0] / p[1]) ** p[2])


def decay(p, X, xp=jnp):
    return p[0] * xp.exp(-X[:, 0] / p[1])


def assert_as_curve_fit(name, function, x, y, start, reference=None, units=1.0):
    """`reference` is the function in NumPy; `units` are those in which SciPy is given the parameters."""
    fit = br.fit(x, y, br.Model(br.Function(function, list(start))), METHODS[name])
    best, covariance = optimize.curve_fit(
        lambda x, *p: (reference or function)(np.multiply(p, units), x[:, None]) / y.std(),
        *(x, y / y.std(), np.divide(start, units)),
        **{"xtol": 1e-14, "ftol": 1e-14},
    )
    best, error, found = best * units, np.sqrt(covariance.diagonal()) * units, fit.parameters()
    exact = np.transpose(stats.t.interval(0.9, len(x) - len(best), best, error))
    tolerance = 0.6 if name == "hmc" else 1e-3
    assert np.all(np.abs(found["mean"] - best) < tolerance * error)
    assert np.all(np.abs(found[["lower", "upper"]] - exact) < 2 * tolerance * error[:, None])
    correlations = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    np.testing.assert_allclose(fit.parameter_correlations(), correlations, atol=tolerance / 3)
    if name != "hmc":
        assert fit.converged
        np.testing.assert_allclose(found["standard_error"], error, rtol=1e-3)
    return fit


@each_method
def test_a_baseline_near_zero_keeps_its_error_bar(name, rng):
    y = logistic([-0.008, 2.4, 4.5, 0.94], DOSES[:, None]) + 0.02 * rng.normal(size=16)
    fit = assert_as_curve_fit(name, logistic, DOSES, y, [0.0, 2.0, 3.0, 1.0])
    assert "flat prior" in fit.summary() and "5%" in fit.summary()


@each_method
@pytest.mark.parametrize(("size", "second"), [(3e-12, 1.0), (1.6e-19, 1e-9), (5e22, 3e7)])
def test_si_units(name, size, second, rng):
    y, units = size * (np.exp(-TIMES / 1.4) + rng.normal(size=40) / 60), np.array([size, second])
    assert_as_curve_fit(name, decay, TIMES * second, y, units / 3, lambda p, X: decay(p, X, np), units)


@given(st.integers(-25, 25), st.integers(-15, 15))
def test_the_fit_does_not_depend_on_the_units(y_power, x_power):
    y, units = (
        np.exp(-TIMES / 1.4) + np.random.default_rng(0).normal(size=40) / 60,
        10.0 ** np.array([y_power, x_power]),
    )
    plain = br.fit(TIMES, y, br.Model(br.Function(decay, [0.5, 1.0])))
    scaled = br.fit(TIMES * units[1], y * units[0], br.Model(br.Function(decay, list(units * [0.5, 1]))))
    np.testing.assert_allclose(scaled.parameters() / units[:, None], plain.parameters(), rtol=1e-6)
    assert scaled.log_evidence + 40 * np.log(units[0]) == pytest.approx(plain.log_evidence, abs=1e-4)


@pytest.mark.parametrize("noise", [br.noise.Heteroscedastic(), br.noise.StudentT(), br.noise.Laplace()])
def test_other_noise_does_not_depend_on_the_units_either(noise, rng, tmp_path):
    y, units = np.exp(-TIMES / 1.4) * (1 + rng.normal(size=40) / 20), np.array([3e-12, 1e6])
    plain = br.fit(TIMES, y, br.Model(br.Function(decay, [0.5, 1.0]), noise=noise))
    model = br.Model(br.Function(decay, list(units * [0.5, 1])), noise=noise)
    br.fit(TIMES * units[1], y * units[0], model).save(tmp_path / "fit")
    scaled = br.load(tmp_path / "fit", decay)
    np.testing.assert_allclose(scaled.parameters() / units[:, None], plain.parameters(), rtol=1e-3)
    np.testing.assert_allclose(scaled.predict(TIMES * 1e6).std / 3e-12, plain.predict(TIMES).std, rtol=1e-3)


@each_method
def test_a_dose_of_zero(name, rng):
    x = np.append([0, 0], DOSES)
    y = hill([100, 1.5, 0.6], x[:, None]) + rng.normal(size=18)
    fit = assert_as_curve_fit(name, hill, x, y, [90.0, 1.0, 1.0])
    assert fit.predict([0.0]).function_std[0] == pytest.approx(fit.parameters()["std"].iloc[0], rel=1e-4)


def test_intervals_cover_over_repeats(rng):
    truth, model = np.array([-0.008, 2.4, 4.5, 0.94]), br.Model(br.Function(logistic, [0.0, 2.0, 3.0, 1.0]))
    clean = logistic(truth, DOSES[:, None])
    found = [br.fit(DOSES, clean + 0.02 * rng.normal(size=16), model).parameters() for _ in range(200)]
    covered = np.mean([(table["lower"] < truth) & (truth < table["upper"]) for table in found], axis=0)
    np.testing.assert_allclose(covered, 0.9, atol=0.05)


def test_what_the_data_cannot_determine_is_said(rng):
    y = 2 * TIMES + rng.normal(size=40)
    product = br.Model(br.Function(lambda p, X: p[0] * p[1] * X[:, 0], [1.0, 1.0]))
    assert "do not determine every parameter" in br.fit(TIMES, y, product).summary()
    with pytest.raises(ValueError, match="2 values of y cannot determine 2 parameters and the noise"):
        br.fit(TIMES[:2], y[:2], br.Model(br.Function(decay, [1.0, 1.0])))
    with pytest.raises(ValueError, match="that row of X alone"):
        br.fit(TIMES, y, br.Model(br.Function(lambda p, X: p * (X[:, 0] - X.mean()), 1.0)))
    with pytest.raises(ValueError, match="flat prior"):
        br.Model(br.MLP(), br.priors.Flat())
