"""Where chains begin, and with what metric."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.problem import Problem
from bayesreg.inference.sampling.collapsed import Collapsed, CollapsedTarget
from bayesreg.inference.sampling.metric import MOST_DENSE, Metric
from bayesreg.inference.sampling.placement import stack
from bayesreg.inference.sampling.targets import Target
from bayesreg.inference.sampling.transition import Scales
from bayesreg.inference.search import Mode, observations_left
from bayesreg.model.families import NORMAL
from bayesreg.model.hyperpriors import Fixed, Gamma, NonInformative
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP
from bayesreg.model.noise import MIN_DF, Heteroscedastic
from bayesreg.program.bound import Inputs, uneven_weights
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run

_SHARE_OF_BUDGET = 0.15  # for finding starts; most of the time is for the chains
_ROUGH_STEPS, _ROUGH_TOLERANCE = 60, 1e-4  # a start need only be near the posterior's bulk
_MOST_EVIDENCE_GAP = 20  # nats below the best; a perturbed start that fell into a far worse mode is no start
_LEAST_PRIOR_STD = 1e-4  # so that a group which the evidence switched off does not start at a funnel's tip
_LEAST_EXCESS_DF = 0.1  # it moves by factors, so it could not leave zero
# Variances in the first metric, where the mode gives none. Warm-up revises them.
_FIRST_VARIANCE, _NOISE_WEIGHT_VARIANCE = 0.1, 0.01


@dataclass(frozen=True, eq=False)
class Setup:
    """`starts` and `memory` have an entry for each start. `noise` names what the density does not show."""

    target: Target
    inputs: Inputs
    starts: Array
    metric: Metric
    memory: dict[str, Array] = field(default_factory=dict)
    scales: Scales | None = None
    allows_single: bool = False
    noise: str = ""


def from_evidence(
    problem: Problem, count: int, run: Run, collapse: bool, held: dict[str, Array] | None = None
) -> Setup:
    """Starts from `count` separate evidence fits. Sites in `held` keep those values."""
    modes = _modes(problem, count, run.first(_SHARE_OF_BUDGET))
    model, layout, known = _kept_from_interpolating(problem, modes[0]), problem.layout, dict(held or {})
    if isinstance(problem.noise.hyperprior, Fixed):  # the model has it in y's units, not the scaled ones
        known["noise_precision"] = np.zeros(layout.outputs) + problem.noise.hyperprior.value
    inputs = Inputs(problem.X, problem.y.T, uneven_weights(problem.data), known)
    is_collapsed = collapse and layout.is_stock and not model.prior.is_flat
    target = (
        CollapsedTarget.of(Collapsed(model, layout), inputs) if is_collapsed else Target.of(model, inputs)
    )
    has_memory = is_collapsed and model.additive_noise.family is not NORMAL
    return Setup(
        target,
        inputs,
        np.array([target.position(inputs, _sites(problem, mode, target)) for mode in modes]),
        _metric(problem, target, modes[0]),
        stack([_memory(problem, mode, known) for mode in modes]) if has_memory else {},
        _scales(problem, target),
        is_collapsed and isinstance(model.network, MLP),
        f"{type(model.additive_noise.family).__name__} {model.additive_noise.fixed_df}",
    )


def _kept_from_interpolating(problem: Problem, mode: Mode) -> Model:
    model, vague = problem.program, problem.noise.hyperprior
    greatest = problem.noise.greatest_precision(mode.level, observations_left(problem, mode))
    if greatest is None or not isinstance(vague, NonInformative):
        return model
    # A power of two, so that compiled code and checkpoints do not depend on the last digits of a fit.
    bounds = replace(vague, high=min(2.0 ** round(np.log2(greatest)), vague.high))
    return replace(model, noise=replace(model.noise, hyperprior=bounds))  # type: ignore[type-var]


def _modes(problem: Problem, count: int, run: Run) -> list[Mode]:
    # A Laplace posterior's bulk is nowhere near its sparse mode, so all chains start from Gaussian fits.
    prior = problem.model.prior
    smooth = problem.with_prior(prior.smooth()) if prior.is_sparse else problem
    rough = Evidence(max_steps=_ROUGH_STEPS, tolerance=_ROUGH_TOLERANCE)
    # Many chains fill a GPU long before one fit does.
    with run.on(run.devices if rough.suits_gpu(len(problem.X), problem.layout.size) else devices.host()):
        modes = run.map(lambda number: rough.search(smooth, run, number).mode, range(count))
    if isinstance(problem.model.network, MLP):
        return modes
    best = max(modes, key=lambda mode: mode.log_evidence)
    return [mode if mode.log_evidence > best.log_evidence - _MOST_EVIDENCE_GAP else best for mode in modes]


def _sites(problem: Problem, mode: Mode, target: Target) -> dict[str, Array]:
    """A mode as values for the sample sites of the model, and of its collapsed form."""
    prior, layout, level, weights = problem.model.prior, problem.layout, mode.level, mode.point.weights
    # Passing each precision through its own hyperprior keeps it inside that one's support.
    half = prior.partition(layout).sizes / 2
    with np.errstate(divide="ignore"):  # a flat prior's is zero
        precision = np.minimum(
            prior.precision_for(mode.precision**-0.5), prior.precision_for(np.array(_LEAST_PRIOR_STD))
        )
        precision = prior.hyperprior_for(layout).mean(half, half / precision)
    sites = layout.sites(weights) | {"weight_precision": precision, "noise_precision": level.precision}
    if level.df is not None:
        sites["noise_excess_df"] = level.df[:, 0] - MIN_DF
    if isinstance(problem.model.noise, Heteroscedastic) and level.weights is not None:
        assert level.weight_precision is not None
        sites |= problem.model.noise.layout(layout.inputs, layout.outputs).sites(level.weights, "noise_")
        sites["noise_weight_precision"] = level.weight_precision
    if isinstance(target, CollapsedTarget):
        sites["sampled_weights"] = weights[target.program.sampled]
        sites["mixing"] = np.ones(dict(target.latent).get("mixing", 0))
    return sites


def _memory(problem: Problem, mode: Mode, known: dict[str, Array]) -> dict[str, Array]:
    memory, df = {"residual": (problem.y - mode.point.values) / mode.level.scale}, mode.level.df
    if df is not None and problem.model.additive_noise.learns_df:
        df = MIN_DF + known.get("noise_excess_df", np.maximum(df[:, 0] - MIN_DF, _LEAST_EXCESS_DF))[:, None]
    return memory if df is None else memory | {"df": df}


def _moved_weights(problem: Problem, target: Target) -> tuple[slice, Array]:
    """Where the position holds weights that are in groups, and their numbers in the flat weights."""
    if isinstance(target, CollapsedTarget):
        return target.slices.get("sampled_weights", slice(0)), target.program.sampled
    return target.slices["weights"], np.arange(problem.layout.size - problem.layout.intercepts)


def _scales(problem: Problem, target: Target) -> Scales | None:
    """The groups that have a funnel: those whose weights say more about alpha than its hyperprior does."""
    if "weight_precision" not in target.slices:
        return None
    prior, (at, numbers) = problem.model.prior, _moved_weights(problem, target)
    groups, hyperprior = prior.partition(problem.layout), prior.hyperprior_for(problem.layout)
    conviction = np.array(hyperprior.shape) if isinstance(hyperprior, Gamma) else 0.0
    moved = np.bincount(groups.index[numbers], minlength=len(groups))
    loose, first = (
        np.flatnonzero(moved / prior.power > 2 * conviction),
        target.slices["weight_precision"].start,
    )
    owner, exponent = np.full(target.size, -1), np.zeros(target.size)
    owner[at], exponent[at] = first + groups.index[numbers], -1 / prior.power
    return Scales(first + loose, owner, exponent) if len(loose) else None


def _metric(problem: Problem, target: Target, mode: Mode) -> Metric:
    layout, slices, (at, numbers) = problem.layout, target.slices, _moved_weights(problem, target)
    groups = problem.model.prior.partition(layout)
    variance, spread = np.full(target.size, _FIRST_VARIANCE), np.sum(mode.approximation.root**2, axis=0)
    guesses = {
        "noise_precision": 4 / problem.count,
        "noise_intercept": 1 / problem.count,
        "noise_weights": _NOISE_WEIGHT_VARIANCE,
        "weight_precision": 2 / groups.sizes,
        "mixing": 1.0,
        "sampled_weights": spread[numbers],
        **layout.sites(spread),
    }
    for name in slices.keys() & guesses.keys():
        variance[slices[name]] = guesses[name]
    if type(layout.network) is MLP:
        std = layout.unpack(np.append(mode.precision[groups.index] ** -0.5, np.zeros(layout.intercepts)))
        hidden = [number for number, block in enumerate(layout.blocks) if block.role == "hidden"]
        layers = tuple((at.start + layout.slices[n].start, *std[n].shape) for n in hidden)
        return Metric(np.sqrt(variance), layers, tuple(np.diag([*std[n][0], std[n + 1][0]]) for n in hidden))
    if target.size > MOST_DENSE:
        return Metric(np.sqrt(variance))
    scale = np.diag(np.sqrt(variance))
    if not isinstance(target, CollapsedTarget):
        every = np.concatenate([np.arange(target.size)[slices[name]] for name in layout.sites(spread)])
        scale[np.ix_(every, every)] = mode.approximation.root.T
    return Metric(scale)
