"""Minimisers. They know no model."""

from bayesreg.optimize import optimizers

__all__ = ["optimizers"]
