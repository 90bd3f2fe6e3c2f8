"""The default backend."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.committee.folds import FIFTHS, held_out_rows, shuffled_for_folds
from bayesreg.inference.committee.outliers import gross_outliers
from bayesreg.inference.committee.recipes import Recipe, around_outliers, plan
from bayesreg.inference.committee.stacking import Stack, stack
from bayesreg.inference.committee.trials import Snapshot, complete, run_trial
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.method import curvature_suits_gpu
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.inference.results import gaussian_fit, mixture_fit
from bayesreg.inference.run import Run
from bayesreg.model.model import Model
from bayesreg.model.networks import Linear
from bayesreg.posterior.fit import Fit
from bayesreg.posterior.gaussian import GaussianPosterior

_MOST_TRIAL_ROWS = 12_000
_LEAST_SHARE = 0.03
_TRIALS_SHARE_OF_BUDGET = 0.7


@dataclass(frozen=True)
class Committee:
    """What `fit` does when it is given neither a model nor a method.

    Evidence fits of several widths, depths, groupings and noise models, and of a linear model, are each
    tried with a fifth of the rows held out. Their predictions for those rows set their shares and calibrate
    the error bars. Those that earn a share then take in all the rows.

    Parameters
    ----------
    folds : int, optional
        How many times each member is tried, from a new start and with other rows held out. Time grows in
        proportion. The default falls from five to one as the rows grow.
    """

    folds: int | None = None

    def __post_init__(self) -> None:
        if self.folds is not None:
            check_count("folds", self.folds)

    def suits_gpu(self, rows: int, weights: int) -> bool:
        return curvature_suits_gpu(rows, weights)

    def fit(self, data: Dataset, run: Run) -> Fit:
        shuffled = shuffled_for_folds(data, run.rng(2**21))
        if len(shuffled.X) < 2 * FIFTHS:
            line = Problem(with_outputs(Model(Linear()), data), data, Scaling.standard(data))
            note = "There are too few rows to choose among models, so this one is linear."
            return replace(Evidence().fit(line, run), notes=(note,))
        sample, searching = shuffled.take(slice(_MOST_TRIAL_ROWS)), run.first(_TRIALS_SHARE_OF_BUDGET)
        recipes, folds = plan(sample)
        outliers = gross_outliers(recipes, shuffled, len(sample.X), searching)
        if outliers.any():
            recipes = around_outliers(recipes, sample, outliers)
        trials = self._try(recipes, sample, self.folds or folds, searching)
        was_rushed = searching.is_out_of_time()
        candidates = [
            (recipe, [by_recipe[recipe][stage] for by_recipe in trials.values()])
            for recipe in trials[0]
            for stage in range(2)
        ]
        rows = np.concatenate([held_out_rows(len(sample.X), fold) for fold in trials])
        held_out = [[snapshot.held_out for snapshot in snapshots] for _, snapshots in candidates]
        weights = stack(held_out, sample.y[rows].T, sample.row_weights[rows])
        chosen = _chosen(candidates, weights.shares, len(shuffled.X) // len(sample.X))
        fits, shares = zip(*self._complete(chosen, shuffled, data, weights, run), strict=True)
        reason = f"{len(fits)} members, weighted on {len(rows)} held-out rows"
        return mixture_fit(
            fits,
            np.array(shares),
            stop_reason=reason + "; the time budget cut the search short" * was_rushed,
            notes=_notes(weights, chosen, int(outliers.sum())),
            method=self,
            is_committee=True,
            effective_parameters=float(
                np.average([fit.effective_parameters for fit in fits], weights=shares)
            ),
            log_evidence=None,
            log_symmetry=None,
        )

    def _try(
        self, recipes: list[Recipe], data: Dataset, folds: int, run: Run
    ) -> dict[int, dict[Recipe, list[Snapshot]]]:
        """Snapshots by fold and recipe. Every fold returned has the same recipes."""
        problems = {recipe: recipe.problem(data) for recipe in recipes}
        jobs = [(fold, number, recipe) for fold in range(folds) for number, recipe in enumerate(recipes)]
        with run.bar("committee", " fits", len(jobs)) as bar:

            def attempt(job: tuple[int, int, Recipe]) -> list[Snapshot] | None:
                fold, number, recipe = job
                if job is not jobs[0] and run.is_out_of_time():
                    return None
                rows = held_out_rows(len(data.X), fold)
                snapshots = run_trial(problems[recipe], rows, recipe.steps, run, run.rng(fold, number))
                bar.update()
                return snapshots

            results = run.map(attempt, jobs)
        trials: dict[int, dict[Recipe, list[Snapshot]]] = {}
        for (fold, _, recipe), snapshots in zip(jobs, results, strict=True):
            if snapshots is not None:
                trials.setdefault(fold, {})[recipe] = snapshots
        return {fold: done for fold, done in trials.items() if done.keys() == trials[0].keys()}

    def _complete(
        self,
        chosen: list[tuple[Recipe, Snapshot, float]],
        rows: Dataset,
        given: Dataset,
        weights: Stack,
        run: Run,
    ) -> list[tuple[Fit, float]]:
        problems = {recipe: recipe.problem(rows) for recipe, *_ in chosen}
        with run.bar("committee, on all rows", " fits", len(chosen)) as bar:

            def finish(member: tuple[Recipe, Snapshot, float]) -> tuple[Fit, float] | None:
                recipe, snapshot, share = member
                if member is not chosen[0] and run.is_out_of_time():
                    return None
                fit = gaussian_fit(self, complete(problems[recipe], snapshot, run), has_evidence=True)
                assert isinstance(fit.posterior, GaussianPosterior)
                posterior = replace(fit.posterior, calibration=weights.calibration)
                bar.update()
                return replace(fit, posterior=posterior, data=given), share

            return [member for member in run.map(finish, chosen) if member is not None]


def _notes(weights: Stack, chosen: list[tuple[Recipe, Snapshot, float]], outliers: int) -> tuple[str, ...]:
    factors = ", ".join(f"{factor:.2f}" for factor in weights.calibration.flat)
    calibration = f"Calibration on the held-out rows multiplied each member's deviations by {factors}."
    ignoring = np.average(
        [recipe.ignored is not None for recipe, *_ in chosen], weights=[m[2] for m in chosen]
    )
    if not ignoring:
        return (calibration,)
    return (
        calibration,
        f"{outliers} rows look like gross outliers; {ignoring:.0%} of the committee ignores them.",
    )


def _chosen(
    candidates: list[tuple[Recipe, list[Snapshot]]], shares: Array, excess_rows: int
) -> list[tuple[Recipe, Snapshot, float]]:
    """The snapshots worth completing, largest share first. Many rows make each dear, so fewer are kept."""
    totals: dict[tuple[Recipe, Snapshot], float] = {}
    for (recipe, snapshots), share in zip(candidates, shares, strict=True):
        for snapshot in snapshots:
            # On all the rows a linear model has one solution, whichever trial it comes from.
            key = recipe, snapshot
            if recipe.is_linear:
                key = next((known for known in totals if known[0] is recipe), key)
            totals[key] = totals.get(key, 0) + share / len(snapshots)
    least = min(_LEAST_SHARE / len(candidates[0][1]), max(totals.values()))
    ranked = sorted(((*key, share) for key, share in totals.items() if share >= least), key=lambda m: -m[2])
    return ranked[: max(3, len(ranked) // excess_rows)]
