"""Multinomial logistic regression with an L2 penalty on the weights, fitted by L-BFGS."""

import numpy as np
from scipy import optimize

from classifier.study.learners.linear import Linear
from classifier.training.calibration import normalised
from classifier.training.matrix import Matrix

_MAX_STEPS = 200


def fit(rows: Matrix, labels: np.ndarray, classes: int, cost: float) -> Linear:
    features, truth = rows.sparse(), np.eye(classes)[labels]
    penalty = 1 / (cost * len(labels))
    # Frequent features curve the loss most. Evening that out saves most of the steps.
    squares = rows.valued(rows.data**2).column_sums()
    scale = (np.append(squares / len(labels), 1.0)[:, None] / (8 * classes) + penalty) ** -0.5

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        both = point.reshape(-1, classes) * scale
        weights, bias = both[:-1], both[-1]
        fitted = normalised(features @ weights.astype(np.float32) + bias)
        errors = (np.exp(fitted) - truth) / len(labels)
        pull = features.T @ errors.astype(np.float32) + penalty * weights
        value = penalty * np.vdot(weights, weights) / 2 - np.vdot(fitted, truth) / len(labels)
        return float(value), (np.vstack([pull, errors.sum(axis=0)]) * scale).ravel()

    limits = {"maxiter": _MAX_STEPS, "maxcor": 5, "ftol": 1e-6}
    start = np.zeros((rows.width + 1) * classes)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limits).x
    both = best.reshape(-1, classes) * scale
    return Linear(both[:-1].T.astype(np.float32, order="C"), both[-1])
