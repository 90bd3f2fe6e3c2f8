"""Effective samples of f per second, compilation and warm-up included, at equal wall time."""

import numpy as np
import pandas as pd
from common import in_subprocess, load_split, parser, rmse, show, standardized
from scipy import stats

import bayesreg as br
from bayesreg.model.layout import Layout
from bayesreg.posterior.diagnostics import r_hat_and_ess

CASES = [("concrete", 50), ("yacht", 50), ("energy", 20)]
OURS, PEERS = ["HMC", "NUTS"], ["numpyro", "mclmc"]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=float, default=120)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--samplers", nargs="+", default=OURS + PEERS, choices=OURS + PEERS)
    options = arguments.parse_args()
    rows = {}
    for name, units in CASES:
        raw = load_split(options.data, name, 0)
        split = standardized(raw)
        prior = br.Model().prior.hyperprior_for(Layout(br.MLP(units), split.X.shape[1], 1))
        arrays = {**split._asdict(), "shape": prior.shape, "rate": prior.rate}
        for sampler in options.samplers:
            result = in_subprocess("samplers.py", [sampler, units, options.seconds, options.seed], arrays)
            r_hat, ess = r_hat_and_ess(result["f"])
            rows[f"{name} {units}", sampler] = row = {
                "seconds": float(result["seconds"]),
                "r_hat": np.median(r_hat),
                "ess": np.median(ess),
                "ess_10%": np.quantile(ess, 0.1),
                "ess_per_second": np.median(ess) / result["seconds"],
                "rmse": rmse(split.y_test, result["f"].mean(axis=(0, 1))) * raw.y.std(),
            }
            print(name, sampler, {key: round(float(value), 3) for key, value in row.items()}, flush=True)
    table = pd.DataFrame(rows).T
    show(table)
    speed, r_hat = table["ess_per_second"].unstack(), table["r_hat"].unstack()
    for ours in speed.columns.intersection(OURS):
        for peer in speed.columns.intersection(PEERS):
            counts = "" if r_hat[ours].max() <= 1.05 else " (does not count: our median R-hat is above 1.05)"
            print(f"{ours} / {peer}: {stats.gmean(speed[ours] / speed[peer]):.1f}x (geometric mean){counts}")


if __name__ == "__main__":
    main()
