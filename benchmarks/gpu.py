"""`HMC` against stock NumPyro with as many vectorised chains on one GPU, and against its own CPU draws."""

import argparse
import os

import numpy as np
import pandas as pd
from common import Split, show
from sampling_speed import measure

import bayesreg as br


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seconds", type=float, default=60)
    arguments.add_argument("--chains", type=int, default=256)
    arguments.add_argument("--device", default="gpu", help='"cpu" tries the script out')
    options = arguments.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    X, y = (part.to_numpy(float) for part in br.datasets.concrete())
    is_test = np.random.default_rng(0).permutation(len(y)) < 103
    split, case = Split(X[~is_test], y[~is_test], X[is_test], y[is_test]), ((50,), "Gaussian", "Gaussian")
    runs = {
        "HMC": measure(split, case, "HMC", options.seconds, chains=options.chains, device=options.device),
        "numpyro": measure(split, case, "numpyro", options.seconds, chains=options.chains),
        "HMC, 4 chains on the CPU": measure(split, case, "HMC", options.seconds),
    }
    show(pd.DataFrame({name: row for name, (row, _) in runs.items()}).T)
    (ours, many), (peer, _), (_, few) = runs.values()
    print(f"HMC / numpyro: {ours['ess_per_second'] / peer['ess_per_second']:.1f}x")
    shift = (many.mean(axis=(0, 1)) - few.mean(axis=(0, 1))) / few.std(axis=(0, 1))
    print(f"mean of f against the CPU's: {np.sqrt(np.mean(shift**2)):.3f} posterior deviations")


if __name__ == "__main__":
    main()
