"""Deriving a layer from lessons, one at a time, in bounded memory.

A feature's weight is its naive Bayes ratio plus a correction. Only a lesson that is not right by
a margin changes them: it is counted in the ratios, and moves the corrections by a
passive-aggressive step (Crammer et al. 2006). The weights then count only as far as the mistakes
of the scores below have shown a need for them. The result depends on the order of the lessons,
and never on how they are cut into batches or on when the learner was saved.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

import numpy as np

from classifier.layers import weights
from classifier.layers.batch import READ, Batch
from classifier.layers.copies import Copies, Taught
from classifier.layers.layer import Balance, Layer, emphasis
from classifier.layers.weights import STEP, folded
from classifier.models.model_file import Arrays, Description

# Tuned on some streams and confirmed on others: docs/layers.md. Scores are log odds.
_MARGIN = 10.0  # a wider one ranks as well, but flags more ham
_SLACK = 0.5  # shortens each step
_STRESS = 0.3  # a few strong ratios say more than many weak ones
_FEW = 6  # a feature's count in spam, at which its ratio for spam is halved: three reports
_DOUBT_RATE, _MOST_DOUBT = 0.002, 0.8
_UNSURE = 3.0  # a lesson that the layer had right by less shows a need for the weights
_FULL_NEED = (10, 50)  # so many such lessons earn full trust: for ham, and for spam
_CONTRAST = (25, 5)  # lessons of the other class, at which that trust is halved
_NARROW = 20  # ham is all of a kind if under one lesson in so many changes the weights
_ENOUGH = 500  # lessons, past which more of the same ham makes it no narrower
_LEAST_TRUST = 0.005  # just so that a blank model leans to the only class that it has met
_CONTRARY = 2.0  # an inferred lesson that the layer has wrong by more is passed over
_PLAIN = 4.0  # a score below the layer that needs nobody to check it
_SUSPECT = -0.2  # just under what a blank model gives

_GIVEN, _INFERRED = 2, 1  # what a lesson adds to the counts
_MOST = 60_000  # under what 16 bits hold
# Side by side, for one cache miss in place of three.
_FIELDS = {"ham": np.uint16, "spam": np.uint16, "corrections": np.float32}
_SLOT = np.dtype(list(_FIELDS.items()))
_PIECE = 1 << 16  # slots whose weights are worked out together, which bounds the memory


# Whether a lesson was a correction, and what the weights would have added to it before.
Effect = tuple[bool, float]
NO_EFFECT = True, math.nan


class Prepared(NamedTuple):
    """Some lessons."""

    below: list[float]  # log odds without the layer
    batch: Batch
    is_spam: list[bool]
    inferred: list[bool]
    places: list[int]  # in the log

    def added_to(self, copies: Copies, effects: Sequence[Effect]) -> Copies:
        """Only given lessons have near copies, so that no inferred one can outrank them."""
        rows = [row for row, inferred in enumerate(self.inferred) if not inferred]
        given = [
            Taught(
                self.places[row],
                self.is_spam[row],
                effects[row][0],
                self.batch.origin(row),
                self.batch.proofs[row],
                self.below[row],
                effects[row][1],
            )
            for row in rows
        ]
        return copies.plus(self.batch.sketches[rows], given) if given else copies


@dataclass
class _Totals:
    """Each list has a place for ham and one for spam."""

    lessons: list[int] = field(default_factory=lambda: [0, 0])
    given: list[int] = field(default_factory=lambda: [0, 0])
    needs: list[int] = field(default_factory=lambda: [0, 0])
    counted: list[int] = field(default_factory=lambda: [0, 0])  # no feature's count is higher
    lengths: list[int] = field(default_factory=lambda: [2000, 2000])  # the sum of the counts
    doubt: float = 0.0
    novel_ham: int = 0  # lessons that changed the weights


class Learner:
    def __init__(self, bits: int = weights.SITE_BITS) -> None:
        self._table = np.zeros(1 << bits, _SLOT)
        self._totals = _Totals()
        self._balance = self._balanced()
        self._copies = Copies.none()

    def learn(self, some: Prepared) -> None:
        features, effects = some.batch.features, []
        norms = (features.norms() * emphasis(features.groups)).astype(np.float32)
        slots, values = (
            folded(features.slots, len(self._table)),
            norms.repeat(features.sizes.ravel()),
        )
        for start, size, proof, below, is_spam, inferred in zip(
            features.offsets()[:-1].tolist(),
            features.sizes[:, :READ].sum(axis=1).tolist(),
            some.batch.proofs,
            some.below,
            some.is_spam,
            some.inferred,
            strict=True,
        ):
            if proof == "forged":  # its words may be those of the good mail that it mimics
                effects.append(NO_EFFECT)
            else:
                own = slots[start : start + size], values[start : start + size]
                effects.append(self._learn(*own, below, is_spam, inferred))
        self._copies = some.added_to(self._copies, effects)

    def layer(self) -> Layer:
        """It is valid until the next lesson."""
        size = len(self._table)
        return Layer(lambda slots: self._steps(folded(slots, size)), self._balance, self._copies)

    def layer_contents(self) -> tuple[Description, Arrays]:
        """What `Layer.restore` reads."""
        table, used = np.zeros(len(self._table), np.int16), self._used()
        for start in range(0, len(used), _PIECE):
            slots = start + used[start : start + _PIECE].nonzero()[0]
            table[slots] = self._steps(slots)
        return {"balance": self._balance}, weights.stored(table) | self._copies._asdict()

    def contents(self) -> tuple[Description, Arrays]:
        arrays: Arrays = {name: self._table[name] for name in _FIELDS}
        return {"totals": asdict(self._totals)}, arrays | self._copies._asdict()

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        self = cls(len(arrays["corrections"]).bit_length() - 1)
        for name in _FIELDS:
            self._table[name] = arrays[name]
        self._totals = _Totals(**description["totals"])
        self._balance = self._balanced()
        self._copies = Copies(*(arrays[name].copy() for name in Copies._fields))
        return self

    def _learn(
        self, slots: np.ndarray, values: np.ndarray, below: float, is_spam: bool, inferred: bool
    ) -> Effect:
        totals, sign = self._totals, 1 if is_spam else -1
        wanted = self._balance.wanted(below, float(values.dot(self._weights(slots))))
        margin = sign * self._balance.log_odds(below, wanted)
        if inferred and not self._is_credible(below, margin, is_spam):
            return NO_EFFECT
        totals.given[is_spam] += not inferred
        totals.lessons[is_spam] += 1
        totals.needs[is_spam] += margin < _UNSURE
        shortfall = _MARGIN - sign * (below + wanted)
        if shortfall > 0:
            weight = _INFERRED if inferred else _GIVEN
            reach = float(values.dot(values)) + _DOUBT_RATE * below * below + _SLACK
            # A report that is far off would drag all the good mail that resembles it along.
            step = (min(shortfall, _MARGIN) if is_spam else -shortfall) / reach * weight / _GIVEN
            self._table["corrections"][slots] += step * values
            totals.doubt = min(max(totals.doubt - step * _DOUBT_RATE * below, 0.0), _MOST_DOUBT)
            totals.novel_ham += not is_spam
            self._count(slots, int(is_spam), weight)
        self._balance = self._balanced()
        return min(margin, sign * below) < _UNSURE, wanted

    def _is_credible(self, below: float, margin: float, is_spam: bool) -> bool:
        """For an inferred lesson. Silence may confirm a score, but must not feed on itself."""
        if margin < -_CONTRARY:
            return False
        if not self._totals.given[not is_spam]:  # perhaps nobody corrects this kind of mistake
            return (below if is_spam else -below) >= _PLAIN
        return not is_spam or below >= _SUSPECT  # what lessons alone have junked proves nothing

    def _count(self, slots: np.ndarray, label: int, weight: int) -> None:
        totals = self._totals
        self._table["spam" if label else "ham"][slots] += weight
        totals.counted[label] += weight
        totals.lengths[label] += weight * len(slots)
        if totals.counted[label] > _MOST:  # old lessons fade
            self._table["ham"] >>= 1
            self._table["spam"] >>= 1
            self._table["corrections"] *= self._used()
            totals.counted = [count // 2 for count in totals.counted]
            totals.lengths = [length // 2 + 1 for length in totals.lengths]

    def _used(self) -> np.ndarray:
        used: np.ndarray = (self._table["ham"] | self._table["spam"]) != 0
        return used

    def _balanced(self) -> Balance:
        """Lessons of one class do not tell its marks from what all of a mailbox's mail has."""
        ham, spam = self._totals.lessons
        for_ham, for_spam = (
            max(min(need / full, 1) * others / (others + half), _LEAST_TRUST)
            for need, full, others, half in zip(
                self._totals.needs, _FULL_NEED, (spam, ham), _CONTRAST, strict=True
            )
        )
        # If the ham is all of a kind, as from one list, any other good mail will look like spam.
        novel = self._totals.novel_ham
        for_junk = novel / (novel + _CONTRAST[1] + min(ham, _ENOUGH) / _NARROW)
        return Balance(self._totals.doubt, for_ham, for_spam, for_junk)

    def _weights(self, slots: np.ndarray) -> np.ndarray:
        # Each feature is taken to have been in one more lesson, split as the classes' lengths are.
        share = self._totals.lengths[1] / sum(self._totals.lengths)
        own = self._table.take(slots)
        in_spam = own["spam"].astype(np.float32)
        ratios: np.ndarray = in_spam * (1 / share / _GIVEN) + _ONE
        ratios /= own["ham"].astype(np.float32) * (1 / (1 - share) / _GIVEN) + _ONE
        np.log(ratios, out=ratios)
        ratios *= np.abs(ratios) * _STRESS + _ONE
        # Good mail shares hundreds of features with one reported mail, and they would add up.
        np.minimum(ratios, ratios * in_spam / (in_spam + _FEW), out=ratios)
        ratios += own["corrections"]
        return ratios

    def _steps(self, slots: np.ndarray) -> np.ndarray:
        steps: np.ndarray = np.rint(self._weights(slots) / STEP).clip(-32767, 32767)
        return steps.astype(np.int16)


_ONE = np.array(1, np.float32)  # as an array: numpy converts a scalar anew at each call
