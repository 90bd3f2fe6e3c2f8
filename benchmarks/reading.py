"""`br.read` beside `pandas.read_csv`, each in a fresh process, on generated files of 100 MB."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import show

JOB = """
import sys, time, pandas
from bayesreg import read
def peak():
    return int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) / 1e6
path, reader, sep, decimal = sys.argv[1:]
started = time.perf_counter()
try:
    read(path) if reader == "ours" else pandas.read_csv(path, sep=sep, decimal=decimal)
except ValueError:
    assert "long" in path
print(time.perf_counter() - started, peak())
"""


def tables(rng):
    numbers = pd.DataFrame(rng.normal(size=(1_050_000, 10)).round(6)).add_prefix("x")
    mixed = numbers.iloc[:, :6].mask(rng.random((len(numbers), 6)) < 0.01)
    mixed = mixed.assign(
        id=[f"P-{row}" for row in numbers.index],
        site=rng.choice(["Köln", "Genève", "Ulm, Süd"], len(numbers)),
        time=pd.date_range("2020", periods=len(numbers), freq="min"),
    )
    yield "commas", numbers, ",", "."
    yield "tabs", numbers, "\t", "."
    yield "semicolons, decimal commas", numbers, ";", ","
    yield "text, dates and gaps", mixed, ",", "."
    yield "an empty row", numbers.reindex([*range(9), -1, *range(9, len(numbers))]), ",", "."
    yield "2,000 columns", pd.DataFrame(rng.normal(size=(5250, 2000)).round(6)).add_prefix("x"), ",", "."
    yield (
        "a column with thousands separators",
        numbers.assign(x0=(1e4 * numbers["x0"]).map("{:,.2f}".format)),
        ",",
        ".",
    )
    yield "a long cell", pd.DataFrame({"x": [1, 2, 3], "note": ["a", "b" * 200_000, "c"]}), ",", "."


def measure(*arguments):
    runs = [subprocess.check_output([sys.executable, "-c", JOB, *arguments]).split() for _ in range(3)]
    return np.array(runs, float).min(axis=0)


def main():
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table, sep, decimal in tables(np.random.default_rng(0)):
            table.to_csv(path := Path(folder) / f"{name}.csv", sep=sep, decimal=decimal, index=False)
            ours, peer = (measure(path, reader, sep, decimal) for reader in ("ours", "pandas"))
            rows[name] = [path.stat().st_size / 1e6, *ours, *(ours / peer)]
    show(pd.DataFrame(rows, ["MB", "seconds", "GB", "time / pandas", "memory / pandas"]).T)


if __name__ == "__main__":
    main()
