"""How alike the errors of rows in one group are, and how much less such rows therefore count.

A group of m rows whose errors have the correlation rho holds as much about the function as
m / (1 + (m - 1) rho) independent ones. With the rows discounted so, no backend can mistake a specimen's
own offset for the function, and the noise that it finds is that of a row from a new group.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference import forms
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.jackknife import design_effect
from bayesreg.inference.problem import Problem, with_outputs
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function, Linear
from bayesreg.model.noise import AdditiveNoise, Gaussian
from bayesreg.runtime.run import Run

_PILOT = Evidence(max_steps=100, tolerance=1e-4)
_SHARE_OF_BUDGET = 0.2
_SIGNIFICANCE = 0.002  # strict, since it is tried on every table with replicates and changes the fit
_SPARE_ROWS = 3  # that a flat prior keeps beyond its parameters

REPLICATES_NOTE = (
    "Rows with the same X share part of their error, so each setting was taken for a group. "
    "If the rows are independent, give groups=range(len(y))."
)
_MISFIT_NOTE = (
    "Rows with the same X agree with each other far better than with the curve. Either the law does not fit, "
    "or they share part of their error; the error bars allow for that only if you label them with groups=."
)


def pilot_problem(data: Dataset, given: Problem | None = None) -> Problem:
    """A model that is flexible enough: the user's, if that is a law or a large network."""
    if given is not None and isinstance(given.model.network, Function):
        return replace(given, model=Model(given.model.network, outputs=given.model.outputs))
    usual = Problem(with_outputs(Model(), data), data, Scaling.standard(data))
    if given is not None and isinstance(given.model.network, MLP) and given.layout.size > usual.layout.size:
        return replace(usual, model=replace(usual.model, network=given.model.network))
    return usual


def _with_additive_noise(problem: Problem) -> Problem:
    """For a pilot fit: y on the scale of f, where the noise is roughly added to it, and roughly constant."""
    model, data = problem.model, problem.data
    if isinstance(model.noise, AdditiveNoise):
        return problem
    support = model.noise.support(problem.layout.inputs, data.shaped_like_y(data.y).shape)
    floor = np.min(data.y, axis=0, where=data.y > 0, initial=1.0) / 2 * (data.y == 0).any(axis=0)
    data = replace(data, targets=replace(data.targets, values=model.noise.linked(data.y + floor, support)))
    scaling = Scaling.standard(data) if problem.scaling.is_standardizing else problem.scaling
    return Problem(replace(model, noise=Gaussian()), data, scaling)


def allowing_for_groups(
    problem: Problem, notices_replicates: bool, run: Run
) -> tuple[Problem, tuple[str, ...]]:
    """The problem with its rows discounted, if they are in groups or are replicates; and notes on that."""
    data = problem.data

    def pilot() -> Problem:
        additive = _with_additive_noise(problem)
        return pilot_problem(additive.data, additive)

    if data.groups is not None and np.bincount(data.groups).max() > 1:
        return _discounted(problem, correlation_in_groups(pilot(), run)), ()
    if data.groups is not None or not notices_replicates or (settings := data.replicates) is None:
        return problem, ()
    if not (correlation := correlation_in_replicates(pilot(), settings, run)):
        return problem, ()
    if isinstance(problem.model.network, Function):  # a law's misfit is for its owner to judge
        return problem, (_MISFIT_NOTE,)
    return _discounted(replace(problem, data=replace(data, groups=settings)), correlation), (REPLICATES_NOTE,)


def _discounted(problem: Problem, correlation: float, effect: float = 1.0) -> Problem:
    least = problem.layout.size + _SPARE_ROWS if problem.model.prior.is_flat else 0
    return replace(problem, data=problem.data.discounted(correlation, least, effect))


def discounted_for_sampling(problem: Problem, run: Run) -> Problem:
    """Discounted further if groups differ by more than an offset, since draws get no jackknife afterwards."""
    data, network = problem.data, problem.model.network
    if data.discount is None:
        return problem
    additive = _with_additive_noise(problem)
    pilot = pilot_problem(additive.data, additive)
    if isinstance(network, Linear):
        pilot = replace(additive, model=Model(network, outputs=problem.model.outputs))
    if forms.best(pilot).columns is not None:  # too large for the jackknife, so assume the worst
        return _discounted(problem, 1.0)
    effect = design_effect(pilot, _PILOT.search(pilot, run.first(_SHARE_OF_BUDGET), 0).mode)
    return _discounted(problem, data.correlation, max(effect, 1.0))


def correlation_in_groups(pilot: Problem, run: Run) -> float:
    """From the residuals of a fit that counts each group as one row, and so cannot learn their offsets."""
    data = pilot.data
    assert data.groups is not None
    residual, effective = _residual(_discounted(pilot, 1.0), run)
    return intraclass_correlation(residual, data.groups, data.row_weights, effective)


def correlation_in_replicates(pilot: Problem, settings: Array, run: Run) -> float:
    """Zero unless the settings' means lie further from a fit than their scatter explains: Welch's test."""
    data, kept = pilot.data, pilot.data.row_weights > 0
    _, first, numbers = np.unique(settings[kept], return_index=True, return_inverse=True)
    counted = data.take(kept)
    sizes, means, within = _one_way(pilot.y[:, kept], numbers, counted.row_weights)
    averaged = replace(
        counted.take(first),
        targets=replace(data.targets, values=pilot.scaling.restore(means.T)),
        row_weights=np.ones(len(first)),
    )
    residual, effective = _residual(replace(pilot, data=averaged), run)
    left = max(len(sizes) - effective, 1)
    # The variance of each mean, from its own replicates if it has any, since the noise may vary.
    squares = (pilot.y[:, kept] - means[:, numbers]) ** 2 * counted.row_weights
    own = np.array([np.bincount(numbers, output) for output in squares]) / np.maximum(sizes - 1, 1)
    variances = np.where(sizes >= 2, own, within[:, None]) / sizes
    between, expected = np.sum(residual**2, axis=1) / left, variances.mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        evenness = np.nan_to_num(expected**2 / np.mean(variances**2, axis=1), nan=1.0)
        within_df = evenness * (sizes.sum() - len(sizes))
        is_shared = special.fdtrc(evenness * left, within_df, between / expected) < _SIGNIFICANCE
        return float(np.max((between - expected) / (between - expected + within), where=is_shared, initial=0))


def intraclass_correlation(residual: Array, groups: Array, counts: Array, fitted: float = 1.0) -> float:
    """By the analysis of variance, for the output where it is greatest. `fitted` is gamma."""
    kept = counts > 0
    sizes, means, within = _one_way(
        residual[:, kept], np.unique(groups[kept], return_inverse=True)[1], counts[kept]
    )
    between = means**2 @ sizes / max(len(sizes) - fitted, len(sizes) / 2)
    shared = np.maximum(between - within, 0) / sizes.mean()
    is_known = (shared > 0) & (sizes.sum() > len(sizes))
    return float(np.max(np.divide(shared, shared + within, out=np.zeros_like(shared), where=is_known)))


def _one_way(values: Array, numbers: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Of (outputs, rows): the groups' sizes, their means, and each output's variance within them."""
    sizes = np.bincount(numbers, counts)
    means = np.array([np.bincount(numbers, counts * output) for output in values]) / sizes
    return sizes, means, (values - means[:, numbers]) ** 2 @ counts / max(sizes.sum() - len(sizes), 1)


def _residual(problem: Problem, run: Run) -> tuple[Array, float]:
    """And the effective parameters for each output."""
    mode = _PILOT.search(forms.best(problem, run.budget), run.first(_SHARE_OF_BUDGET), 0).mode
    return problem.y - mode.point.values, mode.approximation.effective / len(problem.y)
