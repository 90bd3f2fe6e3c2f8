"""The model: a network, a prior and a noise model, which together are a NumPyro program."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpy.typing import ArrayLike

from bayesreg.data.options import check_count, check_instance
from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike
from bayesreg.model import noise as noises
from bayesreg.model import priors
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP, Function, Network
from bayesreg.model.simulation import NarrowedDefaults, default_sites
from bayesreg.runtime.typing import Numeric


@dataclass(frozen=True)
class Model:
    """A regression model. Calling it runs an ordinary NumPyro model on the data as given.

    The function is at the deterministic site "f" and the observations at "y". The other sites are
    "weights", "intercept", "weight_precision", "noise_precision" and those of the noise model.
    With ``y=None`` an `MLP` or `Linear` model simulates standardised data.

    Parameters
    ----------
    network : MLP, Linear or Function
    prior : one of `bayesreg.priors`, optional
        By default it is flat for a `Function`, and Gaussian for the others.
    noise : one of `bayesreg.noise`
        The likelihood: Gaussian by default.
    outputs : int, optional
        The number of columns of a two-dimensional y. Needed only to simulate one with ``y=None``.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model(br.MLP(hidden=(20,)), br.priors.Gaussian(groups="input"), br.noise.StudentT())
    """

    network: Network = field(default_factory=MLP)
    prior: priors.Prior = None  # type: ignore[assignment]
    noise: noises.Noise = field(default_factory=noises.Gaussian)
    outputs: int | None = None

    def __post_init__(self) -> None:
        check_instance("network", self.network, Network, "MLP(...), Linear(...) or Function(...)")
        if self.prior is None:
            default = priors.Flat if isinstance(self.network, Function) else priors.Gaussian
            object.__setattr__(self, "prior", default())
        check_instance(
            "prior",
            self.prior,
            priors.Prior,
            "a prior such as priors.Gaussian(); a likelihood goes in noise=",
        )
        check_instance("noise", self.noise, noises.Noise, "a noise model such as noise.Gaussian()")
        if self.prior.is_flat and isinstance(self.network, MLP):
            raise ValueError("an MLP has no posterior under a flat prior; use priors.Gaussian()")
        if self.outputs is not None:
            check_count("outputs", self.outputs)

    def __call__(self, X: TableLike, y: TableLike = None, sample_weight: TableLike = None) -> None:
        X = _floats(X)
        X = X.reshape(len(X), -1)
        y = None if y is None else _floats(y)
        shape = self._shape_of_y(X) if y is None else y.shape
        layout = Layout(self.network, X.shape[1], shape[1] if len(shape) > 1 else 1)
        simulates = y is None and self.network.standardizes
        with NarrowedDefaults(layout, default_sites(layout, self.prior, self.noise) if simulates else (), X):
            output = layout(self.prior.sites(layout), X).T.reshape(shape)
            f = numpyro.deterministic("f", self.noise.function(output))
            observation = self.noise.distribution(f, X)
        with count_rows(sample_weight, f.ndim - observation.event_dim):
            numpyro.sample("y", observation, obs=y)

    @property
    def additive_noise(self) -> noises.AdditiveNoise:
        """For the closed forms, which meet no other kind."""
        assert isinstance(self.noise, noises.AdditiveNoise)
        return self.noise

    def for_scaled(self, y_scale: Array) -> "Model":
        """The same model of y divided by `y_scale`."""
        if not isinstance(self.noise, noises.ConstantNoise) or self.noise.std is None:
            return self
        return replace(self, noise=replace(self.noise, std=self.noise.std / y_scale))

    def _shape_of_y(self, X: TableLike) -> tuple[int, ...]:
        if self.outputs is not None:
            return len(X), self.outputs
        return self.network.result_shape(*X.shape) if isinstance(self.network, Function) else (len(X),)

    def describe(self) -> str:
        """The parts in a few words."""
        network, noise = self.network, self.noise
        text = type(network).__name__
        if isinstance(network, MLP):
            text += (
                f" {'-'.join(map(str, network.hidden))} {network.activation}" + " + bypass" * network.bypass
            )
        shape = type(noise).__name__
        if isinstance(noise, noises.Heteroscedastic):
            shape = f"input-dependent {type(noise.base).__name__}"
        elif isinstance(noise, noises.ZeroInflated | noises.Censored):
            shape += f" {type(noise.base).__name__}"
        grouping = "in one group" if self.prior.groups == "all" else f"by {self.prior.groups}"
        prior = "flat prior" if self.prior.is_flat else f"{type(self.prior).__name__} prior {grouping}"
        return f"{text}, {prior}, {shape} noise"


def count_rows(sample_weight: Numeric | None, y_ndim: int) -> numpyro.primitives.Messenger:
    """A handler under which each row's likelihood counts as often as its weight."""
    if sample_weight is None:
        return numpyro.primitives.Messenger()
    # NumPyro refuses a scale of zero.
    weights = jnp.maximum(_floats(sample_weight), jnp.finfo(jnp.result_type(float)).tiny)
    return numpyro.handlers.scale(scale=weights.reshape((-1,) + (1,) * (y_ndim - 1)))


def _floats(values: ArrayLike) -> jax.Array:
    return jnp.asarray(values if isinstance(values, jnp.ndarray) else np.asarray(values), float)
