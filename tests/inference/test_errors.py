"""A caller's mistake is named, before anything is compiled."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from problems import linear

import bayesreg as br

X, y = linear(12, 2)
LINE = br.Model(br.Linear())


def spoiled(values, index, value):
    values = values.astype(type(value) if isinstance(value, float) else object)
    values[index] = value
    return values


def without_obs(X, y=None):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal()), 1))


MISTAKES = [
    (lambda: br.fit(spoiled(X, (3, 1), np.nan), y), "X has a missing value .* row 3, column 1"),
    (lambda: br.fit(X, spoiled(y, 5, np.inf)), "y has an infinite value at row 5"),
    (lambda: br.fit(pd.DataFrame(spoiled(X, (4, 1), np.inf), columns=["a", "b"]), y), "row 4, column 'b'"),
    (
        lambda: br.fit(pd.DataFrame(spoiled(X, (2, 0), "<0.5"), columns=["a", "b"]), y),
        "'<0.5'.* row 2, column 'a'",
    ),
    (lambda: br.fit(X[:2], pd.Series([1, None], dtype="Int64", name="a")), "row 1, column 'a'"),
    (lambda: br.fit(X, pd.Series(pd.date_range("2020", periods=12), name="t")), "real numbers.* column 't'"),
    (lambda: br.fit(np.ma.masked_greater(X, 0), y), "X has a missing value"),
    (lambda: br.fit(X + 1j, y), "X must hold real numbers"),
    (lambda: br.fit(X, y[:-1]), "X has 12 rows but y has 11"),
    (lambda: br.fit(X[:0], y[:0]), "X is empty"),
    (lambda: br.fit([[1, 2], [3]], [1, 2]), "X has rows of different lengths"),
    (lambda: br.fit(X[None], y), "X must have one or two dimensions"),
    (lambda: br.fit(X, None), "y must be"),
    (lambda: br.fit("data.csv", y), "X must be"),
    (lambda: br.fit(X, y, sample_weight=spoiled(np.ones(12), 7, -1.0)), "sample_weight is negative at row 7"),
    (lambda: br.fit(X, y, sample_weight=np.ones(3)), "sample_weight has 3"),
    (lambda: br.fit(X, y, sample_weight=np.ones(12) / 12), "sample_weight sums to 1"),
    (lambda: br.fit(X, y, seed=1.5), "seed"),
    (lambda: br.fit(X, y, time_budget=0), "time_budget"),
    (lambda: br.fit(X, y, standardize="yes"), "standardize"),
    (lambda: br.fit(X, y, br.Evidence()), "method="),
    (lambda: br.fit(X, y, br.MLP()), "Model\\(network"),
    (lambda: br.fit(X, y, method=br.NUTS), "method .*add brackets"),
    (lambda: br.fit(X, y, method="nuts"), "method"),
    (lambda: br.fit(X, y, without_obs), "no sample site with obs"),
    (lambda: br.fit(X, y, LINE, br.Regularized({"other": 1.0})), "strength has the groups"),
    (lambda: br.fit(X, y, LINE, br.Evidence(init=np.ones(9))), "init must hold 3"),
    (
        lambda: br.fit(X, y, br.Model(br.MLP((200, 200))), br.Regularized()),
        "weights, whose curvature would take",
    ),
    (lambda: br.fit(X, y, br.Model(noise=br.noise.Gaussian(std=[1, 2]))), "2 values .* 1 outputs"),
    (lambda: br.fit(X, y, br.Model(br.Function(lambda p, X: p * X, 1.0))), "f returns shape"),
    (
        lambda: br.fit(
            X, y, br.Model(br.Function(lambda p, X: X @ p, np.ones(2)), br.priors.Gaussian("input"))
        ),
        "groups",
    ),
    (lambda: br.fit(X, y, br.Model(br.Function(lambda p, X: np.exp(X[:, 0]) * p, 1.0))), "jax.numpy"),
    (lambda: br.Function(lambda p, X: X, {"a": np.nan}), "init"),
    (lambda: br.MLP(hidden=(0,)), "hidden"),
    (lambda: br.MLP(hidden=()), "hidden"),
    (lambda: br.MLP(activation="cosine"), "activation"),
    (lambda: br.Model(prior=br.noise.Gaussian()), "prior"),
    (lambda: br.priors.Gaussian(groups="unit"), "groups"),
    (lambda: br.priors.Gaussian(hyperprior=-1.0), "hyperprior"),
    (lambda: br.priors.Gaussian(hyperprior="vague"), "hyperprior"),
    (lambda: br.priors.NonInformative(2, 1), "low"),
    (lambda: br.noise.Gaussian(std=0), "std"),
    (lambda: br.noise.StudentT(df=1), "df"),
    (lambda: br.Regularized(strength=-1), "strength"),
    (lambda: br.Evidence(restarts=0), "restarts"),
    (lambda: br.NUTS(chains=0), "chains"),
    (lambda: br.HMC(draws=0), "draws"),
    (lambda: br.NUTS(warmup=-1), "warmup"),
    (lambda: br.compare({}), "fits is empty"),
    (lambda: br.compare({"a": 1}), "fits\\['a'\\]"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_mistake(call, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert not compilations


def test_a_hyperprior_must_be_positive():
    with pytest.raises(ValueError, match="positive numbers"):
        br.priors.Gaussian(hyperprior=dist.Normal(0, 1))


def test_mistakes_after_fitting():
    fit = br.fit(X, y, LINE)
    for call, message in [
        (lambda: fit.predict(np.ones((4, 3))), "X has 3 columns, but the fit has 2"),
        (lambda: fit.predict([1.0, 2.0]), "single row"),
        (lambda: fit.predict([[1.0, np.nan]]), "row 0, column 1"),
        (lambda: fit.predict(X).interval(90), "probability"),
        (lambda: fit.predict(X).log_density(y[:3]), "y has 3"),
        (lambda: br.compare({"a": fit, "b": br.fit(X, -y, LINE)}), "different y"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
