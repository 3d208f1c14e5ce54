"""Deriving a layer from lessons, one at a time, in bounded memory.

A feature's weight is a gain times its naive Bayes ratio, plus a correction. Every lesson is
counted. One that is not right by a margin also moves the corrections, the gain, the bias and the
doubt by a passive-aggressive step (Crammer et al. 2006). The result depends on the order of the
lessons, and never on how they are cut into batches or on when the learner was saved.
"""

import math
import zlib
from typing import NamedTuple, Self

import numpy as np

from classifier.layers.batch import FOLDED_SLOTS, Batch
from classifier.layers.counts import HARD, Counts
from classifier.layers.layer import STEP, Balance, Layer
from classifier.layers.memory import Memory
from classifier.models.model_file import Arrays, Description

# Tuned on some streams and confirmed on others: docs/layers.md.
_MARGIN = 7.0  # a wider one ranks as well, but is too sure and flags more ham
_RATE = 2.0  # of the corrections
_FIRST_SHARED = (0.0, 0.0, 0.02)  # the bias, the doubt and the gain
_SHARED_RATES = (0.45, 0.02, 0.004)
_SETTLING = 0.1  # how fast those three rates fall
_MOST_DOUBT = 0.8

_HALF_TRUSTED = 30  # lessons
_CAUTION = 8.0  # log odds held back for each factor of e by which a class is too large
_ENOUGH = 40  # lessons of the smaller class, from which on the odds soon stop mattering
_UNSURE = 2.5  # a lesson that was right by less is a correction, and is remembered for longer

_KEPT = 200  # lessons of each class, to rehearse
_REHEARSALS = 2
_RUN = 8  # lessons of one class in a row: a folder is being taught


class _Example(NamedTuple):
    slots: np.ndarray
    values: np.ndarray
    below: float  # its log odds without this layer
    weight: int = 0  # in the counts


class Learner:
    """A label is 0 for ham and 1 for spam."""

    def __init__(self) -> None:
        self._counts = Counts()
        self._corrections = np.zeros(FOLDED_SLOTS, np.float32)
        self._shared, self._rates = list(_FIRST_SHARED), list(_SHARED_RATES)
        self._lessons = [0, 0]
        self._runs = [0, 0]
        self._kept: list[list[_Example]] = [[], []]
        self._memory = Memory.none()

    def learn(self, below: list[float], batch: Batch, is_spam: list[bool]) -> None:
        """`below` holds each lesson's log odds without this layer."""
        values, corrected = batch.values.astype(np.float32), []
        for span, log_odds, label in zip(batch.spans, below, map(int, is_spam), strict=True):
            margin = self._learn(_Example(batch.slots[span], values[span], log_odds), label)
            # The memory must make up for weights that are not trusted yet.
            corrected.append(min(margin, log_odds if label else -log_odds) < _UNSURE)
        self._memory = self._memory.plus(batch.sketches, np.array(is_spam), np.array(corrected))

    def layer(self) -> Layer:
        """It is valid until the next lesson."""
        return Layer(self._weights, self._balance(), self._memory)

    def used(self) -> np.ndarray:
        """Says of each slot whether it has a weight that counts."""
        if not all(self._lessons):
            return np.zeros(0, bool)
        used: np.ndarray = self._counts.used() | (self._corrections != 0)
        return used

    def contents(self) -> tuple[Description, Arrays]:
        kept = self._kept[0] + self._kept[1]
        description = {name: getattr(self, name) for name in _LISTS} | {
            "counts": [self._counts.weights, self._counts.lengths],
            "kept": [[(len(one.slots), *one[2:]) for one in side] for side in self._kept],
        }
        return description, self._memory._asdict() | {
            "counts": self._counts.table,
            "corrections": self._corrections,
            "slots": np.concatenate([np.zeros(0, np.uint32), *(one.slots for one in kept)]),
            "values": np.concatenate([np.zeros(0, np.float32), *(one.values for one in kept)]),
        }

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        self, end = cls(), 0
        for name in _LISTS:
            setattr(self, name, description[name])
        self._counts.weights, self._counts.lengths = description["counts"]
        self._counts.table[:], self._corrections[:] = arrays["counts"], arrays["corrections"]
        self._memory = Memory(*(arrays[name].copy() for name in Memory._fields))
        slots, values = arrays["slots"].copy(), arrays["values"].copy()
        for side, listed in zip(self._kept, description["kept"], strict=True):
            for length, below, weight in listed:
                span = slice(end, end := end + length)
                side.append(_Example(slots[span], values[span], below, weight))
        return self

    def _learn(self, example: _Example, label: int) -> float:
        """Returns the margin by which the weights had it right."""
        margin = self._step(example, label, self._counts.ratios(example.slots))
        weight = HARD if margin < _MARGIN else 1
        self._counts.add(example.slots, label, weight)
        self._lessons[label] += 1
        self._runs[label] += 1
        self._runs[1 - label] = 0
        self._keep(example, label, weight)
        if self._counts.is_full():
            self._age()
        # Or the latest class would take over, and a small one would never pull its weight.
        if others := self._kept[1 - label]:
            for turn in range(_REHEARSALS if weight == HARD else self._runs[label] > _RUN):
                self._rehearse(others[self._drawn(turn, len(others))], 1 - label)
        return margin

    def _rehearse(self, example: _Example, label: int) -> None:
        """As if it were new: what only this lesson had would give its label away."""
        ratios, known = self._counts.ratios_without(example.slots, label, example.weight)
        self._step(_Example(example.slots, example.values * known, example.below), label, ratios)

    def _step(self, example: _Example, label: int, ratios: np.ndarray) -> float:
        slots, values, below, _ = example
        corrections, bayes = self._corrections.take(slots), float(values.dot(ratios))
        bias, doubt, gain = self._shared
        log_odds = (1 - doubt) * below + bias + gain * bayes + float(values.dot(corrections))
        margin = log_odds if label else -log_odds
        if margin < _MARGIN:
            # A few lessons of one class against many of the other would be learned by heart.
            fewer, more = sorted(self._lessons)
            rate = _RATE * fewer / (fewer + more / 20 + 0.01)
            inputs = list(zip((1, -below, bayes), self._rates, strict=True))
            reach = rate * float(values.dot(values)) + sum(x * x * r for x, r in inputs)
            size = (_MARGIN - margin) / (1 + reach) * (1 if label else -1)
            self._corrections[slots] = corrections + size * rate * values
            bias, doubt, gain = (
                old + size * x * r for old, (x, r) in zip(self._shared, inputs, strict=True)
            )
            self._shared = [bias, min(max(doubt, 0), _MOST_DOUBT), max(gain, 0)]
            self._rates = [r / (1 + _SETTLING * x * x * r) for x, r in inputs]
        return margin

    def _balance(self) -> Balance:
        bias, doubt, _ = self._shared
        ham, spam = self._lessons
        # The first lessons are mostly the base's mistakes, and alone would turn it upside down.
        trust = (ham + spam) / (ham + spam + _HALF_TRUSTED) if ham and spam else 0
        suspect = 1.5 - math.log(max(ham, 1)) / 2
        return Balance(bias, doubt, trust, _caution(ham, spam), _caution(spam, ham), suspect)

    def _keep(self, example: _Example, label: int, weight: int) -> None:
        """A reservoir: each lesson of the class has the same chance to be in it."""
        kept, seen = self._kept[label], self._lessons[label]
        place = len(kept) if seen <= _KEPT else self._drawn(-1, seen)
        if place < _KEPT:
            slots, values = example.slots.astype(np.uint32), example.values.copy()
            kept[place : place + 1] = [_Example(slots, values, example.below, weight)]

    def _age(self) -> None:
        self._counts.halve()
        self._kept = [[one._replace(weight=one.weight // 2) for one in side] for side in self._kept]

    def _drawn(self, turn: int, limit: int) -> int:
        """As good as random, and the same on every host."""
        return zlib.crc32(b"%d %d" % (sum(self._lessons), turn)) % limit

    def _weights(self, slots: np.ndarray) -> np.ndarray:
        weights = self._corrections.take(slots) + self._shared[2] * self._counts.ratios(slots)
        steps: np.ndarray = np.rint(weights / STEP).clip(-32767, 32767).astype(np.int16)
        return steps


def _caution(own: int, others: int) -> float:
    """With few lessons of the other class, anything at all looks like this one."""
    odds = (own + 6) / (others + 6 + others * others / _ENOUGH)
    return _CAUTION * max(math.log(odds) - 1.5, 0)


_LISTS = ("_shared", "_rates", "_lessons", "_runs")
