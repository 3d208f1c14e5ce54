"""Fitting a set-up to counted documents. All that is fitted sees the training rows alone."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from classifier.study import vocabulary
from classifier.study.evaluation import folds
from classifier.study.learners import bayes, em, tree, weighted_classes
from classifier.study.learners.linear import Linear
from classifier.study.learners.tree import Tree
from classifier.study.setup import Setup
from classifier.study.terms import Terms
from classifier.study.vocabulary import Vocabulary
from classifier.training import calibration
from classifier.training.calibration import Isotonic, Platt
from classifier.training.matrix import Matrix

_GUESS_COST = 0.1  # of an error on a guessed label, against one on a true label
_INNER_FOLDS = 3
_ENOUGH_HELD_OUT = 1500  # documents; further inner folds would add time and no precision


class Fitted(NamedTuple):
    vocabulary: Vocabulary
    predictor: Linear | Tree
    calibration: Platt | Isotonic

    def scores(self, counts: Matrix, columns: np.ndarray) -> np.ndarray:
        """Log probabilities. `columns` places each counted term in the vocabulary."""
        return self.calibration.apply(self.predictor.scores(self.vocabulary.rows(counts, columns)))


class _Trial(NamedTuple):
    scores: np.ndarray
    labels: np.ndarray

    @property
    def errors(self) -> int:
        return int((self.scores.argmax(axis=1) != self.labels).sum())


def fit(terms: Terms, labels: np.ndarray, classes: int, setup: Setup) -> tuple[Fitted, np.ndarray]:
    """The fit, and its column for each term. A label of -1 is unknown."""
    sizes = np.bincount(labels[labels >= 0], minlength=classes)
    second_largest, largest = np.sort(sizes)[-2:]
    trial = cache(partial(_held_out, terms, labels, classes, setup))
    guess = setup.learner == "weighted" and bool((labels < 0).any())
    if guess and largest >= _INNER_FOLDS:
        # EM helps where the classes are topics. Where they are not, as in sentiment, it harms.
        guess = trial(True).errors <= trial(False).errors
    fitted, columns = _uncalibrated(terms, labels, classes, setup, guess)
    if setup.calibration != "none" and second_largest >= _INNER_FOLDS:
        method = calibration.platt if setup.calibration == "platt" else calibration.isotonic
        fitted = fitted._replace(calibration=method(*trial(guess)))
    return fitted, columns


def uses_unlabelled(setup: Setup) -> bool:
    return setup.em_rounds > 0 and setup.learner not in ("majority", "softmax", "tree")


def _uncalibrated(
    terms: Terms, labels: np.ndarray, classes: int, setup: Setup, guess: bool
) -> tuple[Fitted, np.ndarray]:
    words, columns = vocabulary.fit(terms, labels, setup)
    rows = words.rows(terms.counts, columns)
    predictor: Linear | Tree
    if not rows.width:
        sizes = np.bincount(labels[labels >= 0], minlength=classes)
        predictor = bayes.majority(np.zeros((classes, 0)), sizes + 1e-9, 0)
    elif setup.learner == "tree":
        predictor = tree.fit(rows, labels, classes, setup.values, setup.depth)
    elif setup.learner == "softmax":
        from classifier.study.learners import softmax

        predictor = softmax.fit(rows, labels, classes, setup.cost, setup.penalty)
    elif setup.learner == "weighted":
        costs = np.where(labels < 0, _GUESS_COST * guess, 1) * setup.cost
        labels = _guessed(terms, labels, classes, setup) if guess else labels
        predictor = weighted_classes.fit(rows, labels, classes, costs, setup.smoothing)
    else:
        predictor = _naive_bayes(rows, labels, classes, setup)
    return Fitted(words, predictor, calibration.unchanged(classes)), columns


def _naive_bayes(rows: Matrix, labels: np.ndarray, classes: int, setup: Setup) -> Linear:
    variant = bayes.VARIANTS[setup.learner]
    if (labels < 0).any():
        return em.fit(variant, rows, labels, classes, setup.smoothing, setup.em_rounds, setup.seed)
    sizes = np.bincount(labels, minlength=classes)
    return variant(rows.class_sums(labels, classes), sizes, setup.smoothing)


def _guessed(terms: Terms, labels: np.ndarray, classes: int, setup: Setup) -> np.ndarray:
    """From single words only: shared pairs tie together quotations, and not topics."""
    numbers = np.arange(len(terms.keys))
    singles = terms.counts.renumbered(np.where(numbers < terms.words, numbers, -1), len(numbers))
    plain = Setup(values="tfidf", drop_rare=1)
    words, columns = vocabulary.fit(terms._replace(counts=singles), labels, plain)
    rows = words.rows(singles, columns)
    return em.guess_labels(rows, labels, classes, setup.em_rounds, setup.seed)


def _held_out(terms: Terms, labels: np.ndarray, classes: int, setup: Setup, guess: bool) -> _Trial:
    """Uncalibrated scores of labelled documents, each from an inner fold that did not see it."""
    known = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[known], minlength=classes)
    scores, truth = [], []
    for split in folds.stratified(labels[known], _INNER_FOLDS, setup.seed):
        held_out = known[split.test]
        held_out = held_out[sizes[labels[held_out]] > 1]  # a class's only example stays in
        train = np.setdiff1d(np.arange(len(labels)), held_out)
        fitted, columns = _uncalibrated(terms.take(train), labels[train], classes, setup, guess)
        rows = fitted.vocabulary.rows(terms.counts.take(held_out), columns)
        scores.append(fitted.predictor.scores(rows))
        truth.append(labels[held_out])
        if len(held_out) >= _ENOUGH_HELD_OUT:
            break
    return _Trial(np.concatenate(scores), np.concatenate(truth))
