"""Checking and scaling the data that users pass in."""
