"""Remembering the text of recent given lessons one by one, to know their near copies.

Unlike weights, this is safe with one lesson, or with lessons of one class. Near copies are found
by one-permutation MinHash (Li et al. 2012): the slots are cut into bins, and a sketch holds the
highest slot that the text has in each. The share of bins on which two sketches agree estimates
the share of features in common.
"""

from typing import NamedTuple, Self, get_args

import numpy as np

from classifier.features.extract import SLOT_BITS, Features
from classifier.labels import Proof

_BINS = 1 << (SLOT_BITS - 16)
_CHECKSUM = _BINS // 4  # its place in a sketch, after the bands of four bins
_NEAR = 0.65
_FOOTER = 2  # text that this many unrelated lessons have proves nothing
_NEAR_WITHOUT_FOOTER = 0.5
_LESSONS_KEPT = 256
_CORRECTIONS_KEPT = 768
_PROOFS: tuple[Proof, ...] = get_args(Proof)
# As arrays, because numpy converts a scalar anew at each call.
_BIN_SHIFT, _ONE = np.array(16, np.uint32), np.array(1, np.uint64)


def sketches(features: Features, text_groups: int, read_groups: int) -> np.ndarray:
    """A row for each message: the bins of its first few groups, and a checksum of those read."""
    slots, texts = features.slots, features.runs(0, text_groups)
    found = np.zeros((len(texts), _CHECKSUM + 1), np.uint64)
    text, bins = np.concatenate([slots[:0], *texts]), found.view(np.uint16)
    places = np.arange(0, bins.size, bins.shape[1]).repeat(list(map(len, texts)))
    places += text >> _BIN_SHIFT
    np.maximum.at(bins.ravel(), places, text.astype(np.uint16))
    checksums = np.add.reduce(features.sums(slots)[:, :read_groups], 1).view(np.uint64)
    np.bitwise_or(checksums, _ONE, out=found[:, _CHECKSUM])
    return found


class Taught(NamedTuple):
    """What is remembered of a lesson, besides its sketch."""

    place: int  # in the log
    is_spam: bool
    corrected: bool  # the score was wrong or unsure before it
    origin: int
    proof: Proof
    below: float  # its log odds without the layer
    wanted: float  # what the weights would have added before it was learned; NaN if it was not

    def row(self) -> tuple[float, ...]:
        return *self[:4], _PROOFS.index(self.proof), *self[5:]

    @classmethod
    def of(cls, row: list[float]) -> Self:
        place, is_spam, corrected, origin, proof = map(int, row[:5])
        return cls(place, bool(is_spam), bool(corrected), origin, _PROOFS[proof], *row[5:])


class Copies(NamedTuple):
    """Lessons, oldest first."""

    bins: np.ndarray  # a column for each lesson
    checksums: np.ndarray
    taught: np.ndarray  # a row for each
    known: np.ndarray  # the numbers of all sketches, sorted: a near copy all but surely has one

    @classmethod
    def none(cls) -> Self:
        numbers, rows = np.zeros(0, np.uint64), np.zeros((0, len(Taught._fields)))
        return cls(np.zeros((_BINS, 0), np.uint16), numbers, rows, numbers)

    def plus(self, sketches: np.ndarray, lessons: list[Taught]) -> "Copies":
        taught = np.concatenate([self.taught, [lesson.row() for lesson in lessons]])
        order = taught[:, Taught._fields.index("place")].argsort(kind="stable")
        corrected = taught[order, Taught._fields.index("corrected")].nonzero()[0]
        stays = np.zeros(len(taught), bool)
        stays[-_LESSONS_KEPT:] = stays[corrected[-_CORRECTIONS_KEPT:]] = True
        kept = order[stays]
        earlier = np.column_stack([self.bins.T.copy().view(np.uint64), self.checksums])
        sketches = np.concatenate([earlier, sketches])[kept]
        bins, checksums = sketches.view(np.uint16)[:, :_BINS].T, sketches[:, _CHECKSUM]
        return Copies(bins.copy(), checksums.copy(), taught[kept], np.sort(sketches[sketches > 0]))

    def recall(self, sketches: np.ndarray) -> dict[int, list[Taught]]:
        """For each row that is a near copy of any lessons: those, the nearest last."""
        if not len(self.known):
            return {}
        shared = self.known.take(self.known.searchsorted(sketches), mode="clip") == sketches
        recalled = {}
        for row in {*shared.nonzero()[0].tolist()}:
            if len(near := self._near(sketches[row])):
                recalled[row] = [Taught.of(one) for one in self.taught[near].tolist()]
        return recalled

    def _near(self, sketch: np.ndarray) -> np.ndarray:
        ours = sketch[:_CHECKSUM].view(np.uint16)[:, None]
        same = self.bins == np.where(ours, ours, 1)  # empty bins are nothing in common
        agreed = np.add.reduce(same.view(np.uint8), dtype=np.uint8)
        close: np.ndarray = (agreed >= int(_NEAR * np.count_nonzero(ours))).nonzero()[0]
        if not len(close):
            return close
        exact: np.ndarray = close[self.checksums[close] == sketch[_CHECKSUM]]
        filled = (self.bins[:, close] | ours) > 0
        is_near = agreed[close] > _NEAR * filled.sum(axis=0)
        near, filled = close[is_near], filled[:, is_near]
        if not len(near):
            return exact
        theirs = same[:, near]
        telling = np.add.reduce(same.view(np.uint8), 1, np.uint16) - theirs.sum(axis=1) < _FOOTER
        shares = theirs[telling].sum(axis=0) / (filled[telling].sum(axis=0) + 1)
        shares[self.checksums[near] == sketch[_CHECKSUM]] = 1
        order = shares.argsort(kind="stable")  # of equals, the latest is the nearest
        nearest: np.ndarray = near[order[shares[order] > _NEAR_WITHOUT_FOOTER]]
        return nearest
