"""How often 90% bands hold a simulated system's next values, at horizons 1 to 20."""

import argparse

import numpy as np
import pandas as pd
from common import show

import bayesreg as br
from bayesreg.timeseries import NARX

HORIZONS = (1, 2, 3, 5, 10, 20)


def driven(step, noise, added=0.0, has_input=True):
    def generate(length, seed):
        rng = np.random.default_rng(seed)
        u, y = np.repeat(rng.normal(size=length // 5 + 21), 5)[: length + 100], [0.0, 0.0]
        for t in range(2, length + 100):
            y.append(step(y[-1], y[-2], u[t - 1]) + noise(rng, y[-1]))
        return np.array(y[100:]) + added * rng.normal(size=length), u[100:] if has_input else None

    return generate


def normal(std):
    return lambda rng, y: std * rng.normal()


SYSTEMS = {
    "linear AR": (driven(lambda a, b, u: 1.5 * a - 0.7 * b, normal(1), has_input=False), ()),
    "pole at 0.98": (driven(lambda a, b, u: 0.98 * a + 0.1 * u, normal(0.05)), [1]),
    "nonlinear AR": (driven(lambda a, b, u: 2 * np.tanh(a) - 0.7 * b, normal(0.3), has_input=False), ()),
    "nonlinear ARX": (driven(lambda a, b, u: 0.8 * np.sin(a) - 0.2 * b + np.tanh(u), normal(0.15)), [1]),
    "heavy tails": (
        driven(lambda a, b, u: 0.7 * a + u / (1 + b * b), lambda rng, y: 0.1 * rng.standard_t(3)),
        [1],
    ),
    "measurement noise": (driven(lambda a, b, u: 1.2 * a - 0.4 * b + np.tanh(u), normal(0), 0.3), [1]),
    "stepped system": (lambda length, seed: br.datasets.stepped_system(length, 0.2, seed), [0, 1]),
    "noisy Hénon map": (lambda length, seed: (br.datasets.henon(length, 0.05, seed), None), ()),
}
METHODS = {"default": None, "Evidence": br.Evidence(), "NUTS": br.NUTS(chains=4, warmup=200, draws=200)}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=600)
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--method", choices=METHODS, default="default")
    options, rows = arguments.parse_args(), []
    for name, (generate, u_lags) in SYSTEMS.items():
        for seed in range(options.seeds):
            fitted = NARX(2, u_lags).fit(
                *generate(options.rows, seed), METHODS[options.method], progress=False
            )
            y, u = generate(2000, 1000 + seed)
            for steps in HORIZONS:
                cdf = fitted.predict(y, u, steps, paths=256).cdf(y)[steps + 1 :]
                rows.append({"system": name, "steps": steps, "coverage": np.mean(np.abs(cdf - 0.5) <= 0.45)})
    table = pd.DataFrame(rows)
    means = table.pivot_table("coverage", "system", "steps", sort=False)
    show(means.join(table.groupby("system")["coverage"].agg(["min", "max"])).round(3))


if __name__ == "__main__":
    main()
