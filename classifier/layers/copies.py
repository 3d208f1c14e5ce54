"""Recognising near copies of recent lessons, by one-permutation MinHash (Li et al. 2012).

The slots are cut into bins, and a sketch holds the highest slot that a message's text has in
each. The share of bins on which two sketches agree estimates the share of features in common.
"""

from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import SLOT_BITS, Features

_TEXT = ("body", "subject")
_BINS = 1 << (SLOT_BITS - 16)
_WIDTH = _BINS + 4  # the last 64 bits are a checksum, which tells an exact copy from a near one
_NEAR = 0.65
_COMMON = 2  # text that this many unrelated lessons have is a footer, and proves nothing
_LESSONS_KEPT = 256
_CORRECTIONS_KEPT = 768


def sketch(features: Features) -> np.ndarray:
    """A row for each message."""
    count, groups = features.sizes.shape
    places = np.arange(0, count * groups * _BINS, _BINS).repeat(features.sizes.ravel())
    places += features.slots >> 16
    highest = np.zeros(count * groups * _BINS, np.uint16)
    np.maximum.at(highest, places, features.slots.astype(np.uint16))
    first, second = (
        highest.reshape(count, groups, _BINS)[:, features.groups.index(g)] for g in _TEXT
    )
    sketches = np.empty((count, _WIDTH), np.uint16)
    np.maximum(first, second, out=sketches[:, :_BINS])
    sketches.view(np.uint64)[:, -1] = (first.view(np.uint64) + second.view(np.uint64)).sum(axis=1)
    return sketches


class Copies(NamedTuple):
    """Lessons, oldest first."""

    sketches: np.ndarray
    is_spam: np.ndarray
    corrected: np.ndarray  # the score was wrong or unsure before the lesson
    bands: np.ndarray  # each run of four bins, sorted: near copies all but surely share one

    @classmethod
    def none(cls) -> Self:
        empty = np.zeros(0, bool)
        return cls(np.zeros((0, _WIDTH), np.uint16), empty, empty, np.zeros(0, np.uint64))

    def plus(self, sketches: np.ndarray, is_spam: np.ndarray, corrected: np.ndarray) -> "Copies":
        corrected = np.concatenate([self.corrected, corrected])
        kept = np.zeros(len(corrected), bool)
        kept[-_LESSONS_KEPT:] = kept[corrected.nonzero()[0][-_CORRECTIONS_KEPT:]] = True
        sketches = np.concatenate([self.sketches, sketches])[kept]
        is_spam = np.concatenate([self.is_spam, is_spam])[kept]
        return Copies(sketches, is_spam, corrected[kept], np.sort(sketches.view(np.uint64), None))

    def recall(self, sketches: np.ndarray) -> dict[int, bool]:
        """For each row that is a near copy, whether the nearest lesson was spam."""
        if not len(self.bands):
            return {}
        bands = sketches.view(np.uint64)
        shared = self.bands.take(self.bands.searchsorted(bands), mode="clip") == bands
        nearest = {row: self._nearest(sketches[row]) for row in shared.any(axis=1).nonzero()[0]}
        return {row: bool(self.is_spam[at]) for row, at in nearest.items() if at is not None}

    def _nearest(self, sketch: np.ndarray) -> int | None:
        exact = (self.sketches.view(np.uint64)[:, -1] == sketch.view(np.uint64)[-1]).nonzero()[0]
        if len(exact):
            return int(exact[-1])
        theirs, ours = self.sketches[:, :_BINS], sketch[:_BINS]
        same = (theirs == ours) & (ours > 0)
        filled = (theirs | ours) > 0
        near = same.sum(axis=1) > _NEAR * filled.sum(axis=1)
        if not near.any():
            return None
        telling = same[~near].sum(axis=0) < _COMMON
        shares = (same[near] & telling).sum(axis=1) / ((filled[near] & telling).sum(axis=1) + 1)
        best = len(shares) - 1 - shares[::-1].argmax()  # of equals, the latest
        return int(near.nonzero()[0][best]) if shares[best] > 0.5 else None
