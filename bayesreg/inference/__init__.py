"""The backends, and `fit`."""
