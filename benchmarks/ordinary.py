"""The default, `Evidence()` and `MAP()` on ordinary data, out of sample, beside ridge regression."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from common import Split, show
from ordinary_sets import SOURCES, load
from sklearn.model_selection import GroupKFold, KFold

import bayesreg as br

METHODS = {"default": None, "Evidence": br.Evidence(), "MAP": br.MAP()}
_MANY_ROWS = 2000


def folds_of(rows, groups):
    """Five folds of rows or of groups; ten of a short table, and three of a long one."""
    if groups is not None:
        return GroupKFold(5, shuffle=True, random_state=0).split(np.arange(rows), groups=groups)
    count = min(rows, 10) if rows <= 50 else 5 if rows <= _MANY_ROWS else 3
    return KFold(count, shuffle=True, random_state=0).split(np.arange(rows))


def held_out(X, y, groups, methods):
    """Each row's residual, and whether the 90% interval holds it, by method."""
    residuals = pd.DataFrame(np.nan, range(len(y)), [*methods, "ridge"])
    is_inside = residuals[list(methods)].copy()
    numbers = pd.get_dummies(X).astype(float)
    numbers = numbers.fillna(numbers.median()).to_numpy()
    for train, test in folds_of(len(y), groups):
        options = {} if groups is None else {"groups": groups[train]}
        for name, method in methods.items():
            fit = br.fit(X.iloc[train], y[train], method=method, progress=False, **options)
            prediction = fit.predict(X.iloc[test])
            low, high = prediction.interval(0.9)
            residuals.loc[test, name] = y[test] - prediction.mean
            is_inside.loc[test, name] = 1.0 * ((low <= y[test]) & (y[test] <= high))
        split = Split(numbers[train], y[train], numbers[test], y[test])
        residuals.loc[test, "ridge"] = y[test] - peers.ridge_mean(split)
    return residuals, is_inside


def standard_error(values, groups):
    """Of the mean, with the rows of a group counted together."""
    totals = (values - values.mean()).groupby(values.index if groups is None else groups).sum()
    return np.sqrt(np.sum(totals**2) * len(totals) / (len(totals) - 1)) / len(values)


def measure(X, y, groups, methods=METHODS):
    residuals, is_inside = held_out(X, y, groups, methods)
    rmse, coverage = np.sqrt((residuals**2).mean()), is_inside.mean()
    chance = np.sqrt(0.85 * 0.15 / len(y))
    covers = {
        name: coverage[name] >= 0.85 - 2 * max(standard_error(is_inside[name], groups), chance)
        for name in methods
    }
    row = {"rows": len(y), **rmse, **coverage.add_prefix("covers: ")}
    misses = [f"{name} coverage" for name, passes in covers.items() if not passes]
    if "default" in methods:
        ours, ridge = residuals["default"], residuals["ridge"]
        paired = standard_error(ours**2 - ridge**2, groups) / (rmse["default"] + rmse["ridge"])
        row |= {
            "limit": 1.05 * rmse["ridge"] + 2 * paired,
            "bias/se": ours.mean() / standard_error(ours, groups),
            "bias/sd": ours.mean() / y.std(),
        }
        misses += ["bias"] * int(abs(row["bias/se"]) > 3 and abs(row["bias/sd"]) > 0.02)
        misses += ["RMSE"] * int(rmse["default"] > row["limit"])
    return row | {"misses": ", ".join(misses)}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of wages.csv and the others")
    arguments.add_argument("--sets", nargs="+", default=list(SOURCES))
    options, rows = arguments.parse_args(), {}
    warnings.simplefilter("ignore", br.DataWarning)
    for name in options.sets:
        rows[name] = {"kind": SOURCES[name].kind} | measure(*load(name, options.data))
        print(name, rows[name]["misses"], flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    show(table)
    print(f"MAP over Evidence, geometric mean: {np.exp(np.log(table['MAP'] / table['Evidence']).mean()):.3f}")
    print(table.filter(like="covers").mean().round(3).to_dict())


if __name__ == "__main__":
    main()
