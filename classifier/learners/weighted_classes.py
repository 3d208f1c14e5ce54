"""Weighted naive Bayes for any number of classes: each class against the rest."""

import numpy as np

from classifier.learners import weighted
from classifier.learners.linear import Linear
from classifier.learners.matrix import Matrix


def fit(rows: Matrix, labels: np.ndarray, classes: int, cost: float, smoothing: float) -> Linear:
    weights, bias = np.zeros((classes, rows.width), np.float32), np.zeros(classes)
    for label in range(classes == 2, classes):
        weights[label], bias[label] = weighted.fit(rows, labels == label, cost, smoothing)
    return Linear(weights, bias)
