"""A NumPyro model that the user wrote, made ready for the sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro
from scipy import optimize

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.run import Run
from bayesreg.inference.sampling.metric import MOST_DENSE, Metric
from bayesreg.inference.sampling.starts import Setup, uneven_weights
from bayesreg.inference.sampling.targets import Inputs, Target, potential_and_gradient, site_shapes
from bayesreg.model.model import count_rows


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


def from_random_points(target: Target, inputs: Inputs, count: int, run: Run) -> Setup:
    """Starts that are each moved some way uphill."""
    on_device = jax.device_put(inputs)

    def cost(position: Array) -> tuple[Array, Array]:
        return jax.device_get(potential_and_gradient(target, on_device, position))

    def climb(number: int) -> Array:
        rng = run.rng(number)
        for _ in range(100):
            start = rng.uniform(-1, 1, target.size)
            if all(np.isfinite(part).all() for part in cost(start)):
                # Few steps: the mode of a hierarchical model is a funnel's tip, far from its bulk.
                return optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 20}).x
        raise ValueError("the NumPyro model's density is not finite at any of 100 random starts")

    scale = np.eye(target.size) if target.size <= MOST_DENSE else np.ones(target.size)
    return Setup(target, inputs, np.array([climb(number) for number in range(count)]), Metric(scale))
