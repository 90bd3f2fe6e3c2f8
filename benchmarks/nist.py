"""Digits of NIST's certified parameters (Statistical Reference Datasets), beside SciPy's least_squares."""

import argparse
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import show
from scipy import optimize

import bayesreg as br

NAMES = {name: getattr(jnp, name) for name in ("exp", "cos", "sin", "arctan", "pi")}


def digits(found, certified):
    error = np.max(np.abs(np.asarray(found) / certified - 1))
    return float(-np.log10(max(error, 1e-15))) if np.isfinite(error) else 0.0


def nonlinear(file):
    """The function that the file's header gives, X, y, the two starts and the certified values."""
    text, table = file.read_text(), np.loadtxt(file, skiprows=60)
    target, formula = re.search(
        r"^\s+(y|log\[y\])\s+= (.*?)\+\s+e\s*$", text, re.DOTALL | re.MULTILINE
    ).groups()
    formula = " ".join(formula.split()).replace("[", "(").replace("]", ")")
    if not re.fullmatch(r"(exp|cos|sin|arctan|pi|[bx\d.+*/() -])+", formula):
        raise ValueError(f"{file} has a formula that is not plain arithmetic")

    def function(b, X):
        variables = {f"b{i}": value for i, value in enumerate(b, 1)} | {
            "x": X[:, 0],
            "x1": X[:, 0],
            "x2": X[:, -1],
        }
        return eval(formula, NAMES | variables)

    values = np.array(re.findall(r"^\s+b\d+ =\s+(\S+)\s+(\S+)\s+(\S+)", text, re.MULTILINE), float).T
    return (
        function,
        table[:, 1:],
        table[:, 0] if target == "y" else np.log(table[:, 0]),
        values[:2],
        values[2],
    )


def by_scipy(function, X, y, start, method):
    """With the exact Jacobian and the tightest tolerances."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        values, jacobian = jax.jit(function), jax.jit(jax.jacfwd(function))
        options = {"method": method, "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 20_000}
        return optimize.least_squares(
            lambda b: np.asarray(values(b, X)) - y, start, lambda b: np.array(jacobian(b, X)), **options
        ).x


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of NIST's .dat files")
    folder, rows = arguments.parse_args().data, {}
    for file in sorted(folder.glob("*.dat")):
        if "Nonlinear Least Squares" not in file.read_text():
            continue
        function, X, y, starts, certified = nonlinear(file)
        for number, start in enumerate(starts, 1):
            fit = br.fit(X, y, br.Model(br.Function(function, start)), br.Regularized(0), progress=False)
            found = {"ours": fit.weights} | {
                name: by_scipy(function, X, y, start, name) for name in ("trf", "lm")
            }
            rows[file.stem, number] = {name: digits(values, certified) for name, values in found.items()}
    table = pd.DataFrame(rows).T
    show(table[(table < 6).any(axis=1)])
    print(f"6 digits, of {len(table)} starts:", (table >= 6).sum().to_dict())
    for name, powers in {"Longley": [1], "Pontius": [1, 2]}.items():
        file = folder / f"{name}.dat"
        table = np.loadtxt(file, skiprows=60)
        X = np.hstack([table[:, 1:] ** power for power in powers])
        certified = np.array(re.findall(r"^\s+B\d\s+(\S+)\s+(\S+)", file.read_text(), re.MULTILINE), float)
        fit = br.fit(X, table[:, 0], br.Model(br.Linear()), br.Regularized(0), standardize=False)
        origin = fit.predict(np.zeros((1, X.shape[1])))
        left = len(X) - len(certified)  # NIST gives the scale of Student's t, and we its standard deviation
        standard_error = origin.function_std * np.sqrt(1 - 2 / left)
        print(
            f"{name}: {digits(np.roll(fit.weights, 1), certified[:, 0]):.1f} digits, "
            f"and {digits(standard_error, certified[0, 1]):.1f} of the intercept's deviation"
        )


if __name__ == "__main__":
    main()
