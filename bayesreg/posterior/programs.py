"""The posterior of a NumPyro program, held as draws: a sampler's, or an approximation's."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.curvature import device
from bayesreg.curvature.rows import padded_size
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.posterior.components import Components
from bayesreg.posterior.sampled import SampledPosterior
from bayesreg.program import checks, running, sites
from bayesreg.program.bound import BoundProgram, bind
from bayesreg.program.marginals import Marginal
from bayesreg.runtime.devices import computing_on, name_of

_BATCH_ROWS = 2**17  # draws x rows that an accelerator takes at once; a program may be wide in each
_MOMENT_DRAWS = (
    256  # of a latent that each row has; their own scatter adds 0.4% of its variance to the mean's
)


@dataclass(frozen=True, eq=False)
class ProgramDraws(SampledPosterior):
    """`latent` names the sites that were drawn, and `known` holds those that the fit set.

    With a `scaling`, the program is of the scaled data. An approximation has its `mode`, and may predict
    through a `tangent`; see `running.SiteValues`.
    """

    program: Callable[..., Any]
    latent: tuple[str, ...]
    data: Dataset
    scaling: Scaling | None = None
    known: dict[str, Array] = field(default_factory=dict)
    mode: dict[str, Array] | None = None
    tangent: tuple[dict[str, Array], dict[str, Array]] | None = None

    @cached_property
    def bound(self) -> BoundProgram:
        return bind(self.program, self.data, self.scaling.inputs(self.data.X).shape if self.scaling else None)

    @cached_property
    def states(self) -> running.SiteValues:
        """One for each draw. A latent site with a value for each training row says nothing of a new row."""
        left_out = {site.name for site in self.bound.latent if site.is_by_row} | set(
            *(self.tangent or ())[:1]
        )
        known = {
            name: np.broadcast_to(value, (self.size, *value.shape)) for name, value in self.known.items()
        }
        known |= {name: self.pooled[name] for name in self.latent if name not in left_out}
        return running.SiteValues(known, self.tangent)

    def taken(self, numbers: Array) -> Self:
        tangent = jax.tree.map(lambda values: values[numbers], self.tangent)
        return replace(super().taken(numbers), tangent=tangent)

    def components(self, X: Array) -> list[Components]:
        return [_ProgramComponents(self, X)]


def _like_y(outcome: running.Evaluation, values: Any) -> jax.Array:
    """As (outputs, rows)."""
    return jnp.broadcast_to(values, outcome.function.shape).reshape(len(outcome.function), -1).T.astype(float)


def _answer(
    bound: BoundProgram, what: str, state: running.SiteValues, key: jax.Array, X: jax.Array, y: jax.Array
) -> Any:
    if what == "log_density":
        return running.log_likelihood(bound, state, X, y, key)[None]
    if not bound.has_row_latents or what == "sample":
        return _at_one_draw(bound, what, state, key, X, y)

    def by_row(key: jax.Array) -> Any:
        """All rows get the same random numbers, so that equal rows get equal answers."""
        found = jax.vmap(lambda x, value: _at_one_draw(bound, what, state, key, x[None], value[None]))(X, y)
        return jax.tree.map(lambda values: values[..., 0].T, found)

    if what != "moments":
        return by_row(key)
    # A row's own latent is part of its noise.
    function, mean, variance = jax.vmap(by_row)(jax.random.split(key, _MOMENT_DRAWS))
    return function.mean(axis=0), mean.mean(axis=0), variance.mean(axis=0) + mean.var(axis=0)


def _at_one_draw(
    bound: BoundProgram, what: str, state: running.SiteValues, key: jax.Array, X: jax.Array, y: jax.Array
) -> Any:
    outcome = running.run(bound, state, X, y, key)
    distribution, shape = outcome.distribution, outcome.function.shape
    if what == "moments":
        try:
            variance = sites.moment(distribution, "variance")
        except NotImplementedError:
            variance = jnp.nan
        found: Any = outcome.function, outcome.mean(shape), variance
    elif what == "marginal":
        found = Marginal.of(distribution)
    elif what == "cdf":
        value = y.reshape(shape)
        found = jnp.where(distribution.support(value), distribution.cdf(value), value > outcome.mean(shape))
    else:
        found = outcome.simulated(jax.random.fold_in(key, 1))
    return jax.tree.map(partial(_like_y, outcome), found)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _query(bound: BoundProgram, what: str, batch: int | None, states: Any, seed: Any, X: Any, y: Any) -> Any:
    """Run the program for each draw and ask its distribution of y for something, row by row."""
    keys = jax.random.split(jax.random.key(seed), len(jax.tree.leaves(states)[0]))
    return jax.lax.map(
        lambda draw: _answer(bound, what, draw[0], draw[1], X, y), (states, keys), batch_size=batch
    )


class _ProgramComponents(Components):
    _centre: Any
    _unit: Any

    def __init__(self, posterior: ProgramDraws, X: Array) -> None:
        scaling, self._posterior, self._rows = posterior.scaling, posterior, len(X)
        self._device = name_of(device.current())  # later questions come from outside the fit's context
        self._centre, self._unit = (
            (scaling.y_mean[:, None], scaling.y_scale[:, None]) if scaling else (0.0, 1.0)
        )
        self._X = self._padded(scaling.inputs(X) if scaling else X)
        self._any_y = np.tile(posterior.data.y[0], (len(X), 1)).T
        self.weight, self.function_variance = np.full(posterior.size, 1 / posterior.size), None
        self.is_discrete, self.limits = posterior.bound.is_discrete, posterior.bound.limits
        with computing_on([self._device]):
            first = jax.tree.map(lambda values: values[0], posterior.states)
            checks.check_new_rows(posterior.bound, first, self._X, self._scaled(self._any_y))
        function, mean, self._variance = self._ask("moments")
        if np.isnan(mean).all() or np.isnan(self._variance).all():
            mean, self._variance = self._simulated_moments(function, mean)
        self._function, self.mean = (part * self._unit + self._centre for part in (function, mean))

    def _simulated_moments(self, function: Array, mean: Array) -> tuple[Array, Array]:
        """For a distribution that does not state them: the function plus the average offset of y from it."""
        drawn = self._ask("sample")
        if np.isnan(mean).all():
            mean = function + np.mean(drawn - function, axis=0)
        return mean, (drawn - mean) ** 2

    def _padded(self, by_row: Array) -> Array:
        return np.pad(by_row, ((0, padded_size(self._rows) - self._rows), (0, 0)), mode="edge")

    def _scaled(self, y: Array) -> Array:
        return self._padded(((y - self._centre) / self._unit).T)

    def _ask(self, what: str, y: Array | None = None, seed: int = 0) -> Any:
        posterior, y = self._posterior, self._scaled(self._any_y if y is None else y)
        with computing_on([self._device]):
            batch = max(_BATCH_ROWS // len(self._X), 1) if device.is_accelerator() else None
            found = jax.device_get(_query(posterior.bound, what, batch, posterior.states, seed, self._X, y))
        return jax.tree.map(lambda values: values[..., : self._rows], found)

    def _ask_at(self, what: str, y: Array, at: Any) -> Array:
        # Always run all the rows, so that nothing is compiled again for a subset of them.
        rows = np.arange(self._rows)[at]
        result, waiting = np.empty((len(self.weight), len(y), len(rows))), np.arange(len(rows))
        while len(waiting):
            now = waiting[np.unique(rows[waiting], return_index=True)[1]]
            whole = self._any_y.copy()
            whole[:, rows[now]] = y[:, now]
            result[..., now] = self._ask(what, whole)[..., rows[now]]
            waiting = np.setdiff1d(waiting, now)
        return result

    @cached_property
    def _marginal(self) -> Marginal | None:
        return self._ask("marginal")

    @cached_property
    def _simulated(self) -> Array:
        return self.simulate(np.random.default_rng(0))

    @property
    def function(self) -> Array:
        return self._function

    @property
    def noise_variance(self) -> Array:
        return np.where(np.isnan(self._variance), np.inf, self._variance) * self._unit**2

    def log_density(self, y: Array, at: Any = slice(None)) -> Array:
        """The outputs of a row may be tied together, so each gets an equal share."""
        return self._ask_at("log_density", y, at) / len(y) - np.log(self._unit)

    def cdf(self, y: Array, at: Any = slice(None)) -> Array:
        if self._marginal is not None:
            return jax.tree.map(lambda values: values[..., at], self._marginal).cdf(
                (y - self._centre) / self._unit
            )
        if "_simulated" not in vars(self):
            try:
                return self._ask_at("cdf", y, at)
            except (NotImplementedError, ImportError):  # NumPyro has no cdf for it, so count the draws
                pass
        return (self._simulated[..., at] <= y).astype(float)

    def simulate(self, rng: np.random.Generator) -> Array:
        if self._marginal is None or self.mean.shape[1] > 1 or self._posterior.bound.has_row_latents:
            drawn = self._ask("sample", seed=int(rng.integers(2**31)))
        else:
            drawn = self._marginal.simulate(rng)
        return drawn * self._unit + self._centre
