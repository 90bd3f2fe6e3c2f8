"""Every backend over every part: those that we ship, and a prior, a likelihood and a network defined here."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import linear, rms
from scipy import integrate, special, stats

import bayesreg as br
from bayesreg.model.networks import Block, Network
from bayesreg.model.noise.censored import Clipped

noise, priors = br.noise, br.priors


class Logistic(priors.Prior):
    def distribution(self, precision):
        return dist.Logistic(0.0, precision**-0.5)


class Weibull(noise.Noise):
    def distribution(self, f, X):
        return dist.Weibull(jnp.exp(f), numpyro.sample("shape", dist.LogNormal(0, 1)))


class Cubic(Network):
    def blocks(self, inputs, outputs):
        return Block("powers", (outputs, 3), "linear", "powers"), Block(
            "intercept", (outputs,), "intercept", "intercept"
        )

    def apply(self, blocks, X):
        return blocks[0] @ X[:, 0] ** jnp.arange(1, 4)[:, None] + blocks[1][:, None]


def with_zeros(values, rng):
    return values * (rng.random(len(values)) > 0.3)


def normal(g, rng):
    return 5e5 + 1e4 * rng.normal(g, 0.3)


# The parts, and how y is drawn around a function g of about unit size. Units are far from one.
CASES = {
    "log-normal": ({"noise": noise.LogNormal()}, lambda g, rng: rng.lognormal(g - 15, 0.5)),
    "gamma": ({"noise": noise.Gamma()}, lambda g, rng: rng.gamma(4, np.exp(g + 12) / 4)),
    "poisson": ({"noise": noise.Poisson()}, lambda g, rng: rng.poisson(np.exp(g + 2))),
    "negative binomial": (
        {"noise": noise.NegativeBinomial()},
        lambda g, rng: rng.negative_binomial(5, 5 / (5 + np.exp(g + 5))),
    ),
    "beta": ({"noise": noise.Beta()}, lambda g, rng: rng.beta(20 * special.expit(g), 20 * special.expit(-g))),
    "counts with zeros": (
        {"noise": noise.ZeroInflated()},
        lambda g, rng: with_zeros(rng.poisson(np.exp(g + 2)), rng),
    ),
    "amounts with zeros": (
        {"noise": noise.ZeroInflated(noise.Gamma())},
        lambda g, rng: with_zeros(rng.gamma(6, np.exp(g + 8) / 6), rng),
    ),
    "censored": ({"noise": noise.Censored(high=5.05e5)}, lambda g, rng: np.minimum(normal(g, rng), 5.05e5)),
    "censored log-normal": (
        {"noise": noise.Censored(noise.LogNormal(), low=1e-6)},
        lambda g, rng: np.maximum(rng.lognormal(g - 13.3, 0.4), 1e-6),
    ),
    "student prior": ({"prior": priors.StudentT()}, normal),
    "horseshoe": ({"prior": priors.Horseshoe()}, normal),
    "own parts": (
        {"network": Cubic(), "prior": Logistic(), "noise": Weibull()},
        lambda g, rng: np.exp(g + 6) * rng.weibull(3, len(g)),
    ),
}
METHODS = [br.Evidence(), br.MAP(), br.Regularized(1e-3), br.HMC(chains=1, warmup=100, draws=200)]


@pytest.mark.parametrize("case", CASES)
def test_every_backend_fits_every_part(case, tmp_path):
    (parts, draw), rng = CASES[case], np.random.default_rng(0)
    x, new = rng.uniform(-1, 1, 256), np.linspace(-0.95, 0.95, 128)
    y, later = draw(np.sin(2.5 * x), rng), draw(np.sin(2.5 * np.tile(new, 400)), rng).reshape(400, -1)
    model, spread = br.Model(**{"network": br.MLP(3)} | parts), later.std(axis=0) + 0.05 * later.std()
    for method in METHODS:
        if case == "horseshoe" and isinstance(method, br.MAP):
            with pytest.raises(ValueError, match="pole at zero"):
                br.fit(300 + x, y, model, method)
            continue
        fit = br.fit(300 + x, y, model, method)
        p = fit.predict(300 + new)
        assert fit.converged or isinstance(method, br.HMC)
        assert (
            rms((p.mean - later.mean(axis=0)) / spread) < 0.3
            and rms((p.std - later.std(axis=0)) / spread) < 0.3
        )
        assert fit.weights.shape == (fit.layout.size,) and model.describe() in fit.summary()
        if method in (METHODS[0], METHODS[-1]):
            low, high = p.interval(0.9)
            assert (
                np.mean((low < later) & (later < high)) < 0.94
                and np.mean((low <= later) & (later <= high)) > 0.86
            )
            assert low.min() >= 0 and np.isfinite(p.log_density(later[0])).all()
    if case != "own parts":
        fit.save(tmp_path / "fit.npz")
        np.testing.assert_array_equal(br.load(tmp_path / "fit.npz").predict(300 + new).std, p.std)


def test_a_poisson_line_is_the_generalised_linear_model_in_the_users_units():
    from sklearn.linear_model import PoissonRegressor

    X = linear(200, 2)[0] * [1, 10] + [0, 20]
    y = np.random.default_rng(0).poisson(np.exp(1 + 0.5 * X[:, 0] + 0.02 * X[:, 1]))
    table = br.fit(X, y, br.Model(br.Linear(), priors.Flat(), noise.Poisson())).parameters()
    peer, design = (
        PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y),
        np.c_[X, np.ones(200)],
    )
    assert list(table.index) == ["x0", "x1", "intercept"]
    np.testing.assert_allclose(table["mean"], [*peer.coef_, peer.intercept_], rtol=1e-5)
    np.testing.assert_allclose(
        table["std"] ** 2, np.linalg.inv(design.T * peer.predict(X) @ design).diagonal(), rtol=1e-4
    )


def test_a_lines_parameters_are_those_of_least_squares_for_each_output():
    X = linear(30, 2)[0] * [1e-6, 1e3] + [1e-5, 0]
    y = X @ [[2e6, 0], [1e-3, 5.0]] + np.random.default_rng(1).normal(size=(30, 2)) * [1, 1e3]
    fit, design = br.fit(X, y, br.Model(br.Linear(), priors.Flat())), np.c_[X, np.ones(30)]
    best, squares = np.linalg.lstsq(design, y)[:2]
    covariance = np.linalg.pinv(design) @ np.linalg.pinv(design).T
    for output, name in enumerate(fit.data.output_names):
        names = [f"{name}: {term}" for term in ("x0", "x1", "intercept")]
        table, std = fit.parameters().loc[names], np.sqrt(covariance.diagonal())
        np.testing.assert_allclose(table["mean"], best[:, output], rtol=1e-6)
        np.testing.assert_allclose(table["standard_error"], std * np.sqrt(squares[output] / 27), rtol=1e-5)
        np.testing.assert_allclose(
            fit.parameter_correlations().loc[names, names], covariance / np.outer(std, std), atol=1e-6
        )
    assert names[0] in fit.summary()


def test_the_horseshoe_finds_a_few_large_slopes_among_many():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(60, 40)), np.r_[3.0, -2.0, np.zeros(38)]
    y = X @ truth + rng.normal(size=60)
    sparse, plain = (
        rms(br.fit(X, y, br.Model(br.Linear(), prior), br.Evidence()).parameters()["mean"][:40] - truth)
        for prior in (priors.Horseshoe(), priors.Gaussian())
    )
    assert sparse < plain / 2


@given(
    st.booleans(),
    st.floats(-2, 2),
    st.floats(0.2, 1.5),
    st.sampled_from([(0.5, 2.0), (0.7, np.inf), (0.0, 1.0)]),
)
def test_a_clipped_value_has_the_moments_and_mass_that_quadrature_finds(is_logarithmic, loc, scale, limits):
    link, (low, high) = np.exp if is_logarithmic else float, limits

    def average(function):
        kinks = [
            ((np.log(end) if is_logarithmic else end) - loc) / scale for end in limits if 0 < end < np.inf
        ]
        terms = lambda z: function(np.clip(link(loc + scale * z), low, high)) * stats.norm.pdf(z)  # noqa: E731
        return integrate.quad(terms, -14, 14, points=[*kinks, -loc / scale], limit=200)[0]

    with jax.enable_x64(True):
        clipped = Clipped((dist.LogNormal if is_logarithmic else dist.Normal)(loc, scale), low, high)
        mean, limit = average(lambda y: y), low or high
        np.testing.assert_allclose(
            [clipped.mean, clipped.variance], [mean, average(lambda y: (y - mean) ** 2)], 1e-5, 1e-8
        )
        np.testing.assert_allclose(
            jnp.exp(clipped.log_prob(limit)), average(lambda y: y == limit), 1e-5, 1e-8
        )


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [(noise.Poisson(), 2.5), (noise.Gamma(), 0), (noise.Beta(), 1), (noise.Censored(low=0.5), 0.2)],
)
def test_a_y_that_the_likelihood_rules_out_is_named(likelihood, y):
    usual = 0.7 if not isinstance(likelihood, noise.Poisson) else 1
    with pytest.raises(ValueError, match="at row 3"):
        br.fit(np.arange(5), [usual] * 3 + [y, usual], br.Model(br.Linear(), noise=likelihood))


def test_counts_in_groups_get_the_error_bars_of_their_groups():
    rng = np.random.default_rng(0)
    group, dose = np.repeat(np.arange(60), 4), rng.normal(size=60)
    y = rng.poisson(np.exp(2 + dose + 0.5 * rng.normal(size=60))[group])
    fit = br.fit(dose[group], y, br.Model(br.Linear(), noise=noise.NegativeBinomial()), groups=group)
    slope, by_group = (
        fit.parameters().loc["x0"],
        stats.linregress(dose, np.log(y.reshape(-1, 4).mean(axis=1) + 0.1)),
    )
    assert (
        abs(slope["mean"] - by_group.slope) < by_group.stderr and 0.8 < slope["std"] / by_group.stderr < 1.7
    )


def test_a_weight_in_a_heavy_tail_keeps_the_error_bar_that_the_data_give():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 12))
    table = br.fit(
        X, 3 * X[:, 0] + rng.normal(size=100), br.Model(br.Linear(), priors.StudentT())
    ).parameters()
    assert table.at["x0", "std"] == pytest.approx(table.at["intercept", "std"] / X[:, 0].std(), rel=0.1)


def test_a_gaussian_that_cannot_stand_for_the_posterior_is_not_converged():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(100, 12)), br.Model(br.Linear(), noise=noise.Poisson())
    flat = br.Model(br.Linear(), priors.Flat(), noise.Poisson())
    for inputs, y, model, method, reason in [
        (X, np.zeros(100), counts, br.Evidence(), "one side only"),
        (X, rng.poisson(np.exp(1 + 0.25 * X[:, 0])), counts, br.MAP(), "collapsed"),
        (np.eye(3)[np.arange(100) % 3], rng.poisson(3, 100), flat, br.Evidence(), "only in combination"),
    ]:
        with pytest.warns(br.ConvergenceWarning, match=reason):
            assert not br.fit(inputs, y, model, method).converged
