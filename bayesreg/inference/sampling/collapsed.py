"""A model with its output layer integrated out.

Under normal noise the last layer is a linear regression on the hidden features. The sampler moves only
what is left, with far larger steps, and the last layer is drawn afterwards from its exact conditional.
Laplace and Student-t noise are normal given a multiplier for each row, which is drawn between transitions.
"""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesreg.data.tables import Array
from bayesreg.inference.sampling.marginal import Regression, log_marginal
from bayesreg.inference.sampling.targets import Draw, Given, Target
from bayesreg.model.families import LOG_2PI, NORMAL, STUDENT
from bayesreg.model.layout import Layout
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP
from bayesreg.model.noise import EXCESS_DF_PRIOR, MIN_DF
from bayesreg.program.bound import Inputs
from bayesreg.runtime.typing import Numeric, PyTree

# The integral costs the square of this. These units (with the intercept, 32 features) take up nearly all
# of the stiffness, so the output weights of any others are cheaper to sample.
MOST_UNITS = 31
_DF_STEPS = (1.0, 0.5, 0.25, 0.1, 0.03)  # in the log of the excess; some suit few rows and some many
_MOST_GROUPS_BY_PRODUCT = 32  # the product's cost grows with the groups, and that of indexing does not


@dataclass(frozen=True)
class Collapsed:
    """The NumPyro program of `model` without its last layer. It takes y as (rows, outputs).

    The network runs in the precision of X.
    """

    model: Model
    layout: Layout

    @cached_property
    def integrated(self) -> Array:
        """The positions, in the flat weights, of those integrated out: (outputs, features)."""
        blocks = zip(self.layout.blocks, self.layout.unpack(np.arange(self.layout.size)), strict=True)
        parts = [
            at[:, :MOST_UNITS] if block.role == "output" else at.reshape(self.layout.outputs, -1)
            for block, at in blocks
            if block.role not in ("hidden", "bias")
        ]
        return np.hstack(parts)

    @cached_property
    def sampled(self) -> Array:
        """The positions of the others: the hidden layers, then any output weights."""
        return np.setdiff1d(np.arange(self.layout.size), self.integrated)

    def _features(self, weights: jax.Array, X: jax.Array) -> tuple[jax.Array, Numeric]:
        """What the integrated weights multiply, and what the sampled output weights add to the function."""
        network, ones = self.model.network, jnp.ones((1, len(X)), X.dtype)
        constant = [ones] * bool(self.layout.intercepts)
        if not isinstance(network, MLP):
            return jnp.concatenate([X.T, *constant]), 0.0
        count = 2 * len(network.hidden)
        hidden = zip(self.layout.slices[:count], self.layout.blocks, strict=False)
        blocks = [weights[at].reshape(block.shape) for at, block in hidden]
        units = network.activities(blocks, X, bias_as_column=True)[-1]
        features = jnp.concatenate([units[:MOST_UNITS], *[X.T] * network.bypass, *constant])
        outgoing = weights[self.layout.slices[count].start :].reshape(self.layout.outputs, -1)
        return features, outgoing @ units[MOST_UNITS:] if outgoing.size else 0.0

    def regressions(
        self,
        X: jax.Array,
        y: jax.Array,
        sample_weight: Numeric | None = None,
        multiplier: jax.Array | None = None,
    ) -> tuple[list[Regression], jax.Array]:
        """Sample what is left. Returns each output's regression, and the log of the noise's scale."""
        layout, prior = self.layout, self.model.prior
        groups = prior.partition(layout)
        precision = prior.hyperprior_for(layout).site("weight_precision", len(groups))
        weights = jnp.zeros(0)
        if len(self.sampled):
            each = _spread(precision, groups.index[self.sampled])
            weights = numpyro.sample("sampled_weights", prior.distribution(each).to_event(1))
        ridge = precision[groups.index[self.integrated[:, : -1 if layout.intercepts else None]]]
        if prior.is_sparse:
            # A Laplace weight is a normal one whose variance is exponential.
            mixing = numpyro.sample("mixing", dist.Exponential(1.0).expand(ridge.shape).to_event(2))
            ridge = ridge**2 / (2 * mixing)
        if layout.intercepts:
            ridge = jnp.column_stack([ridge, jnp.full(layout.outputs, prior.intercept_std**-2)])
        features, rest = self._features(weights.astype(X.dtype), X)
        scale = self.model.additive_noise.scale_sites(X, layout.outputs)
        if multiplier is None:
            multiplier = jnp.ones((layout.outputs, 1)) * (1.0 if sample_weight is None else sample_weight)
        parts = zip(scale**-2, multiplier, ridge, y.T - rest, strict=True)
        return [Regression(features, *part) for part in parts], jnp.log(scale)

    def __call__(
        self,
        X: jax.Array,
        y: jax.Array,
        sample_weight: Numeric | None = None,
        multiplier: jax.Array | None = None,
    ) -> None:
        regressions, log_scale = self.regressions(X, y, sample_weight, multiplier)
        counts = 1.0 if sample_weight is None else sample_weight
        constant = -jnp.mean(counts * (log_scale + LOG_2PI / 2)) * y.size
        numpyro.factor("y", constant + sum(map(log_marginal, regressions)))


def _spread(values: jax.Array, index: Array) -> jax.Array:
    """``values[index]``. For a few groups a product is quicker, as the derivative is then no scatter."""
    return values[index] if len(values) > _MOST_GROUPS_BY_PRODUCT else values @ np.eye(len(values))[:, index]


@dataclass(frozen=True)
class CollapsedTarget(Target):
    """Its memory is the last draw's residuals in units of the noise's scale, and the degrees of freedom."""

    program: Collapsed

    def condition(
        self, inputs: Inputs, power: Numeric | None, memory: dict[str, jax.Array], key: jax.Array
    ) -> Given:
        given, noise = super().condition(inputs, power, memory, key), self.program.model.additive_noise
        if noise.family is NORMAL:
            return given
        counts = 1.0 if given["sample_weight"] is None else given["sample_weight"]
        df_key, row_key = jax.random.split(key)
        df = memory.get("df")
        if noise.learns_df and "noise_excess_df" not in inputs.known:
            df = jax.vmap(_moved_df, (0, 0, 0, None))(
                jax.random.split(df_key, len(memory["df"])), memory["df"], memory["residual"], counts
            )
        return given | {
            "multiplier": noise.family.multiplier(row_key, memory["residual"], counts, df),
            "df": df,
        }

    def potential(self, inputs: Inputs, given: Given, position: jax.Array) -> jax.Array:
        return super().potential(inputs, _without_df(given), position)

    def draw(self, inputs: Inputs, given: Given, position: jax.Array, key: jax.Array) -> Draw:
        program, noise, df = self.program, self.program.model.additive_noise, given.get("df")
        trace, (regressions, log_scale) = self._traced(
            program.regressions, inputs, position, **_without_df(given)
        )
        sites = self._recorded(trace, inputs)
        sites.pop("mixing", None)
        last, residuals = [], []
        for regression, z in zip(regressions, jax.random.normal(key, program.integrated.shape), strict=True):
            root, mean = regression.conditional()
            last.append(mean + z @ root)
            residuals.append(regression.residual(last[-1]))
        order = np.argsort(np.append(program.sampled, program.integrated))
        sites |= program.layout.sites(
            jnp.concatenate([sites.pop("sampled_weights", jnp.zeros(0)), *last])[order]
        )
        residual = jnp.stack(residuals) * jnp.exp(-log_scale)
        log_density = noise.family.distribution(0.0, 1.0, df).log_prob(residual) - log_scale
        memory = {} if noise.family is NORMAL else {"residual": residual}
        if df is not None:
            memory["df"], sites["noise_df"] = df, df[:, 0]
            sites |= {"noise_excess_df": df[:, 0] - MIN_DF} if noise.learns_df else {}
        return Draw(
            sites, jnp.sum(log_density * (1.0 if inputs.row_weights is None else inputs.row_weights)), memory
        )


def _without_df(given: Given) -> Given:
    """Given the multipliers, nothing else depends on the degrees of freedom."""
    return {name: value for name, value in given.items() if name != "df"}


def _moved_df(key: jax.Array, df: jax.Array, residual: jax.Array, counts: Numeric) -> jax.Array:
    """Metropolis steps with the multipliers integrated out; given those, the df could hardly move."""

    def step(state: PyTree, move: tuple[jax.Array, jax.Array]) -> tuple[PyTree, None]:
        excess = state[0] * jnp.exp(move[0])
        log_density = jnp.sum(counts * STUDENT.distribution(0.0, 1.0, MIN_DF + excess).log_prob(residual))
        log_density += EXCESS_DF_PRIOR.distribution().log_prob(excess) + jnp.log(excess)
        accepted = log_density - state[1] > -move[1]
        return (jnp.where(accepted, excess, state[0]), jnp.where(accepted, log_density, state[1])), None

    sizes = np.array([0.0, *_DF_STEPS])  # the first step only finds the density at the start
    move_key, accept_key = jax.random.split(key)
    moves = sizes * jax.random.normal(move_key, sizes.shape), jax.random.exponential(accept_key, sizes.shape)
    return MIN_DF + jax.lax.scan(step, (df[0] - MIN_DF, -jnp.inf), moves)[0][0][None]
