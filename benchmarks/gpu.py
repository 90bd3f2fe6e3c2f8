"""One GPU against the same machine's CPUs, and against stock NumPyro with as many vectorised chains.

Each run has a fresh process, and its figures are added to a file as it ends. Nothing is downloaded.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from common import Split, rmse
from generated import answer, friedman, isolated, timed
from sampling_speed import measure

import bayesreg as br

INPUTS = 18
SHAPES = ["100000x100", "10000x100", "100000x25", "10000x25"]  # rows x units; a unit has 20 weights


def evidence_job(shape, device, calls):
    rows, units = map(int, shape.split("x"))
    (X, y), (X_test, y_test) = friedman(rows, INPUTS), friedman(100_000, INPUTS, seed=1)
    fits, predicting = [], []
    for _ in range(int(calls)):
        fits.append(br.fit(X, y, br.Model(br.MLP(units)), device=device, progress=False))
        found, seconds = timed(lambda: fits[-1].predict(X_test))
        predicting.append(seconds)
    answer(
        fit_seconds=[fit.seconds for fit in fits],
        predict_seconds=predicting,
        steps=int(fits[-1].history["step"].iloc[-1]),
        log_evidence=fits[-1].log_evidence,
        rmse=rmse(y_test, found.mean),
        mean=found.mean[:1000].tolist(),
        function_std=found.function_std[:1000].tolist(),
    )


def evidence(options):
    for shape in options.shapes:
        # Nothing is compiled for the CPU, so its first call is as quick as a repeat.
        ours, host = isolated(__file__, shape, options.device, 2), isolated(__file__, shape, "cpu", 1)
        means, stds = (np.array([ours.pop(name), host.pop(name)]) for name in ("mean", "function_std"))
        yield {
            "run": f"Evidence {shape}",
            "gpu": ours,
            "cpu": host,
            "speed_up": [host["fit_seconds"][0] / seconds for seconds in ours["fit_seconds"]],
            "shift_in_deviations": rmse(*means / stds[1]),
            "ratio_of_deviations": float(np.median(stds[0] / stds[1])),
        }


def sampling(options):
    X, y = (part.to_numpy(float) for part in br.datasets.concrete())
    is_test = np.random.default_rng(0).permutation(len(y)) < 103
    split, case = Split(X[~is_test], y[~is_test], X[is_test], y[is_test]), ((50,), "Gaussian", "Gaussian")
    row, few = measure(split, case, "HMC", options.seconds)
    yield {"run": "HMC, 4 chains on the CPU", **row}

    def on_gpu(name, sampler, iterations=0):
        row, many = measure(
            split, case, sampler, options.seconds, 0, options.chains, iterations, options.device
        )
        shift = rmse(*(f.mean(axis=(0, 1)) / few.std(axis=(0, 1)) for f in (many, few)))
        ratio = np.median(many.std(axis=(0, 1)) / few.std(axis=(0, 1)))
        return {"run": name, **row, "shift_in_deviations": shift, "ratio_of_deviations": ratio}

    yield on_gpu("HMC", "HMC")
    yield (peer := on_gpu("NumPyro", "numpyro"))
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    yield on_gpu(
        "NumPyro without TF32", "numpyro", int(peer["iterations"] * options.seconds / peer["seconds"])
    )
    del os.environ["JAX_DEFAULT_MATMUL_PRECISION"]


def main():
    parts = {"evidence": evidence, "sampling": sampling}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, default=Path("build/gpu.jsonl"))
    arguments.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    arguments.add_argument("--shapes", nargs="+", default=SHAPES, help="rows x units, for the evidence fits")
    arguments.add_argument("--seconds", type=float, default=60, help="for each sampler")
    arguments.add_argument("--chains", type=int, default=256)
    arguments.add_argument("--device", default="gpu", help='"cpu" tries the script out')
    arguments.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = arguments.parse_args()
    if options.job:
        return evidence_job(*options.job)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        for row in parts[part](options):
            with options.out.open("a") as file:
                print(json.dumps(row), file=file)
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
