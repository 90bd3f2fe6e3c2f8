"""The reproducible results of Goutte (1997) on series. `benchmarks/thesis_series.py` has the longer runs."""

import numpy as np
import pytest

import bayesreg as br
from bayesreg.timeseries import NARX, average_relative_variance, select_lags

LINE, LEAST_SQUARES = br.Model(br.Linear()), br.Regularized(0)


def test_the_linear_model_of_the_sunspots():
    spots = br.datasets.sunspots().loc[:1979]
    mean = NARX(12, model=LINE).fit(spots.loc[:1920], method=LEAST_SQUARES).predict(spots).to_frame()["mean"]
    periods = [slice(1712, 1920), slice(1921, 1955), slice(1956, 1979)]
    scores = [average_relative_variance(spots.loc[at], mean.loc[at], spots.loc[1712:]) for at in periods]
    own = [average_relative_variance(spots.loc[at], mean.loc[at]) for at in periods]
    np.testing.assert_allclose(scores, [0.1306, 0.1283, 0.3642], atol=5e-5)
    np.testing.assert_allclose(np.divide(own, scores), [1.277, 0.903, 0.496], atol=5e-4)


@pytest.mark.parametrize(
    ("variance", "lags", "training", "test"),
    [
        (0, 7, 0.375, 0.381),
        (0, [1, 3, 4, 5, 6], 0.377, 0.381),
        (0, 2, 0.455, 0.457),
        (0.1, 7, 0.499, 0.389),
        (0.1, [1, 3, 4], 0.522, 0.409),
        (0.1, 2, 0.563, 0.459),
    ],
)
def test_linear_errors_on_the_henon_map(variance, lags, training, test):
    clean, errors = br.datasets.henon(10_000, seed=999), []
    for seed in range(30):
        y = br.datasets.henon(500, variance**0.5, seed)
        fitted = NARX(lags, model=LINE).fit(y, method=LEAST_SQUARES)
        errors.append([np.nanmean((fitted.predict(x, paths=2).mean - x) ** 2) for x in (y, clean)])
    np.testing.assert_allclose(np.mean(errors, axis=0), [training, test], atol=0.015)


def test_the_delta_test_of_the_clean_henon_map():
    found = select_lags(br.datasets.henon(500), 5, search="delta")
    np.testing.assert_allclose(found.table["dependability"], [0.84, 0.16, 0, 0, 0], atol=0.03)
    assert found.lags == [1, 2]


def test_the_linear_coefficients_of_the_stepped_system():
    found = []
    for seed in range(300):
        fit = NARX(2, 1, LINE).fit(
            *br.datasets.stepped_system(202, 0.5, seed), LEAST_SQUARES, standardize=False
        )
        found.append(fit.regression.weights)
    np.testing.assert_allclose(np.mean(found, axis=0), [0.062, 0.311, 0.444, -0.117, 0.001], atol=0.015)
    np.testing.assert_allclose(np.std(found, axis=0), [0.060, 0.079, 0.075, 0.079, 0.051], atol=0.012)
