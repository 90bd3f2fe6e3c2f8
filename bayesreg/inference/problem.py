"""A model bound to scaled data: what every backend starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.curvature.binding import bind
from bayesreg.curvature.rows import Rows
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.likelihood import Likelihood
from bayesreg.inference.noise_levels import NoiseEstimator, NoiseLevel, NoiseNetworkEstimator
from bayesreg.model.layout import Layout
from bayesreg.model.model import Model
from bayesreg.model.networks import Function, Standardizing
from bayesreg.model.noise import ConstantNoise, Heteroscedastic
from bayesreg.model.priors import Prior


@dataclass(frozen=True, eq=False)
class Problem:
    """`pinned` marks the weights of a pruned network that stay at zero; only `Regularized` meets one.

    With `columns`, the curvature is held in row space, in at most so many; see `forms`.
    """

    model: Model
    data: Dataset
    scaling: Scaling
    pinned: Array | None = None
    columns: int | None = None

    @cached_property
    def X(self) -> Array:
        return self.scaling.inputs(self.data.X)

    @cached_property
    def y(self) -> Array:
        """Scaled targets as (outputs, rows)."""
        return self.scaling.targets(self.data.y).T.copy()

    @cached_property
    def y_variance(self) -> Array:
        """Of each scaled output. For a constant it is its square, or one for zero."""
        mean = np.average(self.y, axis=1, weights=self.data.row_weights)
        variance = np.average((self.y - mean[:, None]) ** 2, axis=1, weights=self.data.row_weights)
        return np.where(variance > 1e-30 * mean**2, variance, np.where(mean != 0, mean**2, 1.0))

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model.network, self.X.shape[1], len(self.y))

    @property
    def is_linear(self) -> bool:
        """Whether the predictions are linear in the weights."""
        return self.layout.is_linear

    @property
    def is_sketched(self) -> bool:
        return self.columns is not None and self.columns < self.y.size

    @cached_property
    def rows(self) -> Rows:
        return bind(self.layout, self.X)

    @cached_property
    def count(self) -> float:
        """N: the number of scalar targets, with rows counted by their weights."""
        return float(self.data.row_weights.sum()) * len(self.y)

    @cached_property
    def program(self) -> Model:
        """The model, with what its noise takes for granted about sizes made to suit these data."""
        noise = self.model.noise
        if (
            isinstance(noise, Heteroscedastic)
            and isinstance(self.model.network, Function)
            and self.model.prior.is_flat
        ):
            standard = Scaling.standard(self.data)
            gain = np.divide(
                standard.x_gain, self.scaling.x_gain, out=standard.x_gain * 0, where=self.scaling.x_gain > 0
            )
            numbers = self.scaling.inputs(standard.x_mean[None])[0], gain, np.sqrt(self.y_variance)
            network = Standardizing(noise.network, *(tuple(part.tolist()) for part in numbers))
            return replace(self.model, noise=replace(noise, network=network))
        if isinstance(noise, ConstantNoise) and noise.is_vague:
            return replace(self.model, noise=noise.for_deviations(np.sqrt(self.y_variance)))
        return self.model

    @cached_property
    def noise(self) -> NoiseEstimator:
        noise, row_weights = self.program.additive_noise, self.data.row_weights
        if isinstance(noise, Heteroscedastic):
            return NoiseNetworkEstimator(noise, self.X, row_weights, self.scaling.y_scale)
        can_interpolate = self.layout.size >= self.count and self.model.noise.is_vague
        return NoiseEstimator(noise, row_weights, self.scaling.y_scale, can_interpolate)

    @property
    def log_jacobian(self) -> float:
        """What turns a log density of all the scaled targets into one in the user's units."""
        return -float(self.data.row_weights.sum() * np.log(self.scaling.y_scale).sum())

    def likelihood(self, level: NoiseLevel) -> Likelihood:
        family, linear = self.model.additive_noise.family, self.is_linear
        return Likelihood(
            self.rows, self.y, self.data.row_weights, family, level.scale, level.df, linear, self.columns
        )

    @property
    def group_names(self) -> tuple[str, ...]:
        names = self.scaling.names(self.data.input_names)
        return self.model.prior.partition(self.layout).names(names)

    def by_group(self, values: Array) -> dict[str, float]:
        return dict(zip(self.group_names, map(float, values), strict=True))

    def precision_per_strength(self, noise_precision: Array) -> float:
        """alpha / xi, at the geometric mean of the outputs' betas."""
        return float(np.exp(np.log(noise_precision).mean())) * self.count * self.model.prior.power / 2

    def with_prior(self, prior: Prior) -> "Problem":
        return self._sharing_rows(replace(self, model=replace(self.model, prior=prior)))

    def with_pins(self, pinned: Array) -> "Problem":
        return self._sharing_rows(replace(self, pinned=pinned))

    def without_rows(self, rows: Array) -> "Problem":
        """With these rows' weights set to zero, which leaves shapes and compiled code as they are."""
        row_weights = self.data.row_weights.copy()
        row_weights[rows] = 0
        return self.with_row_weights(row_weights)

    def with_row_weights(self, row_weights: Array) -> "Problem":
        return self._sharing_rows(replace(self, data=replace(self.data, row_weights=row_weights)))

    def _sharing_rows(self, other: "Problem") -> "Problem":
        vars(other).update(X=self.X, y=self.y, layout=self.layout, rows=self.rows)
        return other


def with_outputs(model: Model, data: Dataset) -> Model:
    """The model, told the shape of y so that it can simulate one."""
    outputs = data.y.shape[1]
    if model.outputs not in (None, outputs):
        raise ValueError(f"the model has outputs={model.outputs}, but y has {outputs} columns")
    return model if data.targets.is_vector else replace(model, outputs=outputs)
