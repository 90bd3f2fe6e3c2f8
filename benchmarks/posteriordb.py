"""Six reference posteriors from posteriordb (Magnusson et al.), written as users' NumPyro models."""

import argparse
from pathlib import Path

import arviz_stats
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from common import show

import bayesreg as br

REFERENCE_DRAWS = 10_000


def regression(slopes, sigma, intercept=None):
    def model(X, y=None):
        f = X @ numpyro.sample("slopes", slopes.expand(X.shape[1:]).to_event(1))
        f = numpyro.deterministic("f", f + (numpyro.sample("intercept", intercept) if intercept else 0))
        numpyro.sample("y", dist.Normal(f, numpyro.sample("sigma", sigma)), obs=y)

    return model


def problems(folder):
    """Each posterior's model, X and y. The slopes, any intercept and sigma are in the reference's order."""
    tables = {
        name: pd.read_csv(folder / f"{name}.csv") for name in ("sblrc", "sblri", "arK", "kidiq", "diamonds")
    }
    wide, cauchy, flat = (
        dist.Normal(0, 10),
        dist.HalfCauchy(2.5),
        dist.ImproperUniform(dist.constraints.real, (), ()),
    )
    for name in ("sblrc", "sblri"):
        yield (
            f"{name}-blr",
            regression(wide, dist.HalfNormal(10)),
            tables[name].iloc[:, :-1],
            tables[name].iloc[:, -1],
        )
    series = tables["arK"].iloc[:, -1].to_numpy()
    lagged = np.column_stack([np.ones(len(series) - 5), *(series[5 - lag : -lag] for lag in range(1, 6))])
    yield "arK-arK", regression(wide, cauchy), lagged, series[5:]
    school, iq, score = (tables["kidiq"][name] for name in ("mom_hs", "mom_iq", "kid_score"))
    for name, columns in {"momiq": [iq], "interaction": [school, iq, school * iq]}.items():
        yield (
            f"kidiq-kidscore_{name}",
            regression(flat, cauchy),
            np.column_stack([iq * 0 + 1, *columns]),
            score,
        )
    X, y = tables["diamonds"].iloc[:, :-1], tables["diamonds"].iloc[:, -1]
    half_t = dist.FoldedDistribution(dist.StudentT(3, 0, 10))
    yield "diamonds-diamonds", regression(dist.Normal(0, 1), half_t, dist.StudentT(3, 8, 10)), X - X.mean(), y


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of data and NAME.reference.csv")
    folder, rows = arguments.parse_args().data, {}
    for name, model, X, y in problems(folder):
        fit = br.fit(X, y, model, br.NUTS(draws=2500), progress=False)
        sites = fit.draws().variables
        draws = np.dstack([sites[site] for site in ("slopes", "intercept", "sigma") if site in sites])
        reference = pd.read_csv(folder / f"{name}.reference.csv")
        rows[name] = {"parameters": len(reference), "converged": fit.converged, "seconds": fit.seconds}
        for column, moment, own_error in (("mean", np.mean, 1.0), ("sd", np.std, 0.5**0.5)):
            ours = [arviz_stats.mcse(values, method=column) for values in np.moveaxis(draws, -1, 0)]
            error = np.hypot(ours, own_error * reference["sd"] / np.sqrt(REFERENCE_DRAWS))
            rows[name][f"worst z of {column}"] = np.max(
                abs(moment(draws, axis=(0, 1)) - reference[column]) / error
            )
        for method in (br.Evidence(), br.MAP()):
            table = br.fit(X, y, model, method, progress=False).parameters()
            shift = (table["mean"].to_numpy() - reference["mean"]) / reference["sd"]
            rows[name][f"{type(method).__name__} shift"] = shift.abs().max()
            rows[name][f"{type(method).__name__} spread"] = (
                (table["std"].to_numpy() / reference["sd"] - 1).abs().max()
            )
    show(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
