"""Measuring classifiers: folds, figures, significance and replay."""
