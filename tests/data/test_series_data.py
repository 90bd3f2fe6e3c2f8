import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.data.lags import Lagged, Lags
from bayesreg.data.series import read_recordings
from bayesreg.timeseries import NARX

LINE = br.Model(br.Linear())


def lagged(y, u, y_lags, u_lags):
    channels, recordings = read_recordings(y, u)
    return Lagged(channels, recordings, Lags.of(channels, y_lags, u_lags))


@given(st.sets(st.integers(1, 6), min_size=1), st.sets(st.integers(0, 6), min_size=1), st.integers(0, 1000))
def test_rows_are_those_found_by_brute_force(y_lags, u_lags, seed):
    rng, y_lags, u_lags = np.random.default_rng(seed), sorted(y_lags), sorted(u_lags)
    ys, us = ([rng.normal(size=(length, 2)) for length in (60, 3, 45)] for _ in range(2))
    ys[0][rng.integers(60), 1] = us[2][rng.integers(45), 0] = np.nan
    rows = np.array(
        [
            [
                *(y[t - k, i] for i in (0, 1) for k in y_lags),
                *(u[t - k, i] for i in (0, 1) for k in u_lags),
                *y[t],
            ]
            for y, u in zip(ys, us, strict=True)
            for t in range(max(y_lags + u_lags), len(y))
        ]
    )
    data = lagged(ys, us, y_lags, u_lags).data
    np.testing.assert_array_equal(np.hstack([data.X, data.y]), rows[np.isfinite(rows).all(axis=1)])


def test_two_runs_of_50_with_lag_2_give_96_rows_and_none_spans_the_join(rng):
    runs = [rng.normal(size=50), 1000 + rng.normal(size=50)]
    fitted = NARX([1, 2], model=LINE).fit(runs)
    rows = np.hstack([fitted.regression.data.X, fitted.regression.data.y])
    assert fitted.rows == 96 and np.ptp(rows, axis=1).max() < 20


def test_lags_may_differ_by_column_and_are_named(rng):
    y = pd.Series(rng.normal(size=40), name="level")
    u = pd.DataFrame(rng.normal(size=(40, 2)), columns=["pump", "valve"])
    fitted = NARX(2, {"valve": [0], "pump": [3, 1]}, LINE).fit(y, u)
    assert fitted.regression.data.input_names == (
        "level[t-1]",
        "level[t-2]",
        "pump[t-1]",
        "pump[t-3]",
        "valve[t]",
    )
    reordered = fitted.simulate(u[["valve", "pump"]].assign(extra=1), y[:3])
    np.testing.assert_array_equal(reordered.mean, fitted.simulate(u, y[:3]).mean)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-31", periods=33, freq="ME"),
        pd.DatetimeIndex(list(pd.bdate_range("2024-03-01", periods=33))),
        pd.DatetimeIndex([pd.Timestamp(2020 + m // 12, m % 12 + 1, 15) for m in range(33)]),
        pd.date_range("2024-03-02", periods=33, freq="D", tz="Europe/Paris"),
        pd.period_range("2001Q1", periods=33, freq="Q"),
        pd.timedelta_range(0, periods=33, freq="250ms"),
        pd.Index(np.arange(1900, 2065, 5), name="year"),
        pd.Index(np.arange(33) * 0.25),
    ],
)
def test_the_index_is_carried_into_the_forecast(index, rng):
    frame = NARX([1], model=LINE).fit(pd.Series(rng.normal(size=30), index[:30])).forecast(3).to_frame()
    assert frame.index.equals(index[30:]) and frame.index.name == index.name
    assert list(frame) == ["mean", "std", "lower", "upper"]


DAYS = pd.date_range("2024-01-01", periods=31)
Y = np.sin(np.arange(30.0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NARX([0, 1]), "lag 0"),
        (lambda: NARX([1.5]), "whole number"),
        (lambda: NARX([1], horizon="all"), "horizon"),
        (lambda: NARX([1], limits=(3, 1)), "limits"),
        (lambda: NARX([1, 29]).fit(Y), "too short for its lags: it has 30 times"),
        (lambda: br.timeseries.select_lags(Y, 40), "too short"),
        (lambda: NARX([1]).fit(np.where(np.arange(30) % 2, Y, np.nan)), "gaps"),
        (lambda: NARX([1]).fit(pd.Series(Y, DAYS.delete(7))), "irregular time index.*2024-01-07.*2024-01-09"),
        (lambda: NARX([1]).fit(pd.Series(Y, DAYS[:0:-1])), "irregular"),
        (lambda: NARX([1]).fit(pd.Series(Y, np.arange(30) ** 1.1)), "irregular"),
        (lambda: NARX([1]).fit(pd.Series(Y, np.arange(30) // 2)), "irregular"),
        (lambda: NARX([1], [0]).fit(pd.Series(Y), pd.Series(Y, np.arange(1, 31))), "different indexes"),
        (lambda: NARX([1], [0]).fit(Y, Y[1:]), "lengths must match"),
        (lambda: NARX([1], [0]).fit([Y, Y], Y), "list of as many"),
        (lambda: NARX([1], [0]).fit(Y), "no u"),
        (lambda: NARX([1]).fit(Y, Y), "no lags of it"),
        (lambda: NARX([1], {"v": [0]}).fit(Y, Y), "key 'v'"),
        (lambda: NARX([1]).fit([Y, np.append(Y, np.inf)]), "recording 1: y has an infinite value"),
        (lambda: NARX([1], model=LINE, horizon=5).fit(Y, method=br.NUTS()), "Evidence, MAP or Regularized"),
    ],
)
def test_mistakes_are_named_before_anything_is_compiled(call, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert not compilations
