import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import linear, rms, sine
from scipy import optimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict

import bayesreg as br
from bayesreg.assess.estimates import ALGEBRAIC, Solution
from bayesreg.assess.paths import validation_cost
from bayesreg.assess.tuning import validation_gradient

LINE = br.Model(br.Linear())


def ridge(X, y, strength, **options):
    return br.fit(X, y, LINE, br.Regularized(strength), standardize=False, **options)


@given(st.integers(2, 9), st.floats(1e-4, 3), st.integers(0, 99))
def test_every_estimate_equals_its_formula_on_the_hat_matrix(inputs, strength, seed):
    X, y = linear(24, inputs, seed=seed)
    design, N = np.column_stack([X, np.ones(24)]), 24
    hat = design @ np.linalg.solve(design.T @ design + N * np.diag([strength] * inputs + [0]), design.T)
    e, h, p1, p2 = y - hat @ y, hat.diagonal(), np.trace(hat), np.trace(hat @ hat)
    S, P = np.mean(e**2), inputs + 1
    variance = N * S / (N - p1)
    left_out = [
        y[i] - Ridge(N * strength).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0]
        for i in range(N)
    ]
    assert br.assess.generalization(ridge(X, y, strength)) == pytest.approx(
        {
            "training": S,
            "loo": np.mean(np.square(left_out)),
            "luloo": np.mean(e**2 * (1 + h) / (1 - h)),
            "gcv": S / (1 - p1 / N) ** 2,
            "adjusted": S * N / (N - 2 * p1),
            "fpe": S * (N + P) / (N - P),
            "gpe": S * (N + p1) / (N - p1),
            "fper": S * (N + p2) / (N - 2 * p1 + p2),
            "aic": S + 2 * p1 * variance / N,
            "cp": S + 2 * p1 * variance / N,
            "bic": S + np.log(N) * p1 * variance / N,
            "noise_variance": variance,
            "weights": P,
            "p1": p1,
            "p2": p2,
        }
    )


def test_estimates_follow_units_outputs_and_row_weights():
    X, y = linear(30)
    both, counts = np.column_stack([y, 50 * X[:, 0] ** 2]), np.arange(30) % 3
    fit = br.fit(X, both, LINE, br.Regularized(0.1))
    assert br.assess.generalization(fit)["loo"] == pytest.approx(br.assess.cross_validate(fit, "loo").error)
    weighted, repeated = (
        br.fit(X, y, LINE, sample_weight=counts),
        br.fit(X.repeat(counts, 0), y.repeat(counts), LINE),
    )
    assert br.assess.generalization(weighted) == pytest.approx(br.assess.generalization(repeated))
    for fit in (br.fit(X, both, LINE), br.fit(*sine(), br.Model())):
        assert br.assess.generalization(fit)["p1"] == pytest.approx(fit.effective_parameters, rel=1e-5)


def test_under_l1_the_effective_parameters_are_the_non_zero_weights():
    X, y = linear(30, 7)
    fit = br.fit(X, y, br.Model(br.Linear(), br.priors.Laplace()), br.Regularized(0.3))
    found, live = br.assess.generalization(fit), np.column_stack([X[:, fit.weights[:-1] != 0], np.ones(30)])
    assert found["p1"] == found["p2"] == live.shape[1] < 8
    h = np.diag(live @ np.linalg.pinv(live))
    assert found["loo"] == pytest.approx(np.mean(((y - fit.predict(X).mean) / (1 - h)) ** 2))


@pytest.mark.parametrize("inputs", [9, 15])
def test_estimates_with_no_degrees_of_freedom_left_are_infinite(inputs):
    found = br.assess.generalization(ridge(*linear(10, inputs), 0))
    assert {found[name] for name in (*ALGEBRAIC, "noise_variance")} == {np.inf}
    assert found["p1"] == pytest.approx(10)
    with pytest.raises(ValueError, match="degrees of freedom"):
        br.assess.tune(*linear(10, inputs), LINE, "fpe")


def test_fits_without_one_cost_are_refused_but_can_be_cross_validated():
    X, y = sine(30)
    for fit in (br.fit(X, y, method=br.Committee(1)), br.fit(X, y, LINE, br.HMC(2, 30, 40))):
        with pytest.raises(ValueError, match="cross_validate"):
            br.assess.generalization(fit)
        assert 0.02 < br.assess.cross_validate(fit, 3).error < y.var()


def test_cross_validation_equals_scikit_learns():
    X, y = linear(30)
    fit = ridge(X, y, 0.2)
    expected = cross_val_predict(Ridge(6.0), X, y, cv=KFold(5))
    np.testing.assert_allclose(br.assess.cross_validate(fit, KFold(5)).predictions, expected)
    found = br.assess.generalization(fit, folds=KFold(5), validation=(X[:4], y[:4]))
    assert found["kfold"] == pytest.approx(rms(expected - y) ** 2)
    assert found["validation"] == pytest.approx(rms(Ridge(6.0).fit(X, y).predict(X[:4]) - y[:4]) ** 2)
    forward = br.assess.cross_validate(fit, TimeSeriesSplit(2)).predictions
    assert np.isnan(forward[:10]).all()
    np.testing.assert_allclose(forward[10:20], Ridge(6.0).fit(X[:10], y[:10]).predict(X[10:20]))
    for folds in (1, 31, "ten", [(np.arange(20), np.arange(15, 30))]):
        with pytest.raises((ValueError, TypeError), match="folds"):
            br.assess.cross_validate(fit, folds)


def test_folds_compile_nothing_and_never_see_their_rows(compilations):
    X, y = sine(50)
    model, fold = br.Model(br.MLP(8)), [(np.arange(10, 50), np.arange(10))]
    spoilt = np.concatenate([y[:10] + 5, y[10:]])
    starts = [br.fit(X, values, model, standardize=False) for values in (y, spoilt)]
    fits = [br.fit(X, s.data.y[:, 0], model, br.Evidence(init=s), standardize=False) for s in starts]
    fits[0].predict(X)
    compilations.clear()
    np.testing.assert_allclose(*(br.assess.cross_validate(fit, fold).predictions for fit in fits))
    assert 0.02 < br.assess.cross_validate(fits[0], 10).error < 0.1
    assert not compilations


def test_bias_and_variance_of_ridge_equal_their_closed_forms(rng):
    X, truth = linear(20, noise=0)
    fit = br.fit(X, truth, br.Model(br.Linear(intercept=False)), br.Regularized(0.3), standardize=False)
    hat = X @ np.linalg.solve(X.T @ X + 6 * np.eye(3), X.T)
    found = br.assess.bias_variance(fit, X, truth, [(X, truth + rng.normal(size=20)) for _ in range(300)])
    assert found.squared_bias == pytest.approx(rms(hat @ truth - truth) ** 2, rel=0.15)
    assert found.variance == pytest.approx(np.trace(hat @ hat) / 20, rel=0.15)
    X, y = linear(200, noise=1.0)
    assert br.assess.bias_variance(ridge(X, y, 0), X, y, 150).variance == pytest.approx(4 / 200, rel=0.3)


def test_a_path_holds_the_separate_fits():
    X, y = linear(30)
    path = br.assess.regularization_path(X, y, LINE, [1.0, 0.01, 0.1], standardize=False)
    assert path.table["strength"].tolist() == pytest.approx([0.01, 0.1, 1.0])
    for fit, strength, loo in zip(path, path.table["strength"], path.table["loo"], strict=True):
        np.testing.assert_allclose(fit.weights, ridge(X, y, strength).weights)
        assert loo == pytest.approx(br.assess.generalization(fit)["loo"])
    assert br.plots.path(path, validation=(X, y)).axes[0].get_xlabel() == "xi"


@pytest.mark.parametrize("by", ["gcv", "bic", "kfold", "validation"])
def test_tuning_finds_the_least_of_the_estimate(by):
    X, y = linear(24, 10, noise=1.5)
    given = {"validation": {"validation": linear(50, 10, 1.5, seed=1)}, "kfold": {"folds": KFold(4)}}.get(
        by, {}
    )
    tuned = br.assess.tune(X, y, LINE, by, standardize=False, **given)

    def estimate(log_strength):
        return br.assess.generalization(ridge(X, y, np.exp(log_strength)), **given)[by]

    best = optimize.minimize_scalar(estimate, bounds=(-8, 0))
    assert np.log(tuned.strength["linear"]) == pytest.approx(best.x, abs=0.03)


@pytest.mark.parametrize("prior", [br.priors.Gaussian(), br.priors.Laplace()])
def test_the_validation_gradient_equals_finite_differences(prior, float64):
    (X, y), validation = sine(40), sine(30, seed=1)
    fit = br.fit(X, 3 * y, br.Model(br.MLP(3), prior), br.Regularized(2e-3, tolerance=1e-18))

    def error(name, factor):
        method = br.Regularized(fit.strength | {name: 2e-3 * factor}, tolerance=1e-18, init=fit)
        return rms(br.fit(X, 3 * y, fit.model, method).predict(validation[0]).mean - 3 * validation[1]) ** 2

    solution = Solution.of(fit)
    judge = validation_cost(
        solution.cost, fit.data.new_rows("validation", (validation[0], 3 * validation[1]))
    )
    differences = [(error(name, np.exp(1e-3)) - error(name, np.exp(-1e-3))) / 2e-3 for name in fit.strength]
    np.testing.assert_allclose(validation_gradient(solution, judge)[1], differences, rtol=5e-3, atol=1e-7)


def test_tuning_by_group_holds_back_the_irrelevant_inputs(rng):
    X = rng.normal(size=(330, 6))
    y = 2 * X[:, 0] + rng.normal(size=330)
    start = br.fit(X[:30], y[:30], br.Model(br.Linear(), br.priors.Gaussian("input")), br.Regularized(0.05))
    tuned = br.assess.tune_groups(start, (X[30:], y[30:]))
    relevant, *others = tuned.strength.values()
    assert np.median(others) > 5 * relevant
    assert rms(tuned.predict(X[30:]).mean - y[30:]) < 0.98 * rms(start.predict(X[30:]).mean - y[30:])
