"""Turning held-out scores into probabilities that mean what they say."""

from typing import NamedTuple

import numpy as np


class Platt(NamedTuple):
    """Platt's sigmoid for two classes. For more, one slope for all of them, under a softmax."""

    slope: np.ndarray  # of one element
    shifts: np.ndarray

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return normalised(scores * self.slope + self.shifts)


class Isotonic(NamedTuple):
    """For each class, a rising curve from its log odds against the rest to a probability."""

    knots: np.ndarray
    heights: np.ndarray
    bounds: np.ndarray  # of each class's knots

    def apply(self, scores: np.ndarray) -> np.ndarray:
        curves = zip(_against_rest(scores).T, self.bounds, self.bounds[1:], strict=False)
        heights = [np.interp(odds, self.knots[a:b], self.heights[a:b]) for odds, a, b in curves]
        return normalised(np.log(np.column_stack(heights)))


def unchanged(classes: int) -> Platt:
    return Platt(np.ones(1), np.zeros(classes))


def platt(scores: np.ndarray, labels: np.ndarray) -> Platt:
    classes = scores.shape[1]
    if classes == 2:
        slope, shift = sigmoid(scores[:, 1] - scores[:, 0], labels == 1)
        # A falling slope is noise from too few documents, and would invert the model.
        return Platt(np.array([slope]), np.array([0, shift])) if slope > 0 else unchanged(2)
    # Soft targets, as Platt's, keep the slope finite.
    targets = (np.eye(classes)[labels] * len(labels) + 1) / (len(labels) + classes)
    scores = scores - scores.mean(axis=1, keepdims=True)
    unit = float(np.abs(scores).mean()) or 1.0
    low, high = 1e-3 / unit, 1e3 / unit
    for _ in range(30):  # the loss is convex in the slope, so bisect on its derivative
        middle = (low * high) ** 0.5
        too_steep = np.vdot(np.exp(normalised(scores * middle)) - targets, scores) > 0
        low, high = (low, middle) if too_steep else (middle, high)
    return Platt(np.array([low]), np.zeros(classes))


def isotonic(scores: np.ndarray, labels: np.ndarray) -> Isotonic:
    from scipy.optimize import isotonic_regression  # slow to import

    knots, heights = [], []
    floor = 1 / (2 * len(labels))  # so many documents cannot show a rarer error
    for label, odds in enumerate(_against_rest(scores).T):
        distinct, which, counts = np.unique(odds, return_inverse=True, return_counts=True)
        curve = isotonic_regression(np.bincount(which, labels == label) / counts, weights=counts)
        corners = np.unique([curve.blocks[:-1], curve.blocks[1:] - 1])
        knots.append(distinct[corners])
        heights.append(curve.x[corners].clip(floor, 1 - floor))
    bounds = np.cumsum([0, *map(len, knots)])
    return Isotonic(np.concatenate(knots), np.concatenate(heights), bounds)


def _against_rest(scores: np.ndarray) -> np.ndarray:
    rest = [np.logaddexp.reduce(np.delete(scores, k, 1), 1) for k in range(scores.shape[1])]
    odds: np.ndarray = scores - np.column_stack(rest)
    return odds


def normalised(scores: np.ndarray) -> np.ndarray:
    """Log probabilities that sum to one in each row."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    log_probabilities: np.ndarray = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return log_probabilities


def sigmoid(scores: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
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
