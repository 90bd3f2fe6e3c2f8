"""Simulation-based calibration (Talts et al. 2018): the truth's rank among posterior draws must be uniform.

The tests run a few replications. `python tests/calibration.py 200` runs as many as are asked for, and with a
further argument, `likelihoods`, it takes those that have no closed forms.
"""

import sys
import warnings

import jax
import numpy as np
import pandas as pd
from numpyro.infer import Predictive, log_likelihood
from scipy import stats

import bayesreg as br

BETA = br.priors.Gamma(4.0, 0.4)
NOISES = {
    "Gaussian": br.noise.Gaussian(hyperprior=BETA),
    "Laplace": br.noise.Laplace(hyperprior=BETA),
    "StudentT": br.noise.StudentT(hyperprior=BETA),
    "Heteroscedastic": br.noise.Heteroscedastic(
        network=br.MLP(2), prior=br.priors.Gaussian("all", br.priors.Gamma(8.0, 2.0), intercept_std=0.5)
    ),
}
DISPERSION = br.priors.Gamma(8.0, 32.0)
# These have no closed forms. A line keeps f small enough for a share not to round to 0 or 1.
LIKELIHOODS = {
    "LogNormal": br.noise.LogNormal(),
    "Gamma": br.noise.Gamma(DISPERSION),
    "Poisson": br.noise.Poisson(),
    "NegativeBinomial": br.noise.NegativeBinomial(),
    "Beta": br.noise.Beta(br.priors.Gamma(8.0, 64.0)),
    "ZeroInflated": br.noise.ZeroInflated(),
    "ZeroInflated Gamma": br.noise.ZeroInflated(br.noise.Gamma(DISPERSION)),
    "Censored": br.noise.Censored(br.noise.Gaussian(hyperprior=BETA), low=-1.0, high=0.5),
    "Censored LogNormal": br.noise.Censored(br.noise.LogNormal(DISPERSION), low=0.7),
}
PRIORS = {"Gaussian": br.priors.Gaussian, "Laplace": br.priors.Laplace}
X = np.random.default_rng(0).normal(size=(16, 2))
KEPT, THINNING = 19, 8
OF_NOISE = ("precision", "df", "dispersion", "zero_share")


def quantities(model, sites, y):
    """Things that do not change when units swap places or signs, with a value for each draw in `sites`."""
    return {
        "f": Predictive(model, sites, return_sites=["f"])(jax.random.key(0), X[:1])["f"][:, 0],
        "log-likelihood": log_likelihood(model, sites, X, y)["y"].sum(axis=1),
        "weight size": (sites["weights"] ** 2).sum(axis=1),
        "first alpha": sites["weight_precision"][:, 0],
        "output alpha": sites["weight_precision"][:, -1],
        **{name: sites[f"noise_{name}"][:, 0] for name in OF_NOISE if f"noise_{name}" in sites},
    }


def p_values(prior, noise, replications):
    """For each quantity, the p-values of the ranks' mean and of their spread."""
    if noise in NOISES:
        model = br.Model(br.MLP(3), PRIORS[prior]("layer", br.priors.Gamma(3.0, 3.0), 1.0), NOISES[noise])
    else:
        model = br.Model(
            br.Linear(), PRIORS[prior]("layer", br.priors.Gamma(6.0, 1.0), 0.7), LIKELIHOODS[noise]
        )
    method, ranks = br.HMC(chains=1, warmup=60, draws=KEPT * THINNING), []
    with jax.enable_x64(True), warnings.catch_warnings(category=br.ConvergenceWarning, action="ignore"):
        truths = jax.device_get(jax.jit(Predictive(model, num_samples=replications))(jax.random.key(1), X))
        measure = jax.jit(lambda sites, y: quantities(model, sites, y))
        for number, y in enumerate(truths["y"]):
            drawn = (
                br.fit(X, y, model, method, seed=number, standardize=False, progress=False).draws().variables
            )
            sites = {name: np.vstack([truths[name][number], drawn[name][0, ::THINNING]]) for name in drawn}
            values = jax.device_get(measure(sites, y))
            ranks.append({name: np.sum(value[1:] < value[0]) for name, value in values.items()})
    ranks, results = pd.DataFrame(ranks) - KEPT / 2, {}
    for moment, power in (("mean", 1), ("spread", 2)):
        uniform = (np.arange(KEPT + 1) - KEPT / 2) ** power
        z = ((ranks**power).mean() - uniform.mean()) / uniform.std() * np.sqrt(replications)
        results |= {f"{name}, {moment}": 2 * stats.norm.sf(abs(value)) for name, value in z.items()}
    return pd.Series(results)


if __name__ == "__main__":
    THINNING = 40  # many replications would notice the correlation that is left between closer draws
    cases = (
        [("Gaussian", n) for n in LIKELIHOODS] if sys.argv[2:] else [(p, n) for p in PRIORS for n in NOISES]
    )
    table = pd.DataFrame({case: p_values(*case, int(sys.argv[1])) for case in cases})
    print(table.round(3).to_string())
    print(f"least of {table.count().sum()} p-values: {table.min().min():.4f}")
