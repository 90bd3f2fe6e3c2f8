"""Rows that belong together: declared groups, and replicates that are noticed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import SHORT_HMC, coverage, rms
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict

import bayesreg as br
from bayesreg.cli.main import main
from bayesreg.data.groups import dealt, replicates

LINE = br.Model(br.Linear())
LEAST_SQUARES = br.Model(br.Linear(), br.priors.Flat())
METHODS = {"default": br.Committee(folds=2), "evidence": br.Evidence(), "map": br.MAP()}


def replicated(settings, rng, offset=1.0, noise=0.1):
    X = np.repeat(rng.normal(size=(settings, 3)), 5, axis=0)
    shared = np.repeat(rng.normal(0, offset, settings), 5)
    return X, X @ [0.8, -0.5, 0.4] + shared + rng.normal(0, noise, 5 * settings)


def animals(count, rng):
    """Each grows at a rate of its own, and has a birth weight by which a network could know it."""
    group, time = np.repeat(np.arange(count), 10), np.tile(np.arange(10.0), count)
    X = pd.DataFrame({"time": time, "birth": rng.normal(size=count)[group]})
    return X, 40 + rng.normal(10, 3, count)[group] * time + rng.normal(size=len(time)), group


@pytest.mark.parametrize("name", METHODS)
def test_replicates_are_noticed(name, rng):
    (X, y), (new, target) = replicated(40, rng), replicated(400, rng)
    fit = br.fit(X, y, method=METHODS[name])
    line = LinearRegression().fit(X, y).predict(new)
    assert rms(fit.predict(new).mean - target) < 1.08 * rms(line - target)
    assert coverage(fit.predict(new), target) > 0.83
    assert "in 40 groups" in fit.summary()


def test_replicates_with_independent_noise_keep_their_full_weight(rng):
    X, y = replicated(40, rng, offset=0.0, noise=0.5)
    fit, single = br.fit(X, y, LINE), br.fit(X + 1e-9 * rng.normal(size=X.shape), y, LINE)
    assert fit.data.groups is None
    assert br.fit(*replicated(40, rng), LINE, groups=range(200)).data.discount is None
    np.testing.assert_allclose(fit.predict(X).function_std, single.predict(X).function_std, rtol=1e-6)


def test_noise_that_varies_is_not_taken_for_a_shared_error(rng):
    x = np.repeat(np.linspace(0, 5, 25), 8)
    fits = [br.fit(x, np.exp(x) * (1 + 0.25 * rng.normal(size=200)), LINE) for _ in range(30)]
    assert all(fit.data.groups is None for fit in fits)


def test_a_curve_stays_a_least_squares_fit_and_says_what_its_replicates_show(rng):
    X, y = replicated(40, rng)
    fit = br.fit(
        X,
        y,
        br.Model(br.Function(lambda p, X: X @ p["slopes"] + p["base"], {"slopes": np.ones(3), "base": 0.0})),
    )
    assert list(fit.parameters().index) == ["slopes[0]", "slopes[1]", "slopes[2]", "base"]
    assert fit.data.groups is None and "label them with groups=" in fit.summary()


def test_the_levels_of_a_factor_are_no_replicates(rng):
    for X in (np.eye(30)[rng.integers(30, size=200)], rng.integers(24, size=(2000, 1)).astype(float)):
        assert replicates(X, rng.normal(size=(len(X), 1)), np.ones(len(X))) is None


@pytest.mark.parametrize("name", [*METHODS, "hmc"])
def test_error_bars_are_for_a_new_specimen(name, rng):
    (X, y, group), (new, target, _) = animals(30, rng), animals(300, rng)
    arguments = (br.Model(br.MLP(5)), SHORT_HMC) if name == "hmc" else (None, METHODS[name])
    p = br.fit(X, y, *arguments, groups=group).predict(new)
    assert rms(p.mean - target) < 1.15 * rms(40 + 10 * new["time"] - target)
    assert 0.82 < coverage(p, target) < 0.97


def test_a_slopes_interval_holds_when_each_specimen_has_its_own(rng):
    group, x = np.repeat(np.arange(8), 6), np.tile(np.linspace(-1, 1, 6), 8)
    model, inside = br.Model(br.Function(lambda p, X: p[0] + p[1] * X[:, 0], [0.0, 1.0])), []
    for _ in range(200):
        y = rng.normal(2, 0.5, 8)[group] * x + rng.normal(0, 0.05, 48)
        slope = br.fit(x, y, model, groups=group).parameters().iloc[1]
        inside.append(slope["lower"] < 2 < slope["upper"])
    slopes = [np.polyfit(x[:6], part, 1)[0] for part in np.split(y, 8)]
    expected = stats.t.interval(0.9, 7, np.mean(slopes), stats.sem(slopes))
    np.testing.assert_allclose(slope[["lower", "upper"]], expected, rtol=1e-4)
    assert 0.85 < np.mean(inside) < 0.95


def test_a_sampled_slopes_interval_holds_when_each_specimen_has_its_own(rng):
    group, x = np.repeat(np.arange(20), 10), np.tile(np.linspace(-1, 1, 10), 20)
    y = rng.normal(2, 0.5, 20)[group] * x + rng.normal(0, 0.05, 200)
    draws = br.fit(x, y, LINE, SHORT_HMC, groups=group).function_draws([0.0, 1.0])
    slopes = [np.polyfit(x[:10], part, 1)[0] for part in np.split(y, 20)]
    assert np.diff(draws).std() == pytest.approx(stats.sem(slopes), rel=0.2)


def test_the_evidence_is_that_of_correlated_rows(rng):
    X, y = replicated(40, rng, noise=0.7)
    model = br.Model(br.Linear(intercept=False), br.priors.Gaussian("all", 2.0))
    fit = br.fit(X, y, model, standardize=False, groups=np.arange(200) // 5)
    rho = fit.data.correlation
    shared = rho * np.kron(np.eye(40), np.ones((5, 5))) + (1 - rho) * np.eye(200)
    exact = stats.multivariate_normal(cov=X @ X.T / 2 + shared / fit.noise_precision).logpdf(y)
    assert rho == pytest.approx(1 / 1.49, abs=0.15)
    assert fit.log_evidence == pytest.approx(exact, abs=0.01)


def test_scores_leave_out_whole_groups(rng):
    X, y, group = animals(12, rng)
    peer = cross_val_predict(LinearRegression(), X, y, groups=group, cv=LeaveOneGroupOut())
    grouped, plain = br.fit(X, y, LEAST_SQUARES, groups=group), br.fit(X, y, LEAST_SQUARES)
    for fit, options in [(grouped, {}), (plain, {"groups": group})]:
        np.testing.assert_allclose(br.assess.cross_validate(fit, "loo", **options).predictions, peer)
        assert br.assess.generalization(fit, **options)["loo"] == pytest.approx(np.mean((peer - y) ** 2))
    np.testing.assert_allclose(
        br.assess.cross_validate(grouped, GroupKFold(3)).predictions,
        cross_val_predict(LinearRegression(), X, y, groups=group, cv=GroupKFold(3)),
    )
    ridge = br.fit(X, y, LINE, br.Regularized(0.1), standardize=False, groups=group)
    peer = cross_val_predict(Ridge(0.1 * len(y)), X, y, groups=group, cv=LeaveOneGroupOut())
    assert br.assess.generalization(ridge)["loo"] == pytest.approx(np.mean((peer - y) ** 2))


def test_loo_by_group_equals_refitting(rng):
    X, y = rng.normal(size=(120, 2)), rng.normal(size=120)
    group, model = (
        rng.permutation(120) // 4,
        br.Model(br.Linear(), br.priors.Flat(), br.noise.Gaussian(std=1)),
    )
    exact = np.zeros(120)
    for is_out in group == np.arange(30)[:, None]:
        exact[is_out] = br.fit(X[~is_out], y[~is_out], model).predict(X[is_out]).log_density(y[is_out])
    fit = br.fit(X, y, model)
    np.testing.assert_allclose(br.assess.loo(fit, groups=group).pointwise, exact, atol=0.06)
    table = br.compare({"plain": fit, "grouped": br.fit(X, y, model, groups=group)})
    assert table.at["plain", "elpd_loo"] == pytest.approx(br.assess.loo(fit, groups=group).elpd)


def test_a_committees_loo_is_its_density_on_new_groups(rng):
    (X, y, group), (new, target, _) = animals(40, rng), animals(300, rng)
    fit = br.fit(X, y, groups=group)
    left_out = br.assess.loo(fit)
    gap = left_out.elpd - len(y) * fit.predict(new).log_density(target).mean()
    assert abs(gap) < 3 * left_out.standard_error


def test_early_stopping_and_the_bootstrap_keep_groups_whole(rng):
    X, y, group = animals(20, rng)
    fit = br.fit(X, y, br.Model(br.MLP(3)), br.Regularized(early_stopping=br.EarlyStopping()), groups=group)
    assert set(np.bincount(group[fit.held_out])) == {0, 10}
    by_group, by_row = (
        br.assess.bias_variance(br.fit(X, y, LEAST_SQUARES, groups=labels), X, y) for labels in (group, None)
    )
    assert by_group.variance > 3 * by_row.variance


def test_every_interface_takes_groups(tmp_path, rng, capsys):
    X, y, group = animals(15, rng)
    names = np.array([f"pen {number:02}" for number in group])
    expected = br.fit(X, y, LINE, groups=group).predict(X).std
    X.assign(y=y, pen=names).to_csv(table := tmp_path / "animals.csv", index=False)
    common = [str(table), "--target", "y", "--group", "pen", "--hidden", "0", "--quiet"]
    assert main(["fit", *common, "--out", str(tmp_path / "fit.npz")]) == 0
    assert main(["compare", *common, "--methods", "evidence"]) == 0
    assert "On the 30 held-out rows" in capsys.readouterr().out
    with pytest.warns(br.DataWarning, match="'pen' was left out: it only names the groups"):
        left_in = br.fit(X.assign(pen=names), y, LINE, groups=group)
    for fit in (
        br.load(tmp_path / "fit.npz"),
        br.fit(X.assign(pen=names), y, LINE, groups="pen"),
        br.BayesianRegressor(hidden=0).fit(X, y, groups=names).fit_,
        left_in,
    ):
        np.testing.assert_allclose(fit.predict(X).std, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "groups has 2"), ([1, 1, 1], "at least two"), (["a", None, "b"], "row 1"), ("layer", "priors")],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        br.fit([1, 2, 3], [1, 2, 3], groups=groups)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(2, 6))
def test_dealing_keeps_groups_whole_and_parts_even(labels, parts):
    pairs = set(zip(labels, dealt(np.array(labels), parts, np.random.default_rng(0)), strict=True))
    assert len(pairs) == len(set(labels))
    assert np.ptp(np.bincount([part for _, part in pairs], minlength=parts)) <= 1
