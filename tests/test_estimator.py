import jax
import numpy as np
from problems import planks
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import bayesreg as br


@parametrize_with_checks([br.BayesianRegressor(method=br.Committee(effort="quick"))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_fit_behind_another_interface():
    (X, y), new = planks(80), planks(5, 1)[0]
    estimator = br.BayesianRegressor(hidden=3, method="map", noise="student", random_state=4).fit(X, y)
    model = br.Model(br.MLP(3), br.priors.Laplace(), br.noise.StudentT())
    expected = br.fit(X, y, model, br.MAP(), seed=4).predict(new)
    np.testing.assert_array_equal(estimator.predict(new, return_std=True), [expected.mean, expected.std])
    np.testing.assert_array_equal(estimator.predict_distribution(new.iloc[:, ::-1]).mean, expected.mean)
    assert estimator.feature_names_in_.tolist() == list(X)


def test_a_search_over_a_pipeline_in_worker_processes(rng):
    X = rng.uniform(-2, 2, (120, 2))
    y = X[:, 0] ** 2 + 0.1 * rng.normal(size=120)
    pipeline = make_pipeline(StandardScaler(), br.BayesianRegressor())
    search = GridSearchCV(pipeline, {"bayesianregressor__hidden": [0, 4]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"bayesianregressor__hidden": 4} and search.best_score_ > 0.95
    assert 0.07 < np.median(search.best_estimator_.predict(X, return_std=True)[1]) < 0.14


def test_column_names_are_checked_as_scikit_learn_does():
    check_dataframe_column_names_consistency("BayesianRegressor", br.BayesianRegressor(hidden=0))


def test_a_clone_keeps_its_device():
    assert clone(br.BayesianRegressor(device=jax.devices()[0])).device is jax.devices()[0]


def test_weights_that_sum_to_one_are_relative():
    (X, y), line = planks(40), br.BayesianRegressor(hidden=0)
    weights = np.tile([0.5, 1.5], 20)
    shares, counts = (line.fit(X, y, w).predict(X, return_std=True) for w in (weights / 40, weights))
    np.testing.assert_allclose(shares, counts)
