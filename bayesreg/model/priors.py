"""Priors on the weights, and the hyperpriors that they take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesreg.data.options import check_choice, check_positive
from bayesreg.data.tables import Array
from bayesreg.model.groups import GROUPINGS, Groups, group_weights
from bayesreg.model.hyperpriors import Gamma, Hyperprior, NonInformative, Zero, as_hyperprior
from bayesreg.model.layout import Layout

__all__ = ["Flat", "Gamma", "Gaussian", "Horseshoe", "Laplace", "NonInformative", "Prior", "StudentT"]


@dataclass(frozen=True)
class Prior(ABC):
    """A prior on the weights, whose width is set by a precision, alpha, for each group of them.

    Subclass it and write `distribution`; every backend then fits it. For sites of your own, such as a scale
    for each weight, write `weight_sites` too.

    Parameters
    ----------
    groups : {"layer", "all", "input"}
        Which weights share an alpha. "layer": each weight matrix, and each hidden layer's biases.
        "input": the same, but the weights leaving each input are a group (automatic relevance determination).
    hyperprior : optional
        The prior on each alpha: `NonInformative`, `Gamma`, a positive NumPyro distribution, or a number
        that fixes it. The default is a weakly informative Gamma that suits each group.
    intercept_std : float
        The deviation of the wide normal prior on the outputs' intercepts, which are in no group.
    firmness : float
        How firmly the default hyperprior holds the hidden layers' scales. At 0.25 units can grow steeper,
        which often predicts better and always samples more slowly.
    """

    groups: str = "layer"
    hyperprior: Any = None
    intercept_std: float = 1e3
    firmness: float = 1.0
    power: ClassVar[int] = 2  # the width is alpha**(-1 / power)
    has_pole: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice("groups", self.groups, GROUPINGS)
        check_positive("intercept_std", self.intercept_std)
        check_positive("firmness", self.firmness, allow_zero=True)
        if self.hyperprior is not None:
            object.__setattr__(self, "hyperprior", as_hyperprior(self.hyperprior))

    @abstractmethod
    def distribution(self, precision: jax.Array) -> dist.Distribution:
        """Of the weights, given each one's alpha."""

    def weight_sites(self, name: str, precision: jax.Array) -> jax.Array:
        """Sample the weights, given each one's alpha, and return them. They must be at the site `name`."""
        return numpyro.sample(name, self.distribution(precision).to_event(1))

    def precision_for(self, std: Array) -> Array:
        """The alpha under which a weight has about this deviation."""
        return std**-2.0

    def std_for(self, precision: Array) -> Array:
        return (self.precision_for(np.ones(())) / precision) ** (1 / self.power)

    @property
    def is_sparse(self) -> bool:
        return self.power == 1

    @property
    def is_flat(self) -> bool:
        return False

    def smooth(self) -> "Prior":
        """The Gaussian prior with the same groups and the default hyperprior, for finding a start."""
        return Gaussian(self.groups, None, self.intercept_std, self.firmness)

    def for_sampling(self) -> "Prior":
        """The same prior, with the sites that samplers move best on."""
        return self

    def partition(self, layout: Layout) -> Groups:
        return group_weights(layout, self.groups, self.firmness)

    def hyperprior_for(self, layout: Layout) -> Hyperprior:
        groups = self.partition(layout)
        if self.hyperprior is None:
            shape = groups.shape * 2 / self.power  # the same conviction about the deviation
            return Gamma(tuple(shape), tuple(shape / self.precision_for(groups.typical_std)))
        self.hyperprior.check_size(len(groups), "weight groups")
        return self.hyperprior

    def intercept_distribution(self, count: int) -> dist.Distribution:
        return dist.Normal(0.0, self.intercept_std).expand((count,))

    def sites(self, layout: Layout, prefix: str = "") -> jax.Array:
        """Sample the precisions and weights, and return the flat weight vector."""
        groups = self.partition(layout)
        precision = self.hyperprior_for(layout).site(f"{prefix}weight_precision", len(groups))
        # A fresh index: JAX remembers an array's type from a fit, which ran in double precision.
        weights = self.weight_sites(f"{prefix}weights", precision[groups.index.astype(np.int32)])
        if not layout.intercepts:
            return weights
        wide = self.intercept_distribution(layout.intercepts).to_event(1)
        return jnp.concatenate([weights, numpyro.sample(f"{prefix}intercept", wide)])


@dataclass(frozen=True)
class Gaussian(Prior):
    """Normal weights of variance 1/alpha: weight decay. See `Prior` for the options."""

    def distribution(self, precision: jax.Array) -> dist.Distribution:
        return dist.Normal(0.0, jax.lax.rsqrt(precision))


@dataclass(frozen=True)
class StudentT(Prior):
    """Heavy-tailed weights of scale 1/sqrt(alpha), which lets a few be large. See `Prior` for other options.

    Parameters
    ----------
    df : float
        Degrees of freedom. The fewer, the heavier the tails.
    """

    df: float = field(default=3.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("df", self.df)

    def distribution(self, precision: jax.Array) -> dist.Distribution:
        return dist.StudentT(float(self.df), 0.0, jax.lax.rsqrt(precision))


@dataclass(frozen=True)
class Horseshoe(Prior):
    """Normal weights, each with a half-Cauchy scale of its own times 1/sqrt(alpha). See `Prior` for options.

    It shrinks most weights hard and leaves a few alone. Its density has a pole at zero, so `MAP` refuses it.
    """

    centred: bool = field(default=True, kw_only=True, repr=False)
    has_pole: ClassVar[bool] = True

    def distribution(self, precision: jax.Array) -> dist.Distribution:
        return dist.Normal(0.0, jax.lax.rsqrt(precision))

    def weight_sites(self, name: str, precision: jax.Array) -> jax.Array:
        scale = numpyro.sample(f"{name}_scale", dist.HalfCauchy(jnp.ones_like(precision)).to_event(1))
        if self.centred:
            return super().weight_sites(name, precision / scale**2)
        unit = super().weight_sites(f"{name}_unit", jnp.ones_like(precision))
        return numpyro.deterministic(name, unit * (scale * jax.lax.rsqrt(precision)))

    def for_sampling(self) -> Prior:
        """A sampler cannot follow a weight into the funnel of its own scale, so it gets a product."""
        return replace(self, centred=False)


@dataclass(frozen=True)
class Flat(Prior):
    """No preference among the values of the parameters, as in least squares: the default for a `Function`.

    It suits a `Function` or `Linear` model with fewer parameters than rows. `groups` matters only to
    `Regularized`, whose `strength` is zero under this prior unless you give one.
    """

    def __post_init__(self) -> None:
        if self.hyperprior is not None:
            raise ValueError("a flat prior has no precision, so it takes no hyperprior")
        super().__post_init__()

    @property
    def is_flat(self) -> bool:
        return True

    def smooth(self) -> Prior:
        return self

    def distribution(self, precision: jax.Array) -> dist.Distribution:
        return _Everywhere(dist.constraints.real, precision.shape, ())

    def intercept_distribution(self, count: int) -> dist.Distribution:
        return self.distribution(jnp.zeros(count))

    def precision_for(self, std: Array) -> Array:
        return np.zeros(np.shape(std))

    def hyperprior_for(self, layout: Layout) -> Hyperprior:
        return Zero()


class _Everywhere(dist.ImproperUniform):
    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        raise NotImplementedError(
            "nothing can be drawn from a flat prior; give the Model priors.Gaussian(...)"
        )


@dataclass(frozen=True)
class Laplace(Prior):
    """Laplace weights of variance 2/alpha**2: the pruning prior. See `Prior` for the options."""

    power: ClassVar[int] = 1

    def distribution(self, precision: jax.Array) -> dist.Distribution:
        return dist.Laplace(0.0, 1 / precision)

    def precision_for(self, std: Array) -> Array:
        return np.sqrt(2) / std
