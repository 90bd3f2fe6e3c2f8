import inspect
import json
import pickle
import runpy
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray
from problems import assert_same, planks

import bayesreg as br
from bayesreg.io.saved.schema import RECORDS
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.timeseries import NARX

SAVED = Path(__file__).parents[1] / "saved"
X, y = planks(60)
X.loc[:3, "width"] = np.nan
NEW = planks(9, 1)[0]
SMALL, QUICK = br.MLP(3), br.NUTS(chains=2, warmup=30, draws=20)
KINDS = {
    "evidence": lambda: br.fit(X, y, br.Model(SMALL, br.priors.Gaussian("input", dist.LogNormal(0, 2)))),
    "restarts": lambda: br.fit(X, y, br.Model(SMALL, noise=br.noise.StudentT()), br.Evidence(restarts=2)),
    "map": lambda: br.fit(X, y, br.Model(SMALL, br.priors.Laplace(), br.noise.Laplace()), br.MAP()),
    "stopped": lambda: br.fit(
        X,
        y,
        br.Model(SMALL),
        br.Regularized(
            optimizer=br.optimizers.BFGS(), early_stopping=br.EarlyStopping(validation=planks(9, 2))
        ),
    ),
    "pruned": lambda: br.pruning.obs(br.fit(X, y, br.Model(SMALL), br.Regularized())).best("bic"),
    "two outputs": lambda: br.fit(
        X, np.column_stack([y, y**2]), br.Model(br.MLP((3, 2), bypass=True), noise=br.noise.Heteroscedastic())
    ),
    "nuts": lambda: br.fit(X, y, br.Model(SMALL, noise=br.noise.Heteroscedastic(br.noise.StudentT())), QUICK),
    "committee": lambda: br.fit(X.assign(width=np.exp(X["width"])), y, method=br.Committee(folds=1)),
    "trainbr": lambda: br.fit(X, y, method=br.presets.TrainBR(3, epochs=30)),
}


@cache
def fitted(kind):
    return KINDS[kind]()


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_is_the_same_after_saving_pickling_and_exporting(kind, tmp_path):
    fit, expected = fitted(kind), fitted(kind).predict(NEW)
    fit.save(tmp_path / "fit")
    for again in (br.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert_same(again.predict(NEW), expected)
        np.testing.assert_array_equal(again.predict(NEW).interval(), expected.interval())
        assert again.summary() == fit.summary() and (again.model, again.method) == (fit.model, fit.method)
        assert fit.history is None or again.history.equals(fit.history)
    fit.to_numpy(tmp_path / "fit.py", exact=True)
    assert_same(runpy.run_path(tmp_path / "fit.py")["predict"](NEW), expected, 1e-10)
    with pytest.warns(br.DataWarning, match="imitates them"):
        fit.to_numpy(tmp_path / "fit.py")
    imitated = runpy.run_path(tmp_path / "fit.py")["predict"](NEW)
    np.testing.assert_allclose(imitated.mean, expected.mean, atol=1e-10)
    assert np.median(np.abs(imitated.std / expected.std - 1)) < 0.2


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_export_has_every_activation(activation, tmp_path, rng):
    inputs = 1e3 + 50 * rng.normal(size=(40, 2))
    fit = br.fit(
        inputs, np.sin(inputs[:, 0] / 50), br.Model(br.MLP(3, activation)), br.Evidence(max_steps=10)
    )
    fit.to_numpy(tmp_path / "fit.py", exact=True)
    assert_same(runpy.run_path(tmp_path / "fit.py")["predict"](inputs), fit.predict(inputs), 1e-10)


def test_the_export_imports_nothing_but_numpy(tmp_path):
    fitted("evidence").to_numpy(tmp_path / "plank.py", exact=True)
    script = """
import sys, plank
print(plank.predict([[0.5, "oak", True, 1]]).mean[0], {"jax", "pandas", "scipy"} & set(sys.modules))
"""
    mean, loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert loaded == "set()"
    assert float(mean) == pytest.approx(fitted("evidence").predict([[0.5, "oak", True, 1]]).mean[0])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-20", periods=60, freq="D", tz="Europe/Paris", name="day"),
        pd.date_range("2020-01-15", periods=60, freq=pd.DateOffset(months=1)),
        pd.bdate_range("2024-12-01", periods=60, freq="C", holidays=["2024-12-25"]),
        pd.period_range("2001Q1", periods=60, freq="Q"),
        pd.timedelta_range(0, periods=60, freq="250ms"),
        pd.Index(np.arange(60) / 4),
    ],
)
def test_a_narx_forecasts_the_same_after_loading(index, tmp_path):
    series, u = (pd.Series(part, index) for part in br.datasets.stepped_system(60, 0.1))
    fit = NARX(2, {0: [0]}, br.Model(br.Linear()), horizon=4, limits=(-9, 9)).fit(series, u)
    fit.save(tmp_path / "fit.npz")
    before, after = (one.forecast(3, [0, 1, 0]).to_frame() for one in (fit, br.load(tmp_path / "fit.npz")))
    pd.testing.assert_frame_equal(before, after, check_exact=True)


class Decay(NamedTuple):
    size: float
    rate: float


def decay(p, X):
    return p[0] * jnp.exp(-p[1] * X[:, 0])


def program(X, y=None):
    f = numpyro.deterministic("f", numpyro.sample("slope", dist.Normal()) * X)
    numpyro.sample("y", dist.Normal(f, 0.3), obs=y)


def by_name(data, y=None):
    program(data["x"] * data["gain"], y)


@pytest.mark.parametrize(
    ("model", "method", "function"),
    [
        (br.Model(br.Function(decay, [1.0, 1.0])), None, decay),
        (br.Model(br.Function(decay, Decay(1.0, 1.0))), None, br.Function(decay, Decay(0.0, 0.0))),
        (program, QUICK, program),
    ],
)
def test_a_model_with_the_users_code_asks_for_it(model, method, function, tmp_path, rng):
    x, path = np.linspace(0, 2, 30), tmp_path / "fit.npz"
    fit = br.fit(x, 2 * np.exp(-x) + 0.05 * rng.normal(size=30), model, method)
    fit.save(path)
    with pytest.raises(ValueError, match=r"needs your function '(decay|program)'"):
        br.load(path)
    assert_same(br.load(path, function).predict(x), fit.predict(x))
    if function is decay:
        with pytest.raises(ValueError, match="not the one"):
            br.load(path, lambda p, X: p[0] + p[1] * X[:, 0])


def test_truncated_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "fit.npz"
    fitted("evidence").save(path)
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole[:200], whole[:300] + b"?" + whole[301:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cut short or damaged"):
            br.load(path)
    np.savez(tmp_path / "arrays.npz", a=np.ones(3))
    (tmp_path / "pickled").write_bytes(pickle.dumps([1]))
    for name in ("arrays.npz", "pickled"):
        with pytest.raises(ValueError, match="not a fit saved by bayesreg"):
            br.load(tmp_path / name)
    foreign = {"format": 1, "objects": [{"class": "Popen", "fields": {}}]}
    for header, message in (({"format": 3}, "newer bayesreg"), (foreign, "damaged")):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("bayesreg.json", json.dumps(header))
        with pytest.raises(ValueError, match=message):
            br.load(path)


def test_killing_a_save_leaves_the_earlier_file_whole(tmp_path):
    fitted("evidence").save(path := tmp_path / "fit.npz")
    before = path.read_bytes()
    script = f"""
import os, signal, numpy, bayesreg
fit, written = bayesreg.load({str(path)!r}), []
def save_and_die(file, *_, **__):
    written.append(file.write(b"x"))
    if len(written) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
numpy.save = save_and_die
fit.save({str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert path.read_bytes() == before


def test_netcdf_opens_as_an_arviz_tree(tmp_path):
    fitted("nuts").to_netcdf(tmp_path / "fit.nc")
    with xarray.open_datatree(tmp_path / "fit.nc") as tree:
        np.testing.assert_array_equal(tree["posterior"]["f"], fitted("nuts").function_draws(X))
        assert "wood=oak" in tree["constant_data"]["input"]


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("fit-*/*.npz")), ids=lambda path: f"{path.parent.name} {path.stem}"
)
def test_files_of_every_format_version_still_predict_as_they_did(path):
    fit = br.load(path, {"program": program, "fields": by_name}.get(path.stem, decay))
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    found = (
        fit.predict(expected["X"] if path.stem == "fields" else pd.DataFrame(expected["X"]))
        if isinstance(fit, br.Fit)
        else fit.simulate(expected["u"], [0, 0])
    )
    np.testing.assert_allclose([found.mean, found.std], [expected["mean"], expected["std"]], rtol=1e-6)
    np.testing.assert_allclose(found.interval(0.9), expected["interval"], rtol=1e-6)
    assert "converged" in fit.summary()


def records_in(pattern):
    for path in SAVED.glob(pattern):
        with zipfile.ZipFile(path) as archive:
            yield from json.loads(archive.read("bayesreg.json"))["objects"]


def test_the_saved_files_hold_every_record_and_all_55_of_format_1():
    first = {entry["class"]: set(entry["fields"]) for entry in records_in("fit-1/*.npz")}
    assert len(first) == 55
    assert first == {kind: set(RECORDS[kind].fields.split()) for kind in first}
    assert {entry["class"] for entry in records_in("fit-*/*.npz")} == set(RECORDS)


def test_the_schema_stores_every_field_of_its_classes():
    for record in RECORDS.values():
        assert set(inspect.signature(record.holder).parameters) == set(record.names), record.place


def test_a_record_that_lacks_a_field_is_damaged_and_takes_no_default():
    with pytest.raises(ValueError, match=r"MLP lacks.*activation"):
        RECORDS["MLP"].built({"hidden": (3,), "bypass": False, "intercept": True})
