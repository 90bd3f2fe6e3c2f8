"""The default's mean is that of y, however lopsided the noise; only gross outliers are set aside."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import coverage, rms

import bayesreg as br
from bayesreg.inference.committee.outliers import shares_in_mean

QUICK = br.Committee(folds=2)


def fit_quietly(X, y):
    with warnings.catch_warnings(category=br.DataWarning, action="error"):
        return br.fit(X, y, method=QUICK)


@pytest.mark.parametrize("zeros", [0.8, 0.97])
def test_a_zero_heavy_y(zeros, rng):
    X, y = rng.normal(size=(2400, 2)), (rng.random(2400) > zeros) * rng.gamma(2, 5, 2400)
    p = fit_quietly(X[:400], y[:400]).predict(X[400:])
    assert p.mean.mean() == pytest.approx(y[:400].mean(), rel=0.1)
    assert rms(p.mean - 10 * (1 - zeros)) < 0.2 * y.std()
    assert coverage(p, y[400:]) > 0.85


def test_a_log_normal_y(rng):
    x, new = rng.uniform(-1.5, 1.5, 3000), np.linspace(-1.4, 1.4, 500)
    y = np.exp(x + 1.2 * rng.normal(size=3000))
    p = fit_quietly(x, y).predict(new)
    ratio = p.mean / np.exp(new + 1.2**2 / 2)
    np.testing.assert_allclose([half.mean() for half in np.split(ratio, 2)], 1, atol=0.15)
    assert coverage(p, np.exp(new + 1.2 * rng.normal(size=500))) > 0.85


@pytest.mark.parametrize("unit", [1, 0.01])
def test_the_next_count_up_is_no_outlier(unit, rng):
    y = unit * rng.poisson(0.3, 2000)
    assert shares_in_mean(y, y, y > 1.5 * unit, np.ones(2000)).all()
    y[0] = 500 * unit
    assert np.flatnonzero(shares_in_mean(y, y, y > 1.5 * unit, np.ones(2000)) == 0).tolist() == [0]


def test_small_counts(rng):
    x, new = rng.uniform(-1, 1, 1000), np.linspace(-1, 1, 200)
    mean = fit_quietly(x, rng.negative_binomial(0.5, 0.5 / (0.5 + 0.3 * np.exp(x)))).predict(new).mean
    assert rms(mean - 0.3 * np.exp(new)) < 0.08


def test_symmetric_gross_outliers_are_set_aside_and_named_by_their_labels(rng):
    X = pd.DataFrame({"x": rng.uniform(-2, 2, 200)}, index=range(1000, 1200))
    y = np.sin(X["x"]) + 0.1 * rng.normal(size=200)
    y.iloc[[3, 40, 77, 150]] += [9, -12, 7, -8]
    with pytest.warns(br.DataWarning, match="outliers in y: rows 1003, 1040, 1077, 1150"):
        fit = br.fit(X, y, method=QUICK)
    assert fit.outliers.tolist() == [3, 40, 77, 150] and "1040" in fit.summary()
    assert rms(fit.predict(X).mean - np.sin(X["x"])) < 0.04


def test_a_frequent_second_mode_is_part_of_the_mean(rng):
    x = rng.uniform(-1, 1, 500)
    y = x + 0.2 * rng.normal(size=500) + 10 * (rng.random(500) < 0.1)
    assert np.mean(fit_quietly(x, y).predict(x).mean - y) == pytest.approx(0, abs=0.05)


def shares(y):
    residual, (low, high) = y - np.median(y), np.quantile(y, [0.1, 0.9])
    return shares_in_mean(y, residual, np.abs(residual) > 1.5 * (high - low), np.ones(len(y)))


def far_rows(y):
    return shares(y) == 0


@pytest.mark.parametrize("rows", [30, 300])
def test_drawing_in_doubtful_rows_gains_more_than_it_biases_a_skewed_mean(rows, rng):
    samples, truth = rng.lognormal(0, 1.2, (500, rows)), np.exp(1.2**2 / 2)
    errors = np.array([np.average(y, weights=shares(y)) for y in samples]) - truth
    plain = samples.mean(axis=1) - truth
    assert rms(errors) < rms(plain) and abs(np.mean(errors - plain)) < 0.3 * plain.std()


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_long_tails_are_seldom_taken_for_outliers(rows, rng):
    draws = [
        lambda: rng.lognormal(0, 1.2, rows),
        lambda: rng.exponential(1, rows),
        lambda: rng.pareto(2, rows),
    ]
    assert np.mean([far_rows(draw()).any() for draw in draws for _ in range(100)]) < 0.05


def test_gains_and_losses_among_many_zeros_are_no_outliers(rng):
    y = (rng.random(400) < 0.15) * rng.normal(3, 10, 400)
    assert (shares_in_mean(y, y, y != 0, np.ones(400)) == 1).all()


@given(st.integers(40, 2000), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_a_slipped_decimal_point_is_found(rows, sign, seed):
    y = sign * np.random.default_rng(seed).normal(50, 3, rows)
    y[7] *= 10
    assert np.flatnonzero(far_rows(y)).tolist() == [7]
