"""How often each parameter's 90% interval holds the truth, over simulated repeats of three curves."""

import argparse
import time

import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import show
from scipy import optimize

import bayesreg as br


def decay(p, x, xp):
    return p["size"] * xp.exp(-x / p["tau"]) + p["base"]


def michaelis_menten(p, x, xp):
    return p["top"] * x / (p["half"] + x)


def logistic(p, x, xp):
    return p["top"] + (p["base"] - p["top"]) / (1 + (x / p["half"]) ** p["slope"])


# The law, its inputs, its true parameters and the noise's standard deviation.
CURVES = {
    "decay, in amperes": (decay, np.linspace(0, 6, 25), {"size": 3e-12, "tau": 1.4, "base": 2e-14}, 5e-14),
    "Michaelis-Menten": (michaelis_menten, np.geomspace(0.02, 1.1, 8), {"top": 210.0, "half": 0.064}, 8.0),
    "logistic, with blanks": (
        logistic,
        np.repeat([0, 0.2, 0.4, 0.8, 1.6, 3.1, 6.3, 12.5], 2),
        {"base": -0.008, "top": 2.4, "half": 4.5, "slope": 0.94},
        0.02,
    ),
}


def measure(law, x, truth, noise, method, repeats):
    rng, start = np.random.default_rng(0), {name: 1.3 * value for name, value in truth.items()}
    model, covered, ours, theirs = br.Model(br.Function(lambda p, X: law(p, X[:, 0], jnp), start)), [], [], []
    for _ in range(repeats):
        y = law(truth, x, np) + noise * rng.normal(size=len(x))
        began = time.perf_counter()
        found = br.fit(x, y, model, method, progress=False).parameters()
        middle = time.perf_counter()
        optimize.curve_fit(
            lambda x, *p: law(dict(zip(truth, p, strict=True)), x, np), x, y, [*start.values()]
        )
        ours.append(middle - began)
        theirs.append(time.perf_counter() - middle)
        covered.append(pd.Series(truth)[found.index].between(found["lower"], found["upper"]))
    return np.mean(pd.DataFrame(covered), axis=0), 1e3 * np.median(ours), 1e3 * np.median(theirs)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--repeats", type=int, default=200)
    arguments.add_argument("--methods", nargs="+", default=["Evidence", "MAP", "Regularized"])
    options = arguments.parse_args()
    for name, curve in CURVES.items():
        rows = {}
        for method in options.methods:
            coverage, ours, theirs = measure(*curve, getattr(br, method)(), options.repeats)
            rows[method] = {**coverage, "ms": ours, "curve_fit's ms": theirs}
        print(f"\n{name}")
        show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
