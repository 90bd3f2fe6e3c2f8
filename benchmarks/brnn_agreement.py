"""The `BRNN` preset beside R's brnn, over seeds. Needs Rscript and the brnn package."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, load_split, parser, show

import bayesreg as br

CASES, SEEDS = (("yacht", 5), ("energy", 10), ("concrete", 10), ("wine", 2)), 20


def main():
    folder, rows = parser(__doc__).parse_args().data, {}
    for name, units in CASES:
        X, y, *_ = load_split(folder, name, 0)
        with tempfile.TemporaryDirectory() as scratch:
            np.savetxt(file := Path(scratch) / "train.csv", np.column_stack([X, y]), delimiter=",")
            command = ["Rscript", HERE / "brnn_agreement.R", file, str(units), str(SEEDS)]
            theirs = np.loadtxt(subprocess.check_output(command, text=True).splitlines())
        fits = [
            br.fit(X, y, method=br.presets.BRNN(units), seed=seed, progress=False) for seed in range(SEEDS)
        ]
        ours = np.array([br.presets.report(fit)[["gamma", "beta", "epochs"]] for fit in fits], float)
        for who, (gamma, beta, epochs) in (("brnn", theirs.T), ("preset", ours.T)):
            table = pd.DataFrame(
                {"gamma": gamma, "noise": np.ptp(y) / 2 / np.sqrt(2 * beta), "epochs": epochs}
            )
            rows[f"{name}, {units} units", who] = table.agg(["mean", "std"]).unstack()
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
