"""How close a default `to_numpy` export's error bars are to the fit's, on real rows that it has not seen."""

import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import show
from sklearn.model_selection import train_test_split
from unseen_sets import load_all

import bayesreg as br


def measure(fit, new):
    fit = fit.without_kernels or fit
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        about = fit.to_numpy(path := Path(folder) / "model.py")
        seconds = time.perf_counter() - started
        found, exact = runpy.run_path(path)["predict"](new), fit.predict(new)
    errors = {
        name: np.quantile(np.abs(getattr(found, name) / getattr(exact, name) - 1), 0.9)
        for name in ("std", "function_std")
    }
    shift = np.max(np.abs(found.mean - exact.mean) / exact.std)
    return errors | {"mean": shift, "stated": about.partition("std is within ")[2], "seconds": seconds}


def main():
    rows = {}
    for name, (X, y) in load_all().items():
        train, new, targets, _ = train_test_split(X, y, random_state=0)
        for kind, model in {"default": None, "linear": br.Model(br.Linear()), "network": br.Model()}.items():
            rows[name, kind] = measure(br.fit(train, targets, model, progress=False), new)
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
