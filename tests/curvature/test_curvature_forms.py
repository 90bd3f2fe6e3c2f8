import runpy
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import assert_same

import bayesreg as br
from bayesreg.curvature import host
from bayesreg.curvature.cholesky import Cholesky
from bayesreg.curvature.factors import factored
from bayesreg.curvature.row_space import RowSpace
from bayesreg.curvature.rows import Rows
from bayesreg.inference import forms, search
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.layout import Layout


def friedman(rows, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 6))
    return X, 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + noise * rng.normal(
        size=rows
    )


@pytest.mark.parametrize(
    ("network", "outputs"),
    [
        *((br.MLP((3, 2), activation), 1) for activation in ACTIVATIONS),
        (br.MLP(4, bypass=True), 2),
        (br.MLP((2, 3, 2), intercept=False), 3),
        (br.Linear(), 2),
    ],
)
def test_host_kernels_equal_the_compiled_ones(network, outputs, rng, float64, monkeypatch):
    monkeypatch.setattr(host, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(host, "_LEAST_BLOCK_ROWS", 16)
    layout, X = Layout(network, 3, outputs), rng.normal(size=(45, 3))
    weights, stack = rng.normal(size=layout.size), rng.normal(size=(5, layout.size))
    precision, residual = rng.uniform(size=(outputs, 45)), rng.normal(size=(outputs, 45))
    root = np.tril(rng.normal(size=(layout.size,) * 2))
    for ask in (
        lambda rows: rows.values(weights),
        lambda rows: rows.values(stack),
        lambda rows: np.vstack(rows.normal_equations(weights, precision, residual)),
        lambda rows: rows.geodesic_term(weights, stack[0], precision),
        lambda rows: rows.gradient(weights, residual),
        lambda rows: rows.variances(weights, root),
        lambda rows: rows.variances(weights, np.asfortranarray(root)),
        lambda rows: rows.tangents(weights, stack),
        lambda rows: rows.product(weights, stack[0], precision),
        lambda rows: rows.row_space(weights, precision, 0, 999).diagonal(),
    ):
        np.testing.assert_allclose(
            ask(host.HostRows(layout, X)), ask(Rows(layout, X)), rtol=1e-10, atol=1e-10
        )


@given(st.integers(1, 150), st.integers(0, 1000))
def test_the_triangular_inverse_equals_numpys(size, seed):
    J = np.random.default_rng(seed).normal(size=(size, size + 3))
    root = Cholesky.of(J @ J.T, 0.5).inverse_root()
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(J @ J.T + 0.5 * np.eye(size)), atol=1e-10)


@given(st.integers(0, 2), st.integers(3, 12), st.integers(0, 1000))
def test_row_space_algebra_equals_the_dense(intercepts, rows, seed):
    rng = np.random.default_rng(seed)
    J, vector = rng.normal(size=(20, rows)), rng.normal(size=20)
    ridge = np.append(rng.uniform(0.1, 5, 20 - intercepts), np.full(intercepts, 1e-9))
    matrix, factor = 7 * J @ J.T + np.diag(ridge), factored(RowSpace(J, intercepts) * 7, ridge)
    (root, diagonal), inverse = factor.inverse(), np.linalg.inv(matrix)
    np.testing.assert_allclose(factor.solve(vector), inverse @ vector, atol=1e-8)
    np.testing.assert_allclose((np.eye(20) @ root).T @ (root @ np.eye(20)), inverse, atol=1e-8)
    np.testing.assert_allclose(diagonal, inverse.diagonal(), atol=1e-8)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


@pytest.mark.parametrize("method", [br.Evidence(max_steps=8), br.MAP(max_steps=4)])
def test_a_wide_network_in_row_space_is_the_dense_fit(method, monkeypatch, tmp_path):
    (X, y), new, model = friedman(60), friedman(20, 1)[0], br.Model(br.MLP(60))
    monkeypatch.setattr(search, "_WORTH_FLOAT32", np.inf)
    wide = br.fit(X, y, model, method)
    monkeypatch.setattr(forms, "_LEAST_FOR_ROW_SPACE", np.inf)
    dense = br.fit(X, y, model, method)
    assert wide.posterior.network.root.right.shape == (61, 481) and dense.posterior.network.root.shape == (
        481,
        481,
    )
    assert_same(wide.predict(new), dense.predict(new), 1e-6)
    assert wide.effective_parameters == pytest.approx(dense.effective_parameters, rel=1e-6)
    np.testing.assert_allclose(
        wide.function_draws(new).std(axis=(0, 1)), dense.predict(new).function_std, rtol=0.08
    )
    wide.save(tmp_path / "fit.npz")
    wide.to_numpy(tmp_path / "fit.py", exact=True)
    assert_same(br.load(tmp_path / "fit.npz").predict(new), wide.predict(new))
    assert_same(runpy.run_path(tmp_path / "fit.py")["predict"](new), wide.predict(new), 1e-10)


def test_the_matrix_free_form_is_close_to_the_dense_fit(monkeypatch):
    (X, y), (new, truth), model = friedman(2400), friedman(500, 1, 0), br.Model(br.MLP(55))
    dense = br.fit(X, y, model)
    monkeypatch.setattr(forms, "_LEAST_FOR_SKETCH", 0)
    monkeypatch.setattr(forms, "_SKETCH_COLUMNS", 600)
    sketched = br.fit(X, y, model)
    assert len(sketched.posterior.network.root.right) < 610
    ours, exact = sketched.predict(new), dense.predict(new)
    assert np.std(ours.mean - truth) < 1.2 * np.std(exact.mean - truth)
    assert sketched.effective_parameters == pytest.approx(dense.effective_parameters, rel=0.15)
    assert np.median(ours.function_std / exact.function_std) == pytest.approx(1, abs=0.15)


def test_single_precision_steps_end_in_a_double_precision_gaussian(monkeypatch):
    (X, y), model, method = friedman(900), br.Model(br.MLP(20)), br.Evidence(max_steps=10)
    quick = br.fit(X, y, model, method)
    monkeypatch.setattr(search, "_WORTH_FLOAT32", np.inf)
    plain = br.fit(X, y, model, method)
    assert quick.posterior.network.root.dtype == float and not np.array_equal(quick.weights, plain.weights)
    assert_same(quick.predict(X), plain.predict(X), 0.01)


def test_many_rows_need_no_array_of_rows_by_weights():
    X, y = friedman(120_000)
    tracemalloc.start()
    fit = br.fit(X, y, br.Model(br.MLP(25)), br.Evidence(max_steps=40))
    found = fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120_000 * 201 * 8 / 2 and found.noise_std[0] == pytest.approx(0.5, rel=0.02)


def test_many_draws_at_many_rows_are_predicted_in_bounded_memory():
    X, y = friedman(50)
    fit = br.fit(X, y, br.Model(br.Linear()), br.HMC(draws=1000, warmup=50))
    new = friedman(100_000)[0]
    tracemalloc.start()
    found = fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 100_000 * 8 / 10
    np.testing.assert_allclose(found.std[-5:], fit.predict(new[-5:]).std)


def test_what_cannot_fit_in_memory_is_refused_with_its_size_and_a_remedy():
    X, y = friedman(50)
    with pytest.raises(ValueError, match=r"16001 weights.* GB.* Evidence or MAP"):
        br.fit(X, y, br.Model(br.MLP(2000)), br.Regularized())
    with pytest.raises(ValueError, match=r"GB, and the limit is 200000\. Use fewer"):
        br.fit(X, y, br.Model(br.MLP((500, 500))))
