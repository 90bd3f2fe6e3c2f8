"""From Gaussians over a program's weights to a `Fit`, which holds draws from them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from bayesreg.data.tables import Array
from bayesreg.inference.general.marginal import Node
from bayesreg.inference.general.search import Mode, Search
from bayesreg.inference.loop import Ending
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.optimize.newton import positive_part
from bayesreg.program.bound import Inputs
from bayesreg.program.split import Split, unflattened
from bayesreg.results.fit import Fit

_CHAINS, _PAIRS = 4, 1024


def node_at(search: Search, mode: Mode, uncertain: Array, share: float = 1.0) -> Node:
    """One Gaussian, with the hyperparameters marked `uncertain` drawn around their values too."""
    # A scale that multiplies its effects trades off against them, so it cannot be drawn apart from them.
    uncertain = uncertain & ~search.split.among_hyperparameters(search.split.in_function)
    split, spread = search.split, np.zeros((uncertain.sum(), len(uncertain)))
    drift = np.zeros((len(mode.weights), len(uncertain)))
    if uncertain.any():
        curvature = search.hyperparameter_curvature(mode)
        # The likelihood's own parameters, such as cut points, pull on the weights. Under a strength the
        # prior follows the noise, which then has no pull.
        if mode.power == 1 and not split.is_network:
            drift = search.slopes(mode).mode * split.among_hyperparameters(split.in_noise)
            curvature = curvature - drift.T @ np.linalg.solve(mode.covariance, drift)
        spread[:, uncertain] = positive_part(curvature[np.ix_(uncertain, uncertain)])[1].T
    return Node(mode.weights, mode.hyperparameters, mode.root, share, spread, drift)


def _white(rng: np.random.Generator, count: int, size: int) -> Array:
    """Normal draws whose second moments are exact, where there are enough of them for that."""
    z = rng.normal(size=(count, size))
    return z if 2 * size > count else np.linalg.solve(np.linalg.cholesky(z.T @ z / count), z.T).T


def _draws(nodes: Sequence[Node], rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Each draw's mode, its move from there and its hyperparameters. Opposite pairs make the means exact."""
    ends = np.round(np.cumsum([node.share for node in nodes]) * _PAIRS).astype(int)
    z, parts = _white(rng, _PAIRS, len(nodes[0].weights)), []
    for node, own in zip(nodes, np.split(z, ends[:-1]), strict=True):
        anchors, hyperparameters = (np.tile(part, (len(own), 1)) for part in node[:2])
        if node.spread is not None and node.spread.size and len(own):
            half = _white(rng, -(-len(own) // 2), len(node.spread))
            shifts = np.vstack([half, -half])[: len(own)] @ node.spread
            anchors, hyperparameters = anchors + shifts @ node.drift.T, hyperparameters + shifts
        parts.append((anchors, own @ node.root, hyperparameters))
    order = rng.permutation(2 * _PAIRS)
    anchors, moves, hyperparameters = map(np.vstack, zip(*parts, strict=True))
    return anchors[order // 2], moves[order // 2] * (-1) ** order[:, None], hyperparameters[order // 2]


@partial(jax.jit, static_argnums=0)
def _sites(
    split: Split, inputs: Inputs, weights: jax.Array, hyperparameters: jax.Array
) -> dict[str, jax.Array]:
    def of_draw(draw: tuple[jax.Array, jax.Array]) -> dict[str, jax.Array]:
        return split.bound.recorded(split.bound.trace(inputs, split.free(*draw)))

    return jax.lax.map(of_draw, (weights, hyperparameters))


def fit_of(
    method: object,
    search: Search,
    ending: Ending,
    nodes: Sequence[Node],
    rng: np.random.Generator,
    **fields: Any,
) -> Fit:
    problem, split, mode = search.problem, search.split, ending.mode
    anchors, moves, hyperparameters = _draws(nodes, rng)
    states = np.vstack([anchors + moves, mode.weights]), np.vstack([hyperparameters, mode.hyperparameters])
    found = jax.device_get(_sites(split, problem.inputs, *states))
    at_mode = {name: found[name][-1] for name in split.bound.kept if name not in problem.inputs.known}
    posterior = problem.posterior(
        {name: values[:-1].reshape(_CHAINS, -1, *values.shape[1:]) for name, values in found.items()},
        mode=at_mode,
        tangent=tuple(unflattened(split.weights, part) for part in (anchors, moves))
        if split.is_linearized
        else None,
    )
    determined = unflattened(split.weights, mode.determined)
    return Fit(
        method=method,
        posterior=posterior,
        converged=ending.converged,
        stop_reason=ending.reason,
        effective_parameters=float(mode.determined.sum()),
        effective_parameters_by_group=_by_group(problem, determined),
        history=pd.DataFrame(search.history),
        notes=(_roles(split, hyperparameters), *problem.notes),
        **problem.fit_fields(at_mode) | fields,
    )


def _by_group(problem: ProgramProblem, determined: dict[str, Array]) -> dict[str, float]:
    """Gamma by site, or for a `Model` by the groups of its prior."""
    if (stock := problem.stock) is not None:
        groups, first = stock.model.prior.partition(stock.layout), next(iter(determined.values()))
        if first.shape == groups.index.shape:
            return stock.by_group(groups.sum(first))
    return {name: float(part.sum()) for name, part in determined.items()}


def _roles(split: Split, draws: Array) -> str:
    weights, others = (", ".join(s.name for s in sites) for sites in (split.weights, split.hyperparameters))
    drawn = unflattened(split.hyperparameters, draws)
    held = ", ".join(name for name, values in drawn.items() if not np.ptp(values, axis=0).any())
    caveat = f" Held at one value, so without error bars: {held}." * bool(held)
    return f"Weights: {weights}. Hyperparameters: {others or 'none'}.{caveat}"
