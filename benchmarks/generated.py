"""Generated data of any size, and measuring one job in a process of its own."""

import json
import resource
import subprocess
import sys
import time

import numpy as np

NOISE = 0.5


def friedman(rows, inputs=10, seed=0):
    """Friedman's first function, in which five of the inputs matter."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, inputs))
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, f + NOISE * rng.normal(size=rows)


def timed(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def answer(**figures):
    """End a job that `isolated` started."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps(figures | {"GB": peak / 1e6}))


def isolated(script, *arguments):
    done = subprocess.run(
        [sys.executable, script, "--job", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])
