"""The default fit on mixed tables: beside TabPFN-3's published error, or beside CatBoost at its defaults."""

import time
import warnings

import numpy as np
import pandas as pd
from common import parser, rmse, show

import bayesreg as br


def split(folder, name, is_for_design):
    """For design, a quarter of the training rows stands in for the test rows."""
    table = pd.read_csv(folder / f"{name}.csv")
    test = np.array((folder / f"{name}.splits.txt").read_text().splitlines()[0].split(), int)
    if is_for_design:
        table = table.drop(index=test).reset_index(drop=True)
        test = np.random.default_rng(0).permutation(len(table))[: min(len(table) // 4, 3000)]
    train, test = table.drop(index=test), table.iloc[test]
    return train.iloc[:, :-1], train.iloc[:, -1], test.iloc[:, :-1], test.iloc[:, -1].to_numpy(float)


def ours(X, y, X_test, y_test, effort):
    fit = br.fit(X, y, method=br.Committee(effort=effort), progress=False)
    prediction = fit.predict(X_test)
    low, high = prediction.interval(0.9)
    is_covered = pd.Series((low <= y_test) & (y_test <= high))
    fifths = [pd.qcut(pd.Series(by).rank(method="first"), 5) for by in (prediction.mean, prediction.std)]
    return {
        "rows": len(X),
        "rmse": rmse(y_test, prediction.mean),
        "coverage": is_covered.mean(),
        "least in a fifth": min(is_covered.groupby(by, observed=True).mean().min() for by in fifths),
        "kernels": sum(share for one, share in zip(fit.members, fit.shares, strict=True) if not one.layout),
        "seconds": fit.seconds,
    }


def catboost(X, y, X_test, y_test):
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    X, X_test = (part.assign(**{name: part[name].map(str) for name in text}) for part in (X, X_test))
    started = time.perf_counter()
    model = CatBoostRegressor(cat_features=text, verbose=0, allow_writing_files=False).fit(X, y)
    return {"its seconds": time.perf_counter() - started, "peer": rmse(y_test, model.predict(X_test))}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+")
    arguments.add_argument("--effort", default="standard")
    arguments.add_argument("--design", action="store_true", help="leave the test rows alone")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", br.DataWarning)
    published, rows = options.data / "published.csv", {}
    for name in options.sets or sorted(path.name.split(".")[0] for path in options.data.glob("*.splits.txt")):
        data = split(options.data, name, options.design)
        rows[name] = ours(*data, options.effort)
        if published.exists() and not options.design:
            rows[name]["peer"] = pd.read_csv(published, index_col=0).loc[name, "tabpfn_3"]
        else:
            rows[name] |= catboost(*data)
    table = pd.DataFrame(rows).T.eval("ratio = rmse / peer")
    show(table)
    print(f"geometric mean of the ratios: {np.exp(np.log(table['ratio']).mean()):.3f}")


if __name__ == "__main__":
    main()
