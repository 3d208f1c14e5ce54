"""Naive Bayes from few labels and many unlabelled documents (Nigam and others 2000)."""

import numpy as np

from classifier.learners.bayes import Variant
from classifier.learners.linear import Linear, normalised
from classifier.learners.matrix import Matrix

_SETTLED = 1e-4  # mean change of a document's class probabilities


def fit(
    variant: Variant,
    rows: Matrix,
    labels: np.ndarray,
    classes: int,
    smoothing: float,
    rounds: int,
    seed: int,
) -> Linear:
    """A label of -1 is unknown. With none known, the classes are clusters in no special order."""
    features, unknown = rows.sparse(), labels < 0
    beliefs = np.eye(classes, dtype=np.float32)[labels] * ~unknown[:, None]
    if unknown.all():
        beliefs[:] = np.random.default_rng(seed).dirichlet(np.ones(classes), len(labels))
    model = variant((features.T @ beliefs).T, beliefs.sum(axis=0), smoothing)
    for _ in range(rounds):
        guesses = np.exp(normalised((features @ model.weights.T + model.bias)[unknown]))
        change = np.abs(guesses - beliefs[unknown]).sum(axis=1).mean()
        beliefs[unknown] = guesses
        model = variant((features.T @ beliefs).T, beliefs.sum(axis=0), smoothing)
        if change < _SETTLED:
            break
    return model
