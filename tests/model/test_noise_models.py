import numpy as np
import pytest
from problems import BACKENDS, linear, rms, sine
from scipy import stats

import bayesreg as br

GRID = np.linspace(-0.9, 0.9, 50)
each_backend = pytest.mark.parametrize("method", BACKENDS.values(), ids=BACKENDS)


@each_backend
@pytest.mark.parametrize("noise", [br.noise.Laplace(), br.noise.StudentT()], ids=["laplace", "student"])
def test_heavy_tailed_noise_resists_outliers(noise, method):
    X, y = sine(120, 0.1)
    y[::15] += 6
    prediction = br.fit(X, y, br.Model(br.MLP(4), noise=noise), method).predict(GRID)
    assert rms(prediction.mean - np.sin(np.pi * GRID)) < 0.1
    np.testing.assert_allclose(prediction.cdf(prediction.quantile(0.9)), 0.9, atol=1e-6)


@each_backend
def test_degrees_of_freedom_are_learnt(method, rng):
    x = rng.normal(size=1500)
    noise = 0.5 * rng.standard_t(4, 1500)
    fit = br.fit(x, 2 * x + noise, br.Model(br.Linear(), noise=br.noise.StudentT()), method)
    df, _, scale = stats.t.fit(noise)
    assert float(fit.to_arviz(rows=slice(5), prior=False).posterior["noise_df"].median()) == pytest.approx(
        df, rel=0.1
    )
    assert fit.scaling.y_scale[0] * fit.noise_precision**-0.5 == pytest.approx(scale, rel=0.04)


def test_laplace_noise_fits_the_median_and_the_mean_absolute_deviation(rng):
    y = rng.exponential(size=201)
    model = br.Model(br.Linear(intercept=False), noise=br.noise.Laplace())
    fit = br.fit(np.ones(201), y, model, br.Regularized(0.0), standardize=False)
    assert fit.weights[0] == pytest.approx(np.median(y), abs=2e-3)
    assert fit.noise_precision**-0.5 == pytest.approx(np.abs(y - np.median(y)).sum() / 200, rel=1e-3)


@each_backend
def test_input_dependent_noise_is_found(method, rng):
    x = rng.uniform(-1, 1, 400)
    y = np.sin(np.pi * x) + 0.1 * np.exp(1.5 * x) * rng.normal(size=400)
    model = br.Model(br.MLP(4), noise=br.noise.Heteroscedastic())
    prediction = br.fit(x, y, model, method).predict(GRID)
    assert rms(np.log(prediction.noise_std / (0.1 * np.exp(1.5 * GRID)))) < 0.15
    assert rms(prediction.mean - np.sin(np.pi * GRID)) < 0.06


@each_backend
@pytest.mark.parametrize(
    "noise", [br.noise.Gaussian(std=7.0), br.noise.Laplace(std=7.0), br.noise.StudentT(7.0, df=5)]
)
def test_a_known_deviation_is_in_the_users_units(noise, method):
    X, y = linear()
    fit = br.fit(X, 20 * y, br.Model(br.Linear(), noise=noise), method)
    np.testing.assert_allclose(fit.predict(X).noise_std, 7.0)
