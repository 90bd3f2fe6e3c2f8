"""The parts of a model, and the NumPyro program that they make."""

# ArviZ registers NumPyro as a lazy module, which importing a submodule first would leave half made.
from numpyro import distributions as _distributions  # noqa: F401

from bayesreg.model import noise, priors

__all__ = ["noise", "priors"]
