"""Jacobians and Gauss-Newton matrices, accumulated over blocks of rows, and their factors."""
