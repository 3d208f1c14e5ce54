"""Fitting the filter's own model, and the arithmetic that the study kit shares with it."""
