import numpy as np
import pytest
from matplotlib import pyplot
from problems import BACKENDS, known_linear_model, linear, linear_posterior, rms, sine
from scipy import stats

import bayesreg as br


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_loo_equals_refitting_a_linear_model():
    X, y = linear()
    exact = []
    for row in range(len(y)):
        mean, covariance, _ = linear_posterior(np.delete(X, row, 0), np.delete(y, row), 1.0, 0.3**-2)
        exact.append(stats.norm.logpdf(y[row], X[row] @ mean, np.sqrt(0.09 + X[row] @ covariance @ X[row])))
    left_out = br.assess.loo(br.fit(X, y, known_linear_model(1.0, 0.3), standardize=False))
    assert left_out.elpd == pytest.approx(sum(exact), abs=0.3)
    assert left_out.standard_error == pytest.approx(np.std(exact) * np.sqrt(40), rel=0.05)


def test_the_table():
    (X, y), (new, target) = sine(100), sine(200, seed=1)
    fits = {name: br.fit(X, y, br.Model(br.MLP(5)), method) for name, method in BACKENDS.items()}
    fits["line"] = br.fit(X, y, br.Model(br.Linear()))
    table = br.compare(fits, test=(new, target))
    assert list(table.index) == list(fits)
    assert list(table["same_model"]) == [True] * 4 + [False]
    assert list(table["loo_through"] == "draws") == list(table["r_hat"].notna()) == [0, 0, 0, 1, 0]
    assert list(table["log_evidence"].notna()) == [0, 1, 0, 0, 1]
    assert table.at["regularized", "strength"] == pytest.approx(1e-4)
    prediction = fits["hmc"].predict(new)
    low, high = prediction.interval(0.9)
    assert table.at["hmc", "rmse"] == pytest.approx(rms(target - prediction.mean))
    assert table.at["hmc", "coverage"] == np.mean((low < target) & (target < high))
    assert table.at["evidence", "mean_distance"] < 0.5 < 3 < table.at["line", "mean_distance"]
    assert table.at["evidence", "spread_ratio"] == pytest.approx(1, abs=0.2)
    assert table["elpd_loo"].idxmin() == "line"
    assert br.compare({"one": fits["map"]})[["rmse", "mean_distance", "ess"]].isna().all(axis=None)


def test_evidence_and_loo_both_choose_a_network_that_is_large_enough(rng):
    x = np.linspace(-1, 1, 150)
    y = np.sin(6 * x) + 0.1 * rng.normal(size=150)
    networks = {"linear": br.Linear(), "1": br.MLP(1), "8": br.MLP(8)}
    table = br.compare({name: br.fit(x, y, br.Model(network)) for name, network in networks.items()})
    assert table["log_evidence_total"].idxmax() == table["elpd_loo"].idxmax() == "8"
    assert table.at["1", "log_evidence_total"] - table.at["1", "log_evidence"] == pytest.approx(np.log(2))


def test_relevance_of_a_linear_model_is_its_standardised_coefficient():
    X, y = linear(500)
    table = br.fit(X, y, br.Model(br.Linear())).relevance()
    assert list(table.index) == ["x0", "x2", "x1"]
    np.testing.assert_allclose(table["relevance"], np.array([1.5, 1, 0.25]) / y.std(), rtol=0.15)


def test_ard_finds_the_inputs_that_matter(rng):
    X = rng.normal(size=(200, 5))
    y = np.sin(2 * X[:, 1]) + X[:, 3] ** 2 / 2 + 0.1 * rng.normal(size=200)
    table = br.fit(
        X, y, br.Model(br.MLP(8), br.priors.Gaussian("input")), br.Evidence(restarts=3)
    ).relevance()
    assert set(table.index[:2]) == {"x1", "x3"}
    assert list(table["stability"].round(6)) == [1, 1, 0, 0, 0]
    assert table["ard_std"].iloc[2:].max() < 0.2 * table["ard_std"].iloc[:2].min()


def test_extrapolation_is_flagged_outside_and_in_holes(rng):
    x = rng.uniform(-1, 1, 300)
    x = x[np.abs(x) > 0.2]
    flags = br.fit(x, x, br.Model(br.Linear())).predict([-1.3, -0.6, 0.0, 0.5, 1.2]).extrapolating
    assert list(flags) == [True, False, True, False, True]
    angle, radius = rng.uniform(0, 2 * np.pi, 1000), rng.uniform(0.6, 1, 1000)
    ring = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    fit = br.fit(ring[:500], angle[:500], br.Model(br.Linear()))
    assert fit.predict([[0, 0], [0.95, 0.95]]).extrapolating.all()
    assert fit.predict(ring[500:]).extrapolating.mean() < 0.02


@pytest.mark.parametrize(("rows", "inputs"), [(30, 3), (300, 10), (40, 200)])
def test_rows_like_the_training_rows_are_seldom_flagged(rows, inputs, rng):
    fit = br.fit(*linear(rows, inputs), br.Model(br.Linear()))
    assert fit.predict(rng.normal(size=(500, inputs))).extrapolating.mean() < 0.12
    assert fit.predict(rng.normal(size=(50, inputs)) + 5).extrapolating.all()


def test_partial_dependence_of_a_linear_model_has_its_slope():
    X, y = linear(200)
    figure = br.plots.partial_dependence(br.fit(X, y, br.Model(br.Linear())))
    slopes = [np.polyfit(*axes.lines[0].get_data(), 1)[0] for axes in figure.axes]
    np.testing.assert_allclose(slopes, [1.5, 0.25, -1], atol=0.06)


def test_the_diagram_omits_pruned_weights():
    fit = br.fit(*sine(), br.Model(br.MLP(10), br.priors.Laplace()), br.MAP())
    lines = [c for c in br.plots.weights(fit).axes[0].collections if hasattr(c, "get_segments")]
    assert sum(len(c.get_segments()) for c in lines) == np.count_nonzero(fit.weights[:-1]) < 30


@pytest.mark.parametrize("name", BACKENDS)
def test_every_plot_draws_for_every_backend(name):
    X, y = sine(100)
    fit = br.fit(X, y, br.Model(br.MLP(5)), BACKENDS[name])
    for plot in sorted(
        set(br.plots.__all__) - {"path", "location_risks", "forecast", "correlations", "selection"}
    ):
        figure = getattr(br.plots, plot)(fit)
        figure.canvas.draw()
        assert all(axes.has_data() for axes in figure.axes)
    x, mean = br.plots.bands({"$x^$": fit}).axes[0].lines[0].get_data()
    np.testing.assert_allclose(mean, fit.predict(x).mean)
