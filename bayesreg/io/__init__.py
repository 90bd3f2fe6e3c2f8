"""Files in and out: tables, saved fits, and the exports to ArviZ and NumPy."""
