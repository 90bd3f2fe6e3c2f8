"""Many rows, many weights and many predictions: time, peak memory and accuracy, each in a fresh process."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_split, rmse, show
from generated import answer, friedman, isolated, timed

import bayesreg as br

BACKENDS = {
    "Regularized": br.Regularized(),
    "Evidence": br.Evidence(),
    "MAP": br.MAP(),
    "HMC": br.HMC(draws=250),
    "NUTS": br.NUTS(draws=250),
    "Committee": br.Committee(),
}
JOBS = [
    *(("fit", rows, 20) for rows in (10_000, 100_000, 1_000_000)),
    *(("fit", rows, 834) for rows in (500, 20_000)),
    ("protein", 0, 0),
    *(("predict", name, 10) for name in BACKENDS),
]


def scored(fit, X, y):
    found = fit.predict(X)
    return {"rmse": rmse(y, found.mean), "coverage": np.mean(np.abs(found.cdf(y) - 0.5) <= 0.45)}


def job(kind, what, units, folder):
    if kind == "fit":
        fit = br.fit(*friedman(int(what)), br.Model(br.MLP(int(units))), progress=False)
        steps = int(fit.history["step"].iloc[-1])
        size = {"weights": fit.layout.size, "gamma": fit.effective_parameters, "steps": steps}
        answer(seconds=fit.seconds, **size, **scored(fit, *friedman(2000, seed=1)))
    elif kind == "protein":
        split = load_split(Path(folder), "protein", 0)
        fit = br.fit(split.X, split.y, progress=False)
        answer(seconds=fit.seconds, **scored(fit, split.X_test, split.y_test))
    else:
        model = None if what == "Committee" else br.Model(br.MLP(int(units)))
        fit, (X, y) = br.fit(*friedman(300), model, BACKENDS[what], progress=False), friedman(10**6, seed=1)
        found, seconds = timed(lambda: fit.predict(X))
        answer(seconds=seconds, rmse=rmse(y, found.mean))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", help="folder of protein.csv and protein.splits.txt")
    arguments.add_argument("--job", nargs=4, help=argparse.SUPPRESS)
    options = arguments.parse_args()
    if options.job:
        job(*options.job)
    else:
        jobs = [one for one in JOBS if options.data or one[0] != "protein"]
        show(
            pd.DataFrame({" ".join(map(str, one)): isolated(__file__, *one, options.data) for one in jobs}).T
        )
