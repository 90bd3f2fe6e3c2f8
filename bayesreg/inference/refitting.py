"""A fit made again, on other rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bayesreg.data.dataset import Dataset
from bayesreg.inference import forms
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.dependence import discounted_for_sampling
from bayesreg.inference.kernel.fitting import fit_alone
from bayesreg.inference.method import Method, Optimizing
from bayesreg.inference.own_parts import own_density
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.regularized import Regularized
from bayesreg.inference.sampling.methods import Sampling
from bayesreg.model.gaussian_process import GaussianProcess
from bayesreg.model.model import Model
from bayesreg.model.program import Program
from bayesreg.results.fit import Fit
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run


def problem_of(fit: Fit) -> Problem:
    problem = Problem(fit.model, fit.data, fit.scaling, fit.pinned)
    forms.check_memory(problem)
    return problem


@contextmanager
def working_on(
    fit: Fit, seed: int = 0, time_budget: float | None = None, progress: bool = False
) -> Iterator[Run]:
    """A run on the device that the fit used."""
    run = Run(seed, time_budget, progress)
    with run.on((devices.first_present(fit.devices),)):
        yield run


def fresh_method(fit: Fit) -> Method | Committee:
    """The fit's method, without anything that has seen its data."""
    if not isinstance(fit.method, Method | Committee):
        raise ValueError("a series' ensemble cannot be fitted again on other rows; use timeseries.validate")
    if isinstance(fit.method, Sampling):
        return replace(fit.method, checkpoint=None, row_shards=None)
    return replace(fit.method, init=None) if isinstance(fit.method, Optimizing) else fit.method


def fit_problem(method: Method, problem: Problem, run: Run) -> Fit:
    """By the closed forms, if the model has only built-in densities. A sampler decides for itself."""
    if own_density(problem.model) and not isinstance(method, Sampling):
        return method.fit_program(ProgramProblem.of_parts(discounted_for_sampling(problem, run)), run)
    return method.fit(problem, run)


def refit(fit: Fit, data: Dataset, run: Run) -> Fit:
    """From a fresh start, in the same units. A regularised cost keeps N xi, which is its prior, as it was."""
    if isinstance(fit.model, GaussianProcess):
        return fit_alone(fit.model, data, run)
    method, ratio = fresh_method(fit), float(fit.data.row_weights.sum() / data.row_weights.sum())
    if isinstance(method, Committee):
        return method.fit(data.take(data.row_weights > 0), run)
    if not isinstance(fit.model, Model):
        program = Program.of(fit.posterior.program)  # type: ignore[attr-defined]
        if isinstance(method, Regularized) and method.strength is not None:
            method = replace(method, strength=method.strength * ratio)
        return method.fit_program(ProgramProblem(fit.model, program, data.take(data.row_weights > 0)), run)
    if isinstance(method, Optimizing):
        method = method.for_estimates(fit.model)
    if isinstance(method, Regularized):
        strengths = method.cost(problem_of(fit)).strengths * ratio
        method = replace(
            method, strength=strengths[0] if own_density(fit.model) else problem_of(fit).by_group(strengths)
        )
    return fit_problem(method, Problem(fit.model, data, fit.scaling, fit.pinned), run)
