"""The export that predicts with NumPy alone."""
