"""The optimising backends for any NumPyro program. The closed forms are quicker where they apply."""
