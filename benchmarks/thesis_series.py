"""Goutte's (1997) studies of series: sunspots, the Hénon map, the Fraser river, and a driven system."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from common import show

import bayesreg as br
from bayesreg.timeseries import NARX, average_relative_variance, select_lags

LINE, LEAST_SQUARES = br.Model(br.Linear()), br.Regularized(0)
PERIODS = {"training": slice(1712, 1920), "validation": slice(1921, 1955), "test": slice(1956, 1979)}


def lag_matrix(y, lags, first):
    return np.column_stack([y[first - lag : len(y) - lag] for lag in lags]), y[first:]


def errors(model, lags, y, test, first=None, method=None):
    """One-step training and test errors. With `first`, both series are scored from that time."""
    (X, target), (X_test, target_test) = (lag_matrix(part, lags, first or max(lags)) for part in (y, test))
    if isinstance(model, br.Model):
        fit = br.fit(X, target, model, method, progress=False)
        means = fit.predict(X).mean, fit.predict(X_test).mean
    else:
        means = model.fit(X, target).predict(X), model.predict(X_test)
    return {"training": np.mean((means[0] - target) ** 2), "test": np.mean((means[1] - target_test) ** 2)}


def spread(name, rows):
    print(name)
    show(pd.DataFrame(rows).agg(["median", "mean", "std"]))


def sunspots(_):
    spots = br.datasets.sunspots().loc[:1979]

    def scores(mean):
        mean = pd.Series(mean, spots.index)
        return {
            name: average_relative_variance(spots.loc[at], mean.loc[at], spots.loc[1712:])
            for name, at in PERIODS.items()
        }

    print(
        "linear", scores(NARX(12, model=LINE).fit(spots.loc[:1920], method=LEAST_SQUARES).predict(spots).mean)
    )
    published = NARX(12, model=br.Model(br.MLP(10), br.priors.Laplace("all")))
    chosen, scaled = [], spots / spots.max()
    for seed in range(10):
        tried = []
        for strength in np.geomspace(1e-5, 1e-3, 9):
            method = br.Regularized(strength, optimizer=br.optimizers.ConjugateGradient())
            fitted = published.fit(
                scaled.loc[:1920], method=method, seed=seed, standardize=False, progress=False
            )
            weights = np.sum(np.abs(fitted.regression.weights) > 1e-3)
            tried.append(
                scores(fitted.predict(scaled, paths=2).mean * spots.max())
                | {"xi": strength, "weights": weights}
            )
        chosen.append(min(tried, key=lambda row: row["validation"]))
    spread("12-10-1 with the pruning prior, xi chosen on the validation years", chosen)
    ours, roots, rows = (
        NARX(12, model=br.Model(br.MLP(10, "silu"), br.priors.Gaussian("input"))),
        np.sqrt(spots),
        [],
    )
    for seed in range(10):
        root = ours.fit(roots.loc[:1920], method=br.Evidence(restarts=10), seed=seed, progress=False).predict(
            roots
        )
        rows.append(scores(root.mean**2 + root.std**2))
    spread("ours: square roots, 10 silu units with ARD, ten evidence fits", rows)


def henon(_):
    clean, kernel, rows = br.datasets.henon(10_000, seed=999), br.smoothers.KernelSmoother(), {}
    published = {
        0.0: [range(1, 8), [1, 3, 4, 5, 6], range(1, 7), [1, 2]],
        0.1: [range(1, 8), [1, 3, 4], [1, 2, 3, 4, 5, 6, 10], [1, 2]],
    }
    for variance, linear_sets in published.items():
        series = [br.datasets.henon(500, variance**0.5, seed) for seed in range(100)]
        cases = [("linear", LINE, lags, 100) for lags in linear_sets]
        cases += [("kernel", kernel, lags, 8) for lags in ([1, 2], [1, 2, 3])[: 1 + (variance > 0)]]
        for name, model, lags, count in cases:
            found = [errors(model, lags, y, clean, method=LEAST_SQUARES) for y in series[:count]]
            rows[variance, name, str(list(lags))] = pd.DataFrame(found).mean()
        linear = {"model": LINE, "method": LEAST_SQUARES, "estimate": "fpe"}
        large = br.datasets.henon(10_000, variance**0.5, 998)
        searches = {
            "linear, t-test": (100, linear | {"search": "forward"}),
            "linear, F99": (100, linear | {"search": "f"}),
            "linear, large validation": (20, linear | {"search": "validation", "validation": large}),
            "kernel, t-test": (8, {"model": kernel, "search": "forward"}),
            "kernel, large validation": (
                8,
                {"model": kernel, "search": "validation", "validation": large[:3000]},
            ),
            "delta test": (20, {"search": "delta"}),
        }
        for name, (count, options) in searches.items():
            sets = [tuple(select_lags(y, 20, progress=False, **options).lags) for y in series[:count]]
            by_lag = Counter(lag for lags in sets for lag in lags).most_common(7)
            print(f"noise {variance}, {name}, of {count}: sets {Counter(sets).most_common(2)}; lags {by_lag}")
        indices = [select_lags(y, 5, search="delta").table["dependability"] for y in series[:20]]
        print("mean dependabilities", np.mean(indices, axis=0).round(2))
    show(pd.DataFrame(rows).T)


def fraser(folder):
    flow, rows = np.log(pd.read_csv(folder / "fraser.csv")["flow"].to_numpy()), {}
    training, test = flow[:315], flow[315 - 60 :]
    print("our delta test keeps", select_lags(training, 12, search="delta").lags)
    kinds = {
        "linear": (LINE, {"method": LEAST_SQUARES, "estimate": "fpe"}),
        "kernel": (br.smoothers.KernelSmoother(), {}),
        "network": (br.Model(br.MLP(5)), {}),
    }
    for name, (model, options) in kinds.items():
        sets = {"published delta lags": [1, 2, 4, 7, 8, 11]}
        for search in ("forward", "stepwise"):
            sets[search] = select_lags(training, 60, model, search=search, progress=False, **options).lags
        for search, lags in sets.items():
            rows[name, search] = errors(model, lags, training, test, 60, options.get("method")) | {
                "lags": lags
            }
    show(pd.DataFrame(rows).T)


def system(_):
    clean, inputs = br.datasets.stepped_system(10_002, seed=10**6)
    records = [br.datasets.stepped_system(202, 0.5, seed) for seed in range(4000)]
    lines = [NARX(2, 1, LINE).fit(*record, LEAST_SQUARES, standardize=False) for record in records]
    spread("linear coefficients", [line.regression.weights for line in lines])
    kinds = {
        "linear": (LINE, LEAST_SQUARES),
        "4-10-1, unregularised": (
            br.Model(br.MLP(10)),
            br.Regularized(0, optimizer=br.optimizers.ConjugateGradient(), max_steps=500),
        ),
        "4-10-1, pruning prior by MAP": (
            br.Model(br.MLP(10), br.priors.Laplace("all", br.priors.NonInformative())),
            br.MAP(),
        ),
    }
    tests = []
    for name, (model, method) in kinds.items():
        rows = []
        for y, u in records[:10]:
            fitted = NARX(2, 1, model, limits=(-1e9, 1e9)).fit(y, u, method, progress=False)
            pairs = {"training": (y, u), "test": (clean, inputs)}
            row = {
                part: np.nanmean((fitted.predict(*pair, paths=2).mean - pair[0]) ** 2)
                for part, pair in pairs.items()
            }
            rows.append(row | {"weights": np.count_nonzero(fitted.regression.weights)})
        spread(name, rows)
        tests.append([row["test"] for row in rows])
    print(
        "pruned < linear < unregularised in",
        np.sum((np.less(tests[2], tests[0])) & np.less(tests[0], tests[1])),
        "of 10",
    )


STUDIES = {study.__name__: study for study in (sunspots, henon, fraser, system)}

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of fraser.csv")
    arguments.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    options = arguments.parse_args()
    for study in options.studies:
        STUDIES[study](options.data)
