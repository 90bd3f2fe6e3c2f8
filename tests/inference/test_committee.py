import numpy as np
import pytest
from problems import coverage, linear, rms, sine
from scipy import stats
from sklearn.linear_model import RidgeCV

import bayesreg as br
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.inference.committee.ridge import tuned_ridge
from bayesreg.inference.committee.stacking import stack
from bayesreg.model.families import NORMAL
from bayesreg.posterior.components import NoisyComponents


def friedman(rows, rng, inputs=6):
    X = rng.uniform(size=(rows, inputs))
    return X, 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def test_the_default_is_accurate_calibrated_and_robust(rng):
    (X, f), (new, truth) = friedman(300, rng), friedman(1000, rng)
    y, target = f + rng.normal(size=300), truth + rng.normal(size=1000)
    fit = br.fit(X, y)
    clean = fit.predict(new)
    assert rms(clean.mean - truth) < 0.6
    assert 0.86 < coverage(clean, target) < 0.95
    assert fit.relevance().index[-1] == "x5"
    assert sum(fit.shares) == pytest.approx(1)
    assert all(member.model.describe() in fit.summary() for member in fit.members)
    np.testing.assert_allclose(
        fit.function_draws(new[:50]).std(axis=(0, 1)), clean.function_std[:50], rtol=0.1
    )
    assert br.compare({"default": fit}).at["default", "model"].startswith("committee")
    y[::20] += 10 * y.std() * rng.choice([-1, 1], 15)
    assert rms(br.fit(X, y).predict(new).mean - target) < 1.2 * rms(clean.mean - target)


def test_on_pure_noise_it_predicts_the_mean(rng):
    X, new, y = rng.normal(size=(300, 6)), rng.normal(size=(1000, 6)), rng.normal(size=300)
    prediction = br.fit(X, y).predict(new)
    assert rms(prediction.mean - y.mean()) < 0.15
    assert 0.86 < coverage(prediction, rng.normal(size=1000)) < 0.95


@pytest.mark.parametrize(("rows", "inputs"), [(30, 3), (40, 300)])
def test_it_keeps_up_with_ridge_on_linear_data(rows, inputs, rng):
    factors, y = linear(rows + 500, 3)
    X = factors @ rng.normal(size=(3, inputs)) + 0.5 * rng.normal(size=(rows + 500, inputs))
    prediction = br.fit(X[:rows], y[:rows]).predict(X[rows:])
    ridge = RidgeCV(np.logspace(-3, 4)).fit(X[:rows], y[:rows]).predict(X[rows:])
    assert rms(prediction.mean - y[rows:]) < 1.15 * rms(ridge - y[rows:])
    assert coverage(prediction, y[rows:]) > 0.78


def test_the_tuned_ridge_member_is_scikit_learns():
    X, y = linear(30, 20, noise=2.0)
    data = Dataset.read(X, y)
    fit = br.fit(X, y, tuned_ridge(data, Scaling.identity(data)), standardize=False)
    peer = RidgeCV(np.logspace(-3, 4, 200)).fit(X, y)
    assert 30 * fit.strength["all"] == pytest.approx(peer.alpha_, rel=0.35)


def test_tallies_of_a_discrete_outcome_are_fitted(rng):
    x = rng.integers(0, 5, 3000)
    mean = np.array([0.1, 0.8, 0.3, 0.9, 0.2])
    fit = br.fit(x, rng.binomial(6, mean[x]))
    np.testing.assert_allclose(fit.predict(np.arange(5)).mean, 6 * mean, atol=0.3)


def test_past_the_trial_rows_members_are_finished_on_all_of_them(monkeypatch, rng):
    monkeypatch.setattr("bayesreg.inference.committee.method._MOST_TRIAL_ROWS", 100)
    X, y = sine(3000, 0.3)
    y[::50] += 20
    with pytest.warns(br.DataWarning, match="rows 0, 50, 100, .* and 50 more"):
        fit = br.fit(X, y, method=br.Committee(folds=1))
    np.testing.assert_array_equal(fit.outliers, np.arange(0, 3000, 50))
    assert rms(fit.predict(X).mean - np.sin(np.pi * X[:, 0])) < 0.05


def test_a_handful_of_rows_gets_a_line():
    fit = br.fit([0, 1, 2, 3], [0.1, 0.9, 2.1, 2.9])
    assert fit.predict([1.5]).mean[0] == pytest.approx(1.5, abs=0.01)
    assert "too few rows" in fit.summary()


def test_the_order_of_rows_does_not_matter_and_a_second_fit_compiles_nothing(compilations):
    X, y = sine(50)
    first = br.fit(X, y, method=br.Committee(folds=1)).predict(X).mean
    compilations.clear()
    np.testing.assert_array_equal(
        br.fit(X[::-1], y[::-1], method=br.Committee(folds=1)).predict(X).mean, first
    )
    assert not compilations


def test_a_spent_time_budget_still_gives_a_usable_fit():
    X, y = linear()
    fit = br.fit(X, y, time_budget=1e-3)
    assert len(fit.members) == 1 and "time budget" in fit.stop_reason
    assert rms(fit.predict(X).mean - y) < 0.4


def normal(mean, std, rows=4000):
    return [
        NoisyComponents(
            np.ones(1),
            np.full((1, 1, rows), mean),
            np.zeros((1, 1, rows)),
            NORMAL,
            np.full((1, 1, 1), std),
            None,
        )
    ]


def test_stacking_recovers_a_known_mixture_and_a_known_miscalibration():
    y = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    mixed = np.concatenate([3 * y, y, y, y])[None]
    found = stack([normal(0.0, 3.0), normal(0.0, 1.0), normal(30.0, 1.0)], mixed, np.ones(4000))
    np.testing.assert_allclose(found.shares, [0.25, 0.75, 0], atol=0.02)
    assert stack(
        [normal(0.0, 1.0)], 1.5 * np.tile(y, 4)[None], np.ones(4000)
    ).calibration.item() == pytest.approx(1.5, rel=0.03)
