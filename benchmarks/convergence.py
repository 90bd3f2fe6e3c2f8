"""How long `br.fit(X, y, method=br.NUTS())` takes, and whether its chains agree on held-out rows."""

import jax
import numpy as np
import pandas as pd
from common import Split, load_split, parser, show

import bayesreg as br
from bayesreg.posterior.diagnostics import r_hat_and_ess


def splits(folder):
    X, y = (part.to_numpy(float) for part in br.datasets.motorcycle())
    is_test = np.arange(len(y)) % 5 == 2
    yield "motorcycle", Split(X[~is_test], y[~is_test], X[is_test], y[is_test])
    lagged = np.lib.stride_tricks.sliding_window_view(br.datasets.sunspots().loc[:1979].to_numpy(), 13)
    yield "sunspots", Split(lagged[:209, :-1], lagged[:209, -1], lagged[209:, :-1], lagged[209:, -1])
    yield from ((name, load_split(folder, name, 0)) for name in ("concrete", "wine"))


def main():
    rows = {}
    for name, split in splits(parser(__doc__).parse_args().data):
        jax.clear_caches()
        fit = br.fit(split.X, split.y, method=br.NUTS(), progress=False)
        r_hat, ess = r_hat_and_ess(fit.function_draws(split.X_test))
        rows[name] = {"seconds": fit.seconds, "converged": fit.converged, "r_hat": np.median(r_hat)}
        rows[name] |= {"r_hat_95%": np.quantile(r_hat, 0.95), "ess": np.median(ess)}
        print(name, fit.stop_reason, *fit.notes, flush=True)
    show(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
