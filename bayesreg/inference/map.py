"""The MAP framework: integrate over the hyperparameters, optimise the weights."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference import forms
from bayesreg.inference.evidence import Evidence, run_to_end
from bayesreg.inference.general import backends
from bayesreg.inference.loop import INTERPOLATING
from bayesreg.inference.method import Optimizing
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.results import Outcome, gaussian_fit, gaussian_posterior
from bayesreg.inference.search import Mode, Search
from bayesreg.model import priors
from bayesreg.model.hyperpriors import Fixed
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_MOST_RISE, _NOISE_ROUNDS = 1.5, 2
# Shares of the starting evidence fit's signal and squared error, below which they count as gone.
_COLLAPSED, _VANISHED = 0.1, 0.01


@dataclass(frozen=True)
class MAP(Optimizing):
    """The most probable weights with alpha and beta integrated out, and error bars at the values implied.

    The objective falls without limit at zero weights, so the search starts from an evidence fit and raises
    alpha gently to the first mode. If there is none, the fit says that it collapsed and is not `converged`.
    With no model given, this backend uses the Laplace prior, which collapses far less often.

    A model with many weights for its rows has a mode that fits the noise. The evidence falls on the way
    there, and the search then stops at its peak, as `Evidence` does. `stop_reason` says so.

    See `Optimizing` for the options. The default tolerance for an MLP is that of `Evidence`, but 2e-3
    from 400 weights.
    """

    works_in_row_space: ClassVar[bool] = True

    def default_model(self, inputs: int) -> Model:
        return Model(prior=priors.Laplace())

    def fit(self, problem: Problem, run: Run) -> Fit:
        problem = forms.best(problem, run.budget)
        with run.bar("MAP", " steps") as bar:
            start = Evidence(max_steps=self.max_steps, init=self.init)
            search = start.start_from_gaussian_fit(problem, run, 0, bar.update)
            search.allow_float32(self.tolerance)
            first_signal, first_error = _signal(search), search.mean_squared_error
            outcome = run_to_end(self, search, run, _gentle_rule, _has_overfitted, counts_weights=True)
        mode, signal = outcome.mode, _signal(search)
        is_flat = signal < _COLLAPSED * first_signal or signal * problem.count < 0.5 * np.mean(
            mode.level.scale**2
        )
        if is_flat and not isinstance(search.prior.hyperprior, Fixed):
            reason = "the weights collapsed to zero: there is no other mode, so the fit is flat; use Evidence"
            outcome = replace(outcome, converged=False, reason=reason)
        elif mode.step == search.steps and _interpolates(search, mode, first_error):
            reason = (
                "the noise collapsed to zero: the network interpolates the data; use Evidence or fewer units"
            )
            outcome = replace(outcome, converged=False, reason=reason)
        return gaussian_fit(self, outcome, posterior=gaussian_posterior(problem, _unbiased(outcome)))

    def check_program(self, problem: ProgramProblem) -> None:
        if problem.stock and problem.model.prior.has_pole:
            raise ValueError(
                f"the {type(problem.model.prior).__name__} prior has a pole at zero, so there is no mode for "
                "MAP to find; use Evidence() or NUTS()"
            )
        super().check_program(problem)

    def fit_program(self, problem: ProgramProblem, run: Run) -> Fit:
        return backends.maximum_a_posteriori(self, problem, run)


def _gentle_rule(search: Search, mode: Mode) -> float:
    precision, level = implied_hyperparameters(search)
    gentle = np.minimum(precision, _MOST_RISE * search.precision)
    return search.set(gentle, level, search.prior.counts(search.point.weights))


def _has_overfitted(peak: Mode, latest: Mode) -> bool:
    """The evidence also falls when the weights collapse, but then the noise rises."""
    return bool(np.log(latest.level.precision / peak.level.precision).mean() > 0)


def _unbiased(outcome: Outcome) -> Mode:
    """The mode, at a noise level that allows for what the fit has taken out of the residuals."""
    mode = outcome.mode
    search = Search(outcome.search.problem, mode.point.weights, mode.precision, mode.level)
    for _ in range(_NOISE_ROUNDS):
        level = search.problem.noise.update(mode.level, search.residual, search.leverage(mode.approximation))
        search.set(mode.precision, level)
        mode = search.mode()
    return mode


def implied_hyperparameters(search: Search) -> tuple[Array, NoiseLevel]:
    """Alpha and beta at which the regularised cost has the same gradient as the MAP objective."""
    prior, weights = search.prior, search.point.weights
    counts = prior.counts(weights)
    precision = prior.hyperprior.mean(counts / prior.prior.power, prior.totals(weights))
    level = search.problem.noise.update(search.level, search.residual, 0.0, integrate=True)
    return np.where(counts > 0, precision, search.precision), level  # an empty group has left the model


def _signal(search: Search) -> float:
    """The mean square of what the grouped weights add to the function."""
    values, row_weights = search.point.values, search.problem.data.row_weights
    if search.problem.layout.intercepts:
        base = np.average(values, axis=1, weights=row_weights)[:, None]
    else:
        at_zero = search.problem.rows.values(np.zeros_like(search.point.weights))
        base = np.where(np.isfinite(at_zero), at_zero, 0)
    return float(np.average((values - base) ** 2, axis=1, weights=row_weights).mean())


def _interpolates(search: Search, mode: Mode, first_error: float) -> bool:
    if isinstance(search.problem.noise.hyperprior, Fixed):
        return False
    has_vanished = search.mean_squared_error < max(
        _VANISHED * first_error, 1e-12 * search.problem.y_variance.min()
    )
    return mode.approximation.effective > INTERPOLATING * search.problem.count and has_vanished
