"""A fit is of the model that the user gave, as it stood then."""

import pickle
import types
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from problems import SHORT_HMC, assert_within_monte_carlo_error, linear, linear_posterior, rms, sine

import bayesreg as br
from bayesreg.model.snapshots import Snapshot

POWER, TABLE = 1.0, np.array([1.0])
X = np.linspace(1, 2, 30)
Y = 3 * X**2 + 0.01 * np.random.default_rng(0).normal(size=30)
settings = types.ModuleType("settings")
settings.power = 1.0


class Constants:
    power = 1.0


def raised(x):
    return x**POWER


@dataclass
class Law:
    power: float

    def __call__(self, p, X):
        return p * self.shape(X[:, 0])

    def shape(self, x):
        return raised(x) ** self.power


def program(x, y=None):
    f = numpyro.deterministic("f", numpyro.sample("gain", dist.Normal(0, 10)) * raised(x))
    numpyro.sample("y", dist.Normal(f, 0.1), obs=y)


def assert_edit_is_seen(model, edit, method=None):
    new, before = np.linspace(1, 2, 7), br.fit(X, Y, model, method)
    edit()
    after = br.fit(X, Y, model, method)
    np.testing.assert_allclose(after.predict(new).mean, 3 * new**2, rtol=0.005)
    np.testing.assert_allclose(before.predict(new).mean, new * (X @ Y) / (X @ X), rtol=0.005)


@pytest.mark.parametrize(
    "function",
    [
        lambda p, X: p * raised(X[:, 0]),
        jax.jit(lambda p, X: p * X[:, 0] ** POWER),
        Law(1.0),
        partial(Law(1.0)),
    ],
    ids=["helper", "jitted", "object", "partial"],
)
def test_a_function_after_its_global_changes(function, monkeypatch):
    assert_edit_is_seen(
        br.Model(br.Function(function, 1.0)), lambda: monkeypatch.setitem(globals(), "POWER", 2.0)
    )


def test_a_function_after_other_edits(monkeypatch):
    law, table = Law(1.0), TABLE.copy()
    for function, edit in [
        (lambda p, X: p * X[:, 0] ** table[0], lambda: table.fill(2)),
        (lambda p, X: p * X[:, 0] ** settings.power, lambda: monkeypatch.setattr(settings, "power", 2.0)),
        (lambda p, X: p * X[:, 0] ** Constants.power, lambda: monkeypatch.setattr(Constants, "power", 2.0)),
        (law, lambda: setattr(law, "power", 2.0)),
    ]:
        assert_edit_is_seen(br.Model(br.Function(function, 1.0)), edit)


def test_a_numpyro_model_after_its_global_changes(monkeypatch):
    assert_edit_is_seen(program, lambda: monkeypatch.setitem(globals(), "POWER", 2.0), SHORT_HMC)


def test_unchanged_code_compiles_nothing_again_and_can_be_pickled(compilations):
    first = br.fit(X, Y, br.Model(br.Function(Law(2.0), 1.0))).predict(X).mean
    compilations.clear()
    again = pickle.loads(pickle.dumps(br.fit(X, Y, br.Model(br.Function(Law(2.0), 1.0)))))
    np.testing.assert_array_equal(again.predict(X).mean, first)
    assert not compilations and Snapshot(program) == Snapshot(program) != Snapshot(raised)


class Shifted(br.priors.Gaussian):
    def distribution(self, precision):
        return dist.Normal(5.0, precision**-0.5)


class Wide(br.noise.Gaussian):
    def scale_sites(self, X, outputs):
        return 3 * super().scale_sites(X, outputs)


class Even(br.MLP):
    def apply(self, blocks, X):
        return super().apply(blocks, jnp.abs(X))


def test_a_subclassed_prior_is_sampled_as_written():
    X, y = linear(10, 2)
    model = br.Model(br.Linear(intercept=False), Shifted("all", 30.0), br.noise.Gaussian(std=0.5))
    fit = br.fit(X, y, model, standardize=False)
    mean, covariance, _ = linear_posterior(X, y - 5 * X.sum(axis=1), 30.0, 4.0)
    draws = fit.to_arviz(prior=False).posterior["weights"].values
    assert isinstance(fit.method, br.NUTS) and "Shifted prior" in fit.summary()
    assert_within_monte_carlo_error(draws, 5 + mean, np.sqrt(covariance.diagonal()))


def test_subclassed_noise_is_sampled_as_written_in_the_users_units():
    X, y = linear(200, 2)
    p = br.fit(X, 50 + 10 * y, br.Model(br.Linear(), noise=Wide(std=2.0)), SHORT_HMC).predict(X)
    np.testing.assert_allclose(p.noise_std, 6)
    np.testing.assert_allclose(p.interval(0.9)[1], p.mean + 1.645 * p.std, rtol=0.005)
    assert rms(p.mean - 50 - 10 * y) == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("method", [br.Evidence(), br.MAP()])
def test_a_subclassed_prior_is_optimised_as_written(method):
    X, y = linear(10, 2)
    model = br.Model(br.Linear(intercept=False), Shifted("all", 30.0), br.noise.Gaussian(std=0.5))
    fit = br.fit(X, y, model, method, standardize=False)
    mean, covariance, evidence = linear_posterior(X, y - 5 * X.sum(axis=1), 30.0, 4.0)
    p = fit.predict(np.eye(2))
    np.testing.assert_allclose([p.mean, p.function_std**2], [5 + mean, covariance.diagonal()])
    assert fit.log_evidence is None or fit.log_evidence == pytest.approx(evidence)


class Plain(br.noise.Gaussian):
    pass


@pytest.mark.parametrize("method", [br.Evidence(), br.MAP(), br.Regularized(0.05)])
def test_the_general_path_equals_the_closed_forms_in_the_users_units(method):
    X, y = linear(200, 3)
    general, closed = (
        br.fit(X, 50 + 10 * y, br.Model(br.Linear(), noise=noise()), method)
        for noise in (Plain, br.noise.Gaussian)
    )
    ours, theirs = general.predict(X), closed.predict(X)
    assert rms((ours.mean - theirs.mean) / theirs.function_std) < 0.03
    np.testing.assert_allclose([ours.function_std, ours.std], [theirs.function_std, theirs.std], rtol=0.03)
    assert general.log_evidence == (closed.log_evidence and pytest.approx(closed.log_evidence, abs=1e-3))


@pytest.mark.parametrize("part", [{"prior": Shifted()}, {"noise": Wide()}])
def test_a_published_algorithm_refuses_a_subclass(part):
    with pytest.raises(TypeError, match=r"cannot honour your (Shifted|Wide)"):
        br.fit(X, Y, br.Model(**part), br.presets.TrainBR())


@pytest.mark.parametrize("method", [br.Evidence(), br.Regularized(), SHORT_HMC])
def test_a_subclassed_network_is_fitted_as_written(method, tmp_path):
    x, noise = sine(80, 1.0)[0], 0.05 * np.random.default_rng(1).normal(size=80)
    fit = br.fit(x, np.abs(x[:, 0]) + noise, br.Model(Even(3)), method, standardize=False)
    p = pickle.loads(pickle.dumps(fit)).predict([-0.6, 0.6])
    assert p.mean[0] == p.mean[1] == pytest.approx(0.6, abs=0.05) and p.std[0] == pytest.approx(p.std[1])
    with pytest.raises(ValueError, match="your own function or part"):
        fit.to_numpy(tmp_path / "fit.py")
    with pytest.raises(TypeError, match="cannot be saved"):
        fit.save(tmp_path / "fit")
