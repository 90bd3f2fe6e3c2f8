"""The optimising backends on NumPyro models of the user's own, against closed forms and brute force."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from problems import linear, linear_posterior, rms, sine
from scipy import optimize, special, stats

import bayesreg as br

GROUPS = 12
BACKENDS = [br.Evidence(), br.MAP(), br.Regularized()]
FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def grouped(seed=0, spread=1.5, each=6, groups=GROUPS):
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(groups), each), rng.normal(size=groups * each)
    y = 3 + 2 * x + spread * rng.normal(size=groups)[group] + 0.7 * rng.normal(size=len(x))
    return {"x": x, "group": group}, y


def hierarchy(form, groups=GROUPS):
    def model(data, y=None):
        mu, slope = numpyro.sample("mu", dist.Normal(0, 10)), numpyro.sample("slope", dist.Normal(0, 10))
        tau, sigma = numpyro.sample("tau", dist.HalfNormal(3)), numpyro.sample("sigma", dist.HalfNormal(3))
        with numpyro.plate("groups", groups):
            if form == "centred":
                level = numpyro.sample("u", dist.Normal(mu, tau))
            else:
                level = mu + tau * numpyro.sample("u", dist.Normal())
        with numpyro.plate("rows", len(data["x"])):
            numpyro.sample("obs", dist.Normal(level[data["group"]] + slope * data["x"], sigma), obs=y)

    return model


def exact_log_evidence(data, y, tau, sigma):
    same = data["group"][:, None] == data["group"]
    covariance = 100 + 100 * np.outer(data["x"], data["x"]) + tau**2 * same + sigma**2 * np.eye(len(y))
    return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def exact_log_marginal(data, y, logs):
    scales = np.exp(logs)
    return exact_log_evidence(data, y, *scales) + np.sum(logs - scales**2 / 18)


@pytest.mark.parametrize("form", ["centred", "non-centred"])
def test_a_gaussian_hierarchy_has_its_closed_form_evidence_and_posterior(form):
    data, y = grouped()
    fit = br.fit(data, y, hierarchy(form), br.Evidence())
    best = np.exp(optimize.minimize(lambda h: -exact_log_marginal(data, y, h), [0, 0], tol=1e-9).x)
    table = fit.parameters()
    assert fit.converged and "Hyperparameters: tau, sigma." in fit.summary()
    np.testing.assert_allclose(table.loc[["tau", "sigma"], "mode"], best, rtol=1e-3)
    at_mode = exact_log_evidence(data, y, fit.weights["tau"], fit.weights["sigma"])
    assert fit.log_evidence == pytest.approx(at_mode, abs=1e-7)
    grid = np.stack(np.meshgrid(np.linspace(-1.5, 2, 50), np.linspace(-0.9, 0.3, 30)), -1).reshape(-1, 2)
    shares = special.softmax([exact_log_marginal(data, y, h) for h in grid])
    mean = shares @ np.exp(grid)
    std = np.sqrt(shares @ (np.exp(grid) - mean) ** 2)
    assert np.all(np.abs(table.loc[["tau", "sigma"], "mean"] - mean) < 0.07 * std)
    np.testing.assert_allclose(table.loc[["tau", "sigma"], "std"], std, rtol=0.1)
    assert table.at["mu", "std"] == pytest.approx(np.sqrt((mean**2 + std**2) @ [1, 1 / 6] / GROUPS), rel=0.06)


def test_flat_priors_give_the_same_hierarchy_in_any_units():
    def model(data, y=None):
        tau, sigma = jnp.exp(numpyro.sample("log_scales", FLAT.expand([2])))
        u = numpyro.sample("u", dist.Normal(numpyro.sample("mu", FLAT), tau).expand([GROUPS]))
        numpyro.sample("y", dist.Normal(u[data["group"]], sigma), obs=y)

    data, y = grouped(spread=3.0)
    by_group = y.reshape(GROUPS, -1)
    within = by_group.var(axis=1, ddof=1).mean()
    analysis_of_variance = np.sqrt([by_group.mean(axis=1).var(ddof=1) - within / 6, within])
    for units in (1e-7, 1.0, 1e7):
        found = br.fit(data, y * units, model, br.Evidence()).weights["log_scales"]
        np.testing.assert_allclose(np.exp(found) / units, analysis_of_variance, rtol=2e-3)


def ridge(X, y=None):
    weights = numpyro.sample("weights", dist.Normal(0, 0.5).expand([3]).to_event(1))
    numpyro.sample("y", dist.Normal(numpyro.deterministic("f", X @ weights), 0.3), obs=y)


@pytest.mark.parametrize("method", BACKENDS)
def test_without_hyperparameters_every_backend_is_exact_and_weights_are_counts(method):
    (X, y), counts = linear(), np.arange(40) % 3
    fit = br.fit(X, y, ridge, method, sample_weight=counts)
    mean, covariance, evidence = linear_posterior(np.repeat(X, counts, 0), np.repeat(y, counts), 4, 0.3**-2)
    p, spread = fit.predict(X[:5]), np.sqrt(np.diag(X[:5] @ covariance @ X[:5].T))
    np.testing.assert_allclose([p.mean, p.function_std], [X[:5] @ mean, spread], rtol=1e-6)
    np.testing.assert_allclose(p.interval(0.9), stats.norm(p.mean, p.std).interval(0.9), atol=2e-3)
    std = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(fit.parameter_correlations(), covariance / np.outer(std, std), atol=1e-6)
    assert fit.effective_parameters == pytest.approx(3 - 4 * np.trace(covariance))
    assert fit.log_evidence == (pytest.approx(evidence) if isinstance(method, br.Evidence) else None)


def test_a_strength_multiplies_the_prior():
    X, y = linear()
    found = br.fit(X, y, ridge, br.Regularized(0.1)).weights["weights"]
    np.testing.assert_allclose(found, np.linalg.solve(X.T @ X / 40 + 0.1 / 0.25 * np.eye(3), X.T @ y / 40))


def test_binomial_effects_have_the_laplace_marginal_that_brute_force_finds():
    rng = np.random.default_rng(1)
    group, trials = np.repeat(np.arange(GROUPS), 4), rng.integers(5, 30, 4 * GROUPS)
    y = rng.binomial(trials, special.expit(rng.normal(size=GROUPS)[group] - 1))

    def model(data, y=None):
        tau = jnp.exp(numpyro.sample("log_tau", FLAT))
        u = numpyro.sample("u", dist.Normal(-1, tau).expand([GROUPS]))
        numpyro.sample("y", dist.Binomial(data["trials"], logits=u[data["group"]]), obs=y)

    def laplace(tau):
        total = 0
        for n, k in zip(trials.reshape(-1, 4), y.reshape(-1, 4), strict=True):
            u = optimize.brentq(
                lambda u, n, k: k - n * special.expit(u) - (u + 1) / tau**2, -9, 9, (n.sum(), k.sum())
            )
            p = special.expit(u)
            total += stats.binom.logpmf(k, n, p).sum() + stats.norm.logpdf(u, -1, tau)
            total -= np.log((n.sum() * p * (1 - p) + tau**-2) / (2 * np.pi)) / 2
        return total

    fit = br.fit({"group": group, "trials": trials}, y, model, br.Evidence())
    best = optimize.minimize_scalar(lambda tau: -laplace(tau), bounds=(0.1, 5))
    assert np.exp(fit.weights["log_tau"]) == pytest.approx(best.x, rel=2e-3)
    assert fit.log_evidence == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("units", [1.0, 1e-7])
def test_a_law_equals_curve_fit_in_any_units(units):
    t = np.linspace(0, 4, 200)
    y = units * (30 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.3, 200))

    def decay(t, y=None):
        size = numpyro.sample("size", dist.HalfNormal(300 * units))
        f = size * jnp.exp(-numpyro.sample("rate", dist.HalfNormal(5)) * t)
        numpyro.sample("y", dist.Normal(f, numpyro.sample("sigma", dist.HalfCauchy(units))), obs=y)

    best, covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y / units, [30, 1])
    for method in BACKENDS:
        fit = br.fit(t, y, decay, method)
        table = fit.parameters().loc[["size", "rate"]].div([units, 1], axis=0)
        assert fit.converged
        np.testing.assert_allclose(table["mean"], best, rtol=2e-4)
        np.testing.assert_allclose(table["std"], np.sqrt(covariance.diagonal()), rtol=0.03)


@pytest.mark.parametrize("backend", [br.Evidence, br.MAP])
def test_the_network_written_out_equals_the_closed_forms(backend):
    plain = runpy.run_path(str(Path(__file__).parents[2] / "models/plain_numpyro.py"))["model"]
    X, y = sine(150, 0.1)
    X, y, model = (X - X.mean()) / X.std(), (y - y.mean()) / y.std(), br.Model(br.MLP(10))
    start = br.fit(X, y, model, br.Evidence(max_steps=20, stop="settled")).layers
    closed = br.fit(X, y, model, backend(init=start, tolerance=1e-11))
    by_site = start | {"output": start["output"][0], "intercept": start["intercept"][0]}
    general = br.fit(X, y, plain, backend(init=by_site, tolerance=1e-11))
    ours, theirs = general.predict(X), closed.predict(X)
    assert general.converged and rms((ours.mean - theirs.mean) / theirs.function_std) < 0.02
    np.testing.assert_allclose(ours.function_std, theirs.function_std, rtol=0.03)
    np.testing.assert_allclose(ours.noise_std, theirs.noise_std, rtol=0.01)
    assert general.effective_parameters == pytest.approx(closed.effective_parameters, abs=0.02)
    assert general.log_evidence == (closed.log_evidence and pytest.approx(closed.log_evidence, abs=0.02))


def corrected_law(data, y=None):
    gain = numpyro.sample("gain", dist.Normal(0, 1e-2))
    correction = br.latent_function("g", data["kelvin"], br.MLP(6), scale=2.0)
    f = numpyro.deterministic("f", gain * data["pascals"] + correction)
    numpyro.sample("y", dist.Normal(f, numpyro.sample("sigma", dist.HalfNormal(1))), obs=y)


@pytest.mark.parametrize("method", [br.Evidence(restarts=2), br.MAP(), br.HMC(2, 100, 100)])
def test_a_law_with_a_learnt_correction_in_raw_units(method, tmp_path):
    rng = np.random.default_rng(0)
    data = {"kelvin": rng.uniform(280, 320, 200), "pascals": rng.uniform(1e3, 1e4, 200)}
    truth = 2e-3 * data["pascals"] + 2 * np.sin((data["kelvin"] - 300) / 7)
    fit = br.fit(data, truth + 0.2 * rng.normal(size=200), corrected_law, method)
    p, gain = fit.predict(data), fit.parameters().loc["gain"]
    assert rms(p.mean - truth) < 0.06 and 0.4 < rms((p.mean - truth) / p.function_std) < 1.8
    assert abs(gain["mean"] - 2e-3) < 3 * gain["std"] < 3e-5
    fit.save(tmp_path / "fit.npz")
    np.testing.assert_array_equal(br.load(tmp_path / "fit.npz", corrected_law).predict(data).std, p.std)
    fit.to_netcdf(tmp_path / "fit.nc")
    assert "g.weights" in fit.to_arviz().posterior and "g/weights" in fit.summary()


def test_a_network_under_counts_finds_the_rate():
    def model(x, y=None):
        numpyro.sample("y", dist.Poisson(jnp.exp(br.latent_function("f", x, br.MLP(5)))), obs=y)

    x = np.linspace(0, 10, 300)
    rate = np.exp(2 + np.sin(x / 1.5))
    p = br.fit(x, np.random.default_rng(0).poisson(rate), model, br.Evidence()).predict(x)
    assert rms(p.mean / rate - 1) < 0.08 and 0.4 < rms((p.mean - rate) / p.function_std) < 1.8


def test_heavy_tailed_noise_ignores_outliers():
    def model(X, y=None):
        f = X @ numpyro.sample("weights", dist.StudentT(3, 0, 5).expand([3]).to_event(1))
        numpyro.sample("y", dist.StudentT(3, f, numpyro.sample("scale", dist.HalfNormal(5))), obs=y)

    X, y = linear(200)
    y[:8] += 30
    exact = br.fit(X, y, model, br.NUTS(2, 200, 1000)).parameters()
    for method in BACKENDS:
        found = br.fit(X, y, model, method).parameters()
        assert np.all(np.abs(found["mean"] - exact["mean"]) < 0.3 * exact["std"])
        np.testing.assert_allclose(found["std"], exact["std"], rtol=0.2)


def test_cut_points_widen_the_slope_that_they_trade_off_against():
    def model(x, y=None):
        cuts = dist.TransformedDistribution(dist.Normal(0, 3).expand([2]), dist.transforms.OrderedTransform())
        f = numpyro.deterministic("f", numpyro.sample("slope", dist.Normal(0, 5)) * x)
        numpyro.sample("y", dist.OrderedLogistic(f, numpyro.sample("cuts", cuts)), obs=y)

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 200)
    y = np.digitize(2 * x + rng.logistic(size=200), [1, 3])
    exact = br.fit(x, y, model, br.NUTS(2, 200, 1000)).parameters()
    for method in BACKENDS:
        fit = br.fit(x, y, model, method)
        np.testing.assert_allclose(fit.parameters()["std"], exact["std"], rtol=0.15)
        assert fit.predict(x).mean.mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("method", BACKENDS[:2])
def test_a_weight_that_the_data_push_against_its_bound_stays_near_it(method):
    def model(x, y=None):
        slope = numpyro.sample("slope", dist.HalfNormal(10))
        numpyro.sample("y", dist.Normal(slope * x, numpyro.sample("sigma", dist.HalfNormal(5))), obs=y)

    x = np.linspace(-1, 1, 50)
    y = -x + np.random.default_rng(0).normal(size=50)
    fit, error = br.fit(x, y, model, method), np.sqrt(np.mean(y**2) / (x @ x))
    exact = stats.truncnorm(-(x @ y) / (x @ x) / error, np.inf, (x @ y) / (x @ x), error)
    assert fit.converged and 1 < fit.parameters().at["slope", "upper"] / exact.ppf(0.95) < 2
    assert abs(fit.predict([1.0]).mean - exact.mean()) < exact.std()
    with pytest.raises(ValueError, match="within the bounds"):
        br.fit(x, y, model, type(method)(init={"slope": -1}))


@pytest.mark.parametrize("level", [-25, 22])
def test_a_log_link_finds_data_that_are_far_from_one(level):
    def model(x, y=None):
        shape = numpyro.sample("shape", dist.LogNormal(0, 2))
        log_mean = numpyro.sample("level", dist.Normal(0, 50)) + x
        numpyro.sample("y", dist.Gamma(shape, shape * jnp.exp(-log_mean)), obs=y)

    x = np.linspace(0, 2, 200)
    y = np.random.default_rng(0).gamma(5, np.exp(level + x) / 5)
    for method in BACKENDS:
        fit = br.fit(x, y, model, method)
        assert fit.converged and fit.weights["level"] == pytest.approx(
            np.log(np.mean(y / np.exp(x))), abs=1e-3
        )


def test_map_says_when_the_only_mode_is_a_pole():
    assert br.fit(*grouped(), hierarchy("centred"), br.MAP()).converged
    fit = br.fit(*grouped(spread=0.0), hierarchy("centred"), br.MAP())
    assert not fit.converged and "pole that tau runs into" in fit.stop_reason
    assert br.fit(*grouped(spread=0.0), hierarchy("centred"), br.Evidence()).converged


def test_the_rest_of_the_toolkit_takes_these_fits(compilations):
    (data, y), model = grouped(), hierarchy("centred")
    fits = {"nuts": br.fit(data, y, model, br.NUTS(2, 200, 1000))}
    fits |= {type(method).__name__: br.fit(data, y, model, method) for method in BACKENDS[:2]}
    table = br.compare(fits, test=(data, y))
    assert table["same_model"].all() and np.ptp(table["elpd_loo"]) < 1.5
    assert (
        table.at["Evidence", "mean_distance"] < 0.1 and abs(table.at["Evidence", "spread_ratio"] - 1) < 0.05
    )
    assert table.at["Evidence", "log_evidence"] == fits["Evidence"].log_evidence
    assert set(fits["Evidence"].to_arviz(prior=False).posterior) == set(
        fits["nuts"].to_arviz(prior=False).posterior
    )
    assert br.assess.cross_validate(fits["MAP"], 5).error == pytest.approx(0.6, rel=0.3)
    compilations.clear()
    again = br.fit(*grouped(1), model, br.Evidence(init=fits["Evidence"]))
    again.predict(data)
    assert len(compilations) <= 1  # that of reading init


def test_stated_hyperparameters_overrule_the_default():
    data, y = grouped()
    fit = br.fit(
        data, y, br.Program(hierarchy("centred"), hyperparameters=["mu", "tau", "sigma"]), br.Evidence()
    )
    at = fit.weights
    same = data["group"][:, None] == data["group"]
    covariance = 100 * np.outer(data["x"], data["x"]) + at["tau"] ** 2 * same + at["sigma"] ** 2 * np.eye(72)
    assert fit.converged
    assert fit.log_evidence == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(y - at["mu"]))


def test_mistakes_are_named_before_anything_is_compiled(compilations):
    def ambiguous(x, y=None):
        tau = numpyro.sample("tau", dist.HalfNormal(1))
        numpyro.sample("y", dist.Normal(numpyro.sample("a", dist.Normal(0, tau)) * x + tau, 1), obs=y)

    def discrete(x, y=None):
        numpyro.sample("y", dist.Normal(numpyro.sample("k", dist.Bernoulli(0.5)) * x, 1), obs=y)

    def only_noise(x, y=None):
        numpyro.sample("y", dist.Normal(x, numpyro.sample("sigma", dist.HalfNormal(1))), obs=y)

    x, (data, y) = np.arange(72.0), grouped()
    for X, model, method, message in [
        (x, ambiguous, br.Evidence(), "could be a weight or a hyperparameter"),
        (x, discrete, br.Evidence(), "'k' is discrete"),
        (x, only_noise, br.MAP(), "has no weights"),
        (x, br.Program(ambiguous, hyperparameters=["tao"]), br.Evidence(), "latent sites are"),
        (x, br.Program(ambiguous, observed="obs"), br.NUTS(), "must name a site"),
        (data, hierarchy("centred"), br.Evidence(init={"nu": 1}), "latent sites are"),
        (data, hierarchy("centred"), br.Regularized(jitter=0.1), "no optimizer, jitter"),
        (data, hierarchy("centred", 5000), br.Evidence(), "take 4000"),
        (data | {"x": x[:5]}, hierarchy("centred"), br.Evidence(), "one entry for each row"),
        (data | {"group": data["group"].astype(str)}, hierarchy("centred"), br.MAP(), "written as text"),
        (data | {"group": data["group"] * 1.0}, hierarchy("centred"), br.MAP(), "indexes with floats"),
        (pd.DataFrame(data), hierarchy("centred"), br.MAP(), "pass dict"),
        (data, lambda x, group, y=None: None, br.MAP(), "as one dict"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            br.fit(X, y, model, method)
    assert not compilations
