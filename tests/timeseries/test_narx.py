import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import signal, stats

import bayesreg as br
from bayesreg.inference.fitting import problem_for
from bayesreg.timeseries import NARX, DivergenceWarning
from bayesreg.timeseries.unrolled import WindowedProblem

LINE = br.Model(br.Linear())
QUICK_NUTS = br.NUTS(chains=2, warmup=100, draws=100)


def first_order(length, seed, pole=0.8, noise=0.1, added=0.0):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=length), 4)[:length]
    y = signal.lfilter([1], [1, -pole], 0.5 * u + noise * rng.normal(size=length))
    return y + added * rng.normal(size=length), u


def by_hand(fitted, y_init, u):
    """The recursion for y_lags=[1, 3] and u_lags=[0, 2], through the one-step regression."""
    y = [float(value) for value in y_init]
    for t in range(len(y), len(u)):
        y.append(fitted.regression.predict([[y[t - 1], y[t - 3], u[t], u[t - 2]]]).mean[0])
    return np.array(y)


def test_integer_history_and_a_future_of_nan_give_the_recursion_by_hand():
    y, u = first_order(320, 0, noise=0.001)
    y = np.round(1000 * y).astype(int)
    fitted = NARX([1, 3], [0, 2], br.Model(br.MLP(3, bypass=True))).fit(y[:300], u[:300])
    expected = by_hand(fitted, y[297:300], u[297:])
    unknown = np.append(y[297:300], np.full(20, np.nan))
    for y_init in (y[297:300], unknown):
        run = fitted.simulate(u[297:], y_init)
        assert isinstance(run, br.Prediction) and run.mean.dtype == float
        np.testing.assert_allclose(run.mean, expected, rtol=1e-10)
    assert not run.std[:3].any() and run.std[3:].all()
    np.testing.assert_array_equal(run.interval()[0][:3], y[297:300])
    np.testing.assert_allclose(fitted.forecast(20, u[300:]).mean, expected[3:], atol=0.05)
    np.testing.assert_allclose(fitted.predict(y, u, steps=4).mean[303], expected[6], atol=0.05)


def test_a_forecast_runs_through_a_gap_at_the_end_of_the_series():
    y, u = first_order(320, 0, noise=0.01)
    fitted = NARX([1], [0], LINE).fit(y[:300], u[:300])
    gapped = fitted.forecast(5, u[310:315], y_past=np.append(y[:300], np.full(10, np.nan)), u_past=u[:310])
    straight = fitted.forecast(15, u[300:315])
    np.testing.assert_allclose(gapped.mean, straight.mean[10:], atol=1e-3)
    np.testing.assert_allclose(gapped.std, straight.std[10:], rtol=0.1)
    with pytest.raises(ValueError, match=r"missing \(NaN\) at time 301"):
        fitted.forecast(2, [0, np.nan])


def line_in_numpyro(X, y=None):
    slope = numpyro.sample("slope", dist.Normal(0, 1).expand([2]).to_event(1))
    f = numpyro.deterministic("f", X @ slope)
    numpyro.sample("y", dist.Normal(f, numpyro.sample("scale", dist.HalfNormal(1))), obs=y)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (LINE, br.Evidence()),
        (LINE, br.Regularized(0)),
        (br.Model(br.Linear(), br.priors.Laplace(), br.noise.StudentT()), br.MAP()),
        (br.Model(br.MLP(2, bypass=True), noise=br.noise.Heteroscedastic()), br.Evidence(restarts=2)),
        (br.Model(br.Function(lambda p, X: X @ p, jnp.zeros(2))), br.Evidence()),
        (LINE, QUICK_NUTS),
        (line_in_numpyro, QUICK_NUTS),
        (None, br.Committee(folds=1)),
    ],
)
def test_every_backend_gives_the_closed_form_of_a_linear_system(model, method):
    y, u = first_order(1500, 1)
    forecast = NARX([1], [0], model).fit(y, u, method).forecast(10, np.ones(10))
    decay = 0.8 ** np.arange(1, 11)
    np.testing.assert_allclose(forecast.mean, y[-1] * decay + 2.5 * (1 - decay), atol=0.06)
    np.testing.assert_allclose(forecast.std, 0.1 * np.sqrt((1 - decay**2) / 0.36), rtol=0.13)
    exact = stats.norm(forecast.mean, forecast.std)
    np.testing.assert_allclose(forecast.interval(0.9), exact.interval(0.9), atol=0.03)
    np.testing.assert_allclose(forecast.log_density(forecast.mean), exact.logpdf(forecast.mean), atol=0.15)


def test_one_step_ahead_is_the_regression():
    y, u = first_order(60, 2)
    fitted = NARX(2, 1, br.Model(br.MLP(3))).fit(y, u)
    ahead, direct = fitted.predict(y, u), fitted.regression.predict(fitted.regression.data.X)
    assert np.isnan(ahead.mean[:2]).all()
    np.testing.assert_allclose(ahead.mean[2:], direct.mean, atol=1e-10)
    np.testing.assert_allclose(ahead.std[2:], direct.std, rtol=0.06)
    assert fitted.simulate(50 * u, y[:2]).extrapolating[2:].mean() > 0.9 > ahead.extrapolating.mean()


def test_several_outputs_feed_one_another(rng):
    A, u, y = np.array([[0.5, 0.4], [-0.3, 0.7]]), rng.normal(size=(600, 2)), np.zeros((600, 2))
    for t in range(1, 600):
        y[t] = A @ y[t - 1] + u[t] + [0.01, 0.2] * rng.normal(size=2)
    frame = pd.DataFrame(y, columns=["a", "b"])
    for horizon in (1, 8):
        fitted = NARX([1], [0], LINE, horizon=horizon).fit(frame, u)
        run = fitted.simulate(np.zeros((6, 2)), [[1.0, 2.0]])
        np.testing.assert_allclose(
            run.mean, [np.linalg.matrix_power(A, t) @ [1, 2] for t in range(6)], atol=0.1
        )
        np.testing.assert_array_equal(run.to_frame()["b", "std"], run.std[:, 1])
        assert fitted.score(steps=[1, 5])["coverage"].between(0.85, 0.95).all()


def test_the_unrolled_jacobian_is_that_of_automatic_differentiation(rng, float64):
    y, u = [rng.normal(size=(length, 2)) for length in (23, 9)], [rng.normal(size=n) for n in (23, 9)]
    fitted = NARX([1, 3], [0], br.Model(br.MLP(3, bypass=True))).fit(y, u)
    problem = problem_for(fitted.regression.model, br.Evidence(), fitted.lagged.data, None)
    windowed, weights = WindowedProblem.of(problem, fitted.lagged, 7), rng.normal(size=problem.layout.size)
    function, X = windowed.rows.function, windowed.rows._blocks[0].T
    expected = jax.jacfwd(function)(weights, X).transpose(2, 0, 1)
    np.testing.assert_allclose(function.jacobian(weights, X), expected, rtol=1e-9, atol=1e-9)
    first = problem.scaling.restore(windowed.rows.values(fitted.regression.weights).T)[:7]
    np.testing.assert_allclose(first, fitted.simulate(u[0][:10], y[0][:3]).mean[3:], atol=1e-10)


@pytest.mark.parametrize("method", [br.Evidence(), br.MAP(), br.Regularized(0)])
def test_simulation_error_finds_the_pole_that_measurement_noise_hides(method):
    y, u = first_order(1000, 3, pole=0.9, noise=0, added=1.0)

    def pole(horizon):
        fitted = NARX([1], [0], LINE, horizon=horizon).fit(y, u, method)
        return np.diff(fitted.regression.predict([[0, 0], [1, 0]]).mean)[0], fitted

    found, fitted = pole("simulation")
    assert pole(1)[0] < 0.8 and found == pytest.approx(0.9, abs=0.01)
    assert (
        fitted.score(*first_order(2000, 4, 0.9, 0, 1.0), steps=[1, 5, 20])["coverage"]
        .between(0.85, 0.95)
        .all()
    )


def test_white_noise_has_no_skill_and_a_slow_pole_shows_both_scores(rng):
    fitted = NARX(2).fit(rng.normal(size=300))
    assert fitted.score(rng.normal(size=2000))["arv"].between(0.99, 1.05).all()
    y = signal.lfilter([1], [1, -0.98], rng.normal(size=4000))
    slow = NARX([1], model=LINE).fit(y[:2000])
    arv = slow.score(y[2000:])["arv"]
    assert arv[1] < 0.08 and arv["free run"] > 0.8
    assert "free run" in slow.summary()


def test_a_run_that_diverges_is_never_an_ordinary_number(rng):
    y = 1.1 ** np.arange(40) + 0.01 * rng.normal(size=40)
    with pytest.warns(DivergenceWarning, match="diverges from time 40"):
        forecast = NARX([1], model=LINE).fit(y).forecast(30)
    assert np.isnan(forecast.mean).all() and np.isinf(forecast.std).all() and (forecast.diverged > 0.99).all()
    assert np.isneginf(forecast.interval()[0]).all()
    allowed = NARX([1], model=LINE, limits=(0, 1e6)).fit(y).forecast(30)
    np.testing.assert_allclose(allowed.mean, 1.1 ** np.arange(40, 70), rtol=0.02)


@pytest.fixture(scope="module")
def default_fit():
    return NARX(2, 1).fit(*br.datasets.stepped_system(500, 0.2, seed=1))


def test_the_default_beats_linear_arx_in_free_run_and_covers(default_fit):
    line = NARX(2, 1, LINE).fit(*br.datasets.stepped_system(500, 0.2, seed=1))
    clean, u = br.datasets.stepped_system(1500, seed=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ours, theirs = (np.std(fit.simulate(u, clean[:2]).mean - clean) for fit in (default_fit, line))
    assert ours < 0.5 * theirs
    scores = default_fit.score(*br.datasets.stepped_system(1000, 0.2, seed=3), steps=[1, 3, 20])
    assert scores["coverage"].between(0.85, 0.95).all()
    assert default_fit.held_out_errors["y"].between(0.17, 0.33).all()


def test_the_default_copes_with_little_and_with_constant_data(rng):
    assert np.abs(NARX(2).fit(np.full(60, 3.0)).forecast(4).mean - 3).max() < 1e-6
    short = NARX([1]).fit(rng.normal(size=10))
    assert np.isfinite(short.forecast(3).std).all() and "too few rows" in short.summary()
    y, u = first_order(200, 0)
    assert NARX(2, 1).fit(y, u, time_budget=1e-3).score()["arv"].max() < 0.1


def test_validation_forward_in_time_equals_refitting_by_hand():
    y, u = first_order(200, 5)
    table = br.timeseries.validate(NARX([1], [0], LINE), y, u, br.Regularized(0), folds=2)
    X, errors = np.column_stack([np.roll(y, 1), u, np.ones(200)]), []
    for start in (100, 150):
        weights = np.linalg.lstsq(X[1:start], y[1:start])[0]
        errors += list((X @ weights - y)[start : start + 50])
    assert table["rmse"][1] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert table["times"].tolist() == [100, 100]
    arv = br.timeseries.average_relative_variance(y[100:], y[100:] + errors)
    assert table["arv"][1] == pytest.approx(arv) and arv == pytest.approx(
        table["rmse"][1] ** 2 / y[100:].var()
    )


def test_residual_tests_find_a_missing_lag_and_pass_the_true_model(rng):
    u = rng.normal(size=800)
    y = signal.lfilter([1], [1, -1.2, 0.5], u + 0.5 * np.roll(u, 3) + 0.5 * rng.normal(size=800))
    right = NARX(2, [0, 3], LINE).fit(y, u).residual_tests()
    assert (right.table["p_value"] > 0.05).all()
    wrong = NARX([1], [0], LINE).fit(y, u)
    tests = wrong.residual_tests(max_lag=10)
    assert (tests.table["p_value"] < 1e-6).all()
    errors = y[1:] - wrong.predict(y, u).mean[1:]
    errors, lags = errors - errors.mean(), np.arange(1, 11)
    correlation = np.array([errors[k:] @ errors[:-k] for k in lags]) / (errors @ errors)
    assert tests.table["statistic"].iloc[0] == pytest.approx(
        799 * 801 * np.sum(correlation**2 / (799 - lags))
    )


def test_the_plots_show_what_they_are_given(default_fit):
    y, u = br.datasets.stepped_system(80, 0.2, seed=5)
    run = default_fit.simulate(u, y[:2])
    figure = br.plots.forecast(run, y)
    np.testing.assert_array_equal([line.get_ydata() for line in figure.axes[0].lines], [y, run.mean])
    figures = [figure, br.plots.correlations(default_fit.residual_tests())]
    for search in ("forward", "delta"):
        figures.append(br.plots.selection(br.timeseries.select_lags(y, 3, LINE, search=search)))
    for figure in figures:
        figure.canvas.draw()
        assert all(axes.has_data() for axes in figure.axes)
