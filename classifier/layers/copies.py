"""Recognising near copies of recent lessons, by one-permutation MinHash (Li et al. 2012).

The slots are cut into bins, and a sketch holds the highest slot that a message's text has in
each. The share of bins on which two sketches agree estimates the share of features in common.
"""

from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import SLOT_BITS

TEXT = ("body", "subject")  # the groups that are compared, which come first in a message
_BINS = 1 << (SLOT_BITS - 16)
_NEAR = 0.65
_FOOTER = 2  # text that this many unrelated lessons have proves nothing
_NEAR_WITHOUT_FOOTER = 0.5
_LESSONS_KEPT = 256
_CORRECTIONS_KEPT = 768


def sketch(slots: np.ndarray, spans: list[slice], texts: list[slice]) -> np.ndarray:
    """A row for each message: bands of four bins, then a checksum of all its features."""
    sketches = np.zeros((len(spans), _BINS // 4 + 1), np.uint64)
    for row, span, text in zip(sketches, spans, texts, strict=True):
        np.maximum.at(row.view(np.uint16), slots[text] >> 16, slots[text].astype(np.uint16))
        row[-1] = np.add.reduce(slots[span], dtype=np.uint32) | 1
    return sketches


class Copies(NamedTuple):
    """Lessons, oldest first."""

    bins: np.ndarray  # a column for each lesson
    checksums: np.ndarray
    is_spam: np.ndarray
    corrected: np.ndarray  # the score was wrong or unsure before the lesson
    bands: np.ndarray  # sorted, with the checksums: a near copy all but surely has one of them

    @classmethod
    def none(cls) -> Self:
        numbers, flags = np.zeros(0, np.uint64), np.zeros(0, bool)
        return cls(np.zeros((_BINS, 0), np.uint16), numbers, flags, flags, numbers)

    def plus(self, sketches: np.ndarray, is_spam: np.ndarray, corrected: np.ndarray) -> "Copies":
        corrected = np.concatenate([self.corrected, corrected])
        kept = np.zeros(len(corrected), bool)
        kept[-_LESSONS_KEPT:] = kept[corrected.nonzero()[0][-_CORRECTIONS_KEPT:]] = True
        earlier = np.column_stack([self.bins.T.copy().view(np.uint64), self.checksums])
        sketches = np.concatenate([earlier, sketches])[kept]
        return Copies(
            sketches.view(np.uint16)[:, :_BINS].T.copy(),
            sketches[:, -1].copy(),
            np.concatenate([self.is_spam, is_spam])[kept],
            corrected[kept],
            np.sort(sketches[sketches > 0]),
        )

    def recall(self, sketches: np.ndarray) -> dict[int, bool]:
        """For each row that is a near copy, whether the nearest lesson was spam."""
        if not len(self.bands):
            return {}
        shared = self.bands.take(self.bands.searchsorted(sketches), mode="clip") == sketches
        nearest = {row: self._nearest(sketches[row]) for row in {*shared.nonzero()[0].tolist()}}
        return {row: bool(self.is_spam[at]) for row, at in nearest.items() if at is not None}

    def _nearest(self, sketch: np.ndarray) -> int | None:
        ours = sketch[:-1].view(np.uint16)[:, None]
        same = self.bins == np.where(ours, ours, 1)  # empty bins are nothing in common
        agreed = np.add.reduce(same.view(np.uint8), dtype=np.uint8)
        close = (agreed >= int(_NEAR * np.count_nonzero(ours))).nonzero()[0]
        if not len(close):
            return None
        if len(exact := close[self.checksums[close] == sketch[-1]]):
            return int(exact[-1])
        filled = (self.bins[:, close] | ours) > 0
        is_near = agreed[close] > _NEAR * filled.sum(axis=0)
        near, filled = close[is_near], filled[:, is_near]
        if not len(near):
            return None
        theirs = same[:, near]
        telling = np.add.reduce(same.view(np.uint8), 1, np.uint16) - theirs.sum(axis=1) < _FOOTER
        shares = theirs[telling].sum(axis=0) / (filled[telling].sum(axis=0) + 1)
        best = len(shares) - 1 - shares[::-1].argmax()  # of equals, the latest
        return int(near[best]) if shares[best] > _NEAR_WITHOUT_FOOTER else None
