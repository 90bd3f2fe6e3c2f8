"""One evidence fit against R's brnn, with the same hidden units. Needs Rscript and the brnn package."""

import os
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, load_split, parser, rmse, show
from scipy import stats

import bayesreg as br
from bayesreg.runtime.threads import single_threaded_blas

CASES = [
    *((name, units, 5) for name in ("yacht", "energy", "concrete") for units in (10, 50)),
    ("kin8nm", 20, 1),
    ("power", 20, 1),
]
OTHER_SHAPES = [("wine", 5, 3), ("wine", 30, 3), ("concrete", 25, 3), ("kin8nm", 6, 3), ("protein", 8, 1)]
VARIANTS = {
    "MAP": (br.priors.Gaussian(), br.MAP()),
    "Laplace prior": (br.priors.Laplace(), br.Evidence()),
    "both": (br.priors.Laplace(), br.MAP()),
}


def step_floor(rows, weights):
    """J'J and one and a half Cholesky factors, at one core's rate for large products of doubles."""
    with single_threaded_blas():
        square = np.ones((1000, 1000))
        rate = 2e9 / min(timeit.repeat(lambda: square @ np.eye(1000), number=1, repeat=5))
    return (rows * weights**2 + weights**3 / 2) / rate


def brnn(split, units, seed, threads):
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder) / "train.csv", Path(folder) / "test.csv"
        np.savetxt(train, np.column_stack([split.X, split.y]), delimiter=",")
        np.savetxt(test, split.X_test, delimiter=",")
        command = ["Rscript", HERE / "brnn.R", train, test, str(units), str(seed)]
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": str(threads)}
        output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    seconds, *mean = map(float, output.split())
    return seconds, rmse(split.y_test, np.array(mean))


def measure(folder, name, units, splits):
    rows, model = [], br.Model(br.MLP(units))
    for number in range(splits):
        split = load_split(folder, name, number)
        if number == 0:
            first_call = br.fit(split.X, split.y, model, br.Evidence(), progress=False).seconds
        fit = br.fit(split.X, split.y, model, br.Evidence(), seed=number, progress=False)
        seconds, error = min(brnn(split, units, number, threads) for threads in (1, 2))
        ours = rmse(split.y_test, fit.predict(split.X_test).mean)
        row = {"seconds": fit.seconds, "brnn_seconds": seconds, "rmse": ours, "brnn_rmse": error}
        row["ms a step"] = 1e3 * fit.seconds / fit.history["step"].iloc[-1]
        for label, (prior, method) in VARIANTS.items():
            other = br.fit(
                split.X, split.y, br.Model(model.network, prior), method, seed=number, progress=False
            )
            row[label] = other.seconds
        rows.append(row)
    table = pd.DataFrame(rows)
    return {
        "first_call": first_call,
        **table.mean(),
        **(table[list(VARIANTS)].mean() / table["seconds"].mean()),
        "floor": 1e3 * step_floor(len(split.X), fit.layout.size),
        "rmse_difference_se": (table["rmse"] - table["brnn_rmse"]).sem(),
        "speed_up": table["brnn_seconds"].mean() / table["seconds"].mean(),
    }


def default_against_brnn(folder):
    rows = {}
    for name in ("yacht", "energy", "concrete", "wine"):
        splits = [load_split(folder, name, number) for number in range(3)]
        ours = [br.fit(split.X, split.y, progress=False).seconds for split in splits]
        theirs = [min(brnn(split, 50, 0, threads) for threads in (1, 2))[0] for split in splits]
        rows[name] = {"default": np.mean(ours), "two brnn fits of 50 units": 2 * np.mean(theirs)}
    show(pd.DataFrame(rows).T)


def main():
    folder = parser(__doc__).parse_args().data
    for cases in (CASES, OTHER_SHAPES):
        table = pd.DataFrame({f"{case[0]} {case[1]}": measure(folder, *case) for case in cases}).T
        show(table)
        means = table.assign(rmse=table["rmse"] / table["brnn_rmse"])[["speed_up", "rmse", *VARIANTS]]
        print("geometric means, the RMSE as a share of brnn's:", means.apply(stats.gmean).round(3).to_dict())
    default_against_brnn(folder)


if __name__ == "__main__":
    main()
