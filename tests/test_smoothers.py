import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import rms
from scipy import optimize
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesreg as br
from bayesreg.smoothers import GRNN, KernelSmoother, NearestNeighbors, VariableKernel, VariableMetric
from bayesreg.smoothers.sources import Queries, Sources
from bayesreg.smoothers.variable import metric_error

KERNELS = {
    "gaussian": lambda u: np.exp((u.min(axis=-1, keepdims=True) ** 2 - u**2) / 2),
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (u < 1),
    "quartic": lambda u: 15 / 16 * (1 - u**2) ** 2 * (u < 1),
    "uniform": lambda u: 0.5 * (u < 1),
}


@parametrize_with_checks(
    [NearestNeighbors(), KernelSmoother(), VariableKernel("quartic"), VariableMetric(), GRNN(50)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def repeated_inputs(seed, rows=200):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(rows, 2)) * 4) / 4
    return X, np.column_stack([np.sin(X[:, 0]), X[:, 1]]) + 0.3 * rng.normal(size=(rows, 2))


def assert_equals_brute_force(smoother, weights_for, seed):
    """`weights_for` maps the distances from one point to the weights."""
    X, y = repeated_inputs(seed)
    new = np.vstack([X[:20], X[:20] + 0.13, [[30.0, -30.0]]])

    def predict(point, X, y):
        weights = weights_for(cdist(point[None], X)[0])
        return weights @ y / weights.sum() if weights.any() else y.mean(axis=0)

    smoother.set_params(standardize=False).fit(X, y)
    np.testing.assert_allclose(smoother.predict(new), [predict(point, X, y) for point in new], atol=1e-9)
    left_out = [predict(X[i], np.delete(X, i, 0), np.delete(y, i, 0)) for i in range(len(X))]
    assert smoother.loo_error_ == pytest.approx(rms(left_out - y) ** 2)


@given(st.sampled_from(list(KERNELS)), st.sampled_from([0.011, 0.13, 0.61, 3.3]), st.integers(0, 99))
def test_nadaraya_watson(kernel, width, seed):
    assert_equals_brute_force(KernelSmoother(kernel, width), lambda r: KERNELS[kernel](r / width), seed)


@given(st.integers(1, 199), st.integers(0, 99))
def test_nearest_neighbors_share_ties(k, seed):
    def weights(r):
        last = np.sort(r)[k - 1]
        tied, nearer = np.isclose(r, last, rtol=1e-9, atol=0), r < last * (1 - 1e-9)
        return nearer + tied * (k - nearer.sum()) / tied.sum()

    assert_equals_brute_force(NearestNeighbors(k), weights, seed)


@given(st.sampled_from(list(KERNELS)), st.integers(1, 30), st.integers(0, 99))
def test_variable_kernel(kernel, k, seed):
    def weights(r):
        return KERNELS[kernel](r / max(1.37 * np.sort(r)[:k].mean(), 1e-6))

    assert_equals_brute_force(VariableKernel(kernel, k, 1.37), weights, seed)


def test_the_clustered_grnn_weighs_its_centres_by_their_counts(rng):
    centres, cluster = np.array([0.0, 3.0, 7.0]), np.repeat([0, 1, 2], [1, 4, 6])
    x, y = centres[cluster] + 0.01 * rng.normal(size=11), rng.normal(size=11)
    at = np.array([x[cluster == c].mean() for c in cluster])
    kernel = np.exp(-((x[:, None] - at) ** 2) / 8)
    fitted = GRNN(3, 2.0).fit(x[:, None], y)
    np.testing.assert_allclose(fitted.predict(x[:, None]), kernel @ y / kernel.sum(axis=1))
    np.fill_diagonal(kernel, 0)
    assert fitted.loo_error_ == pytest.approx(rms(kernel @ y / kernel.sum(axis=1) - y) ** 2)
    assert GRNN().fit(x[:, None], y).bandwidth_ == KernelSmoother().fit(x[:, None], y).bandwidth_


@pytest.mark.parametrize("neighbors", [None, 5])
def test_the_metrics_error_and_gradient_equal_brute_force(neighbors, rng):
    X, y, metric = rng.normal(size=(40, 3)), rng.normal(size=(44, 2)), np.array([1.3, 0.4, -0.8])
    owner = np.arange(44) % 40

    def brute(metric):
        r = cdist(X[owner] * metric, X[owner] * metric) + np.diag(np.full(44, np.inf))
        width = 0.7 * (np.sort(r)[:, :neighbors].mean(axis=1, keepdims=True) if neighbors else 1)
        weights = KERNELS["gaussian"](r / width)
        return rms(weights @ y / weights.sum(axis=1, keepdims=True) - y) ** 2

    error, gradient = metric_error(
        metric, Sources.grouped(X, owner, y), Queries(X[owner], y, owner), neighbors, 0.7
    )
    assert error == pytest.approx(brute(metric))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(metric, brute), atol=1e-6)


@pytest.mark.parametrize("neighbors", [None, 10])
def test_the_variable_metric_removes_irrelevant_inputs(neighbors, rng):
    X = rng.normal(size=(300, 4)) * [1, 1e3, 1e-3, 1]
    y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=300)
    fitted = VariableMetric(neighbors).fit(X, y)
    assert fitted.metric_[1:].max() < 0.1 * fitted.metric_[0]
    assert fitted.loo_error_ < 0.2 * KernelSmoother().fit(X, y).loo_error_


def test_gouttes_motorcycle_results():
    X, y = br.datasets.motorcycle()

    def fitted(kind, *options):
        return kind(*options, trim=7 / 133).fit(X, y)

    for kernel, width, error in [("epanechnikov", 1.4910, 644.12), ("gaussian", 0.9003, 655.59)]:
        assert fitted(KernelSmoother, kernel).bandwidth_ == pytest.approx(width, abs=3e-4)
        assert fitted(KernelSmoother, kernel).loo_error_ == pytest.approx(error, abs=0.01)
    near = [fitted(KernelSmoother, "epanechnikov", width).loo_error_ for width in (1.92, 1.947, 1.97)]
    assert min(near) == near[1] == pytest.approx(649.43, abs=0.01)
    assert fitted(NearestNeighbors).neighbors_ == 10
    assert [fitted(NearestNeighbors, k).loo_error_ for k in (10, 7)] == pytest.approx(
        [646.84, 659.88], abs=0.01
    )


@pytest.mark.parametrize("kind", [NearestNeighbors, KernelSmoother, VariableKernel, VariableMetric])
def test_row_order_units_and_constant_columns_change_nothing(kind):
    X, y = repeated_inputs(0, 80)
    moved = np.column_stack([X * [1e3, 1e-3] + 5, np.ones(80)])
    expected = kind(scored_rows=50).fit(X, y).predict(X)
    np.testing.assert_allclose(
        kind(scored_rows=50).fit(moved[::-1], y[::-1]).predict(moved), expected, atol=1e-3
    )
    np.testing.assert_allclose(kind().fit(np.ones((80, 1)), y).predict([[2.0]])[0], y.mean(axis=0))


def test_bad_options_are_named():
    X, y = repeated_inputs(0, 10)
    for smoother, name in [
        (KernelSmoother("box"), "kernel"),
        (NearestNeighbors(10), "neighbors"),
        (GRNN(trim=0.1), "trim"),
    ]:
        with pytest.raises(ValueError, match=name):
            smoother.fit(X, y)
