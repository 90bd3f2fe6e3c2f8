"""Kinds of fault that users of similar tools have met, in every backend and in the default."""

import jax
import numpy as np
import pytest
from problems import BACKENDS, known_linear_model, linear, linear_posterior, rms, sine

import bayesreg as br

each_method = pytest.mark.parametrize("name", [*BACKENDS, "default"])


def fitted(name, X, y, network=None, strength=1e-4, **options):
    if name == "default":
        return br.fit(X, y, **options)
    method = br.Regularized(strength) if name == "regularized" else BACKENDS[name]
    return br.fit(X, y, br.Model(network or br.MLP(5)), method, **options)


def line(rng):
    x = rng.normal(size=50)
    return x, 2 * x + 0.3 * rng.normal(size=50)


@each_method
def test_units(name, rng):
    x, y = line(rng)
    base = fitted(name, x, y)
    p, tolerance = base.predict(x), 0.2 if name == "hmc" else 0.01
    for shift, factor in [(0, 1e-6), (0, 1e6), (1e6, 1)]:
        fit = fitted(name, x + shift, y * factor)
        q = fit.predict(x + shift)
        assert np.all(np.abs(q.mean / factor - p.mean) < tolerance * p.std)
        np.testing.assert_allclose(q.std / factor, p.std, rtol=tolerance)
        if name != "hmc":
            assert fit.effective_parameters == pytest.approx(base.effective_parameters, rel=tolerance)


@each_method
def test_scores_and_units(name, rng):
    x, y = line(rng)
    a, b = fitted(name, x, y), fitted(name, x, 1000 * y)
    shift, tolerance = 50 * np.log(1000), 1.0 if name == "hmc" else 0.02
    assert a.predict(x).log_density(y).sum() - b.predict(x).log_density(1000 * y).sum() == pytest.approx(
        shift, abs=tolerance
    )
    assert br.assess.loo(a).elpd - br.assess.loo(b).elpd == pytest.approx(shift, abs=tolerance + 0.5)
    if a.log_evidence is not None:
        assert a.log_evidence - b.log_evidence == pytest.approx(shift, abs=tolerance)


@pytest.mark.parametrize("name", ["evidence", "map", "hmc"])
def test_wide_data(name):
    X, y = linear(10, 20)
    fit = br.fit(X, y, known_linear_model(2.0, 0.3), BACKENDS[name], standardize=False)
    directions = np.vstack([np.eye(20), np.tri(20)])
    variance = np.einsum("ij,jk,ik->i", directions, linear_posterior(X, y, 2.0, 0.3**-2)[1], directions)
    np.testing.assert_allclose(
        fit.predict(directions).function_std ** 2, variance, rtol=0.2 if name == "hmc" else 1e-8
    )


@each_method
def test_constants(name, rng):
    x, y = line(rng)
    flat = fitted(name, x, np.full(50, 3.0)).predict(x)
    np.testing.assert_allclose(flat.mean, 3, atol=1e-6)
    assert np.all(np.isfinite(flat.std) & (flat.std > 0) & (flat.std < 1e-2))
    assert np.isfinite(flat.interval(0.9)).all()
    fit = fitted(name, np.column_stack([x, np.full(50, 0.1)]), y)
    usual, moved = fit.predict([[0.5, 0.1]]), fit.predict([[0.5, 99.0]])
    assert (usual.mean, usual.std) == (moved.mean, moved.std)
    assert usual.mean[0] == pytest.approx(1, abs=0.25)


@each_method
def test_ill_conditioning(name, rng):
    x = rng.normal(size=50)
    X = np.column_stack([x, x])
    p = fitted(name, X, 2 * x + 1e-6 * rng.normal(size=50), br.Linear(), strength=1e-7).predict(X)
    assert rms(p.mean - 2 * x) < 2e-6
    assert np.all((p.std > 3e-7) & (p.std < 3e-6))
    assert not jax.config.jax_enable_x64


@each_method
def test_error_bars(name, rng):
    x = np.concatenate([rng.uniform(-4, -1, 75), rng.uniform(1.5, 4, 75)])
    fit = fitted(name, x, np.sin(1.5 * x) + 0.3 * rng.normal(size=150), br.MLP(10))
    inside, gap = fit.predict(x), fit.predict([0.25])
    assert np.median(inside.noise_std) == pytest.approx(0.3, rel=0.2)
    assert gap.function_std[0] > 1.5 * np.median(inside.function_std)
    assert gap.extrapolating[0]


@pytest.mark.parametrize("name", ["evidence", "map", "hmc", "default"])
@pytest.mark.parametrize("noise", [0.001, 0.5])
def test_noise_range(name, noise):
    X, y = sine(150, noise * 0.7)
    assert np.median(fitted(name, X, y, br.MLP(10)).predict(X).noise_std) == pytest.approx(
        noise * 0.7, rel=0.25
    )


@each_method
def test_several_outputs(name, rng):
    x = rng.uniform(-1, 1, 1200)
    y = np.column_stack([np.sin(2 * x), 2 * x**2]) + [0.01, 1] * rng.normal(size=(1200, 2))
    fit = fitted(name, x[:200], y[:200])
    p = fit.predict(x[200:])
    low, high = p.interval(0.9)
    assert p.mean.shape == low.shape == (1000, 2) and p.log_density(y[200:]).shape == (1000,)
    # The plain cost weighs the outputs alike, so it cannot fit the precise one down to its noise.
    tolerance = [1.0, 0.25] if name == "regularized" else 0.25
    assert np.all(np.abs(np.median(p.noise_std, axis=0) / [0.01, 1] - 1) < tolerance)
    np.testing.assert_allclose(np.mean((low < y[200:]) & (y[200:] < high), axis=0), 0.9, atol=0.06)
    tree = fit.to_arviz(draws=10)
    assert tree.posterior["f"].dims[2:] == ("row", "output") and tree.log_likelihood["y"].dims[2:] == ("row",)


@each_method
def test_a_row_weight_is_a_count(name, rng):
    x, y = line(rng)
    counts = np.arange(50) % 3
    y[counts == 0] = 1e3
    weighted = fitted(name, x, y, br.Linear(), sample_weight=counts)
    repeated = fitted(name, np.repeat(x, counts), np.repeat(y, counts), br.Linear())
    p, q, tolerance = weighted.predict(x), repeated.predict(x), 0.15 if name == "hmc" else 1e-6
    assert np.all(np.abs(p.mean - q.mean) < tolerance * p.std)
    np.testing.assert_allclose(p.function_std, q.function_std, rtol=tolerance)
    np.testing.assert_allclose(p.noise_std, q.noise_std, rtol=tolerance)
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence)


def test_width(rng):
    x = np.linspace(-1, 1, 41)
    y = np.sin(np.pi * x) + 0.2 * rng.normal(size=41)
    narrow, *wider = (br.fit(x, y, br.Model(br.MLP(units))) for units in (10, 20, 40))
    for fit in wider:
        assert rms(fit.predict(x).mean - narrow.predict(x).mean) < 0.03
        assert fit.effective_parameters == pytest.approx(narrow.effective_parameters, abs=1)
