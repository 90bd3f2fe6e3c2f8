"""One step of a fitted model as a JAX function, with one draw of the weights for each path."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.model.families import NORMAL, Family
from bayesreg.model.layout import Layout
from bayesreg.model.noise import Heteroscedastic
from bayesreg.posterior.base import Posterior
from bayesreg.posterior.gaussian import GaussianPosterior, LinearizedNetwork, Mixture
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.posterior.sampled import NetworkDraws, SampledPosterior
from bayesreg.posterior.unknown_level import random_factors
from bayesreg.program import running
from bayesreg.program.bound import BoundProgram
from bayesreg.runtime.typing import AnyArray, Numeric, PyTree

jax.tree_util.register_dataclass(Scaling)

_NOISELESS_DRAWS = 64


class _Network(NamedTuple):
    """With a `move`, the network linearised at `weights`: that is what a Gaussian posterior describes."""

    layout: Layout
    weights: Any
    move: AnyArray | None = None

    def __call__(self, X: jax.Array) -> jax.Array:
        if self.move is None:
            return self.layout(self.weights, X)
        value, change = jax.jvp(lambda weights: self.layout(weights, X), (self.weights,), (self.move,))
        return value + change


class _NetworkStep(NamedTuple):
    """The noise's scale is `factor`, times the exponential of `log_scale` within `bounds` if there is one."""

    scaling: Scaling
    network: _Network
    factor: Any
    log_scale: _Network | None = None
    bounds: tuple[Numeric | None, Numeric | None] = (None, None)

    def __call__(
        self, X: jax.Array, shock: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None, jax.Array]:
        """f, the noise's scale and the next y, each (outputs, rows)."""
        inputs, unit = self.scaling.inputs(X, jnp), self.scaling.y_scale[:, None]
        f = self.network(inputs) * unit + self.scaling.y_mean[:, None]
        if shock is None:
            return f, None, f
        scale = self.factor * unit * jnp.ones_like(f)
        if self.log_scale is not None:
            scale *= jnp.exp(jnp.clip(self.log_scale(inputs), *self.bounds))
        return f, scale, f + scale * shock


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _ProgramStep:
    bound: BoundProgram = field(metadata={"static": True})
    state: running.SiteValues
    any_y: jax.Array
    scaling: Scaling | None

    def __call__(
        self, X: jax.Array, shock: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None, jax.Array]:
        # The program draws its own noise, so the shock only seeds it.
        key = jax.random.key(0 if shock is None else jax.lax.bitcast_convert_type(shock[0, 0], jnp.int64))
        inputs = X if self.scaling is None else self.scaling.inputs(X, jnp)
        outcome = running.run(self.bound, self.state, inputs, jnp.tile(self.any_y, (len(X), 1)), key)
        f, y = outcome.mean(outcome.function.shape), outcome.simulated(jax.random.fold_in(key, 1))
        f = jnp.where(jnp.isnan(f), outcome.function, f)
        scale = jnp.broadcast_to(jnp.sqrt(outcome.distribution.variance), f.shape)
        f, scale, y = (part.reshape(len(X), -1).T.astype(float) for part in (f, scale, y))
        if self.scaling is not None:
            unit, centre = self.scaling.y_scale[:, None], self.scaling.y_mean[:, None]
            f, scale, y = f * unit + centre, scale * unit, y * unit + centre
        return (f, None, f) if shock is None else (f, scale, y)


Step = _NetworkStep | _ProgramStep


@dataclass(frozen=True, eq=False)
class Batch:
    """Paths that share compiled code. All arrays, those of `step` too, have the paths first.

    `member` is each path's number in a mixture, and `weight` its share of the whole.
    """

    step: Step
    weight: Array
    member: Array
    family: Family
    df: Array | None

    def shocks(self, rng: np.random.Generator, steps: int, outputs: int, origins: int) -> Array:
        """In opposite pairs, as the weights' moves are, so that they cancel in the mean to first order."""
        df = None if self.df is None else self.df[::2]
        half = self.family.simulate(rng, (steps, len(self.weight) // 2, outputs, origins), df)
        return np.stack([half, -half], axis=2).reshape(steps, -1, outputs, origins)


def batches(posterior: Posterior, paths: int, reach: Array, rng: np.random.Generator) -> list[Batch]:
    """About `paths` paths; or for zero, those of a run without noise. `reach` scales members' moves."""
    if isinstance(posterior, SampledPosterior):
        return [_from_draws(posterior, paths or _NOISELESS_DRAWS, rng)]
    mixture = Mixture.of(posterior)
    alike: dict[Hashable, list[Batch]] = {}
    # Half of the paths follow the shares and half are spread evenly, so that every member has some.
    pairs = np.diff(np.round(np.cumsum(mixture.shares + 1 / mixture.size) * paths / 4), prepend=0)
    for number, (member, share) in enumerate(zip(mixture.members, mixture.shares, strict=True)):
        assert isinstance(member, GaussianPosterior)
        count = 2 * max(int(pairs[number]), 1) if paths else 1
        step = _from_gaussian(member, count, reach[number] if paths else None, rng)
        df = None if member.df is None else np.tile(member.df, (count, 1, 1))
        leaves, tree = jax.tree.flatten(step)
        kind = tree, tuple(leaf.shape[1:] for leaf in leaves), member.family
        batch = Batch(step, np.full(count, share / count), np.full(count, number), member.family, df)
        alike.setdefault(kind, []).append(batch)
    return [_joined(group) for group in alike.values()]


def _joined(group: Sequence[Batch]) -> Batch:
    parts = [(batch.step, batch.weight, batch.member, batch.df) for batch in group]
    step, weight, member, df = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    return Batch(step, weight, member, group[0].family, df)


def _repeated(tree: PyTree, count: int) -> PyTree:
    return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)


def _from_gaussian(
    member: GaussianPosterior, count: int, reach: float | None, rng: np.random.Generator
) -> _NetworkStep:
    def drawn(network: LinearizedNetwork, size: Floats | None) -> _Network:
        weights = _repeated(network.weights, count)
        if size is None:
            return _Network(network.layout, weights)
        half = size * rng.standard_normal((count // 2, network.layout.size)) @ network.root
        return _Network(network.layout, weights, np.stack([half, -half], axis=1).reshape(count, -1))

    scaling, varying = _repeated(member.scaling, count), member.noise_field
    if reach is None:
        return _NetworkStep(scaling, drawn(member.network, None), None)
    shape = count // 2, member.network.layout.outputs, 1
    level = member.calibration * random_factors(member.level_df, shape, rng)
    network, factor = drawn(member.network, reach * level.mean(axis=1)), np.repeat(level, 2, axis=0)
    if varying is None:
        return _NetworkStep(scaling, network, factor * member.noise_precision[:, None] ** -0.5)
    bounds = _repeated((varying.low, varying.high), count)
    return _NetworkStep(scaling, network, factor, drawn(varying.network, 1.0), bounds)


def _from_draws(posterior: SampledPosterior, paths: int, rng: np.random.Generator) -> Batch:
    count = 2 * max(paths // 2, 1)
    # Each draw serves a pair of paths, whose noise is opposite.
    chosen = np.repeat(np.resize(rng.permutation(posterior.size), count // 2), 2)
    sites = {name: value[chosen] for name, value in posterior.pooled.items()}
    shares = np.full(count, 1 / count), np.zeros(count, int)
    if isinstance(posterior, ProgramDraws):
        states = jax.tree.map(lambda values: values[chosen], posterior.states)
        others = _repeated((posterior.data.y[0], posterior.scaling), count)
        return Batch(_ProgramStep(posterior.bound, states, *others), *shares, NORMAL, None)
    assert isinstance(posterior, NetworkDraws)
    layout, noise = posterior.layout, posterior.noise
    factor, log_scale = sites["noise_precision"][..., None] ** -0.5, None
    if isinstance(noise, Heteroscedastic):
        own = noise.layout(layout.inputs, layout.outputs)
        factor, log_scale = np.ones_like(factor), _Network(own, own.from_sites(sites, "noise_"))
    network = _Network(layout, layout.from_sites(sites))
    step = _NetworkStep(_repeated(posterior.scaling, count), network, factor, log_scale)
    return Batch(step, *shares, noise.family, sites["noise_df"][..., None] if "noise_df" in sites else None)
