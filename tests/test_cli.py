import io
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from problems import planks

import bayesreg as br
from bayesreg.cli import verdict
from bayesreg.cli.main import main

MARKUP, FORMULA = "<script>alert(1)</script>", "=HYPERLINK(1)"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = planks(120)
    table = X.assign(serial=[f"{FORMULA}{i}" for i in range(120)], load=y).rename(columns={"wood": MARKUP})
    table.loc[:2, "width"] = np.nan
    table.to_csv("data.csv", index=False, na_rep="?")
    table.to_csv("european.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")

    def call(line):
        code = main(line.split())
        return code, *capsys.readouterr()

    return call


def test_from_a_file_to_a_saved_fit_and_predictions(run):
    code, summary, notes = run("fit data.csv --target load --hidden 3 --out fit.npz")
    assert code == 0 and "120 rows" in summary and "'serial' was left out" in notes
    found = pd.read_csv(io.StringIO(run("predict fit.npz data.csv")[1]))
    expected = br.load("fit.npz").predict(pd.read_csv("data.csv"))
    assert list(found) == ["mean", "std", "lower", "upper"]
    np.testing.assert_allclose(found.T, [expected.mean, expected.std, *expected.interval(0.9)])
    assert run("fit european.csv --target load --hidden 3 --out other.npz --quiet")[:2] == (0, "")
    assert run("predict other.npz european.csv")[1] == run("predict fit.npz data.csv")[1]
    assert run("predict fit.npz data.csv --keep serial --out kept.csv")[:2] == (0, "")
    assert pd.read_csv("kept.csv")["serial"][0] == f"'{FORMULA}0"


def test_codes_stay_categories_and_rows_without_a_target_are_named(run, tmp_path):
    rows = [f"{code},{value}" for code, value in (("01", 1), ("02", 9), ("10", 2), ("01", ""))] * 10
    (tmp_path / "codes.csv").write_text("\n".join(["code,y", *rows]))
    (tmp_path / "new.csv").write_text("code\n02\n")
    notes = run("fit codes.csv --target y --categorical code --hidden 0 --out fit.npz")[2]
    assert "left out 10 of the rows, with no y: 5, 9" in notes
    assert pd.read_csv(io.StringIO(run("predict fit.npz new.csv")[1]))["mean"].item() == pytest.approx(9)


def test_the_report_stands_alone_and_keeps_names_as_text(run, tmp_path):
    line = "compare data.csv --target load --hidden 3 --methods evidence hmc linear --time-budget 15"
    code, table, _ = run(f"{line} --report report.html")
    assert code == 0 and "evidence predicts the held-out rows" in table
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed((tmp_path / "report.html").read_text())
    sources = [dict(attributes).get("src") or dict(attributes).get("href") for _, attributes in tags]
    assert len(list(filter(None, sources))) == 6 and all(s.startswith("data:") for s in sources if s)
    assert "script" not in dict(tags) and MARKUP in "".join(text) and "r_hat" in "".join(text)


def test_the_verdict_tells_a_good_approximation_from_a_bad_one():
    (X, y), test, line = planks(150), planks(200, 1), br.Model(br.Linear())
    methods = {"evidence": br.Evidence(), "regularized": br.Regularized(10.0), "nuts": br.NUTS()}
    fits = {name: br.fit(X, y, line, method) for name, method in methods.items()}
    findings = verdict.findings(fits, br.compare(fits, test), test)
    assert "evidence will do, but not regularized" in findings[0] and "agree with" in findings[1]


def test_forecasts_from_a_table_and_from_a_saved_fit(run):
    y, u = br.datasets.stepped_system(100, 0.05)
    months = pd.date_range("2015-01-01", periods=100, freq="MS")
    pd.DataFrame({"month": months, "y": y, "u": u}).to_csv("series.csv", index=False)
    pd.DataFrame({"u": [0, 1, 1]}).to_csv("future.csv", index=False)
    options = "series.csv --target y --inputs u --time month --y-lags 1,2 --u-lags 0-1 --hidden 0"
    direct = run(f"forecast {options} --future future.csv")[1]
    assert run(f"fit {options} --out fit.npz")[0] == 0
    assert run("forecast fit.npz --future future.csv")[1] == direct
    found = pd.read_csv(io.StringIO(direct))
    expected = br.timeseries.NARX(2, 1, br.Model(br.Linear())).fit(y, u).forecast(3, [0, 1, 1])
    np.testing.assert_allclose(found["mean"], expected.mean)
    assert found["month"].tolist() == ["2023-05-01", "2023-06-01", "2023-07-01"]
    assert len(pd.read_csv(io.StringIO(run("predict fit.npz series.csv")[1]))) == 100
    _, selected, notes = run("forecast series.csv --target y --hidden 0 --steps 4")
    assert "Selected y[t-" in notes and selected.splitlines()[-1].startswith("4,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target y --out f", "absent.csv: No such file"),
        ("fit data.csv --target y --out f", "data.csv: there is no column 'y'; the columns are"),
        ("fit data.csv --target serial --out f", "at row 2, column 'serial' is not a number"),
        ("fit data.csv --target load --out data.csv", "would be overwritten"),
        ("fit data.csv --target load --out absent/f", "does not exist"),
        ("fit data.csv --target load --out f --activation step", "activation must be one of"),
        ("predict data.csv data.csv", "not a fit saved by bayesreg"),
        ("forecast data.csv", "--target"),
        ("forecast data.csv --target load --y-lags 500", "too short"),
        ("forecast data.csv --target load --time serial", "is not a date or a time"),
    ],
)
def test_a_mistake_is_one_line_and_exit_code_1(run, line, message):
    code, out, err = run(line)
    assert (code, out) == (1, "") and message in err.splitlines()[-1]


def test_help_needs_no_jax_and_bad_options_exit_with_2():
    command = [sys.executable, "-X", "importtime", "-m", "bayesreg"]
    done = subprocess.run([*command, "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "forecast" in done.stdout
    assert " jax" not in done.stderr and " numpy" not in done.stderr
    assert subprocess.run([*command, "fit"], capture_output=True).returncode == 2


def frame_of(outcome, **options):
    assert outcome[0] == 0, outcome[2]
    return pd.read_csv(io.StringIO(outcome[1]), **options)


def test_predict_keeps_every_row_and_the_ids_as_typed(run, tmp_path):
    br.fit(pd.DataFrame({" w": np.arange(20.0)}), 2 * np.arange(20), br.Model(br.Linear())).save("fit.npz")
    (tmp_path / "new.csv").write_text("id, w\nNA,1\n,\n-,3\n\n007,4\n,\n")
    found = frame_of(run("predict fit.npz new.csv --keep id"), dtype={"id": str}, keep_default_na=False)
    assert found["id"].tolist() == ["NA", "", "-", "007"]
    np.testing.assert_allclose(found["mean"][[0, 2, 3]], [2, 6, 8], atol=1e-3)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv", "csv.gz"])
def test_the_format_follows_the_suffix(run, suffix):
    run("fit data.csv --target load --hidden 0 --out fit.npz")
    for _ in range(2):
        assert run(f"predict fit.npz data.csv --keep serial --out p.{suffix}")[0] == 0
    read = {"xlsx": pd.read_excel, "parquet": pd.read_parquet, "tsv": pd.read_table}.get(suffix, pd.read_csv)
    found = read(f"p.{suffix}")
    np.testing.assert_allclose(found["mean"], frame_of(run("predict fit.npz data.csv"))["mean"])
    assert found["serial"][0].lstrip("'") == f"{FORMULA}0"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --target load --out european.csv", "not a saved fit, so it was not overwritten"),
        ("fit data.csv --target load --out new.csv", "cannot be written as .csv"),
        ("predict fit.npz data.csv --out european.csv", "not a table of predictions"),
        ("predict fit.npz data.csv --out p.json", "cannot be written as .json"),
        ("compare data.csv --target load --report european.csv", "not a report"),
        pytest.param(
            "fit data.csv --target load --out /proc/fit.npz",
            "takes no new file",
            marks=pytest.mark.skipif(
                sys.platform != "linux", reason="needs a folder that root cannot write to"
            ),
        ),
    ],
)
def test_a_bad_destination_is_refused_before_the_work(run, line, message, monkeypatch):
    monkeypatch.setattr(br, "fit", None)
    code, _, err = run(line)
    assert code == 1 and message in err and len(br.read("european.csv")) == 120


def test_a_users_own_table_of_means_is_not_replaced(run, tmp_path):
    run("fit data.csv --target load --hidden 0 --out fit.npz")
    (tmp_path / "spec.csv").write_text("batch,mean,std,lower,upper\na,5,1,3,7\n")
    assert "not overwritten" in run("predict fit.npz data.csv --out spec.csv")[2]


def test_future_dates_are_found_under_any_name_and_in_the_order_that_continues(run):
    y, u = br.datasets.stepped_system(63, 0.05)
    table = pd.DataFrame(
        {"day": pd.date_range(end="2024-02-03", periods=63).strftime("%d/%m/%Y"), "y": y, "u": u}
    )
    table.loc[60:, "u"] = [0, 1, 2]
    table[:60][::-1].to_csv("past.csv", index=False)
    table[60:][["u"]].to_csv("plain.csv", index=False)
    table[60:][::-1].rename(columns={"day": "Datum"}).to_csv("future.csv", index=False)
    table[55:].to_csv("overlap.csv", index=False)
    run("fit past.csv --target y --inputs u --time day --y-lags 1 --hidden 0 --out fit.npz")
    plain, *others = (
        frame_of(run(f"forecast fit.npz --future {name}.csv")) for name in ("plain", "future", "overlap")
    )
    assert plain["day"][0] == "2024-02-01" and all(map(plain.equals, others))


def test_running_out_of_memory_is_one_line(run, monkeypatch):
    monkeypatch.setattr(br, "fit", lambda *_, **__: np.empty(2**57))
    code, _, err = run("fit data.csv --target load --out fit.npz")
    assert code == 1 and "not enough memory" in err


def test_the_files_of_a_series_are_matched_by_date(run):
    y, u = br.datasets.stepped_system(63, 0.05)
    table = pd.DataFrame(
        {"day": pd.date_range(end="2024-02-03", periods=63).strftime("%Y%m%d"), "y": y, "u": u}
    )
    table.loc[60:, "u"] = [0, 1, 2]
    for name, rows in {"past": table[:60], "future": table[60:], "reversed": table[::-1]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    run("fit past.csv --target y --inputs u --time day --y-lags 1 --hidden 0 --out fit.npz")
    found = frame_of(run("forecast fit.npz --future future.csv"))
    assert found["day"].tolist() == [20240201, 20240202, 20240203]
    assert found.equals(frame_of(run("forecast fit.npz --future reversed.csv --steps 3")))
    assert "past.csv: u has no row for the time 20240201" in run("forecast fit.npz --future past.csv")[2]
    assert "Times must rise" in run("predict fit.npz reversed.csv")[2]


def test_the_order_of_day_and_month_can_be_given(run):
    months = pd.date_range("2020-01-01", periods=36, freq="MS").strftime("%d/%m/%Y")
    pd.DataFrame({"month": months, "y": np.sin(np.arange(36))}).to_csv("series.csv", index=False)
    line = "forecast series.csv --target y --time month --y-lags 2 --hidden 0 --steps 1"
    assert "day or the month first" in run(line)[2]
    assert frame_of(run(f"{line} --dates day-first"))["month"].item() == "2023-01-01"


def test_a_fit_remembers_the_order_of_dates_that_it_was_told(run, tmp_path):
    rows = [
        f"01/{month:02}/{year},{year + month / 12}" for year in range(2010, 2014) for month in range(1, 13)
    ]
    (tmp_path / "months.csv").write_text("\n".join(["day,y", *rows]))
    (tmp_path / "new.csv").write_text("day\n01/11/2012\n")
    assert run("fit months.csv --target y --dates day-first --hidden 0 --out fit.npz")[0] == 0
    found = pd.read_csv(io.StringIO(run("predict fit.npz new.csv")[1]))
    assert found["mean"].item() == pytest.approx(2012 + 11 / 12, abs=0.02)


def test_a_column_in_other_units_is_named_and_kept_numbers_stay_numbers(run, tmp_path):
    run("fit data.csv --target load --hidden 0 --out fit.npz")
    new = pd.read_csv("data.csv", na_values="?")[5:9].assign(
        code=["007", "8", "9", "1"], count=[1, 2.5, -3, 4]
    )
    new.assign(width=100 * new["width"], day="2024-03-01 06:00:00").to_csv("new.csv", index=False)
    notes = run("predict fit.npz new.csv --keep code count day --out found.xlsx")[2]
    assert notes.strip().endswith("check the values and units of 'width'")
    kept = pd.read_excel("found.xlsx", dtype=object).iloc[0, :3].tolist()
    assert kept == ["007", 1, pd.Timestamp("2024-03-01 06:00")]


def test_the_report_tells_of_rows_left_out_and_of_columns_that_move_together(run, tmp_path, rng):
    a, c = rng.normal(size=(2, 80))
    y = 3 * a + 0.5 * c + 0.1 * rng.normal(size=80)
    table = pd.DataFrame({"a": a, "b": a + 0.05 * rng.normal(size=80), "c": c, "y": y})
    table.assign(y=table["y"].mask(table.index < 3)).to_csv("tied.csv", index=False)
    assert "left out 3" in run("compare tied.csv --target y --methods linear --report report.html")[2]
    page = (tmp_path / "report.html").read_text()
    assert "Left out 3 of the rows" in page and "nearly determine a, b." in page and "fit along c," in page


def test_the_verdict_says_if_the_best_predictor_covers_too_little():
    (X, y), test = planks(150), planks(200, 1)
    fits = {"evidence": br.fit(X, y, br.Model(br.Linear(), noise=br.noise.Gaussian(std=0.01)))}
    assert "do not rely on its error bars" in verdict.findings(fits, br.compare(fits, test), test)[-1]


def test_effort_is_for_the_default_fit(run):
    assert run("fit data.csv --target load --effort quick --out fit.npz")[0] == 0
    assert br.load("fit.npz").method == br.Committee(effort="quick")
    code, _, error = run("fit data.csv --target load --effort quick --hidden 3 --out fit.npz")
    assert code == 1 and "--effort is for the default fit" in error
