"""A long free run beside SysIdentPy's, compilations in a search of 50 lags, and the delta test's memory."""

import argparse
import resource
import sys
import time
from pathlib import Path

import jax
import pandas as pd
from common import in_subprocess, show

import bayesreg as br
from bayesreg.timeseries import NARX, select_lags

ORDER, UNITS, ROWS, STEPS = 5, 10, 10_000, 40_000


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def free_run(folder, python):
    u, y = pd.read_csv(folder / "silverbox.csv").to_numpy()[40650:].T
    arrays = {"u": u[:ROWS], "y": y[:ROWS], "u_new": u[ROWS : ROWS + STEPS], "y_new": y[ROWS : ROWS + ORDER]}
    peer = in_subprocess("sysidentpy_peer.py", [ORDER, UNITS], arrays, python)
    ours = {
        "linear": (br.Model(br.Linear()), "linear"),
        "one network": (br.Model(br.MLP(UNITS, bypass=True)), "network"),
        "default": (None, "network"),
        "default, against a polynomial": (None, "polynomial"),
    }
    rows = {}
    for name, (model, rival) in ours.items():
        fitted = NARX(ORDER, range(1, ORDER + 1), model, horizon=32 if name == "one network" else None).fit(
            arrays["y"], arrays["u"], progress=False
        )

        def run(fitted=fitted):
            return fitted.simulate(arrays["u_new"], arrays["y_new"])

        first, repeat = seconds(run), min(seconds(run) for _ in range(3))
        rows[name] = {
            "first": first,
            "repeat": repeat,
            "peer": float(peer[rival]),
            "ratio": peer[rival] / repeat,
        }
        rows[name] |= {
            "with std": seconds(lambda: run().std),
            "with interval": seconds(lambda: run().interval()),
        }
    show(pd.DataFrame(rows).T)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True, help="folder of silverbox.csv")
    arguments.add_argument("--peer-python", default=sys.executable, help="one that has sysidentpy and torch")
    options, y = arguments.parse_args(), br.datasets.henon(10_000, 0.05)
    elapsed = seconds(lambda: select_lags(y, 12, search="delta"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"delta test, 10,000 points and 12 lags: {elapsed:.1f} s, {peak:.2f} GB for the whole process")
    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    elapsed = seconds(lambda: print(select_lags(y[:1000], 50, progress=False)))
    print(f"50 lags: {elapsed:.1f} s, {sum('backend_compile' in event for event in events)} compilations")
    free_run(options.data, options.peer_python)


if __name__ == "__main__":
    main()
