"""The parts of a model, and the NumPyro program that they make."""
