"""Minimisers. They know no model."""
