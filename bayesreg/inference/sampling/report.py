"""Judging a sampler's draws, and saying what was found."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.sampling.sampler import Records, Sampler
from bayesreg.posterior.diagnostics import Diagnostics
from bayesreg.posterior.sampled import SampledPosterior

_DIAGNOSED_ROWS = 128  # at most, as every check predicts them from every draw


def sample_and_report(
    sampler: Sampler,
    data: Dataset,
    posterior_of: Callable[[dict[str, Array]], tuple[SampledPosterior, list[str]]],
) -> dict[str, Any]:
    """The fields of a `Fit`. `posterior_of` also names the sites on which chains must agree."""
    counted = np.flatnonzero(data.row_weights)
    probe = data.X[counted[:: -(-len(counted) // _DIAGNOSED_ROWS)]]
    latest: dict[int, Diagnostics] = {}

    def diagnose(records: Records) -> Diagnostics:
        progress, (posterior, names) = sampler.state.progress, posterior_of(records["sites"])
        if progress.iteration not in latest:
            latest[progress.iteration] = Diagnostics.of(
                posterior.draws(posterior.shape, np.random.default_rng(0)).function(probe),
                records["log_likelihood"][..., 0],
                {name: records["sites"][name] for name in names},
                records["stats"]["acceptance_rate"],
                progress.divergences,
                progress.done * posterior.shape[0],
            )
        return replace(latest[progress.iteration], interventions=tuple(progress.interventions))

    records = sampler.sample(lambda records: diagnose(records).pass_clearly())
    diagnostics, posterior = diagnose(records), posterior_of(records["sites"])[0]
    return {
        "posterior": posterior,
        "converged": not diagnostics.problems(),
        "stop_reason": _reason(diagnostics, *posterior.shape, sampler.plan.draws),
        "diagnostics": diagnostics,
        "sample_stats": records["stats"],
        "notes": _notes(sampler, records),
    }


def _reason(diagnostics: Diagnostics, chains: int, draws: int, wanted: int | None) -> str:
    problems, reason = diagnostics.problems(), f"{chains} chains of {draws} draws"
    is_cut_short = draws < wanted if wanted else bool(problems)
    if is_cut_short:
        reason += ", cut short by the time budget,"
    if not problems:
        return f"{reason} agree"
    advice = "Raise time_budget" if is_cut_short else "Take more draws"
    return f"{reason} do not pass: {'; '.join(problems)}. {advice}"


def _notes(sampler: Sampler, records: Records) -> tuple[str, ...]:
    state = sampler.state
    notes = [f"The sampler {event}." for event in state.progress.interventions]
    if state.progress.thinning > 1:
        notes.append(f"One draw in {state.progress.thinning} is kept.")
    if "swap_rate" in records:
        notes.append(
            f"Tempering reaches the power {state.rungs.power[-1]:.3g} of the likelihood, and at least "
            f"{records['swap_rate'].mean(axis=(0, 1)).min():.0%} of swaps succeed between any two neighbours."
        )
    return tuple(notes)
