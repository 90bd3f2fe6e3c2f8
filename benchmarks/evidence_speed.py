"""One evidence fit against R's brnn, with the same hidden units. Needs Rscript and the brnn package."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, load_split, parser, rmse, show
from scipy import stats

import bayesreg as br

CASES = [
    *((name, units, 5) for name in ("yacht", "energy", "concrete") for units in (10, 50)),
    ("kin8nm", 20, 1),
    ("power", 20, 1),
]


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
        rows.append({"seconds": fit.seconds, "brnn_seconds": seconds, "rmse": ours, "brnn_rmse": error})
    table = pd.DataFrame(rows)
    return {
        "first_call": first_call,
        **table.mean(),
        "rmse_difference_se": (table["rmse"] - table["brnn_rmse"]).sem(),
        "speed_up": table["brnn_seconds"].mean() / table["seconds"].mean(),
    }


def main():
    folder = parser(__doc__).parse_args().data
    table = pd.DataFrame({f"{case[0]} {case[1]}": measure(folder, *case) for case in CASES}).T
    show(table)
    print(f"speed-up: {stats.gmean(table['speed_up']):.1f}x in the geometric mean")
    print(f"test RMSE: {stats.gmean(table['rmse'] / table['brnn_rmse']):.3f} of brnn's in the geometric mean")


if __name__ == "__main__":
    main()
