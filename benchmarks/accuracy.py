"""The default fit on the standard UCI splits, beside a Gaussian process and bde on the first few."""

from functools import partial

import pandas as pd
import peers
from common import load_split, parser, show

SMALL, LARGE = ["yacht", "energy", "concrete", "wine"], ["kin8nm", "power", "naval"]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SMALL + LARGE)
    arguments.add_argument("--peer-splits", type=int, default=3)
    arguments.add_argument("--bde-python", help="a Python that has sklearn-contrib-bde")
    options = arguments.parse_args()
    rivals = {"GP": peers.gaussian_process}
    if options.bde_python:
        rivals["bde"] = partial(peers.bde, python=options.bde_python)
    for name in options.sets:
        splits = [load_split(options.data, name, number) for number in range(20 if name in SMALL else 5)]
        ours = pd.DataFrame(map(peers.default, splits))
        rows = {
            f"default, {len(splits)} splits": ours.mean(),
            "  standard error": ours.sem(),
            "  first call": ours.iloc[0][["seconds"]],
        }
        if name in SMALL and (shared := options.peer_splits):
            rows[f"default, {shared} splits"] = ours.iloc[:shared].mean()
            for rival, scores in rivals.items():
                rows[f"{rival}, {shared} splits"] = pd.DataFrame(map(scores, splits[:shared])).mean()
        print(f"\n{name}")
        show(pd.DataFrame(rows).T.reindex(columns=ours.columns))


if __name__ == "__main__":
    main()
