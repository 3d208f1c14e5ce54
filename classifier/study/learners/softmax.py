"""Multinomial logistic regression with an L2 or L1 penalty on the weights."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from classifier.study.learners.linear import Linear
from classifier.training.calibration import normalised
from classifier.training.matrix import Matrix

_MAX_STEPS = 200
_MAX_L1_STEPS = 1000  # each is far cheaper than one of L-BFGS
_L1_TOLERANCE = 2e-4  # of the objective, over twenty steps

# Of a row of weights for each feature, and the biases below them: the loss and its gradient.
_Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def fit(rows: Matrix, labels: np.ndarray, classes: int, cost: float, penalty: str = "l2") -> Linear:
    strength, kept = 1 / (cost * len(labels)), np.arange(rows.width)
    if penalty == "l1":
        # A feature too faint ever to pull as hard as the penalty keeps its weight of 0.
        kept = np.flatnonzero(cost * rows.column_sums() > 1)
    features, truth = rows.sparse()[:, kept], np.eye(classes)[labels]

    def loss(both: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = normalised(features @ both[:-1].astype(np.float32, copy=False) + both[-1])
        errors = (np.exp(fitted) - truth) / len(labels)
        pull = np.vstack(
            [features.T @ errors.astype(np.float32), errors.sum(axis=0)], dtype=both.dtype
        )
        return -float(np.vdot(fitted, truth)) / len(labels), pull

    # Frequent features curve the loss most. Evening that out saves most of the steps.
    squares = rows.valued(rows.data**2).column_sums()[kept]
    curvature = np.append(squares / len(labels), 1.0)[:, None] / (8 * classes)
    best = (_with_l1 if penalty == "l1" else _with_l2)(loss, curvature, classes, strength)
    weights = np.zeros((classes, rows.width), np.float32)
    weights[:, kept] = best[:-1].T
    return Linear(weights, best[-1].astype(float))


def _with_l2(loss: _Loss, curvature: np.ndarray, classes: int, strength: float) -> np.ndarray:
    """By L-BFGS."""
    scale = (curvature + strength) ** -0.5

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        both = point.reshape(-1, classes) * scale
        value, pull = loss(both)
        pull[:-1] += strength * both[:-1]
        return value + strength * float(np.vdot(both[:-1], both[:-1])) / 2, (pull * scale).ravel()

    limits = {"maxiter": _MAX_STEPS, "maxcor": 5, "ftol": 1e-6}
    start = np.zeros(len(scale) * classes)
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=limits).x
    both: np.ndarray = best.reshape(-1, classes) * scale
    return both


def _with_l1(loss: _Loss, curvature: np.ndarray, classes: int, strength: float) -> np.ndarray:
    """By accelerated proximal steps, which reach exact zeros. One uphill is taken back."""
    reach = (1 / curvature).astype(np.float32)
    shrink = reach * np.float32(strength)
    shrink[-1] = 0
    best = ahead = np.zeros((len(reach), classes), np.float32)
    step, run, values = 1.0, 0, [loss(best)[0]]
    for _ in range(_MAX_L1_STEPS):
        moved = ahead - step * reach * loss(ahead)[1]
        moved -= moved.clip(-step * shrink, step * shrink)
        value = loss(moved)[0] + strength * float(np.abs(moved[:-1]).sum(dtype=float))
        if value > values[-1]:
            ahead, step, run = best, step / 2, 0
            continue
        ahead, best = moved + run / (run + 3) * (moved - best), moved
        step, run = step * 1.02, run + 1
        values.append(value)
        if len(values) > 20 and values[-21] - value < _L1_TOLERANCE * value:
            break
    return best
