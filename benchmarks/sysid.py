"""Free-run RMSE on four recorded systems, under their official protocols, beside linear ARX."""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import rmse, show

import bayesreg as br
from bayesreg.timeseries import NARX

ROWS_TO_CHOOSE_ON = 20_000


class Case(NamedTuple):
    """Records are (u, y). `given` outputs start each test, and `orders` are the greatest lags to try."""

    training: tuple
    tests: dict
    given: int
    orders: tuple
    unit: float = 1.0


def load(folder, name):
    table = pd.read_csv(folder / f"{name}.csv").to_numpy().T
    if name == "cascaded_tanks":
        return Case(table[[0, 2]], {"": table[[1, 3]]}, 5, (2, 3, 4, 5))
    if name == "silverbox":
        tests = {"multisine": (105712, 127400), "arrow": (100, 40575), "no extrapolation": (100, 32100)}
        tests = {test: table[:, start:end] for test, (start, end) in tests.items()}
        return Case(table[:, 40650:105712], tests, 50, (3, 5, 8), 1000.0)
    half = table.shape[1] // 2
    return Case(table[:, :half], {"": table[:, half:]}, 6, (2, 3, 4, 5, 6))


def chosen_order(case):
    """By the error of the longest runs on held-out stretches of the training record."""
    u, y = case.training[:, :ROWS_TO_CHOOSE_ON]
    fits = {order: NARX(order, order).fit(y, u, progress=False) for order in case.orders}
    errors = {order: float(np.mean(fit.held_out_errors.iloc[-3:] ** 2)) ** 0.5 for order, fit in fits.items()}
    print("held-out RMSE by order:", {order: round(error * case.unit, 4) for order, error in errors.items()})
    return min(errors, key=errors.get)


def scores(fitted, case):
    found = {}
    for name, (u, y) in case.tests.items():
        mean = fitted.simulate(u, y[: case.given]).mean
        found[f"rmse {name}"] = case.unit * rmse(y[case.given :], mean[case.given :])
    u, y = next(iter(case.tests.values()))
    cdf = fitted.simulate(u, y[: case.given]).cdf(y)[case.given :]
    return found | {"coverage": np.mean(np.abs(cdf - 0.5) <= 0.45)}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of NAME.csv")
    arguments.add_argument(
        "--sets", nargs="+", default=["cascaded_tanks", "gas_furnace", "dryer", "silverbox"]
    )
    arguments.add_argument("--seeds", type=int, default=5)
    options = arguments.parse_args()
    for name in options.sets:
        case = load(options.data, name)
        order, (u, y), rows = chosen_order(case), case.training, {}
        for seed in range(options.seeds):
            started = time.perf_counter()
            fitted = NARX(order, order).fit(y, u, seed=seed, progress=False)
            rows[f"seed {seed}"] = {"seconds": time.perf_counter() - started} | scores(fitted, case)
        table = pd.DataFrame(rows).T
        table.loc["median"] = table.median()
        least_squares = NARX(order, order, br.Model(br.Linear())).fit(y, u, br.Regularized(0))
        table.loc["linear ARX"] = scores(least_squares, case)
        print(f"{name}, with lags up to {order}")
        show(table)


if __name__ == "__main__":
    main()
