"""The default on data that it was not tuned on: against ridge and a GP, with outliers, and on pure noise."""

import numpy as np
import pandas as pd
import peers
from common import Split, show
from sklearn.model_selection import KFold
from unseen_sets import load_all


def with_outliers(split, rng):
    """Move 5% of the training targets by 5 to 15 deviations of y, in either direction."""
    y = split.y.copy()
    rows = rng.choice(len(y), round(0.05 * len(y)), replace=False)
    y[rows] += y.std() * rng.uniform(5, 15, len(rows)) * rng.choice([-1, 1], len(rows))
    return split._replace(y=y)


def measure(X, y):
    rng = np.random.default_rng(0)
    folds = list(KFold(5, shuffle=True, random_state=0).split(X))
    splits = [Split(X[train], y[train], X[test], y[test]) for train, test in folds]
    ours = pd.DataFrame(map(peers.default, splits))
    rivals = {
        name: pd.DataFrame(map(fit, splits))["rmse"]
        for name, fit in [("ridge", peers.ridge), ("GP", peers.gaussian_process)]
    }
    best = min(rivals.values(), key=np.mean)
    spoiled = np.mean([peers.default(with_outliers(split, rng))["rmse"] for split in splits])
    noise = rng.normal(size=len(y))
    train, test = folds[0]
    # Fresh noise for each of many copies of the test rows, so that the coverage is measured closely.
    copies = np.tile(X[test], (2000 // len(test), 1))
    on_noise = peers.default(Split(X[train], noise[train], copies, fresh := rng.normal(size=len(copies))))
    return {
        "rows": len(X),
        "inputs": X.shape[1],
        "default": ours["rmse"].mean(),
        **{name: errors.mean() for name, errors in rivals.items()},
        "limit": 1.05 * best.mean() + 2 * (ours["rmse"] - best).sem(),
        "coverage": ours["coverage"].mean(),
        "seconds": ours["seconds"].median(),
        "outliers/clean": spoiled / ours["rmse"].mean(),
        "noise: rmse/mean's": on_noise["rmse"] / np.sqrt(np.mean((fresh - noise[train].mean()) ** 2)),
        "noise: coverage": on_noise["coverage"],
    }


def main():
    rows = {}
    for name, (X, y) in load_all().items():
        rows[name] = measure(X, y)
        print(name, {key: round(float(value), 3) for key, value in rows[name].items()}, flush=True)
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
