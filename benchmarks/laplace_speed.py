"""`Evidence` beside laplace-torch's marginal-likelihood training with full curvature, on the same network."""

import sys

import numpy as np
import pandas as pd
from common import in_subprocess, load_split, normal_scores, parser, show, standardized

import bayesreg as br

CASES = (("yacht", 50), ("energy", 10), ("concrete", 10), ("concrete", 50))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--peer-python", default=sys.executable, help="one that has laplace-torch")
    options, rows = arguments.parse_args(), {}
    for name, units in CASES:
        raw = load_split(options.data, name, 0)
        split, shift = standardized(raw), np.log(raw.y.std())
        fit = [br.fit(split.X, split.y, br.Model(br.MLP(units)), progress=False) for _ in range(2)][-1]
        density = fit.predict(split.X_test).log_density(split.y_test).mean()
        rows[name, units, "Evidence"] = {"seconds": fit.seconds, "log_density": density - shift}
        for settings in ("its defaults", "quicker"):
            peer = in_subprocess("laplace_peer.py", [units, settings], split._asdict(), options.peer_python)
            density = normal_scores(split.y_test, peer["mean"], peer["std"])["log_density"]
            times = {"seconds": float(peer["seconds"]), "ratio": peer["seconds"] / fit.seconds}
            rows[name, units, settings] = times | {"log_density": density - shift}
    show(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
