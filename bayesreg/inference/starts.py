"""Where chains begin, and with what metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from scipy import optimize

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.collapsed import Collapsed, DrawLastLayer, can_collapse
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.metric import Metric
from bayesreg.inference.problem import Problem
from bayesreg.inference.run import Run
from bayesreg.inference.search import Mode
from bayesreg.inference.targets import Inputs, Target, site_shapes
from bayesreg.model.hyperpriors import Fixed
from bayesreg.model.model import count_rows
from bayesreg.model.networks import MLP
from bayesreg.model.noise import MIN_DF, Heteroscedastic

_MOST_DENSE = 100


@dataclass(frozen=True, eq=False)
class Setup:
    target: Target
    inputs: Inputs
    starts: Array
    metric: Metric


def from_evidence(problem: Problem, chains: int, run: Run, collapse: bool) -> Setup:
    """Start each chain from its own evidence fit."""
    model, data, layout = problem.model, problem.data, problem.layout
    known = {}
    if isinstance(problem.noise.hyperprior, Fixed):  # the model has it in y's units, not the scaled ones
        known["noise_precision"] = np.zeros(layout.outputs) + problem.noise.hyperprior.value
    inputs = jax.device_put(Inputs((problem.X, problem.y.T, _row_weights(data)), known))
    collapsed = Collapsed(model, layout) if collapse and can_collapse(model) else None
    target = Target.of(collapsed, inputs, DrawLastLayer(collapsed)) if collapsed else Target.of(model, inputs)
    # A Laplace posterior's bulk is nowhere near its sparse mode, so all chains start from Gaussian fits.
    smooth = problem
    if model.prior.is_sparse:
        smooth = problem.with_prior(problem.model.prior.smooth())
    rough = Evidence(max_steps=60, tolerance=1e-4)
    modes = run.map(lambda chain: rough.search(smooth, run, chain).mode, range(chains))
    if not isinstance(model.network, MLP):  # a perturbed start that fell into a far worse mode is no start
        best = max(modes, key=lambda mode: mode.log_evidence)
        modes = [mode if mode.log_evidence > best.log_evidence - 20 else best for mode in modes]
    starts = [target.position(inputs, _sites(problem, mode, collapsed)) for mode in modes]
    return Setup(target, inputs, np.array(starts), _metric(problem, target, modes[0], collapsed))


def _row_weights(data: Dataset) -> Array | None:
    return None if (data.row_weights == 1).all() else data.row_weights


def _sites(problem: Problem, mode: Mode, collapsed: Collapsed | None) -> dict[str, Array]:
    """A mode as values for the sample sites of the model, and of its collapsed form."""
    prior, layout, level, weights = problem.model.prior, problem.layout, mode.level, mode.point.weights
    # Passing each precision through its own hyperprior keeps it inside that one's support.
    half = prior.partition(layout).sizes / 2
    precision = np.minimum(prior.precision_for(mode.precision**-0.5), prior.precision_for(np.array(1e-4)))
    precision = prior.hyperprior_for(layout).mean(half, half / precision)
    sites = layout.sites(weights) | {"weight_precision": precision, "noise_precision": level.precision}
    if level.df is not None:
        sites["noise_excess_df"] = level.df[:, 0] - MIN_DF
    if isinstance(problem.model.noise, Heteroscedastic) and level.weights is not None:
        assert level.weight_precision is not None
        sites |= problem.model.noise.layout(layout.inputs, layout.outputs).sites(level.weights, "noise_")
        sites["noise_weight_precision"] = level.weight_precision
    if collapsed:
        sites["hidden_weights"] = weights[: collapsed.hidden_size]
        sites["mixing"] = np.ones(layout.size - layout.intercepts - collapsed.hidden_size)
    return sites


def _metric(problem: Problem, target: Target, mode: Mode, collapsed: Collapsed | None) -> Metric:
    layout, slices = problem.layout, target.slices
    groups = problem.model.prior.partition(layout)
    variance = np.full(target.size, 0.1)
    guesses = {
        "noise_precision": 4 / problem.count,
        "noise_intercept": 1 / problem.count,
        "noise_weights": 0.01,
        "weight_precision": 2 / groups.sizes,
        "mixing": 1.0,
        **layout.sites(np.sum(mode.approximation.root**2, axis=0)),
    }
    for name in slices.keys() & guesses.keys():
        variance[slices[name]] = guesses[name]
    if isinstance(layout.network, MLP):
        offset = slices["hidden_weights" if collapsed else "weights"].start
        std = layout.unpack(np.append(mode.precision[groups.index] ** -0.5, np.zeros(layout.intercepts)))
        hidden = [number for number, block in enumerate(layout.blocks) if block.role == "hidden"]
        layers = tuple((offset + layout.slices[n].start, *std[n].shape) for n in hidden)
        return Metric(np.sqrt(variance), layers, tuple(np.diag([*std[n][0], std[n + 1][0]]) for n in hidden))
    if target.size > _MOST_DENSE:
        return Metric(np.sqrt(variance))
    scale = np.diag(np.sqrt(variance))
    if not collapsed:
        names = layout.sites(mode.point.weights)
        at = np.concatenate([np.arange(target.size)[slices[name]] for name in names])
        scale[np.ix_(at, at)] = mode.approximation.root.T
    return Metric(scale)


@dataclass(frozen=True)
class _WithRowWeights:
    program: Callable[..., Any]

    def __call__(self, X: Any, y: Any, sample_weight: Any) -> None:
        with _ScaleObservations(sample_weight):
            self.program(X, y)


class _ScaleObservations(numpyro.primitives.Messenger):
    def __init__(self, sample_weight: Any) -> None:
        super().__init__()
        self.sample_weight = sample_weight

    def process_message(self, site: dict[str, Any]) -> None:
        if site["type"] == "sample" and site["name"] == "y":
            count_rows(self.sample_weight, site["value"].ndim - site["fn"].event_dim).process_message(site)


def from_program(program: Callable[..., Any], data: Dataset, chains: int, run: Run) -> Setup:
    """Start a user's program from random points, each moved some way uphill."""
    X = data.X[:, 0] if data.inputs.is_vector else data.X
    inputs = Inputs((X, data.shaped_like_y(data.y), _row_weights(data)), {})
    weighted = _WithRowWeights(program)
    shapes = site_shapes(weighted, inputs)
    if "f" not in shapes or "y" not in shapes or shapes["y"][1]:
        raise ValueError('a NumPyro model needs a deterministic site "f" and a site "y" observed with obs=y')
    if shapes["f"][0] != shapes["y"][0]:
        raise ValueError(f'the site "f" has shape {shapes["f"][0]}, but y has {shapes["y"][0]}')
    target, inputs = Target.of(weighted, inputs), jax.device_put(inputs)
    if not target.size:
        raise ValueError("the NumPyro model has no latent sample site to fit")

    def climb(chain: int) -> optimize.OptimizeResult:
        rng = run.rng(chain)
        for _ in range(100):
            start = rng.uniform(-1, 1, target.size)
            if all(np.isfinite(part).all() for part in cost(start)):
                # Few steps: the mode of a hierarchical model is a funnel's tip, far from its bulk.
                return optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 20})
        raise ValueError("the NumPyro model's density is not finite at any of 100 random starts")

    def cost(position: Array) -> tuple[Array, Array]:
        return jax.device_get(_potential_and_gradient(target, inputs, position))

    starts = np.array([climb(chain).x for chain in range(chains)])
    scale = np.eye(target.size) if target.size <= _MOST_DENSE else np.ones(target.size)
    return Setup(target, inputs, starts, Metric(scale))


@partial(jax.jit, static_argnums=0)
def _potential_and_gradient(
    target: Target, inputs: Inputs, position: jax.Array
) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(target.potential, argnums=1)(inputs, position)
