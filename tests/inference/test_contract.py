"""What every backend promises, under both priors."""

import arviz_stats
import jax
import numpy as np
import pandas as pd
import pytest
from problems import BACKENDS, rms, sine
from scipy import stats

import bayesreg as br

METHODS = {**BACKENDS, "nuts": br.NUTS(chains=2, warmup=150, draws=300)}


@pytest.mark.parametrize("prior", [br.priors.Gaussian, br.priors.Laplace])
@pytest.mark.parametrize("name", METHODS)
def test_contract(name, prior, compilations):
    X, y = sine(100)
    y = 50 + 10 * y
    model, sampled = br.Model(br.MLP(5), prior()), name in ("hmc", "nuts")
    fit = br.fit(X, y, model, METHODS[name])
    assert isinstance(fit, br.Fit) and fit.seconds > 0
    assert isinstance(fit.converged, bool) and fit.stop_reason in fit.summary()
    assert fit.converged or sampled
    assert (fit.log_evidence is not None) == (name == "evidence")
    assert (fit.effective_parameters is None) == sampled
    assert fit.weights.shape == (16,)
    assert list(fit.weight_precision) == list(fit.strength) == ["layer1", "bias1", "output"]
    factor = 1 if prior is br.priors.Gaussian else 2
    assert fit.strength["output"] == pytest.approx(
        factor * fit.weight_precision["output"] / (100 * fit.noise_precision)
    )
    with pytest.raises(AttributeError):
        fit.converged = True

    for rows in (1, 7, 100, 600):
        new, target = sine(rows, seed=rows)
        truth, target = 50 + 10 * np.sin(np.pi * new[:, 0]), 50 + 10 * target
        p = fit.predict(new)
        low, high = p.interval(0.9)
        for values in (p.mean, p.std, p.function_std, p.noise_std, low, high, p.log_density(target)):
            assert type(values) is np.ndarray and values.shape == (rows,) and np.isfinite(values).all()
        assert rms(p.mean - truth) < 1.5
    np.testing.assert_allclose(p.std, np.hypot(p.function_std, p.noise_std))
    assert p.noise_std.mean() == pytest.approx(2, rel=0.2)
    assert 0.83 < np.mean((low < target) & (target < high)) < 0.95
    assert p.log_density(target).mean() == pytest.approx(
        stats.norm.logpdf(target, p.mean, p.std).mean(), abs=0.02
    )
    draws = fit.function_draws(new)
    assert draws.shape[2:] == (600,)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), p.function_std, rtol=0.1)

    tree = fit.to_arviz(prior=False)
    assert set(tree.posterior.data_vars) == {
        "f",
        "weights",
        "intercept",
        "weight_precision",
        "noise_precision",
        "noise_std",
    }
    assert tree.posterior["f"].dims == tree.log_likelihood["y"].dims == ("chain", "draw", "row")
    assert tree.posterior_predictive["y"].shape == tree.posterior["f"].shape
    np.testing.assert_array_equal(tree.observed_data["y"], y)
    noise_std = y.std() * tree.posterior["noise_precision"].values ** -0.5
    np.testing.assert_allclose(tree.posterior["noise_std"], noise_std)
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.norm.logpdf(y, tree.posterior["f"], noise_std))
    assert br.assess.loo(fit).elpd == pytest.approx(float(arviz_stats.loo(tree).elpd), abs=0.3)

    compilations.clear()
    np.testing.assert_array_equal(br.fit(X, y, model, METHODS[name]).predict(new).mean, p.mean)
    other = br.fit(*sine(100, seed=5), br.Model(br.MLP(5), prior()), METHODS[name], seed=3)
    other.predict(new[:33])
    assert not compilations
    assert not jax.config.jax_enable_x64


def test_lists_arrays_and_frames_give_one_result(rng):
    import polars as pl

    X = rng.integers(0, 9, (40, 2))
    y = X[:, 0] - 2.0 * X[:, 1] + rng.normal(size=40)
    columns, model = {"a": X[:, 0], "b": X[:, 1]}, br.Model(br.Linear(), br.priors.Gaussian("input"))
    expected = br.fit(X, y, model).predict(X).mean
    np.testing.assert_allclose(br.fit(X.tolist(), y.tolist(), model).predict(X.tolist()).mean, expected)
    for library in (pd, pl):
        fit = br.fit(library.DataFrame(columns), library.Series(y), model)
        shuffled = library.DataFrame({"note": ["text"] * 40, "b": X[:, 1], "a": X[:, 0]})
        np.testing.assert_allclose(fit.predict(shuffled).mean, expected)
        assert list(fit.weight_precision) == ["a", "b"]
        with pytest.raises(ValueError, match="lacks the column 'b'"):
            fit.predict(library.DataFrame({"a": [1.0]}))


def test_a_fit_does_not_share_memory_with_its_caller():
    X, y = sine()
    fit = br.fit(X, y, br.Model(br.MLP(3)))
    before = fit.predict([0.5]).mean
    X[:], y[:], fit.weights[:] = 0, 0, 0
    np.testing.assert_array_equal(fit.predict([0.5]).mean, before)
    assert fit.data.y.any()


def test_a_large_prediction_is_the_same_as_its_parts():
    X, y = sine(100)
    fit = br.fit(X, y, br.Model(br.MLP(5)), BACKENDS["hmc"])
    new, target = sine(15_000)
    whole, part = fit.predict(new), fit.predict(new[-20:])
    np.testing.assert_allclose(whole.std[-20:], part.std)
    np.testing.assert_allclose(whole.log_density(target)[-20:], part.log_density(target[-20:]))
    np.testing.assert_allclose(whole.quantile(0.9)[-20:], part.quantile(0.9), atol=1e-6)
