"""Weighted naive Bayes for any number of classes: each class against the rest."""

import numpy as np

from classifier.study.learners.linear import Linear
from classifier.training import weighted
from classifier.training.matrix import Matrix

# Wang and Manning's interpolation: plain naive Bayes steadies the weights of rare features.
_BAYES_SHARE = 0.2
_PASSES = 5  # more take twice the time, and were no more accurate


def fit(
    rows: Matrix, labels: np.ndarray, classes: int, costs: np.ndarray, smoothing: float
) -> Linear:
    """`costs` has the cost of an error on each row."""
    present = rows.valued(np.ones_like(rows.data)).class_sums(labels, classes)
    overall = present.sum(axis=0)
    rows = rows._replace(indices=rows.indices.astype(np.intp))
    weights, bias = np.zeros((classes, rows.width), np.float32), np.zeros(classes)
    # Of two classes, the first keeps weights of 0.
    for label in range(classes == 2, classes):
        ratios = weighted.ratios(overall - present[label], present[label], smoothing)
        # The root, since TF-IDF has already favoured the rare features that ratios favour.
        scale = np.abs(ratios) ** 0.5
        own, offset = weighted.fit_scaled(rows, labels == label, scale, costs, passes=_PASSES)
        to_scale = (np.abs(own) @ overall) / ((np.abs(ratios) @ overall) or 1)
        weights[label] = (1 - _BAYES_SHARE) * own + _BAYES_SHARE * to_scale * ratios
        bias[label] = (1 - _BAYES_SHARE) * offset
    return Linear(weights, bias)
