"""Fitting a `GaussianProcess`."""
