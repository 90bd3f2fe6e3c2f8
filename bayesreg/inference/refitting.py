"""A fit made again, on other rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bayesreg.data.dataset import Dataset
from bayesreg.inference import forms
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.method import Method, Optimizing
from bayesreg.inference.problem import Problem
from bayesreg.inference.regularized import Regularized
from bayesreg.inference.run import Run
from bayesreg.inference.sampling import programs
from bayesreg.inference.sampling.methods import Sampling
from bayesreg.model.model import Model
from bayesreg.posterior import devices
from bayesreg.posterior.fit import Fit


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


def refit(fit: Fit, data: Dataset, run: Run) -> Fit:
    """From a fresh start, in the same units. A regularised cost keeps N xi, which is its prior, as it was."""
    method = fresh_method(fit)
    if isinstance(method, Committee):
        return method.fit(data.take(data.row_weights > 0), run)
    if isinstance(method, Sampling) and not isinstance(fit.model, Model):
        program = fit.posterior.program  # type: ignore[attr-defined]
        return method.fit_program(program, *programs.as_target(program, data), data, run)
    if isinstance(method, Optimizing):
        method = method.for_estimates(fit.model)
    if isinstance(method, Regularized):
        ratio = float(fit.data.row_weights.sum() / data.row_weights.sum())
        strengths = method.cost(problem_of(fit)).strengths * ratio
        method = replace(method, strength=problem_of(fit).by_group(strengths))
    return method.fit(Problem(fit.model, data, fit.scaling, fit.pinned), run)
