"""Backends for those who come from MATLAB's trainbr or R's brnn."""

from bayesreg.presets.methods import BRNN, TrainBR, report

__all__ = ["BRNN", "TrainBR", "report"]
