"""Deriving a layer from lessons, one at a time.

A feature's weight is its naive Bayes log-count ratio times a gain, plus a correction. Every lesson
is counted; one that is not right by a margin also moves the corrections, the gain and the line by
confidence-weighted steps (AROW, Crammer et al. 2009). The result depends on the order of the
lessons, and never on how they are cut into batches or on when the learner was saved.
"""

import math
from collections import deque
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import Features
from classifier.layers.copies import Copies
from classifier.layers.layer import SLOTS, STEP, SURE, Layer, Line, folded
from classifier.model_file import Arrays, Description

_MARGIN = 5.0
_SMOOTHING = 0.5
_POOLING = 5.0
_USUAL_LENGTH = 400
_VARIANCE, _VARIANCE_BY_RATIO = 3.0, 1.0
_SHARED_VARIANCES = np.array([0.3, 0.05, 0.01])  # of the bias, doubt and gain
_FIRST_GAIN = 0.1
_REHEARSALS = 2
_REHEARSED = 200


class _Example(NamedTuple):
    slots: np.ndarray
    values: np.ndarray
    below: float


class Learner:
    def __init__(self) -> None:
        self._counts = np.zeros((SLOTS, 2), np.uint16)  # of ham and of spam lessons
        self._corrections = np.zeros(SLOTS, np.float32)
        self._confidence = np.zeros(SLOTS, np.float32)
        self._shared = np.array([0, 0, _FIRST_GAIN])
        self._shared_confidence = np.zeros(3)
        self._lessons = [0, 0]
        self._lengths = [0, 0]
        self._recent: list[deque[_Example]] = [deque(maxlen=_REHEARSED) for _ in range(2)]
        self._copies = Copies.none()

    def learn(
        self, below: np.ndarray, features: Features, sketches: np.ndarray, is_spam: np.ndarray
    ) -> None:
        """`below` holds each lesson's log odds without this layer."""
        slots, values = folded(features.slots), features.values()
        offsets, corrected = features.offsets().tolist(), []
        for start, end, log_odds, label in zip(
            offsets, offsets[1:], below.tolist(), is_spam.astype(int).tolist(), strict=False
        ):
            example = _Example(slots[start:end].copy(), values[start:end].copy(), log_odds)
            corrected.append(self._learn(example, label))
        self._copies = self._copies.plus(sketches, is_spam, np.array(corrected))

    def layer(self) -> Layer:
        """It is valid until the next lesson."""
        bias, doubt, _ = self._shared.tolist()
        ham, spam = self._lessons
        return Layer(self._weights, Line(bias, doubt, -spam, ham), self._copies)

    def used(self) -> np.ndarray:
        return np.flatnonzero(self._counts.view(np.uint32) != 0).astype(np.uint32)

    def contents(self) -> tuple[Description, Arrays]:
        recent = [*self._recent[0], *self._recent[1]]
        description = {
            "lessons": self._lessons,
            "lengths": self._lengths,
            "recent": [[(len(one.slots), one.below) for one in side] for side in self._recent],
        }
        arrays = {name: getattr(self, name) for name in _SAVED} | self._copies._asdict()
        arrays["slots"] = np.concatenate([one.slots for one in recent])
        arrays["values"] = np.concatenate([one.values for one in recent])
        return description, arrays

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        self, at = cls(), 0
        for name in _SAVED:
            setattr(self, name, arrays[name].copy())
        self._lessons, self._lengths = description["lessons"], description["lengths"]
        self._copies = Copies(*(arrays[name].copy() for name in Copies._fields))
        slots, values = arrays["slots"].copy(), arrays["values"].copy()
        for side, listed in zip(self._recent, description["recent"], strict=True):
            for length, below in listed:
                side.append(_Example(slots[at : at + length], values[at : at + length], below))
                at += length
        return self

    def _learn(self, example: _Example, label: int) -> bool:
        counts = self._counts.take(example.slots, axis=0)
        margin = self._step(example, label, self._ratios(counts, self._lengths))
        counts[:, label] += counts[:, label] < 65535
        self._counts.view(np.uint32).put(example.slots, counts.view(np.uint32))
        self._lessons[label] += 1
        self._lengths[label] += len(example.slots)
        self._recent[label].append(example)
        if margin < _MARGIN and (others := self._recent[1 - label]):
            for turn in range(_REHEARSALS):
                pick = (sum(self._lessons) * _REHEARSALS + turn) * 7919 % len(others)
                self._rehearse(others[pick], 1 - label)
        return margin < SURE

    def _rehearse(self, example: _Example, label: int) -> None:
        counts, lengths = self._counts.take(example.slots, axis=0), self._lengths.copy()
        counts[:, label] -= 1
        lengths[label] -= len(example.slots)
        self._step(example, label, self._ratios(counts, lengths))

    def _step(self, example: _Example, label: int, ratios: np.ndarray) -> float:
        slots, values, below = example
        corrections = self._corrections.take(slots)
        inputs = np.array([1, -below, values @ ratios])
        sign = 1 if label else -1
        margin = sign * float(below + values @ corrections + inputs @ self._shared)
        if margin < _MARGIN:
            confidence = self._confidence.take(slots)
            reach = values * (_VARIANCE + _VARIANCE_BY_RATIO * ratios * ratios)
            moves = reach / (1 + confidence)
            shared_moves = inputs * _SHARED_VARIANCES / (1 + self._shared_confidence)
            size = sign * (_MARGIN - margin) / float(1 + values @ moves + inputs @ shared_moves)
            self._corrections.put(slots, corrections + size * moves)
            self._confidence.put(slots, confidence + values * reach)
            self._shared = (self._shared + size * shared_moves).clip([-50, 0, 0], [50, 0.8, 50])
            self._shared_confidence += 0.1 * inputs * inputs * _SHARED_VARIANCES
        return margin

    def _ratios(self, counts: np.ndarray, lengths: list[int]) -> np.ndarray:
        ham, spam = (length / _USUAL_LENGTH + 1 for length in lengths)
        in_ham, in_spam = counts.T.astype(np.float32)
        pooled = (in_ham + in_spam) * (_POOLING / (ham + spam))
        pooled += _SMOOTHING
        ratios: np.ndarray = np.log((in_spam + pooled) / (in_ham + pooled)) + math.log(
            (ham + _POOLING) / (spam + _POOLING)
        )
        ratios *= in_ham + in_spam > 0
        return ratios

    def _weights(self, slots: np.ndarray) -> np.ndarray:
        ratios = self._ratios(self._counts.take(slots, axis=0), self._lengths)
        weights = self._corrections.take(slots) + float(self._shared[2]) * ratios
        steps: np.ndarray = np.rint(weights / STEP).clip(-32767, 32767).astype(np.int16)
        return steps


_SAVED = ("_counts", "_corrections", "_confidence", "_shared", "_shared_confidence")
