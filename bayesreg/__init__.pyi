from . import assess, datasets, location, plots, presets, pruning, selection, smoothers, timeseries
from .assess import compare
from .data.tables import DataWarning
from .estimator import BayesianRegressor
from .inference.committee.method import Committee
from .inference.early_stopping import EarlyStopping
from .inference.evidence import Evidence
from .inference.fitting import fit
from .inference.map import MAP
from .inference.regularized import Regularized
from .inference.sampling.methods import HMC, NUTS
from .io.reading.files import read
from .io.saved.storage import load
from .model import noise, priors
from .model.gaussian_process import GaussianProcess
from .model.model import Model
from .model.networks import MLP, Function, Linear
from .model.program import Program, latent_function
from .optimize import optimizers
from .posterior.diagnostics import ConvergenceWarning
from .posterior.prediction import Prediction
from .results.fit import Fit

__all__ = [
    "HMC",
    "MAP",
    "MLP",
    "NUTS",
    "BayesianRegressor",
    "Committee",
    "ConvergenceWarning",
    "DataWarning",
    "EarlyStopping",
    "Evidence",
    "Fit",
    "Function",
    "GaussianProcess",
    "Linear",
    "Model",
    "Prediction",
    "Program",
    "Regularized",
    "assess",
    "compare",
    "datasets",
    "fit",
    "latent_function",
    "load",
    "location",
    "noise",
    "optimizers",
    "plots",
    "presets",
    "priors",
    "pruning",
    "read",
    "selection",
    "smoothers",
    "timeseries",
]
