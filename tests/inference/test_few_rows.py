"""Intervals that hold with a handful of rows, and a MAP fit that does not fit the noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import SHORT_HMC, coverage, linear, rms
from scipy import integrate, stats

import bayesreg as br
from bayesreg.model.families import DOUBLE_EXPONENTIAL, STUDENT
from bayesreg.posterior.components import NoisyComponents

LINE = br.Model(br.Linear())


@given(st.integers(4, 30), st.integers(0, 99))
def test_least_squares_gives_students_prediction_interval(rows, seed):
    X, y = linear(rows + 5, 2, seed=seed)
    design = np.column_stack([X, np.ones(len(X))])
    solution, (squares,), *_ = np.linalg.lstsq(design[:rows], y[:rows])
    leverage = np.sum((design @ np.linalg.pinv(design[:rows])) ** 2, axis=1)
    exact = stats.t(rows - 3, design @ solution, np.sqrt(squares / (rows - 3) * (1 + leverage)))
    for method in (br.Evidence(), br.MAP(), br.Regularized()):
        p = br.fit(X[:rows], y[:rows], br.Model(br.Linear(), br.priors.Flat()), method).predict(X)
        np.testing.assert_allclose(p.interval(0.9), exact.interval(0.9), rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose([p.log_density(y), p.cdf(y)], [exact.logpdf(y), exact.cdf(y)], atol=1e-5)
        assert np.allclose(p.std, exact.std(), rtol=1e-5) if rows > 5 else np.isfinite(p.std).all()


def test_a_gamma_hyperprior_adds_its_degrees_of_freedom():
    X, y = linear(6, 1)
    noise = br.noise.Gaussian(hyperprior=br.priors.Gamma(3.0, 0.2))
    fit = br.fit(X, y, br.Model(br.Linear(), br.priors.Flat(), noise), standardize=False)
    squares = np.sum((y - np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])) ** 2)
    exact = stats.gamma(3 + 2, scale=1 / (0.2 + squares / 2))
    assert (
        stats.kstest(fit.to_arviz(prior=False).posterior["noise_precision"].values.ravel(), exact.cdf).pvalue
        > 0.01
    )


@pytest.mark.parametrize(("family", "df"), [(STUDENT, 5.0), (DOUBLE_EXPONENTIAL, None)])
@pytest.mark.parametrize("level_df", [3.0, 20.0])
def test_other_noise_is_integrated_over_its_level_too(family, df, level_df):
    one, y = np.ones((1, 1, 1)), np.array([[2.5]])

    def part(factor, level_df=None):
        return NoisyComponents(np.ones(1), 0 * one, 0.3 * factor**2 * one, family, factor * one, df, level_df)

    def integrand(chi):
        return part(np.sqrt(level_df / chi)).cdf(y).item() * stats.chi2.pdf(chi, level_df)

    assert part(1, level_df).cdf(y).item() == pytest.approx(integrate.quad(integrand, 0, 200)[0], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "method", "repeats"),
    [(None, None, 60), (LINE, br.MAP(), 60), (None, br.Evidence(), 25), (LINE, SHORT_HMC, 25)],
    ids=["default", "map", "network", "hmc"],
)
def test_nine_rows_of_eight_inputs(model, method, repeats):
    covered, narrowest = [], []
    for seed in range(repeats):
        X, y = linear(109, 8, noise=1.0, seed=seed)
        p = br.fit(X[:9], y[:9], model, method).predict(X[9:])
        covered.append(coverage(p, y[9:]))
        narrowest.append(p.noise_std.min())
    assert 0.83 < np.mean(covered) < 0.98 and min(narrowest) > 0.01


@pytest.mark.parametrize("model", [None, br.Model()], ids=["laplace", "gaussian"])
def test_map_does_not_fit_the_noise_of_many_weak_inputs(model, rng):
    X = rng.normal(size=(2200, 18))
    y = np.tanh(X[:, :3].sum(axis=1)) + 0.1 * X[:, 3:].sum(axis=1) + 0.5 * rng.normal(size=2200)
    fit = br.fit(X[:200], y[:200], model, br.MAP())
    p, evidence = fit.predict(X[200:]), br.fit(X[:200], y[:200], method=br.Evidence()).predict(X[200:])
    assert rms(p.mean - y[200:]) < 1.15 * rms(evidence.mean - y[200:])
    assert coverage(p, y[200:]) > 0.85
    assert "overfits" in fit.stop_reason and "more units" not in fit.summary()


def test_a_network_that_has_fitted_the_noise_is_not_called_too_small(rng):
    X, y = rng.normal(size=(100, 5)), rng.normal(size=100)
    fit = br.fit(X, y, br.Model(br.MLP(6)), br.Regularized(1e-5))
    assert fit.effective_parameters > 0.85 * 43 and "too small" not in fit.summary()
