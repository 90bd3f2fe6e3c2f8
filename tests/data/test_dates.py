"""Dates and times as inputs, and as the times of a series."""

import runpy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import rms

import bayesreg as br
from bayesreg.data.dates import times_in

LINE = br.Model(br.Linear())
DAYS = pd.Series(pd.date_range("2021-01-04", periods=1000), name="day")
SPELLINGS = ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%d-%b-%y"]
SPELLINGS += ["%A, %B %d, %Y", "%d%b%Y"]


def sales(days):
    years = (days - DAYS[0]).dt.days / 365.25
    return 2 * years + 3 * np.sin(2 * np.pi * days.dt.day_of_year / 365.25) + 4.0 * (days.dt.day_of_week == 5)


@pytest.fixture(scope="module")
def fit():
    return br.fit(
        DAYS[:800].to_frame(), sales(DAYS[:800]) + np.random.default_rng(0).normal(0, 0.2, 800), LINE
    )


def test_a_trend_a_season_and_a_weekday_carry_into_the_future(fit, tmp_path):
    ahead = DAYS[800:].to_frame()
    assert rms(fit.predict(ahead).mean - sales(ahead["day"])) < 0.06
    fit.save(tmp_path / "fit")
    fit.to_numpy(tmp_path / "fit.py")
    for predict in (br.load(tmp_path / "fit").predict, runpy.run_path(tmp_path / "fit.py")["predict"]):
        for new in (ahead, ahead.astype(str), ahead.to_numpy()):
            np.testing.assert_allclose(predict(new).mean, fit.predict(ahead).mean, atol=1e-9)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_inputs(spelling, fit):
    text = DAYS[:800].dt.strftime(spelling).to_frame()
    np.testing.assert_array_equal(br.fit(text, fit.data.y[:, 0], LINE).data.X, fit.data.X)


def test_every_type_gives_the_same_inputs(fit, tmp_path):
    days = DAYS[:800].to_frame()
    days.assign(y=1.5).to_excel(tmp_path / "days.xlsx", index=False)
    for X in (
        pl.from_pandas(days).cast(pl.Date),
        pa.table(days),
        days["day"].dt.date.to_frame(),
        days["day"].dt.to_period("D").to_frame(),
        days["day"].dt.tz_localize("Europe/Paris").to_frame(),
        br.read(tmp_path / "days.xlsx", ["day"]).reset_index(drop=True),
    ):
        np.testing.assert_array_equal(br.fit(X, fit.data.y[:, 0], LINE).data.X, fit.data.X)


@given(
    st.lists(st.datetimes(pd.Timestamp("1960"), pd.Timestamp("2049")), max_size=9),
    st.sampled_from(SPELLINGS),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_times_are_read_back(times, date, clock):
    times = pd.Series([*times, pd.Timestamp("2024-01-31")]).dt.floor("s")
    assert times_in("t", times.dt.strftime(date + clock)).values.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2024-01-30", "banana", "2024-02-01"], "'banana' at row 1, column 'day' is not a date"),
        (["2024-01-30", "2024-02-30", "2024-02-01"], "'2024-02-30' at row 1"),
        (["01/01/2024", "01/02/2024", "01/03/2024"], "'01/02/2024' at row 1.* day or the month first"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' at row 2.* read day-first"),
        (["31.12.48", "31.12.49", "31.12.50"], "'31.12.49' .* either century"),
        (["24-01-29", "24-01-30", "24-01-31"], "year first or last"),
    ],
)
def test_doubtful_dates_are_named(cells, message):
    with pytest.raises(ValueError, match=message):
        br.fit(pd.DataFrame({"day": cells}), [1, 2, 3], LINE)


def test_new_dates_follow_the_trainings_order_and_must_be_dates(fit):
    for spelling, meant in (("%d/%m/%Y", "2022-02-01"), ("%m/%d/%Y", "2022-01-02")):
        other = br.fit(DAYS[:800].dt.strftime(spelling).to_frame(), fit.data.y[:, 0], LINE)
        assert other.predict([["01/02/2022"]]).mean == pytest.approx(fit.predict([[meant]]).mean)
    for cell in ("banana", 5.0):
        with pytest.raises(ValueError, match="is not a date"):
            fit.predict(pd.DataFrame({"day": [cell]}))


@pytest.mark.parametrize(
    "levels", [["1:10", "1:20", "1:100"], ["2011-12", "2012-13", "2010-11"], ["May", "June", "July"]]
)
def test_categories_that_resemble_times_stay_categories(levels):
    assert br.fit(pd.DataFrame({"x": levels * 4}), np.arange(12), LINE).data.X.shape[1] == 3


def test_only_the_cycles_that_the_data_span_and_resolve():
    def cycles(frequency, periods):
        X = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=periods, freq=frequency)})
        names = " ".join(br.fit(X, np.arange(periods) % 5, LINE).data.input_names)
        return [cycle for cycle in ("year", "week", "day") if cycle in names]

    assert (cycles("MS", 60), cycles("YS", 30), cycles("W", 120)) == (["year"], [], ["year"])
    assert (cycles("h", 100), cycles("h", 500), cycles("min", 300)) == (["day"], ["week", "day"], [])


def test_a_law_gets_elapsed_days_alone_and_in_any_zone():
    times = pd.date_range("2024-05-01", periods=100, freq="6h", tz="Asia/Tokyo")
    model = br.Model(br.Function(lambda p, X: p[0] * X[:, 0] + p[1] * X[:, 1], [1.0, 1.0]))
    X = pd.DataFrame({"t": times, "x": np.arange(100.0) % 7})
    fit = br.fit(X, 3 * np.arange(100) / 4 + 2 * X["x"], model, br.Regularized())
    np.testing.assert_allclose(fit.weights, [3, 2])
    np.testing.assert_allclose(fit.predict(X.assign(t=times.tz_convert("UTC"))).mean, fit.predict(X).mean)


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("Jul-67", "1967-07-01"),
        ("07/1967", "1967-07-01"),
        ("20110420T083000", "2011-04-20 08:30"),
        ("2011-04-20 08:30 CST", "2011-04-20 08:30"),
        ("1:30 PM", "1970-01-01 13:30"),
    ],
)
def test_other_spellings(cell, meant):
    assert times_in("t", pd.Series([cell])).values[0] == pd.Timestamp(meant)


@pytest.mark.parametrize("offset", ["", "-04:00"])
def test_times_with_and_without_offsets_agree(offset, tmp_path):
    hours = pd.date_range("2024-06-01", periods=120, freq="h")
    fit = br.fit(pd.DataFrame({"t": hours.astype(str) + offset}), np.sin(np.pi * hours.hour / 12), LINE)
    fit.to_numpy(tmp_path / "fit.py", exact=True)
    same = [
        "2024-06-03 06:00",
        "2024-06-03T06:00-04:00",
        pd.Timestamp("2024-06-03 06:00", tz="America/New_York"),
    ]
    for predict in (fit.predict, runpy.run_path(tmp_path / "fit.py")["predict"]):
        for cell in same + ["2024-06-03T10:00Z"] * bool(offset):
            assert predict(pd.DataFrame({"t": [cell]})).mean == pytest.approx(1, abs=0.01)


def test_a_plot_over_years_names_the_weekday_that_it_holds_and_moves_the_points_there(fit):
    (axes,) = br.plots.bands(fit).axes
    (days, curve), (at, points) = (line.get_data() for line in axes.lines)
    assert axes.get_xlabel() == f"day, on {pd.Timestamp(days[0]).day_name()}s"
    assert rms(np.interp(at.astype(float), days.astype(float), curve) - points) < 0.3


def test_a_time_of_day_goes_round_and_a_duration_does_not():
    def inputs(hours):
        return br.fit(pd.DataFrame({"t": [f"{at}:00" for at in hours]}), np.sin(hours), LINE).data.input_names

    assert (inputs(range(24)), inputs(range(99))) == (("t", "t sin(day)", "t cos(day)"), ("t",))


def test_durations_and_gaps():
    for cells in (pd.to_timedelta([6, 12, None, 36], "h"), ["6:00", "12:00", "", "36:00:00"]):
        found = br.fit(pd.DataFrame({"t": cells}), [1, 2, 2, 4], LINE).data.X
        assert found.tolist() == [[0, 0], [0.25, 0], [0.25, 1], [1.25, 0]]


def driven(index):
    y, u = (pd.Series(part, index) for part in br.datasets.stepped_system(len(index), 0.05))
    return br.timeseries.NARX(1, [0], LINE).fit(y, u)


def test_future_inputs_are_matched_by_date():
    fit, u = driven(pd.DatetimeIndex(DAYS[:60])), pd.Series(np.arange(10.0), pd.DatetimeIndex(DAYS[58:68]))
    expected = fit.forecast(3, [2, 3, 4]).mean
    for same in (u, u[::-1], u[2:5][::-1], u.to_period("D")):
        np.testing.assert_array_equal(fit.forecast(3, same).mean, expected)
    with pytest.raises(ValueError, match="no row for the time 2021-03-06"):
        fit.forecast(3, u[:3])


@pytest.mark.parametrize(
    ("pattern", "step", "ahead"), [("%Y%m%d", "D", [20240201, 20240202]), ("%Y%m", "ME", [202402, 202403])]
)
def test_dates_written_as_whole_numbers_follow_the_calendar(pattern, step, ahead):
    fit = driven(pd.date_range(end="2024-01-31", periods=60, freq=step).strftime(pattern).astype(int))
    assert fit.forecast(2, [0, 1]).index.tolist() == ahead
