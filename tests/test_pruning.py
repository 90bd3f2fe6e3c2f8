from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import linear, rms

import bayesreg as br
from bayesreg.assess.estimates import Solution
from bayesreg.inference.refitting import problem_of
from bayesreg.pruning import saliency
from bayesreg.pruning.compaction import compacted


@given(st.integers(0, 999))
def test_each_rule_deletes_what_costs_least_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    design, weights, may_go = rng.normal(size=(9, 6)) + 1, rng.normal(size=6), np.arange(6) < 5

    def refitted(deleted):
        kept = np.isin(np.arange(6), deleted, invert=True)
        return np.linalg.lstsq(design * kept, design @ weights)[0]

    expected = []
    for _ in range(3):
        left = sorted(set(range(5)) - set(expected))
        expected.append(min(left, key=lambda k: rms(design @ (refitted([*expected, k]) - weights))))
    moved, deleted = saliency.brain_surgeon(weights, design.T @ design, may_go, 3)
    assert deleted.tolist() == expected
    np.testing.assert_allclose(moved, refitted(expected), atol=1e-6)
    alone = [rms(design[:, k] * weights[k]) for k in range(5)]
    assert (
        saliency.brain_damage(weights, design.T @ design, may_go, 2)[1].tolist()
        == np.argsort(alone)[:2].tolist()
    )


@pytest.fixture(scope="module")
def teacher():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 5)), columns=list("abcde"))
    y = np.tanh(2 * X["b"]) - np.tanh(X["d"] - X["b"] + 1) + 0.1 * rng.normal(size=500)
    return (
        br.fit(X[:200], y[:200], br.Model(br.MLP(8), br.priors.Gaussian("input")), br.Regularized(1e-4)),
        X[200:],
        y[200:],
    )


@pytest.mark.parametrize("prune", [br.pruning.obd, br.pruning.obs, br.pruning.laplace])
def test_pruning_finds_a_smaller_network_that_takes_all_columns_and_has_error_bars(prune, teacher):
    full, X, y = teacher
    path = prune(full)
    assert path.table["weights"].iloc[0] > 40 and path.table["weights"].iloc[-1] <= 4
    small = path.best("bic")
    assert small.model.network.hidden[0] <= 4 and (~small.pinned).sum() <= 16
    if prune is not br.pruning.laplace:
        assert small.layers["layer1"].shape[1] <= 3 and {"b", "d"} < set(small.strength)
        assert small.relevance().loc[["a", "c", "e"], "relevance"].median() == 0
    scores = br.compare({"full": full, "small": small}, test=(X, y))
    assert scores.at["small", "rmse"] < scores.at["full", "rmse"]
    assert 0.84 < scores.at["small", "coverage"] < 0.96
    assert "weights" in small.summary() and br.plots.weights(small).axes
    assert br.assess.cross_validate(small, 4).error < 0.03
    assert rms(path.best("validation", validation=(X, y)).predict(X).mean - y) < 0.12
    assert np.ptp(path[-1].predict(X).mean) < 0.5


def test_a_pruned_linear_model_is_least_squares_on_what_is_left():
    X, y = linear(40, 6)
    path = br.pruning.obs(br.fit(X, y, br.Model(br.Linear()), br.Regularized(0)))
    assert path.table["weights"].tolist() == [7, 6, 5, 4, 3, 2, 1]
    small = path[3]
    direct = br.fit(X[:, small.scaling.columns], y, br.Model(br.Linear()), br.Regularized(0))
    ours, theirs = small.predict(X), direct.predict(X[:, small.scaling.columns])
    np.testing.assert_allclose([ours.mean, ours.std], [theirs.mean, theirs.std])
    students = y.std(ddof=1) * np.sqrt((1 + 1 / 40) * 39 / 37)
    np.testing.assert_allclose(path[-1].predict(X).std, students)


@pytest.mark.parametrize("network", [br.MLP((4, 3), "logistic", bypass=True), br.MLP(4, intercept=False)])
def test_compaction_keeps_the_function(network, rng, float64):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=(20, 2))
    fit = br.fit(X, y, br.Model(network), br.Regularized(max_steps=1))
    cost, sizes = fit.method.cost(problem_of(fit)), set()
    for density in (0.0, 0.2, 0.3, 0.4, 0.5, 0.6):
        weights = rng.normal(size=fit.layout.size) * (rng.random(fit.layout.size) < density)
        small = compacted(Solution(cost, weights))
        np.testing.assert_allclose(
            small.cost.residual(small.weights), replace(cost).residual(weights), atol=1e-12
        )
        sizes.add(small.cost.problem.layout.size)
    assert min(sizes) < fit.layout.size / 2 and len(sizes) > 2
