"""Turning held-out scores into log odds that mean what they say."""

import numpy as np


def platt(scores: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of Platt's (1999) sigmoid, for scores on any scale."""
    # Soft targets keep the slope finite when the classes do not overlap.
    ones = positive.sum()
    targets = np.where(positive, (ones + 1) / (ones + 2), 1 / (len(scores) - ones + 2))
    scale = float(np.abs(scores).mean()) or 1.0
    slope, intercept = _line(scores / scale, targets, np.zeros(2), np.full(2, 1e-9))
    return slope / scale, intercept


def near(slope: float, scores: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """The same for scores whose usual `slope` is known; with few scores it stays near that.

    Where errors are rare, Platt's soft targets make every probability too timid.
    """
    return _line(scores, positive, np.array([slope, 0]), np.array([0.2, 1]))


def _line(
    scores: np.ndarray, targets: np.ndarray, prior: np.ndarray, firmness: np.ndarray
) -> tuple[float, float]:
    """Logistic regression on one variable, by Newton's method."""
    design = np.column_stack([scores, np.ones(len(scores))])

    def loss(line: np.ndarray) -> float:
        misfit = np.logaddexp(0, design @ line) - targets * (design @ line)
        return float(misfit.sum() + firmness @ (line - prior) ** 2 / 2)

    line = prior.astype(float)
    for _ in range(100):
        fitted = np.exp(-np.logaddexp(0, -design @ line))
        curvature = (design.T * fitted * (1 - fitted)) @ design + np.diag(firmness)
        slope = design.T @ (fitted - targets) + firmness * (line - prior)
        step = np.linalg.solve(curvature, slope)
        while loss(line - step) > loss(line) and np.abs(step).max() > 1e-9:
            step /= 2
        line -= step
        if np.abs(step).max() < 1e-7:
            break
    return float(line[0]), float(line[1])
