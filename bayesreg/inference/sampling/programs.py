"""A NumPyro model that the user wrote, made ready for the sampler."""

import jax
import numpy as np
from scipy import optimize

from bayesreg.data.tables import Array
from bayesreg.inference.general import backends
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.sampling.metric import MOST_DENSE, Metric
from bayesreg.inference.sampling.starts import Setup
from bayesreg.inference.sampling.targets import Target, potential_and_gradient
from bayesreg.program.bound import Inputs
from bayesreg.program.split import flattened, split_of
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run

_SHARE_OF_BUDGET = 0.15  # for finding starts; most of the time is for the chains
_HYPERPARAMETER_SPREAD = 0.3  # of its logarithm, until warm-up finds better
_MOST_RANDOM_STARTS = 100  # tries at a finite density, before the model is blamed
_CLIMBING_STEPS = 20  # few: the mode of a hierarchical model is a funnel's tip, far from its bulk


def setup_for(problem: ProgramProblem, count: int, run: Run) -> Setup:
    """With `count` separate starts."""
    target = Target(problem.bound, tuple((site.name, site.shape) for site in problem.bound.latent))
    if (problem.stock or problem.bound.networks) and _can_optimise(problem):
        return _from_evidence(problem, target, count, run.first(_SHARE_OF_BUDGET))
    return from_random_points(target, problem.inputs, count, run)


def _can_optimise(problem: ProgramProblem) -> bool:
    try:
        backends.check(problem, None)
    except ValueError:  # a sampler needs no split into weights and hyperparameters
        return False
    return True


def _from_evidence(problem: ProgramProblem, target: Target, count: int, run: Run) -> Setup:
    split, latent = split_of(problem.bound), problem.bound.latent
    with run.on(devices.host()):
        modes = run.map(lambda number: backends.rough_mode(problem, run, number), range(count))
    starts = [flattened(latent, split.free(mode.weights, mode.hyperparameters)) for mode in modes]
    loose = np.full(len(modes[0].hyperparameters), _HYPERPARAMETER_SPREAD)
    scale = flattened(latent, split.free(np.sqrt(modes[0].covariance.diagonal()), loose))
    is_dense = target.size <= MOST_DENSE and not split.is_network
    return Setup(target, problem.inputs, np.array(starts), Metric(np.diag(scale) if is_dense else scale))


def from_random_points(target: Target, inputs: Inputs, count: int, run: Run) -> Setup:
    """Starts that are each moved some way uphill."""
    on_device = jax.device_put(inputs)

    def cost(position: Array) -> tuple[Array, Array]:
        return jax.device_get(potential_and_gradient(target, on_device, position))

    def climb(number: int) -> Array:
        rng = run.rng(number)
        for _ in range(_MOST_RANDOM_STARTS):
            start = rng.uniform(-1, 1, target.size)
            if all(np.isfinite(part).all() for part in cost(start)):
                options = {"maxiter": _CLIMBING_STEPS}
                return optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x
        raise ValueError(
            f"the NumPyro model's density is not finite at any of {_MOST_RANDOM_STARTS} random starts"
        )

    scale = np.eye(target.size) if target.size <= MOST_DENSE else np.ones(target.size)
    return Setup(target, inputs, np.array([climb(number) for number in range(count)]), Metric(scale))
