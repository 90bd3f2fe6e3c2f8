"""A comparison in plain words: were the fast approximations good enough for this data?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesreg.results.fit import Fit

_MOST_SHIFT, _MOST_RATIO, _HARMLESS_NATS = 0.75, 1.5, 0.05
_APPROXIMATIONS = ("evidence", "map", "regularized")


def findings(fits: Mapping[str, Fit], table: pd.DataFrame, test: tuple[Any, Any]) -> list[str]:
    """The answer first, then a sentence or two on each approximation, then the best predictor."""
    densities = {name: fit.predict(test[0]).log_density(test[1]) for name, fit in fits.items()}
    exact = next((name for name, fit in fits.items() if fit.diagnostics is not None), None)
    fast, rows = [name for name in _APPROXIMATIONS if name in fits], len(test[1])
    best = max(densities, key=lambda name: densities[name].mean())
    level = [name for name in fits if name != best and not _is_worse(densities[name], densities[best])]
    closing = f"On the {rows} held-out rows, {best} predicts best"
    closing += f", though not clearly better than {_listed(level)}." if level else "."
    if not _covers(coverage := table.loc[best, "coverage"], rows):
        closing += f" Its 90% intervals hold only {coverage:.0%} of them, so do not rely on its error bars."
    if exact is None or not fast:
        return [
            "The approximations were not checked: that takes both an approximate fit and a sampled one.",
            closing,
        ]
    judged = {name: _judge(name, exact, fits[name], table.loc[name], densities, rows) for name in fast}
    good = [name for name, (is_good, _) in judged.items() if is_good]
    bad = [name for name in fast if name not in good]
    if not fits[exact].converged:
        opening = f"Not settled: {exact} did not converge, so what follows is only a guide. "
        opening += f"It reports: {fits[exact].stop_reason}."
    elif not bad:
        opening = (
            f"Yes: for predicting this data, the fast approximations were good enough ({_listed(good)})."
        )
    elif good:
        opening = f"Partly: for predicting this data, {_listed(good)} will do, but not {_listed(bad)}."
    else:
        opening = f"No: the fast approximations were not good enough for this data. Use {best}."
    return [opening, *(text for _, text in judged.values()), closing]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _is_worse(density: Any, reference: Any) -> bool:
    """By more than would matter, and by more than two standard errors of the paired differences."""
    loss = reference - density
    return not loss.mean() <= max(_HARMLESS_NATS, 2 * loss.std() / np.sqrt(len(loss)))


def _covers(coverage: Any, rows: int) -> bool:
    """Within sampling error of 90%, or two points more."""
    return bool(coverage >= stats.binom.ppf(0.01, rows, 0.9) / rows - 0.02)


def _judge(
    name: str, exact: str, fit: Fit, row: pd.Series, densities: Mapping[str, Any], rows: int
) -> tuple[bool, str]:
    if not fit.converged:
        return False, f"{name} failed: {fit.stop_reason}."
    is_worse = _is_worse(densities[name], densities[exact])
    covers = _covers(row["coverage"], rows)
    shift, ratio = row["mean_distance"], row["spread_ratio"]
    is_close = shift <= _MOST_SHIFT and 1 / _MOST_RATIO <= ratio <= _MOST_RATIO
    return covers and not is_worse, (
        f"{name} predicts the held-out rows {'clearly worse than' if is_worse else 'no worse than'} {exact}"
        f"{'' if is_worse else ' as far as they can tell'}, "
        f"and its 90% intervals hold {row['coverage']:.0%} of them"
        f"{'' if covers else ', which is too few'}. Its error bars on the function itself "
        f"{'agree with' if is_close else 'should not replace'} those of {exact}: its mean is {shift:.1f} "
        f"deviations away, and its spread is {ratio:.1f} times as wide."
    )
