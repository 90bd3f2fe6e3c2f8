"""A NumPyro model that the user wrote, made ready for the sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import numpyro
from scipy import optimize

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.problem import Problem
from bayesreg.inference.run import Run
from bayesreg.inference.sampling.metric import MOST_DENSE, Metric
from bayesreg.inference.sampling.starts import Setup, uneven_weights
from bayesreg.inference.sampling.targets import Inputs, Target, potential_and_gradient, site_shapes
from bayesreg.model.model import Model, count_rows
from bayesreg.model.noise import ConstantNoise
from bayesreg.model.snapshots import Snapshot

_SHARE_OF_BUDGET = 0.15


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


def as_target(program: Callable[..., Any], data: Dataset) -> tuple[Target, Inputs]:
    X = data.X[:, 0] if data.inputs.is_vector else data.X
    inputs, weighted = (
        Inputs(X, data.shaped_like_y(data.y), uneven_weights(data), {}),
        _WithRowWeights(program),
    )
    shapes = site_shapes(weighted, inputs)
    if "f" not in shapes or "y" not in shapes or shapes["y"][1]:
        raise ValueError('a NumPyro model needs a deterministic site "f" and a site "y" observed with obs=y')
    if shapes["f"][0] != shapes["y"][0]:
        raise ValueError(f'the site "f" has shape {shapes["f"][0]}, but y has {shapes["y"][0]}')
    target = Target.of(weighted, inputs)
    if not target.size:
        raise ValueError("the NumPyro model has no latent sample site to fit")
    return target, inputs


def of_own_parts(problem: Problem, count: int, run: Run) -> tuple[Snapshot, Setup]:
    """A `Model` with a density of the user's own, as a program of the scaled data, and its starts."""
    model, data = problem.program, problem.data
    if isinstance(model.noise, ConstantNoise) and model.noise.std is not None:
        model = replace(model, noise=replace(model.noise, std=model.noise.std / problem.scaling.y_scale))
    program = Snapshot(model)
    inputs = Inputs(problem.X, data.shaped_like_y(problem.y.T), uneven_weights(data), {})
    target = Target.of(_WithRowWeights(program), inputs)
    return program, from_random_points(target, inputs, count, run, _stock_start(problem, target, inputs, run))


def _stock_start(problem: Problem, target: Target, inputs: Inputs, run: Run) -> dict[str, Array]:
    """Unconstrained values for some sites from a fit with the stock parts, which knows their units."""
    stock = replace(problem, model=Model(problem.model.network, outputs=problem.model.outputs))
    mode = Evidence(max_steps=60, tolerance=1e-4).search(stock, run.first(_SHARE_OF_BUDGET), 0).mode
    found = stock.layout.sites(mode.point.weights) | {"noise_precision": mode.level.precision}
    shapes = dict(target.latent)
    found = {name: values for name, values in found.items() if shapes.get(name) == values.shape}
    position = target.position(inputs, {name: np.ones(shape) for name, shape in shapes.items()} | found)
    return {name: position[target.slices[name]] for name in found}


def from_random_points(
    target: Target, inputs: Inputs, count: int, run: Run, near: dict[str, Array] | None = None
) -> Setup:
    """Starts that are each moved some way uphill. The sites in `near` begin around those values."""
    on_device = jax.device_put(inputs)

    def cost(position: Array) -> tuple[Array, Array]:
        return jax.device_get(potential_and_gradient(target, on_device, position))

    def climb(number: int) -> Array:
        rng = run.rng(number)
        for attempt in range(100):
            start = rng.uniform(-1, 1, target.size)
            for name, values in (near or {}).items() if not attempt else ():
                start[target.slices[name]] = values * (1 + 0.05 * start[target.slices[name]])
            if all(np.isfinite(part).all() for part in cost(start)):
                # Few steps: the mode of a hierarchical model is a funnel's tip, far from its bulk.
                return optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 20}).x
        raise ValueError("the NumPyro model's density is not finite at any of 100 random starts")

    scale = np.eye(target.size) if target.size <= MOST_DENSE else np.ones(target.size)
    return Setup(target, inputs, np.array([climb(number) for number in range(count)]), Metric(scale))
