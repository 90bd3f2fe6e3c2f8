"""The default backend."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_choice, check_count, check_instance
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import ensemble
from bayesreg.inference.committee.choosing import AnyRecipe, AnySnapshot, Choice, Member, choices
from bayesreg.inference.committee.efforts import EFFORTS
from bayesreg.inference.committee.folds import FIFTHS, held_out_rows, shuffled_for_folds
from bayesreg.inference.committee.kernels import KernelRecipe, KernelSnapshot, kernel_recipes
from bayesreg.inference.committee.outliers import FarRows, far_rows
from bayesreg.inference.committee.recipes import Recipe, around_outliers, for_groups, plan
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
from bayesreg.inference.results import by_given_row, gaussian_fit
from bayesreg.model.model import Model
from bayesreg.model.networks import Linear
from bayesreg.posterior.gaussian import GaussianPosterior
from bayesreg.posterior.kernel import KernelPosterior
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_MOST_TRIAL_ROWS = 12_000
_SCREEN_SHARE_OF_BUDGET, _TRIALS_SHARE_OF_BUDGET = 0.35, 0.7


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
        predicts sooner, is smooth, and can be exported whole without its training rows.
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
        members: list[AnyRecipe] = [*for_groups(recipes, correlation)]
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
        tested = sample.take(rows)
        chosen = choices(candidates, tested, counts[rows], worth, len(shuffled.X) // len(sample.X))
        notes = _notes(correlation, data.groups is None, far)
        if correlation:
            data = replace(data, groups=data.together)
        finished = self._complete(chosen, shuffled, far, data, run)

        def committee(choice: Choice) -> Fit:
            factors = choice.stack.calibration
            shares = {member: share for member, share in choice.shares.items() if member in finished}
            return ensemble.combine(
                [_calibrated(finished[member], factors) for member in shares],
                np.array(list(shares.values())),
                f"on {len(rows)} held-out rows" + " in whole groups" * (sample.groups is not None),
                was_rushed,
                notes=(_calibration_note(factors), *notes),
                method=self,
                held_out_density=by_given_row(data, tested, choice.stack.log_density),
            )

        fit, *others = map(committee, chosen)
        outliers = _still_missed(fit, shuffled.take(far.outliers))
        return replace(fit, outliers=outliers, without_kernels=others[0] if others else None)

    def _try(
        self, recipes: list[AnyRecipe], data: Dataset, held_out: list[Array], counts: Array, run: Run
    ) -> dict[int, dict[AnyRecipe, list[AnySnapshot]]]:
        """Snapshots by fold and recipe. Every fold returned has the same recipes."""
        problems = {recipe: recipe.problem(data) for recipe in recipes if isinstance(recipe, Recipe)}

        def attempt(recipe: AnyRecipe, fold: int, rng: np.random.Generator) -> list[AnySnapshot]:
            if isinstance(recipe, KernelRecipe):
                return [recipe.attempt(held_out[fold], run, rng)] * 2
            return [*run_trial(problems[recipe], held_out[fold], counts, recipe.steps, run, rng)]

        trials = ensemble.try_members("committee", recipes, len(held_out), attempt, run)
        return {fold: {recipes[number]: done[number] for number in done} for fold, done in trials.items()}

    def _complete(
        self, chosen: list[Choice], rows: Dataset, far: FarRows, given: Dataset, run: Run
    ) -> dict[Member, Fit]:
        """Each committee's leader is finished even when the time is spent."""
        leaders = [next(iter(choice.shares)) for choice in chosen]
        members = list(dict.fromkeys(member for choice in chosen for member in choice.shares))
        problems = {recipe: recipe.problem(rows) for recipe, _ in members if isinstance(recipe, Recipe)}

        def finish(member: Member) -> tuple[Member, Fit] | None:
            recipe, snapshot = member
            if member not in leaders and run.is_out_of_time():
                return None
            if isinstance(recipe, KernelRecipe):
                assert isinstance(snapshot, KernelSnapshot)
                fit = recipe.complete(snapshot, rows, far, run)
            else:
                assert isinstance(snapshot, Snapshot)
                outcome = complete(problems[recipe], snapshot, far, rows.row_weights, run)
                posterior = member_posterior(problems[recipe], outcome.mode)
                fit = gaussian_fit(self, outcome, has_evidence=True, posterior=posterior)
            return member, replace(fit, data=given)

        return dict(ensemble.finish_members("committee", members, finish, run))


def _calibrated(member: Fit, factors: Array) -> Fit:
    assert isinstance(member.posterior, GaussianPosterior | KernelPosterior)
    return replace(member, posterior=replace(member.posterior, calibration=factors))


def _correlation(data: Dataset, is_declared: bool, run: Run) -> float:
    if data.groups is None:
        return 0.0
    if is_declared:
        return correlation_in_groups(pilot_problem(data), run)
    return correlation_in_replicates(pilot_problem(data), data.groups, run)


def _still_missed(fit: Fit, suspects: Dataset) -> Array | None:
    """The positions of the suspects that the finished committee does not follow, as it would a real peak."""
    if not len(suspects.X):
        return None
    mean = fit.predict(suspects.inputs).mean.reshape(suspects.y.shape)
    distance = np.max(np.abs(suspects.y - mean) / fit.scaling.y_scale, axis=1)
    positions = np.flatnonzero((by_given_row(fit.data, suspects, distance) > 1) & (fit.data.row_weights > 0))
    return positions if len(positions) else None


def _calibration_note(factors: Array) -> str:
    listed = ", ".join(f"{factor:.2f}" for factor in factors.flat)
    return f"Calibration on the held-out rows multiplied each member's deviations by {listed}."


def _notes(correlation: float, has_no_groups: bool, far: FarRows) -> list[str]:
    notes = []
    if correlation:
        notes.append(f"Within a group the errors have a correlation of {correlation:.2f}.")
        notes += [REPLICATES_NOTE] * has_no_groups
    if doubtful := np.count_nonzero(far.shares % 1):
        notes.append(
            f"The mean takes {doubtful} far values of y as no further out than its tail usually reaches."
        )
    return notes
