"""Bayesian neural regression: one NumPyro model, fitted by evidence, MAP or Hamiltonian Monte Carlo.

Each name is imported when it is first used, so that the command line and small programs start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
