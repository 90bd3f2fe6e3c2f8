"""Fresh processes, beside one that only imports NumPyro. Medians of seven, taken in turn."""

import subprocess
import sys
import tempfile
from contextlib import chdir

import numpy as np
from generated import timed

import bayesreg as br

FIT = (
    "import bayesreg as br; X, y = br.datasets.concrete(); br.fit(X, y, br.Model(br.MLP(10))).predict(X).std"
)
COMMANDS = {
    "import numpyro": ["-c", "import numpyro"],
    "import, fit concrete, predict": ["-c", FIT],
    "bayesreg predict": ["-m", "bayesreg", "predict", "fit.npz", "data.csv"],
    "bayesreg --help": ["-m", "bayesreg", "--help"],
}


def seconds(arguments):
    return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        X, y = br.datasets.concrete()
        X.to_csv("data.csv", index=False)
        br.fit(X, y, br.Model(br.MLP(10))).save("fit.npz")
        times = np.median([list(map(seconds, COMMANDS.values())) for _ in range(7)], axis=0)
    for name, time in zip(COMMANDS, times, strict=True):
        print(f"{name}: {time:.2f} s, {time / times[0]:.2f} times the first")
