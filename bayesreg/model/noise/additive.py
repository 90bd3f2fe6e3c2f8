"""Noise that is added to the function. Each output has its own beta, one over the squared scale."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayesreg.data.options import check_instance, check_positive
from bayesreg.data.tables import Array
from bayesreg.model import families, priors
from bayesreg.model.hyperpriors import (
    Fixed,
    Gamma,
    Hyperprior,
    NonInformative,
    as_hyperprior,
    as_positive,
)
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP, FeatureNetwork
from bayesreg.model.noise.base import Noise

# Learnt degrees of freedom stay above this, so that the noise has a deviation of a useful size.
MIN_DF = 2.5
EXCESS_DF_PRIOR = Gamma(2.0, 0.1)
VAGUE_PRECISION = NonInformative(1e-20, 1e20)
_UNIT_STEP = 1e4


class AdditiveNoise(Noise):
    """What the closed forms need: a family of densities, and sites for its parameters."""

    @property
    @abstractmethod
    def family(self) -> families.Family: ...

    @property
    def fixed_df(self) -> float | None:
        return None

    @property
    def learns_df(self) -> bool:
        return self.family is families.STUDENT and self.fixed_df is None

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        outputs = f.size // len(f)
        scale, df = self.scale_sites(X, outputs), self.df_sites(outputs)
        return self.family.distribution(f, scale[0] if f.ndim == 1 else scale.T, df)

    def support(self, inputs: int, shape: tuple[int, ...]) -> tuple[float, float]:
        return -np.inf, np.inf

    @abstractmethod
    def scale_sites(self, X: jax.Array, outputs: int) -> jax.Array:
        """Sample the scale, as (outputs, rows) or (outputs, 1)."""

    def df_sites(self, outputs: int) -> jax.Array | None:
        if self.learns_df:
            return numpyro.deterministic(
                "noise_df", MIN_DF + EXCESS_DF_PRIOR.site("noise_excess_df", outputs)
            )
        if self.fixed_df is not None:
            return numpyro.deterministic("noise_df", jnp.full(outputs, float(self.fixed_df)))
        return None


@dataclass(frozen=True)
class ConstantNoise(AdditiveNoise):
    """Noise whose level is the same for every row.

    Parameters
    ----------
    std : float or sequence of float, optional
        The noise's standard deviation in y's units, if it is known; one number, or one for each output.
    hyperprior : optional
        The prior on beta, for standardised y. The default is 1/beta, for noise from about
        1e-10 to 1e10 times the standard deviation of y.
    """

    std: Any = None
    hyperprior: Any = None

    def __post_init__(self) -> None:
        if self.std is not None and self.hyperprior is not None:
            raise ValueError("give the noise either std (it is known) or hyperprior (it is not), not both")
        if self.std is not None:
            object.__setattr__(self, "std", as_positive("std", self.std))
        if self.hyperprior is not None:
            object.__setattr__(self, "hyperprior", as_hyperprior(self.hyperprior))

    @property
    def is_vague(self) -> bool:
        return self.std is None and self.hyperprior is None

    def for_deviations(self, y_std: Array) -> Self:
        """With the default bounds around a y of this size, in coarse steps that share compiled code."""
        unit = _UNIT_STEP ** np.round(np.log(y_std) / np.log(_UNIT_STEP))
        bounds = NonInformative(
            float(VAGUE_PRECISION.low / unit.max() ** 2), float(VAGUE_PRECISION.high / unit.min() ** 2)
        )
        return self if bounds == VAGUE_PRECISION else replace(self, hyperprior=bounds)

    def hyperprior_for(self, y_scale: Array) -> Hyperprior:
        """The prior on beta when y has been divided by `y_scale`."""
        if self.std is not None:
            Fixed(self.std).check_size(len(y_scale), "outputs, as the noise's std")
            return Fixed(tuple(self.family.variance(self.fixed_df) * (y_scale / self.std) ** 2))
        hyperprior = self.hyperprior or VAGUE_PRECISION
        hyperprior.check_size(len(y_scale), "outputs, as the noise's hyperprior")
        return hyperprior

    def scale_sites(self, X: jax.Array, outputs: int) -> jax.Array:
        return jax.lax.rsqrt(self.hyperprior_for(np.ones(outputs)).site("noise_precision", outputs))[:, None]


@dataclass(frozen=True)
class Gaussian(ConstantNoise):
    """Normal noise of variance 1/beta. See `ConstantNoise` for the options."""

    @property
    def family(self) -> families.Family:
        return families.NORMAL


@dataclass(frozen=True)
class Laplace(ConstantNoise):
    """Double-exponential noise of variance 2/beta, which fits the median. See `ConstantNoise`."""

    @property
    def family(self) -> families.Family:
        return families.DOUBLE_EXPONENTIAL


@dataclass(frozen=True)
class StudentT(ConstantNoise):
    """Heavy-tailed noise, which discounts outliers. See `ConstantNoise` for the other options.

    Parameters
    ----------
    df : float, optional
        Degrees of freedom, above 2. By default they are learnt, as 2.5 plus a Gamma(2, 0.1) variable.
    """

    df: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.df is not None:
            check_positive("df", self.df)
            if self.df <= 2:
                raise ValueError(
                    f"df must be above 2, or the noise has no standard deviation; it is {self.df}"
                )
        elif self.std is not None:
            raise ValueError("a known std needs a known df too: StudentT(std=..., df=...)")

    @property
    def family(self) -> families.Family:
        return families.STUDENT

    @property
    def fixed_df(self) -> float | None:
        return self.df


@dataclass(frozen=True)
class Heteroscedastic(AdditiveNoise):
    """Noise whose level depends on the inputs: its log scale is a second, small network.

    Parameters
    ----------
    base : Gaussian, Laplace or StudentT
        The shape of the noise.
    network : MLP or Linear
        The network for the log scale.
    prior : priors.Gaussian
        The prior on that network's weights.
    """

    base: ConstantNoise = field(default_factory=Gaussian)
    network: FeatureNetwork = field(default_factory=lambda: MLP((5,)))
    prior: priors.Gaussian = field(default_factory=lambda: priors.Gaussian(intercept_std=5.0))

    def __post_init__(self) -> None:
        check_instance("base", self.base, ConstantNoise, "noise.Gaussian(), Laplace() or StudentT()")
        check_instance("network", self.network, FeatureNetwork, "an MLP or Linear")
        check_instance("prior", self.prior, priors.Gaussian, "priors.Gaussian(...)")
        if self.base.std is not None or self.base.hyperprior is not None:
            raise ValueError("base gives only the noise's shape; it cannot have a std or a hyperprior")
        if not self.network.intercept:
            raise ValueError("the noise's network needs its intercept, which sets the overall level")

    @property
    def family(self) -> families.Family:
        return self.base.family

    @property
    def fixed_df(self) -> float | None:
        return self.base.fixed_df

    def layout(self, inputs: int, outputs: int) -> Layout:
        return Layout(self.network, inputs, outputs)

    def scale_sites(self, X: jax.Array, outputs: int) -> jax.Array:
        layout = self.layout(X.shape[1], outputs)
        log_scale = layout(self.prior.sites(layout, "noise_"), X)
        numpyro.deterministic("noise_precision", jnp.exp(-2 * log_scale.mean(axis=1)))
        return jnp.exp(log_scale)
