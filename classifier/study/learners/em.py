"""Naive Bayes from few labels and many unlabelled documents (Nigam and others 2000)."""

import numpy as np

from classifier.study.learners.bayes import Variant
from classifier.study.learners.linear import Linear
from classifier.training.calibration import normalised
from classifier.training.matrix import Matrix

_SETTLED = 1e-4  # mean change of a document's class probabilities
_LABEL_WEIGHT = 3  # a true label against a guessed one
_SHARPNESS = 5  # log odds per standard deviation of the scores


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


def guess_labels(
    rows: Matrix, labels: np.ndarray, classes: int, rounds: int, seed: int
) -> np.ndarray:
    """A label for every row, by EM on complement naive Bayes over TF-IDF rows.

    Plain EM lets one class swallow the others, and lets a document vote for its own last guess.
    Here the classes keep their proportions among the labels, and a document's own words are left
    out of the tallies that judge it.
    """
    features, unknown = rows.sparse(), labels < 0
    beliefs = np.eye(classes, dtype=np.float32)[labels] * ~unknown[:, None]
    sizes = beliefs.sum(axis=0) + 0.01
    beliefs *= _LABEL_WEIGHT
    if unknown.all():
        beliefs[:] = np.random.default_rng(seed).dirichlet(np.ones(classes), len(labels))
    others = features[unknown]
    squares = others.power(2)
    for _ in range(rounds):
        totals = features.T @ beliefs
        rest = totals.sum(axis=1, keepdims=True) - totals + 1
        scores = others @ -np.log(rest / rest.sum(axis=0))
        # To first order, this takes the document out of the totals of the other classes.
        scores += (1 - beliefs[unknown]) * (squares @ (1 / rest)) * beliefs[unknown].any()
        beliefs[unknown] = _in_proportion(scores, sizes / sizes.sum())
    return np.where(unknown, beliefs.argmax(axis=1), labels)


def _in_proportion(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities whose class means are `shares`, by Sinkhorn's scaling."""
    scores = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    beliefs: np.ndarray = np.exp(normalised(scores * _SHARPNESS / (scores.std() or 1))) + 1e-20
    for _ in range(30):
        beliefs *= shares / beliefs.mean(axis=0)
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    return beliefs
