"""Devices, threads, seeds, time budgets and progress bars."""
