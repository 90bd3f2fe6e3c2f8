"""What an export gives away, and what writing a file may replace."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from problems import SHORT_HMC, linear

import bayesreg as br

LINE = br.Model(br.Linear())


def arrays_of(path):
    with np.load(path.with_suffix(".arrays.npz")) as file:
        return [values for name, values in file.items() if name != "model"]


def distance_from_what_is_held(X, path):
    """The least share of a standardised row that lies outside the span of the export's vectors."""
    rows, size = (X - X.mean(axis=0)) / X.std(axis=0), X.shape[1]
    parts = [np.moveaxis(a, axis, -1) for a in arrays_of(path) for axis in range(a.ndim)]
    vectors = np.vstack([a[..., :size].reshape(-1, size) for a in parts if a.shape[-1] in (size, size + 1)])
    outside = rows.T - vectors.T @ np.linalg.lstsq(vectors.T, rows.T, rcond=1e-8)[0]
    return np.min(np.linalg.norm(outside, axis=0) / np.linalg.norm(rows, axis=1))


@pytest.mark.parametrize(
    ("rows", "arguments"), [(100, [LINE]), (30, [None, br.Committee(folds=2)]), (30, [LINE, SHORT_HMC])]
)
def test_no_row_of_a_wide_table_can_be_read_back(rows, arguments, tmp_path):
    X, y = linear(rows + 200, 500 if SHORT_HMC not in arguments else 60)
    fit, new, path = br.fit(X[:rows], y[:rows], *arguments), X[rows:], tmp_path / "model.py"
    assert "may be recovered" in fit.to_numpy(path, exact=True)
    assert distance_from_what_is_held(X[:rows], path) < 1e-6
    with pytest.warns(br.DataWarning, match="std is within"):
        fit.to_numpy(path)
    assert distance_from_what_is_held(X[:rows], path) > 0.2 and "std is within" in " ".join(
        path.read_text().replace("#", "").split()
    )
    found, exact = runpy.run_path(path)["predict"](new), fit.predict(new)
    np.testing.assert_allclose(found.mean, exact.mean, atol=1e-8)
    assert np.quantile(np.abs(found.std / exact.std - 1), 0.9) < 0.15


def test_many_rows_keep_exact_error_bars_unless_one_stands_alone(tmp_path):
    (X, y), path = linear(300), tmp_path / "model.py"
    frame = pd.DataFrame(X).assign(site=["a", "b", "c"] * 100)
    fit = br.fit(frame, y, LINE)
    assert "is exact" in fit.to_numpy(path)
    np.testing.assert_allclose(runpy.run_path(path)["predict"](frame).std, fit.predict(frame).std, rtol=1e-10)
    frame.loc[0, "site"] = "d"
    with pytest.warns(br.DataWarning, match="imitates them"):
        br.fit(frame, y, LINE).to_numpy(path)


def test_a_handful_of_rows_is_exported_only_on_request(tmp_path):
    with pytest.raises(ValueError, match="exact=True"):
        br.fit(*linear(3), LINE).to_numpy(tmp_path / "model.py")


@pytest.mark.parametrize(
    ("write", "name", "other"),
    [
        ("save", "data.csv", "data.csv"),
        ("to_numpy", "analysis.py", "analysis.py"),
        ("to_numpy", "analysis.py", "analysis.arrays.npz"),
        ("to_netcdf", "ocean.nc", "ocean.nc"),
    ],
)
def test_only_a_file_of_the_same_kind_is_replaced(write, name, other, tmp_path):
    write = getattr(br.fit(*linear(), LINE), write)
    (tmp_path / other).write_text("a day's work")
    with pytest.raises(ValueError, match="not overwritten"):
        write(tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["a day's work"]
    (tmp_path / other).unlink()
    for _ in range(2):
        write(tmp_path / name)


def test_too_many_draws_are_refused_before_any_is_made(monkeypatch):
    fit = br.fit(*linear(), LINE)
    monkeypatch.setattr(br.Fit, "draws", None)
    with pytest.raises(ValueError, match="40,000,000 draws would take"):
        fit.to_arviz(draws=10**7)


@pytest.mark.skipif(sys.platform != "linux", reason="/proc is a folder that not even root can write to")
def test_a_checkpoint_that_cannot_be_written_is_refused():
    with pytest.raises(PermissionError, match="takes no new file"):
        br.fit(*linear(), LINE, br.HMC(checkpoint="/proc"))


def test_imitated_error_bars_hold_for_categories_and_gaps(tmp_path, rng):
    level, x = rng.integers(4, size=500), rng.normal(size=(500, 3))
    X = pd.DataFrame(x).add_prefix("x").assign(site=np.array(list("abcd"))[level])
    y = np.exp(level + x[:, 0] / 2) + rng.normal(size=500)
    X["x1"] = X["x1"].mask(rng.random(500) < 0.1)
    fit = br.fit(X[:400], y[:400], br.Model())
    with pytest.warns(br.DataWarning, match="imitates them"):
        fit.to_numpy(tmp_path / "fit.py")
    found = runpy.run_path(tmp_path / "fit.py")["predict"](X[400:])
    assert np.quantile(np.abs(found.function_std / fit.predict(X[400:]).function_std - 1), 0.9) < 0.4
