"""The default fit on exact simulators beside a Gaussian process, and on a designed experiment."""

import warnings
from itertools import combinations, product

import numpy as np
import pandas as pd
from common import rmse, show
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bayesreg as br

SEEDS = range(3)


def branin(a, b):
    return (
        (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


def borehole(rw, r, Tu, Hu, Tl, Hl, L, Kw):
    log = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def piston(M, S, V0, k, P0, Ta, T0):
    A = P0 * S + 19.62 * M - k * V0 / S
    V = S / (2 * k) * (np.sqrt(A**2 + 4 * k * P0 * V0 * Ta / T0) - A)
    return 2 * np.pi * np.sqrt(M / (k + S**2 * P0 * V0 * Ta / (T0 * V**2)))


def friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def ishigami(a, b, c):
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def currin(a, b):
    rational = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return (1 - np.exp(-1 / (2 * b))) * rational


# Each with its runs, and its inputs' lower and upper bounds.
SIMULATORS = {
    branin: (30, [-5, 0], [10, 15]),
    borehole: (
        80,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    ),
    piston: (70, [30, 0.005, 0.002, 1000, 9e4, 290, 340], [60, 0.02, 0.01, 5000, 11e4, 296, 360]),
    friedman: (100, [0] * 5, [1] * 5),
    ishigami: (200, [-np.pi] * 3, [np.pi] * 3),
    currin: (20, [0, 0], [1, 1]),
}


def gaussian_process(unit, y, seed):
    """The likelier of the Matérn 5/2 and squared exponential kernels, each from five starts."""
    shapes = (kernels.Matern(np.ones(unit.shape[1]), (1e-2, 1e3), nu) for nu in (2.5, np.inf))
    fits = [
        GaussianProcessRegressor(
            kernels.ConstantKernel() * shape,
            alpha=1e-8,
            normalize_y=True,
            n_restarts_optimizer=4,
            random_state=seed,
        ).fit(unit, y)
        for shape in shapes
    ]
    return max(fits, key=lambda fit: fit.log_marginal_likelihood_value_)


def scores(prediction, peer, truth, y):
    low, high = prediction.interval(0.9)
    errors = {"default": rmse(truth, prediction.mean), "peer": rmse(truth, peer)}
    return {name: error / truth.std() for name, error in errors.items()} | {
        "coverage": np.mean((low <= y) & (y <= high))
    }


def on_simulator(function, seed):
    runs, low, high = SIMULATORS[function]
    unit, new = (qmc.LatinHypercube(len(low), rng=seed + rows).random(rows) for rows in (runs, 1000))
    X, X_new = (qmc.scale(part, low, high) for part in (unit, new))
    y, truth = function(*X.T), function(*X_new.T)
    peer = gaussian_process(unit, y, seed).predict(new)
    return scores(br.fit(X, y, progress=False).predict(X_new), peer, truth, truth)


def on_box_behnken(seed):
    """A random quadratic in three factors, with noise of a tenth of its coefficients."""
    rng, X = np.random.default_rng(seed), np.zeros((15, 3))
    for row, (pair, signs) in enumerate(product(combinations(range(3), 2), product((-1, 1), repeat=2))):
        X[row, list(pair)] = signs
    new, coefficients, terms = rng.uniform(-1, 1, (1000, 3)), rng.normal(size=10), PolynomialFeatures()
    y, truth = (terms.fit_transform(part) @ coefficients for part in (X, new))
    y += 0.1 * rng.normal(size=15)
    peer = make_pipeline(terms, LinearRegression()).fit(X, y).predict(new)
    return scores(br.fit(X, y, progress=False).predict(new), peer, truth, truth + 0.1 * rng.normal(size=1000))


def main():
    warnings.simplefilter("ignore")
    rows = {f.__name__: pd.DataFrame(on_simulator(f, seed) for seed in SEEDS).mean() for f in SIMULATORS}
    rows["Box-Behnken"] = pd.DataFrame(map(on_box_behnken, range(10))).mean()
    show(pd.DataFrame(rows).T.eval("ratio = default / peer"))


if __name__ == "__main__":
    main()
