"""Fitting weights to features."""
