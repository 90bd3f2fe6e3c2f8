"""Smaller networks. Each method gives a `Path` of them, whose fits have no dead units or inputs."""

from bayesreg.pruning.paths import laplace, obd, obs

__all__ = ["laplace", "obd", "obs"]
