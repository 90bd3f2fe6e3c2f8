"""Results: posteriors, predictions, diagnostics and the export to ArviZ."""
