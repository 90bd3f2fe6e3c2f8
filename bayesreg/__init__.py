"""Bayesian neural regression: one NumPyro model, fitted by evidence, MAP or Hamiltonian Monte Carlo."""

# ArviZ registers NumPyro as a lazy module, which importing a submodule first would leave half made.
from numpyro import distributions as _distributions  # noqa: F401

from bayesreg import assess, datasets, plots
from bayesreg.assess import compare
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.fitting import fit
from bayesreg.inference.map import MAP
from bayesreg.inference.regularized import Regularized
from bayesreg.inference.sampling.methods import HMC, NUTS
from bayesreg.model import noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function, Linear
from bayesreg.posterior.diagnostics import ConvergenceWarning
from bayesreg.posterior.fit import Fit
from bayesreg.posterior.prediction import Prediction

__all__ = [
    "HMC",
    "MAP",
    "MLP",
    "NUTS",
    "Committee",
    "ConvergenceWarning",
    "Evidence",
    "Fit",
    "Function",
    "Linear",
    "Model",
    "Prediction",
    "Regularized",
    "assess",
    "compare",
    "datasets",
    "fit",
    "noise",
    "plots",
    "priors",
]
