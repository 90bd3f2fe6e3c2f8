"""What a fit of the user's own NumPyro model predicts, whatever its likelihood and its form of X."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from problems import SHORT_HMC, linear
from scipy import integrate, special, stats

import bayesreg as br

X = np.linspace(-1, 1, 150)
NEW = np.array([-0.8, 0.0, 0.9])
BOTH = pytest.mark.parametrize("method", [br.Evidence(), SHORT_HMC], ids=["evidence", "hmc"])
# Each likelihood of a linear f, in NumPyro and in SciPy.
LIKELIHOODS = {
    "log-normal": (lambda f: dist.LogNormal(f, 0.8), lambda f: stats.lognorm(0.8, 0, np.exp(f))),
    "gamma": (lambda f: dist.Gamma(3.0, 3 / jnp.exp(f)), lambda f: stats.gamma(3, 0, np.exp(f) / 3)),
    "weibull": (lambda f: dist.Weibull(jnp.exp(f), 1.5), lambda f: stats.weibull_min(1.5, 0, np.exp(f))),
    "beta": (
        lambda f: dist.BetaProportion(1 / (1 + jnp.exp(-f)), 9.0),
        lambda f: stats.beta(9 * special.expit(f), 9 * special.expit(-f)),
    ),
    "poisson": (lambda f: dist.Poisson(jnp.exp(f)), lambda f: stats.poisson(np.exp(f))),
    "binomial": (lambda f: dist.Binomial(9, logits=f), lambda f: stats.binom(9, special.expit(f))),
    "negative binomial": (
        lambda f: dist.NegativeBinomial2(jnp.exp(f), 2.0),
        lambda f: stats.nbinom(2, 2 / (2 + np.exp(f))),
    ),
}


def line(x):
    start, slope = (numpyro.sample(name, dist.Normal(0, 5)) for name in ("start", "slope"))
    return numpyro.deterministic("f", start + slope * x)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_predictions_are_of_y_under_any_likelihood(name):
    in_numpyro, in_scipy = LIKELIHOODS[name]
    y = in_scipy(1 + X).rvs(random_state=0)
    fit = br.fit(X, y, lambda x, y=None: numpyro.sample("y", in_numpyro(line(x)), obs=y), br.Evidence())
    p, exact = fit.predict(NEW), in_scipy(fit.function_draws(NEW).reshape(-1, 3))
    is_discrete = hasattr(exact, "logpmf") and y.dtype.kind == "i"
    np.testing.assert_allclose(p.mean, exact.mean().mean(axis=0))
    np.testing.assert_allclose(p.std**2, exact.var().mean(axis=0) + exact.mean().var(axis=0))
    density = (exact.pmf if is_discrete else exact.pdf)(y[:3]).mean(axis=0)
    np.testing.assert_allclose(p.log_density(y[:3]), np.log(density))
    for probability in (0.05, 0.5, 0.95):
        found = p.quantile(probability)
        if is_discrete:
            assert not (found % 1).any() and np.all(exact.cdf(found - 1).mean(axis=0) < probability)
            assert np.all(exact.cdf(found).mean(axis=0) >= probability)
        else:
            np.testing.assert_allclose(exact.cdf(found).mean(axis=0), probability, atol=1e-6)
    drawn = p.sample(20_000)
    np.testing.assert_allclose(drawn.mean(axis=0), p.mean, rtol=0.03)
    crps = np.abs(drawn - y[:3]).mean(axis=0) - np.abs(drawn[1:] - drawn[:-1]).mean(axis=0) / 2
    np.testing.assert_allclose(p.crps(y[:3]), crps, rtol=0.06)
    # With so weak a prior the fit is that of maximum likelihood, to within a part of its deviation.
    table, log_density = fit.parameters(), (lambda d: d.logpmf(y) if is_discrete else d.logpdf(y))
    start, slope = np.meshgrid(
        *(np.linspace(-4, 4, 41) * s + m for m, s in table[["mean", "std"]].to_numpy())
    )
    grid = np.column_stack([start.ravel(), slope.ravel()])
    shares = special.softmax(log_density(in_scipy(grid[:, :1] + grid[:, 1:] * X)).sum(axis=1))
    assert np.all(np.abs(shares @ grid - table["mean"]) < 0.15 * table["std"])
    np.testing.assert_allclose(np.sqrt(shares @ (grid - shares @ grid) ** 2), table["std"], rtol=0.1)


def test_zero_inflated_counts_have_whole_quantiles_and_their_mean():
    def model(x, y=None):
        numpyro.sample(
            "y", dist.ZeroInflatedPoisson(numpyro.sample("gate", dist.Beta(1, 1)), jnp.exp(line(x))), obs=y
        )

    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(2 + X)) * (rng.random(150) > 0.3)
    p = br.fit(X, y, model, br.Evidence()).predict(NEW)
    np.testing.assert_allclose(p.mean, (y > 0).mean() * np.exp(2 + NEW), rtol=0.12)
    np.testing.assert_array_equal(p.quantile(0.1), 0)
    np.testing.assert_allclose(p.cdf([0, 0, 0])[1:], (y == 0).mean(), atol=0.03)


def by_mask(data, y=None):
    noise = dist.Normal(line(data["x"]), 0.5)
    with numpyro.handlers.mask(mask=~data["hidden"]):
        numpyro.sample("y", noise, obs=y)
    if y is not None:
        numpyro.factor("tail", jnp.where(data["hidden"], jnp.log(noise.cdf(2 * noise.loc - y)), 0))


def by_sum(data, y=None):
    noise = dist.Normal(line(data["x"]), 0.5)
    numpyro.sample("y", noise.mask(~data["hidden"]), obs=y)
    numpyro.factor("tail", jnp.where(data["hidden"], jnp.log(noise.cdf(2 * noise.loc - y)), 0).sum())


def by_distribution(data, y=None):
    noise = dist.Normal(line(data["x"]), 0.5)
    numpyro.sample("y", dist.RightCensoredDistribution(noise, data["hidden"]), obs=y)


@pytest.mark.parametrize(
    ("model", "method"),
    [(by_mask, SHORT_HMC), (by_mask, br.MAP()), (by_sum, br.Evidence()), (by_distribution, br.Evidence())],
)
def test_a_censored_row_is_scored_by_its_whole_likelihood(model, method):
    whole = 1 + X + 0.5 * np.random.default_rng(0).normal(size=150)
    data, y = {"x": X, "hidden": whole > 1.3}, np.minimum(whole, 1.3)
    fit = br.fit(data, y, model, method)
    noise = stats.norm(fit.function_draws(data).reshape(-1, 150), 0.5)
    terms = np.where(data["hidden"], noise.logsf(y), noise.logpdf(y))
    np.testing.assert_allclose(
        fit.to_arviz(prior=False).log_likelihood["y"].values.reshape(-1, 150), terms, atol=1e-9
    )
    assert br.assess.loo(fit).elpd == pytest.approx(-np.log(np.exp(-terms).mean(axis=0)).sum(), abs=0.3)
    np.testing.assert_allclose(fit.predict(data).mean, 1 + X, atol=0.2)


@BOTH
def test_a_latent_for_each_row_is_drawn_afresh(method):
    def model(x, y=None):
        own = numpyro.sample("own", dist.Normal(0, 0.8).expand([len(x)]))
        numpyro.sample("y", dist.Normal(line(x) + own, 0.6), obs=y)

    y = 1 + X + np.random.default_rng(0).normal(size=150)
    fit = br.fit(X, y, model, method)
    centre = np.polyval(np.polyfit(X, y, 1), X)
    p = fit.predict(X)
    assert np.abs(p.mean - centre).max() < 0.15 and np.abs(p.std - 1).max() < 0.1
    assert br.assess.loo(fit).elpd == pytest.approx(stats.norm.logpdf(y - centre).sum() - 2, abs=2)
    same = fit.predict(np.zeros(3))
    assert np.ptp([same.mean, same.std, same.quantile(0.95)], axis=1).max() < 1e-12
    np.testing.assert_allclose(same.function_std, 150**-0.5, rtol=0.3)


def by_level(X, y=None):
    level = numpyro.sample("level", dist.Normal(0, 100).expand([3]))
    numpyro.sample("y", dist.Normal(level[X[:, 0].astype(int)] + X[:, 1], 0.1), obs=y)


def test_a_category_is_one_column_of_codes_and_a_bad_code_is_refused():
    frame = pd.DataFrame({"metal": ["tin", "iron", "lead"] * 5, "x": np.arange(15.0)})
    y = frame["metal"].map({"iron": 1, "lead": 2, "tin": 3}) + frame["x"]
    fit = br.fit(frame, y, by_level, br.Evidence())
    np.testing.assert_allclose(fit.weights["level"], [1, 2, 3], atol=1e-4)
    assert fit.predict(pd.DataFrame({"x": [1], "metal": ["tin"]})).mean == pytest.approx(4, abs=1e-4)
    from_one = np.column_stack([np.arange(15) % 3 + 1, np.zeros(15)])
    with pytest.raises(ValueError, match="Codes for groups run from 0"):
        br.fit(from_one, y, by_level, br.Evidence())
    with pytest.raises(ValueError, match="Codes for groups run from 0"):
        br.fit(from_one - [1, 0], y, by_level, br.Evidence()).predict(from_one)
    with pytest.raises(ValueError, match="a -1 in X"):
        br.fit(from_one - [2, 0], y, by_level, br.Evidence())
    with pytest.raises(ValueError, match="a -1 in X"):
        br.fit(from_one - [1, 0], y, by_level, br.Evidence()).predict([[-1, 0]])
    assert "iron=0, lead=1, tin=2" in fit.summary()


@dataclass
class Scoped:
    noise: float

    def __call__(self, data, y=None):
        with numpyro.handlers.scope(prefix="law"):
            f = line(data["x"])
        with numpyro.plate("rows", len(f)):
            numpyro.sample("y", dist.Normal(f, self.noise), obs=y, obs_mask=data["seen"])


@BOTH
def test_a_dataclass_with_scopes_and_hidden_observations(method, tmp_path):
    data = {"x": X, "seen": np.arange(150) % 2 == 0}
    fit = br.fit(data, np.where(data["seen"], 1 + X, 99), Scoped(0.1), method)
    np.testing.assert_allclose(fit.predict(data).mean, 1 + X, atol=0.01)
    assert list(fit.parameters().index) == ["law/start", "law/slope"]
    tree = fit.to_arviz(rows=[4, 9])
    assert tree.log_likelihood["row"].values.tolist() == tree.posterior["row"].values.tolist() == [4, 9]
    fit.to_netcdf(tmp_path / "fit.nc", rows=[4, 9])


def test_two_outputs_with_correlated_noise():
    root = np.array([[1.0, 0.0], [0.8, 0.6]])

    def model(x, y=None):
        f = x[:, None] * numpyro.sample("slopes", dist.Normal(0, 100).expand([2]))
        numpyro.sample("y", dist.MultivariateNormal(f, scale_tril=root), obs=y)

    y = np.outer(X, [1, 2]) + np.random.default_rng(0).normal(size=(150, 2)) @ root.T
    fit = br.fit(X, y, model, br.Evidence())
    p = fit.predict(X)
    assert fit.parameter_correlations().iloc[0, 1] == pytest.approx(0.8, abs=1e-3)
    exact = stats.multivariate_normal(cov=root @ root.T).logpdf(y - p.mean)
    np.testing.assert_allclose(p.log_density(y), exact, atol=0.1)
    assert np.corrcoef(p.sample(2000)[:, 75].T)[0, 1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, y=None: numpyro.sample("y", dist.Normal(line(x)), obs=jnp.exp(y)), "observe y as it is"),
        (lambda x, y=None: numpyro.sample("y", dist.Normal(line(x - x.mean())), obs=y), "other rows change"),
        (lambda x, y=None: numpyro.sample("y", dist.Poisson(jnp.exp(line(x))), obs=y), "at row 0"),
        (lambda x, y=None: numpyro.sample("y", dist.Normal(line(x), y.std()), obs=y), "uses y to predict y"),
    ],
)
def test_a_model_that_would_predict_wrongly_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        br.fit(X, X, model, br.Evidence())


def test_samples_of_a_built_in_model_are_joint_and_its_score_is_the_integral():
    inputs, y = linear(12)
    p = br.fit(inputs, y, br.Model(br.Linear())).predict(np.full((2, 3), 3.0))
    drawn = p.sample(40_000)
    assert np.corrcoef(drawn.T)[0, 1] == pytest.approx((p.function_std / p.std)[0] ** 2, abs=0.02)
    np.testing.assert_allclose(p.median, p.mean)
    for value in p.mean[0] + np.array([0.0, 1.5, -9.0]) * p.std[0]:
        below = integrate.quad(lambda x: p.cdf([x, x])[0] ** 2, -np.inf, value)[0]
        above = integrate.quad(lambda x: (1 - p.cdf([x, x])[0]) ** 2, value, np.inf)[0]
        assert p.crps([value, value])[0] == pytest.approx(below + above, rel=1e-3)
