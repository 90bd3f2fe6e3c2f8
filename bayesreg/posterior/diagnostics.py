"""Whether chains agree, judged on what does not change when hidden units swap places or signs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.runtime import threads

MOST_R_HAT, MOST_MEDIAN_R_HAT, LEAST_ESS, MOST_DIVERGENT = 1.05, 1.01, 100, 0.02
_MANY_CHAINS, _LEAST_TO_JUDGE = 32, 20
_FALSE_ALARMS = 1e-4  # for each run, if the chains' levels were normal; they are somewhat skewed
_MAD_TO_STD, _MAD_EFFICIENCY = 1.4826, 0.37
_DRAWS_A_THREAD = 2**17  # ranking so many takes far longer than handing them over


class ConvergenceWarning(UserWarning):
    """A sampler's draws do not pass its diagnostics, or the search of a NumPyro model found no sound end."""


def superchain_count(chains: int) -> int:
    """How many different starts there are. Chain i has start i modulo this."""
    divisors = [count for count in (8, 10, 9, 7, 6, 5, 4) if chains % count == 0]
    return divisors[0] if chains >= _MANY_CHAINS and divisors else chains


def r_hat_and_ess(draws: Array) -> tuple[Array, Array]:
    """ArviZ's rank-normalised R-hat and bulk ESS for each varying element of (chain, draw, ...).

    For many chains it is nested R-hat, which asks only that groups of chains with different starts agree.
    """
    from arviz_stats.base import array_stats

    series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    if series.shape[1] == 1:  # R-hat needs two chains; the halves of one will do
        half = series.shape[2] // 2
        series = series[..., : 2 * half].reshape(len(series), 2, half)
    series = series[np.ptp(series, axis=(1, 2)) > 0]
    if not len(series) or series.shape[2] < 4:
        return np.full(1, np.nan), np.full(1, np.nan)

    def judged(part: Array) -> Array:
        if (starts := superchain_count(len(draws))) < len(draws):
            return np.array(
                [array_stats.rhat_nested(part, np.arange(len(draws)) % starts), array_stats.ess(part)]
            )
        return np.array([array_stats.rhat(part), array_stats.ess(part)])

    parts = np.array_split(series, min(-(-series.size // _DRAWS_A_THREAD), len(series)))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat, ess = np.hstack(list(threads.each(judged, parts)))
    return r_hat, ess


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """`table` has R-hat and ESS for "f" (over training rows), the log-likelihood and each hyperparameter.

    `interventions` says what the sampler did about faults that it met before these draws.
    """

    table: pd.DataFrame
    divergences: int
    transitions: int
    stuck_chains: tuple[int, ...]
    interventions: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        f: Array,
        log_likelihood: Array,
        others: dict[str, Array],
        acceptance: Array,
        divergences: int,
        transitions: int,
    ) -> "Diagnostics":
        """Arrays are (chain, draw, ...)."""
        r_hat, ess = r_hat_and_ess(f)
        rows = {
            "f (median)": (np.median(r_hat), np.median(ess)),
            "f (worst 5%)": (np.quantile(r_hat, 0.95), np.quantile(ess, 0.05)),
        }
        for name, draws in {"log-likelihood": log_likelihood, **others}.items():
            r_hat, ess = r_hat_and_ess(draws)
            if not np.isnan(r_hat).all():
                rows[name] = (r_hat.max(), ess.min())
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess"])
        stuck = frozen_chains(acceptance) | lagging_chains(log_likelihood)
        return cls(table, divergences, transitions, tuple(sorted(stuck)))

    def problems(self) -> list[str]:
        """Why the draws cannot be trusted; empty if they can."""
        found = [f"chain {chain} is stuck apart from the others" for chain in self.stuck_chains]
        r_hat, ess = self.table["r_hat"], self.table["ess"]
        if np.isnan(r_hat["f (median)"]):
            return [*found, "there are too few distinct draws to judge"]
        if r_hat.max() > MOST_R_HAT:
            found.append(f"R-hat of {r_hat.idxmax()} is {r_hat.max():.3f}, above {MOST_R_HAT}")
        elif r_hat["f (median)"] > MOST_MEDIAN_R_HAT:
            found.append(f"R-hat of f (median) is {r_hat['f (median)']:.3f}, above {MOST_MEDIAN_R_HAT}")
        if ess.min() < LEAST_ESS:
            found.append(f"the effective sample size of {ess.idxmin()} is {ess.min():.0f}, below {LEAST_ESS}")
        if self.divergences > MOST_DIVERGENT * self.transitions:
            found.append(f"{self.divergences} of {self.transitions} transitions diverged")
        return found

    def pass_clearly(self) -> bool:
        """Whether to stop. The margin allows for having looked often, and for new rows mixing more slowly."""
        r_hat = 2 * self.table["r_hat"] - 1
        return not self.problems() and r_hat.max() <= MOST_R_HAT and r_hat["f (median)"] <= MOST_MEDIAN_R_HAT


def frozen_chains(acceptance: Array) -> set[int]:
    """Those that hardly move."""
    is_long = acceptance.shape[1] >= _LEAST_TO_JUDGE
    return set(np.flatnonzero(is_long & (acceptance.mean(axis=1) < 0.2)).tolist())


def lagging_chains(log_likelihood: Array) -> set[int]:
    """Those that fit far worse than the best ones."""
    level, is_long = log_likelihood.mean(axis=1), log_likelihood.shape[1] >= _LEAST_TO_JUDGE
    least = np.quantile(level, 0.75, method="higher") - 4 * np.median(log_likelihood.std(axis=1))
    if (chains := len(level)) >= _MANY_CHAINS:
        # A short chain sees only part of the range, and the lowest of many lies far out by chance alone.
        middle = np.median(level)
        reach = special.stdtrit(_MAD_EFFICIENCY * chains, _FALSE_ALARMS / chains)
        least = min(least, middle + reach * _MAD_TO_STD * np.median(np.abs(level - middle)))
    return set(np.flatnonzero(is_long & (level < least)).tolist())
