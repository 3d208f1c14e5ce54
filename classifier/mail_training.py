"""Fitting and calibrating a MailModel on one site's own mail."""

from typing import NamedTuple

import numpy as np

from classifier.errors import DataError
from classifier.features.extract import SLOTS, Features
from classifier.learners import calibration, weighted
from classifier.mail_model import MailModel

# Chosen on the first 30% against the rest of nine streams: docs/accuracy.md.
_SMOOTHING = 0.005
_COST = 0.5
_BAYES_SHARE = 0.03  # of the plain ratios, which speak for features that the margin never needed

_FOLDS = 5
_ENOUGH_HELD_OUT = 1600  # messages, of which only the few near the boundary tell anything
_USUAL_SLOPE = 4.0


class Rows(NamedTuple):
    """Features as a sparse matrix with a column for each slot in use."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]
    slots: np.ndarray  # of the columns

    @classmethod
    def of(cls, features: Features) -> "Rows":
        columns = np.zeros(SLOTS, np.int32)
        columns[features.slots] = 1
        slots = columns.nonzero()[0]
        columns[slots] = np.arange(len(slots))
        indices = columns.take(features.slots).astype(np.intp)
        shape = len(features.sizes), len(slots)
        return cls(features.values(), indices, features.offsets(), shape, slots)

    def counts(self, chosen: np.ndarray) -> np.ndarray:
        """How many of the chosen rows have each column."""
        indices = self.indices[chosen.repeat(np.diff(self.indptr))]
        return np.bincount(indices, minlength=self.shape[1]).astype(np.float32)

    def scores(self, weights: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        spans = map(slice, self.indptr[:-1][chosen].tolist(), self.indptr[1:][chosen].tolist())
        return np.array([weights.take(self.indices[s]).dot(self.data[s]) for s in spans], float)


def fit(features: Features, is_spam: np.ndarray) -> MailModel:
    if is_spam.all() or not is_spam.any():
        raise DataError("training needs both ham and spam; add a source of the missing class")
    rows = Rows.of(features)
    ham, spam = rows.counts(~is_spam), rows.counts(is_spam)

    def fit_without(held: np.ndarray) -> tuple[np.ndarray, float]:
        counts = ham - rows.counts(held & ~is_spam), spam - rows.counts(held & is_spam)
        ratios = weighted.ratios(*counts, _SMOOTHING) * (counts[0] + counts[1] > 0)
        weights, bias = weighted.fit_scaled(rows, is_spam, ratios, _COST * ~held)
        return weights + np.float32(_BAYES_SHARE) * ratios, bias

    scores, labels = [], []
    for held in _held_out(is_spam):
        weights, bias = fit_without(held)
        scores += (rows.scores(weights, held) + bias).tolist()
        labels += is_spam[held].tolist()
    slope, intercept = calibration.near(_USUAL_SLOPE, np.array(scores), np.array(labels))
    slope = max(slope, 0.1)  # labels that are noise must not turn the model upside down
    weights, bias = fit_without(np.zeros(len(is_spam), bool))
    trained_on = {"ham": int((~is_spam).sum()), "spam": int(is_spam.sum())}
    return MailModel.from_weights(
        features.groups, rows.slots, slope * weights, slope * bias + intercept, trained_on
    )


def _held_out(is_spam: np.ndarray) -> list[np.ndarray]:
    """As many of the stratified folds as calibration needs."""
    fold = np.zeros(len(is_spam), int)
    for members in is_spam, ~is_spam:
        if members.sum() < _FOLDS:
            return []
        fold[members] = np.arange(members.sum()) % _FOLDS
    needed = -(-_ENOUGH_HELD_OUT * _FOLDS // len(is_spam))
    return [fold == number for number in range(min(needed, _FOLDS))]
