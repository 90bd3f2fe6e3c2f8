"""Every public feature on 100, 1,000 and 10,000 rows: first call / repeat in seconds, and peak GB."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import cached_property

import pandas as pd
from generated import answer, friedman, isolated, timed

import bayesreg as br

SAMPLING_SECONDS = 10


class Given:
    """What a feature starts from. Its setup asks for each of these once, so they are not timed."""

    def __init__(self, rows):
        self.X, self.y = friedman(rows, 6)
        self.series, self.model = br.datasets.stepped_system(rows, 0.1), br.Model(br.MLP(10))

    def fitted(self, method=None, model=None):
        return br.fit(self.X, self.y, model or self.model, method, progress=False)

    @cached_property
    def fit(self):
        return self.fitted()

    @cached_property
    def decay(self):
        return self.fitted(br.Regularized())

    @cached_property
    def default(self):
        return br.fit(self.X, self.y, method=br.Committee(folds=1), progress=False)

    @cached_property
    def narx(self):
        return br.timeseries.NARX(2, 1).fit(*self.series, br.Evidence(), progress=False)

    @cached_property
    def files(self):
        pd.DataFrame(self.X).add_prefix("x").assign(y=self.y).to_csv("data.csv", index=False)
        pd.DataFrame({"y": self.series[0]}).to_csv("series.csv", index=False)
        command("fit data.csv --target y --hidden 10 --out fit.npz")


def command(line):
    subprocess.run([sys.executable, "-m", "bayesreg", *line.split()], check=True, capture_output=True)


def drawn(figure):
    figure.canvas.draw()


def sampled(g, method):
    return br.fit(g.X, g.y, g.model, method, time_budget=SAMPLING_SECONDS, progress=False)


# name: (what it starts from, the job)
FEATURES = {
    "fit, default": (None, lambda g: br.fit(g.X, g.y, progress=False)),
    "Evidence": (None, lambda g: g.fitted()),
    "MAP": (None, lambda g: g.fitted(br.MAP())),
    "Regularized": (None, lambda g: g.fitted(br.Regularized())),
    "early stopping": (None, lambda g: g.fitted(br.Regularized(early_stopping=br.EarlyStopping()))),
    "TrainBR": (None, lambda g: g.fitted(br.presets.TrainBR())),
    "NUTS, at most 10 s": (None, lambda g: sampled(g, br.NUTS())),
    "HMC, at most 10 s": (None, lambda g: sampled(g, br.HMC())),
    "predict": ("default", lambda g: g.default.predict(g.X)),
    "interval": ("default", lambda g: g.default.predict(g.X).interval()),
    "log_density": ("default", lambda g: g.default.predict(g.X).log_density(g.y)),
    "summary, relevance": ("default", lambda g: (g.default.summary(), g.default.relevance())),
    "save, load": ("default", lambda g: (g.default.save("fit.npz"), br.load("fit.npz"))),
    "to_arviz": ("fit", lambda g: g.fit.to_arviz()),
    "compare": ("fit", lambda g: br.compare({"fit": g.fit})),
    "plots.bands": ("fit", lambda g: drawn(br.plots.bands(g.fit))),
    "generalization": ("fit", lambda g: br.assess.generalization(g.fit)),
    "cross_validate": ("fit", lambda g: br.assess.cross_validate(g.fit, 10, progress=False)),
    "tune": (None, lambda g: br.assess.tune(g.X, g.y, g.model, progress=False)),
    "pruning.obs": ("decay", lambda g: br.pruning.obs(g.decay)),
    "KernelSmoother": (None, lambda g: br.smoothers.KernelSmoother().fit(g.X, g.y).predict(g.X)),
    "NARX, default": (None, lambda g: br.timeseries.NARX(2, 1).fit(*g.series, progress=False)),
    "simulate, with bands": ("narx", lambda g: g.narx.simulate(g.series[1], g.series[0][:2]).interval()),
    "select_lags": (None, lambda g: br.timeseries.select_lags(g.series[0], 12, progress=False)),
    "BayesianRegressor": (None, lambda g: br.BayesianRegressor(hidden=10).fit(g.X, g.y).predict(g.X, True)),
    "read": ("files", lambda g: br.read("data.csv")),
    "bayesreg fit": ("files", lambda g: command("fit data.csv --target y --hidden 10 --out fit.npz")),
    "bayesreg predict": ("files", lambda g: command("predict fit.npz data.csv")),
    "bayesreg compare": (
        "files",
        lambda g: command("compare data.csv --target y --methods evidence map --report r.html"),
    ),
    "bayesreg forecast": ("files", lambda g: command("forecast series.csv --target y --y-lags 2 --hidden 5")),
}


def job(name, rows):
    (needs, feature), given = FEATURES[name], Given(int(rows))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        getattr(given, needs or "X")
        first = timed(lambda: feature(given))[1]
        # A command starts afresh each time.
        answer(first=first, repeat=first if name.startswith("bayesreg") else timed(lambda: feature(given))[1])


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES), metavar="NAME")
    arguments.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = arguments.parse_args()
    if options.job:
        job(*options.job)
        raise SystemExit
    for name in options.features:
        found = [isolated(__file__, name, rows) for rows in (100, 1000, 10_000)]
        cells = [f"{one['first']:.2f} / {one['repeat']:.2f}" for one in found]
        print(f"| {name} | {' | '.join(cells)} | {found[-1]['GB']:.2f} |", flush=True)
