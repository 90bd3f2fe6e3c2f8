"""Error bars for a law that stands beside a network.

A network can take over part of a law along a curved ridge, and with units that are idle at the mode. The
Gaussian there sees neither. So the mode is found again with the network's prior centred on draws from itself,
its anchors. The spread of those modes is what that prior leaves open, and a Gaussian at each adds the rest.
For a linear model the two sum to the posterior's covariance.
"""

from collections.abc import Sequence

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.general.marginal import Node
from bayesreg.inference.general.search import Mode, Search
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.program.split import Split, split_of
from bayesreg.runtime.run import Run

# Pairs of opposite anchors so far, and how many times the Gaussians' deviation their spread must be to go on.
# Anchors overstate the spread by up to about two, so within that the Gaussians are the better answer.
_STAGES = ((4, 1.25), (24, 2.0))
_MOST_STEPS, _ENOUGH = 40, 1e-3  # for each anchor; the second in nats
_ANCHOR_STREAM = 2**26


def _prefixes(split: Split) -> tuple[str, ...]:
    return tuple(f"{name}/" for name in split.bound.networks)


def in_law(split: Split) -> Array:
    """The weights beside a `latent_function`; none if there is no such network."""
    networks = _prefixes(split)
    is_beside = [bool(networks) and not site.name.startswith(networks) for site in split.weights]
    return np.repeat(is_beside, [site.size for site in split.weights]).astype(bool)


def widened(problem: ProgramProblem, modes: Sequence[Mode], nodes: list[Node], run: Run) -> list[Node]:
    """The `nodes`, one at each of the `modes`; or anchored ones, if those are far less sure of the law."""
    split, rng = split_of(problem.bound), run.rng(_ANCHOR_STREAM)
    law, shares = in_law(split), np.array([node.share for node in nodes])
    # Under a heavy tail, a linear term can leave no mode.
    if not law.any() or any(name.startswith(_prefixes(split)) for name in split.heavy_tailed_priors):
        return nodes
    centres = np.array([mode.weights[law] for mode in modes])
    within = np.array([mode.covariance.diagonal()[law] for mode in modes])
    variance = shares @ (within + (centres - shares @ centres) ** 2)

    def search_at(number: int, weights: Array) -> Search:
        search = Search(problem, weights, modes[number].hyperparameters, lambda: None)
        search.power = modes[number].power
        return search

    def precision_at(number: int) -> Array:
        return np.maximum(modes[number].prior_curvature.diagonal(), 0) * ~law

    def settle(anchor: tuple[int, Array]) -> tuple[int, Array]:
        number, draw = anchor
        search = search_at(number, modes[number].weights)
        search.linear_term = draw * np.sqrt(precision_at(number))
        search.descend(0 if run.is_out_of_time() else _MOST_STEPS, enough=_ENOUGH)
        return number, search.point.weights

    found: list[tuple[int, Array]] = []
    for pairs, least_ratio in _STAGES:
        count = pairs - len(found) // 2
        numbers = np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count)
        draws = zip(numbers, rng.normal(size=(count, len(law))), strict=True)
        found += run.map(settle, [(number, sign * z) for number, z in draws for sign in (1, -1)])
        if not np.any(np.var([weights[law] for _, weights in found], axis=0) > least_ratio**2 * variance):
            return nodes

    def node_of(number: int, weights: Array) -> Node:
        root = search_at(number, weights).mode().root
        of_prior, axes = np.linalg.eigh((root * precision_at(number)) @ root.T)
        root = (axes * np.sqrt(np.maximum(1 - of_prior, 0))).T @ root
        return nodes[number]._replace(weights=weights, root=root.astype(np.float32), share=1 / len(found))

    return [node_of(*one) for one in found]
