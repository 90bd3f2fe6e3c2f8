"""Columns and labels that are not what they seem."""

import runpy
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import coverage, linear, rms

import bayesreg as br
from bayesreg.data.rounding import is_constant

LINE = br.Model(br.Linear())
FITS = {"default": (None, br.Committee(folds=1)), "network": (br.Model(), None), "linear": (LINE, None)}
each_fit = pytest.mark.parametrize("name", FITS)


def fit_quietly(X, y):
    with warnings.catch_warnings(category=br.DataWarning, action="error"):
        return br.fit(X, y, LINE)


@each_fit
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_sentinel_is_named_and_the_column_is_kept(name, as_frame, rng, tmp_path):
    X, new = rng.uniform(-2, 2, (2, 200, 2))
    y = X @ [1, 0.5] + 0.1 * rng.normal(size=200)
    X[17, 0] = -9999
    given = pd.DataFrame(X, range(100, 300), ["a", "b"]) if as_frame else X
    with pytest.warns(
        br.DataWarning, match="'a' has -9999 at row 117" if as_frame else "'x0' has -9999 at row 17"
    ):
        fit = br.fit(given, y, *FITS[name])
    p = fit.predict(new)
    assert rms(p.mean - new @ [1, 0.5]) < 0.04 and np.median(p.std) == pytest.approx(0.1, rel=0.25)
    fit.to_numpy(tmp_path / "fit.py", exact=True)
    fit.save(tmp_path / "fit")
    for predict in (runpy.run_path(tmp_path / "fit.py")["predict"], br.load(tmp_path / "fit").predict):
        np.testing.assert_allclose(predict(X).mean, fit.predict(given).mean, atol=1e-9)


def test_values_near_a_far_one_are_predicted_alike(rng):
    x, y = np.append(rng.uniform(0, 200, 25), 12524), rng.normal(size=26)
    with pytest.warns(br.DataWarning, match="12524 at row 25"):
        assert np.ptp(br.fit(x, y, LINE).predict([11000, 12524, 12525]).mean) == 0


def test_real_far_values_and_long_tails_stay(rng):
    x = np.append(np.linspace(1, 10, 30), 5000)
    assert fit_quietly(x, 2 * x + rng.normal(size=31)).predict([2500]).mean[0] == pytest.approx(
        5000, rel=1e-3
    )
    fit_quietly(rng.lognormal(0, 2, (300, 20)), rng.normal(size=300))


@each_fit
@pytest.mark.parametrize("size", [1.0, 1e3, 1e7])
def test_a_column_that_is_constant_but_for_rounding_has_no_effect(name, size, rng):
    a, x = size * rng.normal(size=60), rng.normal(size=60)
    fit = br.fit(np.column_stack([x, (a + 0.3) - a]), x + 0.1 * rng.normal(size=60), *FITS[name])
    p = fit.predict([[0.5, 0.3], [0.5, 0.31]])
    assert p.mean[0] == p.mean[1] == pytest.approx(0.5, abs=0.1) and p.extrapolating.tolist() == [False, True]


@given(st.floats(0.01, 100), st.integers(0, 5), st.integers(0, 99))
def test_rounding_is_told_from_small_real_variation(value, power, seed):
    rng = np.random.default_rng(seed)
    a, noise = 10.0**power * rng.normal(size=50), rng.normal(size=50)
    rounded = [(a + value) - a, (a / 1e3 + value) - a / 1e3 - value]
    real = [
        value * 1e-19 * noise,
        value * (1 + 1e-9 * noise),
        1.7e18 + 1e3 * np.arange(50),
        1e6 + (noise > 0) / 4,
    ]
    assert is_constant(np.transpose(rounded)).all() and not is_constant(np.transpose(real)).any()


@each_fit
@pytest.mark.parametrize("column", ["id", "k"])
def test_row_numbers_of_a_sorted_table_are_left_out(name, column):
    X, y = linear(500, 2, noise=1.0)
    table, order = pd.DataFrame(X, columns=["a", "b"]), np.argsort(y[:100])
    with pytest.warns(br.DataWarning, match=f"'{column}' was left out: it looks like row numbers"):
        fit = br.fit(table.iloc[order].assign(**{column: range(1, 101)}), y[order], *FITS[name])
    assert coverage(fit.predict(table[100:].assign(**{column: range(101, 501)})), y[100:]) > 0.83


def test_a_real_time_or_position_stays(rng):
    count, other = np.arange(1, 101), rng.normal(size=100)
    for name, y in [
        ("id", 0.1 * count + other),
        ("k", count**1.5 + 0.2 * other),
        ("day", np.cumsum(rng.exponential(size=100))),
    ]:
        assert name in fit_quietly(pd.DataFrame({name: count, "other": other}), y).data.input_names
    fit_quietly(count, np.sort(other))


def test_the_same_labels_in_another_order_are_refused():
    X, y = linear()
    X, y = pd.DataFrame(X), pd.Series(y)
    fit, shuffled, ones = br.fit(X, y, LINE), y.sort_values(), y.sort_values() * 0 + 1
    for call in (
        lambda: br.fit(X, shuffled),
        lambda: br.fit(X[5:], shuffled[5:]),
        lambda: br.fit(X, y, sample_weight=ones),
        lambda: br.fit(X.to_numpy(), y, groups=shuffled > 0),
        lambda: br.compare({"a": fit}, test=(X, shuffled)),
        lambda: br.assess.generalization(fit, validation=(X, shuffled)),
        lambda: fit.predict(X).log_density(shuffled),
        lambda: br.BayesianRegressor().fit(X, y, sample_weight=ones),
        lambda: br.smoothers.KernelSmoother().fit(X, shuffled),
    ):
        with pytest.raises(ValueError, match="same row labels in a different order"):
            call()
    assert len(br.fit(X[:-1], y[1:], LINE).data.X) == 39  # other labels are paired by position, as for a lag
