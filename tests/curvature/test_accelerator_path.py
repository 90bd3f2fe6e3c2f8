"""What a GPU runs, with the CPU standing in for it."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import sine

import bayesreg as br
from bayesreg.curvature import device, rows
from bayesreg.curvature.device import DeviceMatrix
from bayesreg.curvature.factors import factored
from bayesreg.data.dataset import Dataset
from bayesreg.inference import forms
from bayesreg.inference.fitting import problem_for
from bayesreg.inference.search import Search
from bayesreg.posterior import base

X, y = sine(90)
NEW = np.linspace(-1, 1, 300)


@pytest.fixture
def accelerate(monkeypatch):
    """Call it to take the GPU's path, with blocks so small that there are several."""

    def switch():
        monkeypatch.setattr(device, "is_accelerator", lambda: True)
        monkeypatch.setattr(rows, "_LEAST_TO_HOLD", 1)
        monkeypatch.setattr(rows, "_ACCELERATOR_BLOCK_ELEMENTS", 2**16)

    return switch


@given(st.sampled_from([1, 7, 40]), st.floats(0.01, 100), st.integers(0, 1000))
def test_the_devices_algebra_equals_numpys(size, gain, seed):
    rng = np.random.default_rng(seed)
    J, ridge, vector = rng.normal(size=(size, 20)), rng.uniform(0.1, 2, size), rng.normal(size=size)
    whole = gain * J @ J.T + np.diag(ridge)
    with jax.enable_x64(True):
        held = DeviceMatrix(jax.device_put(J @ J.T), np.sum(J**2, axis=1)) * gain
        factor = factored(held, ridge)
        root, variances = map(np.asarray, factor.inverse())
        np.testing.assert_allclose(factor.solve(vector), np.linalg.solve(whole, vector), atol=1e-8)
        assert factored(held, -2 * whole.diagonal()) is None
    np.testing.assert_allclose(held.diagonal() + ridge, whole.diagonal())
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(whole), atol=1e-8)
    np.testing.assert_allclose(variances, np.linalg.inv(whole).diagonal(), rtol=1e-8)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(whole)[1])


@pytest.mark.parametrize(
    ("parts", "method", "options"),
    [
        ({}, br.Evidence(restarts=2, max_steps=12), {}),
        ({}, br.Evidence(max_steps=12), {"groups": np.arange(90) // 3}),
        ({"noise": br.noise.StudentT()}, br.Evidence(max_steps=12), {}),
        ({"noise": br.noise.Heteroscedastic()}, br.Evidence(max_steps=6), {}),
        ({"prior": br.priors.Laplace()}, br.MAP(max_steps=12), {}),
        ({}, br.Regularized(1e-3, max_steps=12), {}),
        ({}, br.Regularized(1e-3, max_steps=12, jitter=0.1), {}),
        ({}, br.Regularized(1e-3, max_steps=12, early_stopping=br.EarlyStopping()), {}),
    ],
)
def test_fits_equal_the_hosts(parts, method, options, accelerate, tmp_path):
    model = br.Model(br.MLP(4), **parts)
    on_host = br.fit(X, y, model, method, **options)
    expected, draws = on_host.predict(NEW), on_host.function_draws(NEW[:5], draws=3)
    accelerate()
    br.fit(X, y, model, method, **options).save(tmp_path / "fit.npz")
    fit = br.load(tmp_path / "fit.npz")
    found = fit.predict(NEW)
    np.testing.assert_allclose([found.mean, found.std], [expected.mean, expected.std], atol=1e-5)
    np.testing.assert_allclose(fit.function_draws(NEW[:5], draws=3), draws, atol=1e-4)


def test_a_step_waits_no_more_for_more_rows_and_fetches_no_matrix(accelerate, monkeypatch, float64):
    accelerate()
    fetched, fetch = [], jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda tree: fetched.append(tree) or fetch(tree))
    waits = []
    for count in (600, 6000):
        problem = problem_for(br.Model(br.MLP(50)), br.Evidence(), Dataset.read(*sine(count)), None)
        rng = np.random.default_rng(0)
        search = Search.fresh(problem, problem.layout.random_weights(rng, problem.X), rng)
        search.minimiser.damping = 1e3  # so that the first try succeeds
        fetched.clear()
        assert search.descend(1) > 0 and np.isfinite(search.mode().log_evidence)
        waits.append(len(fetched))
        assert sum(leaf.size for leaf in jax.tree.leaves(fetched)) < 1.2 * count + 10 * problem.layout.size
    assert count > 10 * problem.rows.block_rows and waits[0] == waits[1] <= 10


def test_an_accelerator_keeps_the_whole_matrix_if_it_has_the_memory(accelerate, monkeypatch):
    problem = problem_for(br.Model(br.MLP(2000)), br.Evidence(), Dataset.read(*sine(5000)), None)
    assert forms.best(problem).is_sketched
    accelerate()
    assert forms.best(problem).columns is None
    monkeypatch.setattr(device, "memory", lambda: 2e9)
    assert forms.best(problem).is_sketched


def line(X, y=None):
    f = numpyro.deterministic("f", numpyro.sample("slope", dist.Normal()) * X[:, 0])
    numpyro.sample("y", dist.Normal(f, 0.5), obs=y)


@pytest.mark.parametrize("model", [br.Model(br.MLP(4)), line])
def test_draws_predict_in_batches_as_they_do_in_turn(model, accelerate):
    fit = br.fit(X, y, model, br.HMC(chains=2, warmup=20, draws=333))
    expected = fit.function_draws(NEW), fit.predict(NEW).log_density(NEW)
    accelerate()
    np.testing.assert_allclose(fit.function_draws(NEW), expected[0], atol=1e-12)
    np.testing.assert_allclose(fit.predict(NEW).log_density(NEW), expected[1])


def test_predicting_is_linear_in_the_draws():
    """Every block of rows takes a pass over the draws, so the blocks must stop multiplying."""

    def passes(draws):
        asked = []
        components = br.fit(X, y, br.Model(br.Linear())).draws(1).components
        base.Draws((1, draws), {}, lambda X: asked.append(X) or components(X)).evaluate(
            NEW[:, None], lambda part, rows: np.zeros((draws, 1, part.mean.shape[-1]), bool)
        )
        return len(asked)

    assert passes(2**16) == passes(2**17)
