"""Fitting and calibrating a MailModel on one site's own mail."""

from collections.abc import Sequence

import numpy as np

from classifier import workers
from classifier.errors import DataError
from classifier.features.extract import SLOTS, Features
from classifier.models.mail_model import MailModel
from classifier.training import calibration, weighted
from classifier.training.matrix import Matrix, in_use

# Chosen on the first 30% against the rest of nine streams: docs/accuracy.md.
_SMOOTHING = 0.003
_COST = 0.4
_HARD_SHARE = 0.2  # of the messages: those that plain Bayes is least sure of
_HARD_WEIGHT = 5  # what they count for in the ratios
_BAYES_SHARE = 0.015  # of the plain ratios, which speak for features that the margin never needed

_ENOUGH_STEPS = 4000  # past this many messages, a third pass changes nothing

_FOLDS = 5
_ENOUGH_HELD_OUT = 1600  # messages, of which only the few near the boundary tell anything
_USUAL_SLOPE = 4.0


def matrix_of(features: Features) -> Matrix:
    """With a column for each slot."""
    return Matrix(features.values(), features.slots, features.offsets(), SLOTS)


def fit(features: Features, is_spam: np.ndarray, jobs: int = 1) -> MailModel:
    return fit_batches([features], is_spam, jobs)


def fit_batches(batches: Sequence[Features], is_spam: np.ndarray, jobs: int) -> MailModel:
    """With several `jobs`, the fits that calibrate it run beside its own. It is the same."""
    if is_spam.all() or not is_spam.any():
        raise DataError("training needs both ham and spam", "add a source of the missing class")
    fitter = _Fitter(batches, is_spam)
    held = [np.zeros(len(is_spam), bool), *_held_out(is_spam)]
    (weights, bias, _), *folds = workers.each(
        lambda n: fitter.fit_without(held[n]), len(held), jobs
    )
    scores = np.array([score for _, _, own in folds for score in own])
    labels = np.array([label for own in held[1:] for label in is_spam[own].tolist()])
    slope, intercept = calibration.near(_USUAL_SLOPE, scores, labels)
    slope = max(slope, 0.1)  # labels that are noise must not turn it upside down
    trained_on = {"ham": int((~is_spam).sum()), "spam": int(is_spam.sum())}
    weights, bias = slope * weights, slope * bias + intercept
    return MailModel.from_weights(batches[0].groups, fitter.slots, weights, bias, trained_on)


class _Fitter:
    """It has a column for each slot in use alone, since most of its time is cache misses."""

    def __init__(self, batches: Sequence[Features], is_spam: np.ndarray) -> None:
        self.slots, numbers = in_use([batch.slots for batch in batches], SLOTS)
        columns, end = np.empty(sum(len(batch.slots) for batch in batches), np.uint32), 0
        for batch in batches:
            columns[end : (end := end + len(batch.slots))] = numbers[batch.slots]
        whole = Features(batches[0].groups, columns, np.concatenate([one.sizes for one in batches]))
        self.rows = matrix_of(whole)._replace(width=len(self.slots))
        self.is_spam = is_spam
        self.counts = self.rows.column_sizes_in(~is_spam), self.rows.column_sizes_in(is_spam)

    def fit_without(self, held: np.ndarray) -> tuple[np.ndarray, float, list[float]]:
        """The weights and the bias, and the scores that they give to the `held` messages."""
        ham, spam = (self._counts_without(held, label) for label in (False, True))
        margins = self.rows.dots(_ratios(ham, spam), ~held) * np.where(self.is_spam[~held], 1, -1)
        hard = ~held
        hard[~held] = margins < np.quantile(margins, _HARD_SHARE)
        ham += (_HARD_WEIGHT - 1) * self.rows.column_sizes_in(hard & ~self.is_spam)
        spam += (_HARD_WEIGHT - 1) * self.rows.column_sizes_in(hard & self.is_spam)
        ratios = _ratios(ham, spam)
        passes = min(max(2, _ENOUGH_STEPS // len(held)), 20)
        weights, bias = weighted.fit_scaled(
            self.rows, self.is_spam, ratios, _COST * ~held, passes=passes
        )
        weights += np.float32(_BAYES_SHARE) * ratios
        return weights, bias, (self.rows.dots(weights, held) + bias).tolist()

    def _counts_without(self, held: np.ndarray, label: bool) -> np.ndarray:
        counts: np.ndarray = self.counts[label].copy()
        if held.any():
            counts -= self.rows.column_sizes_in(held & (self.is_spam == label))
        return counts


def _ratios(ham: np.ndarray, spam: np.ndarray) -> np.ndarray:
    ratios: np.ndarray = weighted.ratios(ham, spam, _SMOOTHING) * (ham + spam > 0)
    return ratios


def _held_out(is_spam: np.ndarray) -> list[np.ndarray]:
    """As many of the stratified folds as calibration needs."""
    fold = np.zeros(len(is_spam), int)
    for members in is_spam, ~is_spam:
        if members.sum() < _FOLDS:
            return []
        fold[members] = np.arange(members.sum()) % _FOLDS
    needed = -(-_ENOUGH_HELD_OUT * _FOLDS // len(is_spam))
    return [fold == number for number in range(min(needed, _FOLDS))]
