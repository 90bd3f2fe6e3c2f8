import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import bayesreg as br
from bayesreg.inference.kernel.learning import _squared_errors
from bayesreg.inference.kernel.parameters import Parametrization


def steps(rng, rows):
    """A staircase in one input, beside an idle one; the noise is four times as large on one side."""
    X = rng.uniform(-1, 1, (rows, 3))
    f, std = np.floor(3 * X[:, 0]), np.where(X[:, 1] > 0, 0.2, 0.05)
    return X, f + std * rng.normal(size=rows), f


@pytest.fixture(scope="module")
def local():
    return br.fit(*steps(np.random.default_rng(1), 800)[:2], br.GaussianProcess())


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_the_gradient_is_that_of_the_left_out_errors(seed, smooth, warp):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=20), rng.integers(2, size=20), np.ones(20)])
    y, weights = rng.normal(size=(20, 2)), rng.uniform(1, 2, 20)
    space, blocks = Parametrization(br.GaussianProcess(smooth, warp), X), rng.permutation(20).reshape(2, 10)
    vector = space.start() + 0.2 * rng.normal(size=len(space.start()))

    def cost(vector):
        return _squared_errors(space.matrices(vector, blocks, weights)[0], y[blocks], weights[blocks])[0]

    matrices, pull_back = space.matrices(vector, blocks, weights)
    found = pull_back(_squared_errors(matrices, y[blocks], weights[blocks])[1])
    np.testing.assert_allclose(found, approx_fprime(vector, cost, 1e-6), atol=2e-5)
    brute = 0.0
    for K, rows in zip(matrices, blocks, strict=True):
        for at, others in ((at, np.arange(10) != at) for at in range(10)):
            mean = K[at, others] @ np.linalg.solve(K[others][:, others], y[rows[others]])
            brute += weights[rows[at]] * np.sum((y[rows[at]] - mean) ** 2) / weights.sum()
    assert cost(vector) == pytest.approx(brute)
    np.testing.assert_allclose(space.metric(vector)(X), space.points(vector), atol=1e-12)


@pytest.mark.parametrize("smooth", [True, False])
def test_on_few_rows_the_posterior_is_scikit_learns(smooth, rng):
    X, new = rng.normal(size=(30, 2)), rng.normal(size=(6, 2))
    fit = br.fit(X, np.sin(X[:, 0]) + 0.2 * rng.normal(size=30), br.GaussianProcess(smooth))
    posterior = fit.posterior
    _, variances, rates, noise = posterior.covariance
    first = kernels.Matern(5**0.5 / rates[0], nu=2.5) if smooth else kernels.Matern(1 / rates[0], nu=0.5)
    second = kernels.RBF(1 / rates[1]) if smooth else kernels.Matern(3**0.5 / rates[1], nu=1.5)
    peer = GaussianProcessRegressor(
        variances[0] * first + variances[1] * second + 1.0, alpha=noise, optimizer=None
    )
    points = posterior.metric(fit.scaling.inputs(new))
    mean, covariance = peer.fit(posterior.points, posterior.targets).predict(points, return_cov=True)
    prediction, draws = fit.predict(new), fit.function_draws(new, draws=2000).reshape(-1, 6)
    np.testing.assert_allclose(prediction.mean, fit.scaling.restore(mean), atol=1e-5)
    np.testing.assert_allclose(posterior._kriging(points).variance, covariance.diagonal(), rtol=1e-4)
    left_out = [
        peer.fit(np.delete(posterior.points, at, 0), np.delete(posterior.targets, at, 0)).predict(
            posterior.points[[at]]
        )[0]
        for at in range(30)
    ]
    np.testing.assert_allclose(posterior.mean_of(posterior.left_out())[0], left_out, atol=1e-5)
    np.testing.assert_allclose(draws.std(axis=0), prediction.function_std, rtol=0.1)
    std = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(np.corrcoef(draws.T), covariance / np.outer(std, std), atol=0.25)


def test_it_finds_steps_and_where_the_noise_is(local, rng):
    X, y, f = steps(rng, 2000)
    prediction = local.predict(X)
    low, high = prediction.interval(0.9)
    assert np.median(np.abs(prediction.mean - f)) < 0.08
    assert 0.85 < np.mean((low < y) & (y < high)) < 0.94
    assert br.assess.loo(local).pointwise.mean() == pytest.approx(prediction.log_density(y).mean(), abs=0.25)
    assert local.relevance().index[0] == "x0"
    assert local.predict([[9, 0, 0]]).function_std > 3 * np.median(prediction.function_std)


def test_a_smooth_process_interpolates_a_simulator(rng):
    X = rng.uniform(size=(540, 3))
    y = np.sin(4 * X[:, 0]) * np.exp(X[:, 1])
    prediction = br.fit(X[:40], y[:40], br.GaussianProcess(smooth=True)).predict(X[40:])
    assert np.std(prediction.mean - y[40:]) < 0.01 * y.std()


@given(st.integers(0, 999), st.booleans(), st.sampled_from([0, 1e-9, 1]), st.sampled_from([0, 1, 1e12]))
def test_repeated_settings_and_any_noise_give_finite_error_bars(seed, smooth, noise, unit):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(4, size=60), np.round(rng.lognormal(0, 3, 60), 1), np.ones(60)])
    y = unit * (X[:, 0] ** 2 + noise * rng.normal(size=60))
    prediction = br.fit(X, y, br.GaussianProcess(smooth)).predict(X)
    assert np.isfinite([prediction.mean, prediction.std, *prediction.interval(0.9)]).all()
    assert np.std(prediction.mean - y) <= 0.6 * y.std() + 1e-9


def test_a_weight_of_two_is_the_row_twice_in_any_units_and_order(rng):
    X, y, _ = steps(rng, 60)
    twice = np.r_[np.arange(60), np.arange(10)][::-1]
    weighted = br.fit(X, y, br.GaussianProcess(), sample_weight=np.bincount(twice)).predict(X)
    repeated = br.fit(X[twice], y[twice], br.GaussianProcess()).predict(X)
    np.testing.assert_allclose([weighted.mean, weighted.std], [repeated.mean, repeated.std], atol=1e-3)


def test_it_is_saved_scored_and_exported(local, rng, tmp_path):
    X, y, _ = steps(rng, 50)
    expected = local.predict(X)
    local.save(tmp_path / "fit.npz")
    np.testing.assert_array_equal(br.load(tmp_path / "fit.npz").predict(X).std, expected.std)
    assert "local Gaussian process" in local.summary()
    assert br.compare({"process": local}, (X, y))["rmse"].iloc[0] == pytest.approx(
        np.sqrt(np.mean((expected.mean - y) ** 2))
    )
    with pytest.raises(ValueError, match="is its training rows"):
        local.to_numpy(tmp_path / "model.py")
    local.to_numpy(tmp_path / "model.py", exact=True)
    found = runpy.run_path(tmp_path / "model.py")["predict"](X)
    np.testing.assert_allclose([found.mean, found.std], [expected.mean, expected.std], atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (4, {}, "from 5 to"),
        (2001, {}, "2,000 distinct rows"),
        (20, {"method": br.NUTS()}, "leave out method"),
        (20, {"groups": np.arange(20) // 2}, "takes no groups"),
    ],
)
def test_what_it_cannot_do_is_refused(rows, options, message, rng):
    with pytest.raises(ValueError, match=message):
        br.fit(*steps(rng, rows)[:2], br.GaussianProcess(smooth=True), **options)


def test_processes_make_a_committee_more_accurate_on_steps(rng, tmp_path):
    (X, y, _), (new, _, f) = steps(rng, 500), steps(rng, 1000)
    whole = br.fit(X, y, method=br.Committee(effort="quick"))
    whole.save(tmp_path / "fit.npz")
    fits = [whole, br.load(tmp_path / "fit.npz").without_kernels]
    errors = [np.mean(np.abs(fit.predict(new).mean - f)) for fit in fits]
    assert errors[0] < 0.9 * errors[1]
    assert fits[0].weights is not None and all(member.layout for member in fits[1].members)
    for fit, exact in zip(fits, (True, False), strict=True):
        about = whole.to_numpy(tmp_path / "model.py", exact=exact)
        assert ("without_kernels" in about) != exact
        np.testing.assert_allclose(
            runpy.run_path(tmp_path / "model.py")["predict"](new).mean, fit.predict(new).mean, atol=1e-6
        )
    with np.load(tmp_path / "model.arrays.npz") as arrays:
        assert not any(len(X) in values.shape for values in arrays.values())
