"""Results: posteriors, predictions, diagnostics and the export to ArviZ."""

import bayesreg.model  # noqa: F401 (it loads NumPyro, which must come before any of its submodules)
