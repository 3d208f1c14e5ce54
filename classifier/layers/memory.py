"""Remembering recent lessons one by one: their text, and who sent them.

Unlike weights, this is safe with one lesson, or with lessons of one class. Near copies are found
by one-permutation MinHash (Li et al. 2012): the slots are cut into bins, and a sketch holds the
highest slot that the text has in each. The share of bins on which two sketches agree estimates
the share of features in common.
"""

import zlib
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import SLOT_BITS

_BINS = 1 << (SLOT_BITS - 16)
_CHECKSUM, _SENDER, WIDTH = range(_BINS // 4, _BINS // 4 + 3)
_NEAR = 0.65
_FOOTER = 2  # text that this many unrelated lessons have proves nothing
_NEAR_WITHOUT_FOOTER = 0.5
_LESSONS_KEPT = 256
_CORRECTIONS_KEPT = 768


def sketch(slots: np.ndarray, span: slice, text: slice, sender: str, out: np.ndarray) -> None:
    """Fills WIDTH zeros: bands of four bins, a checksum of all the features, and the sender."""
    np.maximum.at(out.view(np.uint16), slots[text] >> 16, slots[text].astype(np.uint16))
    out[_CHECKSUM] = np.add.reduce(slots[span], dtype=np.uint32) | 1
    if "@" in sender:  # with the name: lists and services send for many from one address
        out[_SENDER] = zlib.crc32(sender.casefold().encode(errors="replace"))


class Recalled(NamedTuple):
    copy_of_spam: bool | None  # None: it is no near copy of any lesson
    from_sender: int  # lessons, negative for ham, and 0 if they disagree


class Memory(NamedTuple):
    """Lessons, oldest first."""

    bins: np.ndarray  # a column for each lesson
    checksums: np.ndarray
    senders: np.ndarray
    is_spam: np.ndarray
    corrected: np.ndarray  # the score was wrong or unsure before the lesson
    known: np.ndarray  # the numbers of all sketches, sorted: a near copy all but surely has one

    @classmethod
    def none(cls) -> Self:
        numbers, flags = np.zeros(0, np.uint64), np.zeros(0, bool)
        return cls(np.zeros((_BINS, 0), np.uint16), numbers, numbers, flags, flags, numbers)

    def plus(self, sketches: np.ndarray, is_spam: np.ndarray, corrected: np.ndarray) -> "Memory":
        corrected = np.concatenate([self.corrected, corrected])
        kept = np.zeros(len(corrected), bool)
        kept[-_LESSONS_KEPT:] = kept[corrected.nonzero()[0][-_CORRECTIONS_KEPT:]] = True
        earlier = self.bins.T.copy().view(np.uint64), self.checksums, self.senders
        sketches = np.concatenate([np.column_stack(earlier), sketches])[kept]
        return Memory(
            sketches.view(np.uint16)[:, :_BINS].T.copy(),
            sketches[:, _CHECKSUM].copy(),
            sketches[:, _SENDER].copy(),
            np.concatenate([self.is_spam, is_spam])[kept],
            corrected[kept],
            np.sort(sketches[sketches > 0]),
        )

    def recall(self, sketches: np.ndarray) -> dict[int, Recalled]:
        """For each row of which there may be something to say."""
        if not len(self.known):
            return {}
        shared = self.known.take(self.known.searchsorted(sketches), mode="clip") == sketches
        recalled = {}
        for row in {*shared.nonzero()[0].tolist()}:
            *alike, same_sender = shared[row].tolist()
            nearest = self._nearest(sketches[row]) if any(alike) else None
            recalled[row] = Recalled(
                None if nearest is None else bool(self.is_spam[nearest]),
                self._from_sender(sketches[row, _SENDER]) if same_sender else 0,
            )
        return recalled

    def _from_sender(self, sender: np.uint64) -> int:
        labels = self.is_spam[self.senders == sender]
        spam = int(np.count_nonzero(labels))
        return spam if spam == len(labels) else 0 if spam else -len(labels)

    def _nearest(self, sketch: np.ndarray) -> int | None:
        ours = sketch[:_CHECKSUM].view(np.uint16)[:, None]
        same = self.bins == np.where(ours, ours, 1)  # empty bins are nothing in common
        agreed = np.add.reduce(same.view(np.uint8), dtype=np.uint8)
        close = (agreed >= int(_NEAR * np.count_nonzero(ours))).nonzero()[0]
        if not len(close):
            return None
        if len(exact := close[self.checksums[close] == sketch[_CHECKSUM]]):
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
