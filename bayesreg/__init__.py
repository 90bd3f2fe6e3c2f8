"""Bayesian neural regression: one NumPyro model, fitted by evidence, MAP or Hamiltonian Monte Carlo."""

from importlib import import_module
from types import ModuleType

# ArviZ registers NumPyro as a lazy module, which importing a submodule first would leave half made.
from numpyro import distributions as _distributions  # noqa: F401

from bayesreg import assess, datasets, location, plots, pruning, selection, timeseries
from bayesreg.assess import compare
from bayesreg.inference.committee.method import Committee
from bayesreg.inference.early_stopping import EarlyStopping
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.fitting import fit
from bayesreg.inference.map import MAP
from bayesreg.inference.regularized import Regularized
from bayesreg.inference.sampling.methods import HMC, NUTS
from bayesreg.model import noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP, Function, Linear
from bayesreg.optimize import optimizers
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
    "EarlyStopping",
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
    "location",
    "noise",
    "optimizers",
    "plots",
    "priors",
    "pruning",
    "selection",
    "smoothers",
    "timeseries",
]


def __getattr__(name: str) -> ModuleType:
    if name != "smoothers":
        raise AttributeError(f"module 'bayesreg' has no attribute {name!r}")
    return import_module("bayesreg.smoothers")  # on first use, since scikit-learn is slow to load
