"""The same function from a network without its dead units and inputs."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesreg.assess.estimates import Solution
from bayesreg.data.tables import Array
from bayesreg.inference.problem import Problem
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.networks import MLP, Network


def compacted(solution: Solution) -> Solution:
    """Weights that are zero in what is left are pinned there."""
    cost, problem = solution.cost, solution.cost.problem
    network, scaling = problem.model.network, problem.scaling
    blocks = problem.layout.unpack(cost.whole(solution.weights))
    if type(network) is MLP:
        network = _without_dead_units(network, blocks)
    if problem.layout.is_stock and scaling.axes is None:
        readers = [number for number, block in enumerate(problem.layout.blocks) if block.reads_inputs]
        used = _at_least_one(np.vstack([blocks[number] for number in readers]).any(axis=0))
        for number in readers:
            blocks[number] = blocks[number][:, used]
        scaling = replace(
            scaling, columns=(np.arange(len(used)) if scaling.columns is None else scaling.columns)[used]
        )
    weights = np.concatenate([block.ravel() for block in blocks])
    pinned = (weights == 0) & (np.arange(len(weights)) < len(weights) - problem.layout.intercepts)
    # Only its strengths matter to a regularised cost, and a hyperprior may list the groups that have gone.
    model = replace(problem.model, network=network, prior=replace(problem.model.prior, hyperprior=None))
    smaller, strengths = Problem(model, problem.data, scaling, pinned), problem.by_group(cost.strengths)
    kept = np.array([strengths[name] for name in smaller.group_names])
    return Solution(replace(cost, problem=smaller, strengths=kept), weights[~pinned])


def _without_dead_units(network: MLP, blocks: list[Array]) -> Network:
    """Changes `blocks` to match."""
    depths = range(len(network.hidden))
    for depth in depths:
        matrix, bias, outgoing = blocks[2 * depth : 2 * depth + 3]
        constant = ~matrix.any(axis=1)
        level = outgoing[:, constant] @ np.asarray(
            ACTIVATIONS[network.activation].in_jax(jnp.asarray(bias[constant]))
        )
        # A unit with no inputs is a constant, which the next layer's bias can hold.
        if depth + 1 < len(depths) or network.intercept:
            blocks[2 * depth + 3 if depth + 1 < len(depths) else -1] += level
            outgoing[:, constant] = 0
    for depth in reversed(depths):
        matrix, bias, outgoing = blocks[2 * depth : 2 * depth + 3]
        is_heard = outgoing.any(axis=0)
        matrix[~is_heard], bias[~is_heard] = 0, 0
        kept = _at_least_one(is_heard)
        blocks[2 * depth : 2 * depth + 3] = matrix[kept], bias[kept], outgoing[:, kept]
    return replace(network, hidden=tuple(len(blocks[2 * depth]) for depth in depths))


def _at_least_one(is_used: Any) -> Array:
    return is_used if is_used.any() else np.arange(len(is_used)) == 0
