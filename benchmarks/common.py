"""What the benchmarks share: the UCI splits, scores, and running a peer in a process of its own."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

HERE = Path(__file__).parent


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="folder of NAME.csv and NAME.splits.txt")
    return arguments


def load_split(folder, name, number):
    table = pd.read_csv(folder / f"{name}.csv").to_numpy(float)
    test = np.array((folder / f"{name}.splits.txt").read_text().splitlines()[number].split(), int)
    train = np.delete(table, test, axis=0)
    return Split(train[:, :-1], train[:, -1], table[test, :-1], table[test, -1])


def standardized(split):
    mean, std = split.X.mean(0), np.where(np.ptp(split.X, axis=0) > 0, split.X.std(0), 1)
    y, y_test = ((part - split.y.mean()) / split.y.std() for part in (split.y, split.y_test))
    return Split((split.X - mean) / std, y, (split.X_test - mean) / std, y_test)


def rmse(y, mean):
    return float(np.sqrt(np.mean((y - mean) ** 2)))


def normal_scores(y, mean, std):
    return {
        "rmse": rmse(y, mean),
        "log_density": stats.norm.logpdf(y, mean, std).mean(),
        "coverage": np.mean(np.abs(y - mean) <= stats.norm.ppf(0.95) * std),
    }


def in_subprocess(script, arguments, arrays, python=sys.executable):
    """Run `script FILE arguments`; it reads its inputs from the .npz FILE and writes its results there."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "exchange.npz"
        np.savez(file, **arrays)
        done = subprocess.run(
            [python, HERE / script, file, *map(str, arguments)], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{script} failed:\n{done.stderr[-3000:]}")
        with np.load(file) as results:
            return dict(results)


def show(table):
    print(table.to_string(float_format=lambda value: f"{value:.4g}"), flush=True)
