"""Turning held-out scores into log odds that mean what they say."""

import numpy as np


def platt(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """The slope and intercept of Platt's (1999) sigmoid."""
    weights = np.ones(len(scores)) if weights is None else weights
    # Platt's soft targets keep the slope finite when the classes do not overlap.
    ones = positive.sum()
    targets = np.where(positive, (ones + 1) / (ones + 2), 1 / (len(scores) - ones + 2))
    scale = float(np.abs(scores).mean()) or 1.0
    design = np.column_stack([scores / scale, np.ones(len(scores))])

    def loss(line: np.ndarray) -> float:
        return float(weights @ (np.logaddexp(0, design @ line) - targets * (design @ line)))

    line = np.zeros(2)
    for _ in range(100):
        fitted = np.exp(-np.logaddexp(0, -design @ line))
        curvature = (design.T * weights * fitted * (1 - fitted)) @ design + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (weights * (fitted - targets)))
        while loss(line - step) > loss(line) and np.abs(step).max() > 1e-9:
            step /= 2
        line -= step
        if np.abs(step).max() < 1e-7:
            break
    return float(line[0] / scale), float(line[1])
