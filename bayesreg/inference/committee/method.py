"""The default backend."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.groups import row_hashes
from bayesreg.data.options import check_choice, check_count, check_instance
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import ensemble
from bayesreg.inference.committee.efforts import EFFORTS
from bayesreg.inference.committee.folds import FIFTHS, held_out_rows, shuffled_for_folds
from bayesreg.inference.committee.kernels import KernelRecipe, KernelSnapshot, are_worthwhile, kernel_recipes
from bayesreg.inference.committee.outliers import FarRows, far_rows
from bayesreg.inference.committee.recipes import Recipe, around_outliers, for_groups, plan
from bayesreg.inference.committee.stacking import Stack, stack
from bayesreg.inference.committee.trials import Snapshot, complete, member_posterior, run_trial
from bayesreg.inference.dependence import (
    REPLICATES_NOTE,
    allowing_for_groups,
    correlation_in_groups,
    correlation_in_replicates,
    pilot_problem,
)
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.inference.results import gaussian_fit
from bayesreg.model.model import Model
from bayesreg.model.networks import Linear
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_MOST_TRIAL_ROWS = 12_000
_LEAST_SHARE = 0.03
_SCREEN_SHARE_OF_BUDGET, _TRIALS_SHARE_OF_BUDGET = 0.35, 0.7

_Member = Recipe | KernelRecipe
_State = Snapshot | KernelSnapshot
_Candidate = tuple[_Member, list[_State]]
_Choice = tuple[_Member, _State, float]


@dataclass(frozen=True)
class Committee:
    """What `fit` does when it is given neither a model nor a method.

    Linear models, networks of several shapes and noise models, and Gaussian processes are each tried with
    a fifth of the rows held out. Their predictions for those rows set their shares and calibrate the error
    bars. Those that earn a share then take in all the rows.

    Parameters
    ----------
    folds : int, optional
        How many times each member is tried, from a new start and with other rows held out. Time grows in
        proportion. The default falls from five to one as the rows grow. A few groups always get five.
    effort : "quick", "standard" or "thorough"
        Quick tries one network and fewer folds. Thorough tries more folds, and more metrics.
    kernels : bool
        Whether to try Gaussian processes. Without them a fit is less accurate on most large tables, but
        predicts sooner, is smooth, and exports its mean exactly.
    """

    folds: int | None = None
    effort: str = "standard"
    kernels: bool = True

    def __post_init__(self) -> None:
        check_choice("effort", self.effort, EFFORTS)
        check_instance("kernels", self.kernels, bool, "True or False")
        if self.folds is not None:
            check_count("folds", self.folds)

    def suits_gpu(self, rows: int, weights: int) -> bool:
        return False  # its members are small, and each shape of them would compile

    def fit(self, data: Dataset, run: Run) -> Fit:
        shuffled = shuffled_for_folds(replace(data, groups=data.together), run.rng(2**21))
        if len(shuffled.X) < 2 * FIFTHS:
            line = Problem(with_outputs(Model(Linear()), data), data, Scaling.standard(data))
            note = "There are too few rows to choose among models, so this one is linear."
            return replace(Evidence().fit(allowing_for_groups(line, False, run)[0], run), notes=(note,))
        sample, searching = shuffled.take(slice(_MOST_TRIAL_ROWS)), run.first(_TRIALS_SHARE_OF_BUDGET)
        effort = EFFORTS[self.effort]
        recipes = plan(sample, run.budget, effort)
        far = far_rows(recipes, shuffled, len(sample.X), run.first(_SCREEN_SHARE_OF_BUDGET))
        if far.suspects.any():
            recipes = around_outliers(recipes, sample, far.suspects, run.budget, effort)
        trusted = sample.take(~far.suspects[: len(sample.X)])
        counts = sample.row_weights * ~far.suspects[: len(sample.X)]
        correlation = _correlation(trusted, data.groups is not None, run)
        held_out = held_out_rows(sample, self.folds or effort.folds_for(len(sample.X)), run.rng(2**21, 1))
        members: list[_Member] = [*for_groups(recipes, correlation)]
        if self.kernels and not correlation:  # a row's neighbours would be its own group, and flatter it
            # After the first network, so that a short budget still reaches every kind.
            at = 1 + [recipe.is_linear for recipe in recipes].index(False)
            members[at:at] = kernel_recipes(
                shuffled, far.suspects, effort.kernels_for(len(held_out)), effort.pace
            )
        trials = self._try(members, sample, held_out, counts, searching)
        was_rushed = searching.is_out_of_time()
        candidates = [
            (recipe, [by_recipe[recipe][stage] for by_recipe in trials.values()])
            for recipe in trials[0]
            for stage in range(len(trials[0][recipe]))
        ]
        rows = np.concatenate([held_out[fold] for fold in trials])
        worth = (
            trusted.discounted(correlation).row_weights.sum() / trusted.counts.sum() if correlation else 1.0
        )
        candidates, weights = _stacked(candidates, sample.take(rows), counts[rows], worth)
        chosen = _chosen(candidates, weights.shares, len(shuffled.X) // len(sample.X))
        notes = _notes(weights, correlation) + (REPLICATES_NOTE,) * bool(correlation and data.groups is None)
        if doubtful := np.count_nonzero(far.shares % 1):
            notes += (
                f"The mean takes {doubtful} far values of y as no further out than its tail usually reaches.",
            )
        if correlation:
            data = replace(data, groups=data.together)
        fits, shares = zip(*self._complete(chosen, shuffled, far, data, weights, run), strict=True)
        fit = ensemble.combine(
            fits,
            np.array(shares),
            f"on {len(rows)} held-out rows" + " in whole groups" * (sample.groups is not None),
            was_rushed,
            notes=notes,
            method=self,
            held_out_density=_by_given_row(data, sample.take(rows), weights.log_density),
        )
        return replace(fit, outliers=_still_missed(fit, shuffled.take(far.outliers)))

    def _try(
        self, recipes: list[_Member], data: Dataset, held_out: list[Array], counts: Array, run: Run
    ) -> dict[int, dict[_Member, list[_State]]]:
        """Snapshots by fold and recipe. Every fold returned has the same recipes."""
        problems = {recipe: recipe.problem(data) for recipe in recipes if isinstance(recipe, Recipe)}

        def attempt(recipe: _Member, fold: int, rng: np.random.Generator) -> list[_State]:
            if isinstance(recipe, KernelRecipe):
                return [recipe.attempt(held_out[fold], run, rng)] * 2
            return [*run_trial(problems[recipe], held_out[fold], counts, recipe.steps, run, rng)]

        trials = ensemble.try_members("committee", recipes, len(held_out), attempt, run)
        return {fold: {recipes[number]: done[number] for number in done} for fold, done in trials.items()}

    def _complete(
        self,
        chosen: list[_Choice],
        rows: Dataset,
        far: FarRows,
        given: Dataset,
        weights: Stack,
        run: Run,
    ) -> list[tuple[Fit, float]]:
        problems = {recipe: recipe.problem(rows) for recipe, *_ in chosen if isinstance(recipe, Recipe)}

        def finish(member: _Choice) -> tuple[Fit, float] | None:
            recipe, snapshot, share = member
            if member is not chosen[0] and run.is_out_of_time():
                return None
            if isinstance(recipe, KernelRecipe):
                assert isinstance(snapshot, KernelSnapshot)
                return replace(
                    recipe.complete(snapshot, rows, far, weights.calibration, run), data=given
                ), share
            assert isinstance(snapshot, Snapshot)
            outcome = complete(problems[recipe], snapshot, far, rows.row_weights, run)
            posterior = member_posterior(problems[recipe], outcome.mode)
            posterior = replace(posterior, calibration=weights.calibration)
            fit = gaussian_fit(self, outcome, has_evidence=True, posterior=posterior)
            return replace(fit, data=given), share

        return ensemble.finish_members("committee", chosen, finish, run)


def _stacked(
    candidates: list[_Candidate], held_out: Dataset, trusted: Array, worth: float
) -> tuple[list[_Candidate], Stack]:
    """The candidates that are to be weighed, and their stack. Gaussian processes must earn their place.

    `trusted` is the held-out rows' weights, with none on the suspects.
    """

    def stack_of(chosen: list[_Candidate]) -> Stack:
        predictions = [[snapshot.held_out for snapshot in snapshots] for _, snapshots in chosen]
        return stack(predictions, held_out.y.T, held_out.row_weights, worth)

    networks = [candidate for candidate in candidates if isinstance(candidate[0], Recipe)]
    plain = stack_of(networks)
    if len(networks) == len(candidates):
        return networks, plain
    whole = stack_of(candidates)
    is_better = are_worthwhile(plain.errors, whole.errors, trusted)
    return (candidates, whole) if is_better else (networks, plain)


def _correlation(data: Dataset, is_declared: bool, run: Run) -> float:
    if data.groups is None:
        return 0.0
    if is_declared:
        return correlation_in_groups(pilot_problem(data), run)
    return correlation_in_replicates(pilot_problem(data), data.groups, run)


def _by_given_row(given: Dataset, rows: Dataset, values: Array) -> Array:
    """The values of merged and shuffled rows, for the rows as they were given; NaN for the others."""
    rows = rows if given.groups is not None else replace(rows, groups=None)
    by_row = pd.Series(values, row_hashes(rows.whole_rows)).groupby(level=0).mean()
    return by_row.reindex(row_hashes(given.whole_rows)).to_numpy()


def _still_missed(fit: Fit, suspects: Dataset) -> Array | None:
    """The positions of the suspects that the finished committee does not follow, as it would a real peak."""
    if not len(suspects.X):
        return None
    mean = fit.predict(suspects.inputs).mean.reshape(suspects.y.shape)
    distance = np.max(np.abs(suspects.y - mean) / fit.scaling.y_scale, axis=1)
    positions = np.flatnonzero((_by_given_row(fit.data, suspects, distance) > 1) & (fit.data.row_weights > 0))
    return positions if len(positions) else None


def _notes(weights: Stack, correlation: float) -> tuple[str, ...]:
    factors = ", ".join(f"{factor:.2f}" for factor in weights.calibration.flat)
    notes = [f"Calibration on the held-out rows multiplied each member's deviations by {factors}."]
    if correlation:
        notes.append(f"Within a group the errors have a correlation of {correlation:.2f}.")
    return tuple(notes)


def _chosen(candidates: list[_Candidate], shares: Array, excess_rows: int) -> list[_Choice]:
    """The snapshots worth completing. Many rows make each dear, so fewer are kept.

    They are in order of share, but the first is always a line or a network, whose weights the fit reports.
    """
    totals: dict[tuple[_Member, _State], float] = {}
    for (recipe, snapshots), share in zip(candidates, shares, strict=True):
        for snapshot in snapshots:
            key = recipe, snapshot
            if recipe.has_one_solution:  # on all the rows, whichever trial it comes from
                key = next((known for known in totals if known[0] is recipe), key)
            totals[key] = totals.get(key, 0) + share / len(snapshots)
    ranked = sorted(((*key, share) for key, share in totals.items()), key=lambda choice: -choice[2])
    leader = next(choice for choice in ranked if isinstance(choice[0], Recipe))
    least = _LEAST_SHARE / len(candidates[0][1])
    kept = [leader, *(choice for choice in ranked if choice is not leader and choice[2] >= least)]
    weighted = [choice for choice in kept if isinstance(choice[0], Recipe)]
    dropped = weighted[max(3, len(weighted) // excess_rows) :]
    return [choice for choice in kept if choice not in dropped]
