"""Posteriors, their predictions and their diagnostics."""

import bayesreg.model  # noqa: F401 (it loads NumPyro, which must come before any of its submodules)
