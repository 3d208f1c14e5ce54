"""Fitting a set-up to counted documents. All that is fitted sees the training rows alone."""

from typing import NamedTuple

import numpy as np

from classifier.evaluation import folds
from classifier.learners import bayes, em, recalibration, tree, weighted_classes
from classifier.learners.linear import Linear
from classifier.learners.matrix import Matrix
from classifier.learners.recalibration import Isotonic, Platt
from classifier.learners.tree import Tree
from classifier.study import vocabulary
from classifier.study.setup import Setup
from classifier.study.vocabulary import Vocabulary

_INNER_FOLDS = 3
_ENOUGH_HELD_OUT = 2000  # documents; further inner folds would add time and no precision


class Fitted(NamedTuple):
    vocabulary: Vocabulary
    predictor: Linear | Tree
    calibration: Platt | Isotonic

    def scores(self, counts: Matrix, columns: np.ndarray) -> np.ndarray:
        """Log probabilities. `columns` places each counted term in the vocabulary."""
        return self.calibration.apply(self.predictor.scores(self.vocabulary.rows(counts, columns)))


def fit(
    counts: Matrix, keys: np.ndarray, labels: np.ndarray, classes: int, setup: Setup
) -> tuple[Fitted, np.ndarray]:
    """The fit, and its column for each key. A label of -1 is unknown."""
    calibration = _calibration(counts, keys, labels, classes, setup)
    words, columns = vocabulary.fit(counts, keys, labels, setup)
    predictor = _learn(words.rows(counts, columns), labels, classes, setup)
    return Fitted(words, predictor, calibration), columns


def uses_unlabelled(setup: Setup) -> bool:
    return setup.em_rounds > 0 and setup.learner not in ("majority", "softmax", "tree")


def _learn(rows: Matrix, labels: np.ndarray, classes: int, setup: Setup) -> Linear | Tree:
    if setup.learner == "tree":
        return tree.fit(rows, labels, classes, setup.values, setup.depth)
    if setup.learner == "softmax":
        from classifier.learners import softmax

        return softmax.fit(rows, labels, classes, setup.cost)
    if setup.learner == "weighted":
        return weighted_classes.fit(rows, labels, classes, setup.cost, setup.smoothing)
    variant = bayes.VARIANTS[setup.learner]
    if (labels < 0).any():
        return em.fit(variant, rows, labels, classes, setup.smoothing, setup.em_rounds, setup.seed)
    sizes = np.bincount(labels, minlength=classes)
    return variant(rows.class_sums(labels, classes), sizes, setup.smoothing)


def _calibration(
    counts: Matrix, keys: np.ndarray, labels: np.ndarray, classes: int, setup: Setup
) -> Platt | Isotonic:
    known = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[known], minlength=classes)
    if setup.calibration == "none" or np.sort(sizes)[-2] < _INNER_FOLDS:
        return recalibration.unchanged(classes)
    scores, truth = [], []
    for split in folds.stratified(labels[known], _INNER_FOLDS, setup.seed):
        held_out = known[split.test]
        held_out = held_out[sizes[labels[held_out]] > 1]  # a class's only example stays in
        train = np.setdiff1d(np.arange(len(labels)), held_out)
        own = counts.take(train)
        words, columns = vocabulary.fit(own, keys, labels[train], setup)
        predictor = _learn(words.rows(own, columns), labels[train], classes, setup)
        scores.append(predictor.scores(words.rows(counts.take(held_out), columns)))
        truth.append(labels[held_out])
        if len(held_out) >= _ENOUGH_HELD_OUT:
            break
    method = recalibration.platt if setup.calibration == "platt" else recalibration.isotonic
    return method(np.concatenate(scores), np.concatenate(truth))
