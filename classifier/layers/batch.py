"""Messages as every layer reads them, prepared once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import SLOT_BITS, Features
from classifier.labels import Proof
from classifier.layers import memory

TEXT = ("body", "subject")  # the groups that make a near copy; they come first
_BITS = 20
FOLDED_SLOTS = 1 << _BITS  # the features' slots are folded into these, which caps memory and disk


def folded(slots: np.ndarray) -> np.ndarray:
    return np.asarray(slots >> (SLOT_BITS - _BITS), np.intp)


class Batch(NamedTuple):
    slots: np.ndarray  # folded
    values: np.ndarray
    spans: list[slice]  # of each message, in those two
    sketches: np.ndarray

    @classmethod
    def of(cls, features: Features, senders: list[str], proofs: Sequence[Proof] = ()) -> Self:
        sketches, spans, end = np.zeros((len(senders), memory.WIDTH), np.uint64), [], 0
        for sizes, sender, sketch in zip(features.sizes.tolist(), senders, sketches, strict=True):
            text = slice(end, end + sum(sizes[: len(TEXT)]))
            spans.append(slice(end, end := end + sum(sizes)))
            memory.sketch(features.slots, spans[-1], text, sender, sketch)
        values = features.norms().repeat(features.sizes.ravel())  # 64 bits, so explanations add up
        return cls(folded(features.slots), values, spans, sketches)

    def only(self, row: int) -> "Batch":
        span = self.spans[row]
        whole = [slice(0, span.stop - span.start)]
        return Batch(self.slots[span], self.values[span], whole, self.sketches[row : row + 1])
