"""`Fit`, and the tables and text that it gives."""
