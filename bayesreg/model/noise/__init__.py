"""Likelihoods: how y is distributed, given the function."""

from bayesreg.model.noise.additive import (
    EXCESS_DF_PRIOR,
    MIN_DF,
    VAGUE_PRECISION,
    AdditiveNoise,
    ConstantNoise,
    Gaussian,
    Heteroscedastic,
    Laplace,
    StudentT,
)
from bayesreg.model.noise.base import Noise
from bayesreg.model.noise.censored import Censored
from bayesreg.model.noise.linked import Beta, Dispersed, Gamma, LogNormal, NegativeBinomial, Poisson
from bayesreg.model.noise.zero_inflated import ZeroInflated

__all__ = [
    "EXCESS_DF_PRIOR",
    "MIN_DF",
    "VAGUE_PRECISION",
    "AdditiveNoise",
    "Beta",
    "Censored",
    "ConstantNoise",
    "Dispersed",
    "Gamma",
    "Gaussian",
    "Heteroscedastic",
    "Laplace",
    "LogNormal",
    "NegativeBinomial",
    "Noise",
    "Poisson",
    "StudentT",
    "ZeroInflated",
]
