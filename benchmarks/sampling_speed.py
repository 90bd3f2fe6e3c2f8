"""Effective samples of f per second, compilation and warm-up included, at equal wall time."""

import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import in_subprocess, load_split, parser, rmse, show, standardized
from scipy import stats

import bayesreg as br
from bayesreg.model.layout import Layout
from bayesreg.posterior.diagnostics import r_hat_and_ess

CASES = {
    "concrete-50": ("concrete", (50,), "Gaussian", "Gaussian"),
    "yacht-50": ("yacht", (50,), "Gaussian", "Gaussian"),
    "energy-20": ("energy", (20,), "Gaussian", "Gaussian"),
    "yacht-50-laplace": ("yacht", (50,), "Laplace", "Gaussian"),
    "concrete-50-student": ("concrete", (50,), "Gaussian", "StudentT"),
    "wine-20-20": ("wine", (20, 20), "Gaussian", "Gaussian"),
}
OURS, PEERS = ["HMC", "NUTS"], ["numpyro", "mclmc"]


def measure(raw, case, sampler, seconds, seed=0, chains=4, iterations=0, device="cpu"):
    """`case` is (hidden, prior, noise). A peer runs `iterations`, or as many as a pilot says will fit.

    Returns the figures and the draws of f.
    """
    split, (hidden, prior, noise) = standardized(raw), case
    hyperprior = getattr(br.priors, prior)().hyperprior_for(Layout(br.MLP(hidden), split.X.shape[1], 1))
    arrays = {**split._asdict(), "shape": hyperprior.shape, "rate": hyperprior.rate}
    job = {"case": {"hidden": hidden, "prior": prior, "noise": noise}, "sampler": sampler}
    job |= {"seconds": seconds, "seed": seed, "chains": chains, "iterations": iterations, "device": device}
    result = in_subprocess("samplers.py", [json.dumps(job)], arrays)
    r_hat, ess = r_hat_and_ess(result["f"])
    return {
        "iterations": int(result["iterations"]),
        "seconds": float(result["seconds"]),
        "r_hat": np.median(r_hat),
        "ess_per_second": np.median(ess) / result["seconds"],
        "ess_10%_per_second": np.quantile(ess, 0.1) / result["seconds"],
        "rmse": rmse(split.y_test, result["f"].mean(axis=(0, 1))) * raw.y.std(),
    }, result["f"]


def report(rows):
    runs = pd.DataFrame(rows).drop(columns=["seed", "iterations"]).groupby(["case", "sampler"], sort=False)
    table = runs.agg(stats.gmean).assign(r_hat=runs["r_hat"].max(), seeds=runs.size())
    show(table.sort_index())
    speed, r_hat = table["ess_per_second"].unstack(), table["r_hat"].unstack()
    for ours, peer in product(speed.columns.intersection(OURS), speed.columns.intersection(PEERS)):
        ratio = (speed[ours] / speed[peer]).dropna()
        failed = ", ".join(r_hat.index[r_hat[ours] > 1.05])
        caveat = f"; does not count, as our median R-hat is above 1.05 on {failed}" if failed else ""
        print(
            f"{ours} / {peer}: {stats.gmean(ratio):.1f}x (geometric mean), least {ratio.min():.1f}x{caveat}"
        )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=float, default=120)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    arguments.add_argument("--samplers", nargs="+", default=["HMC", *PEERS], choices=OURS + PEERS)
    arguments.add_argument("--log", type=Path, help="a file of finished runs, which are not run again")
    arguments.add_argument("--peer-flags", default="", help="XLA_FLAGS for the peers alone")
    options = arguments.parse_args()
    logged = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    rows = [json.loads(line) for line in logged]
    for seed, case, sampler in product(options.seeds, options.cases, options.samplers):
        earlier = [row for row in rows if (row["case"], row["sampler"]) == (case, sampler)]
        if any(row["seed"] == seed for row in earlier):
            continue
        iterations = (
            int(earlier[-1]["iterations"] * options.seconds / earlier[-1]["seconds"]) if earlier else 0
        )
        os.environ["XLA_FLAGS"] = options.peer_flags * (sampler in PEERS)
        raw = load_split(options.data, CASES[case][0], 0)
        row, _ = measure(raw, CASES[case][1:], sampler, options.seconds, seed, iterations=iterations)
        rows.append({"case": case, "sampler": sampler, "seed": seed, **row})
        print(json.dumps(rows[-1]), flush=True)
        if options.log:
            options.log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    report(rows)


if __name__ == "__main__":
    main()
