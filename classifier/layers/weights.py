"""A layer's weights as they are stored and looked up: whole numbers, for folded slots."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import SLOT_BITS
from classifier.models.model_file import Arrays

STEP = 1 / 256  # weights are whole numbers of this
# The features' slots are folded into a table with this many bits, which caps memory and disk.
SITE_BITS, USER_BITS = 20, 18
_FEW = 16  # a table with under one weight in so many is stored without its zeros

Weights = Callable[[np.ndarray], np.ndarray]  # from the features' slots


def folded(slots: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(slots >> (SLOT_BITS + 1 - size.bit_length()), np.intp)


def stored(table: np.ndarray) -> Arrays:
    is_small = np.count_nonzero(table) < len(table) // _FEW
    return _Sparse.of(table)._asdict() if is_small else {"weights": table}


def restored(arrays: Arrays) -> Weights:
    if "bitmap" in arrays:
        return _Sparse(*(arrays[name] for name in _Sparse._fields)).take
    return partial(_take, arrays["weights"])


def _take(table: np.ndarray, slots: np.ndarray) -> np.ndarray:
    weights: np.ndarray = table.take(folded(slots, len(table)))
    return weights


class _Sparse(NamedTuple):
    bitmap: np.ndarray  # a bit for each slot, set if it has a weight
    before: np.ndarray  # for each 64 bits, how many are set in all the earlier ones
    weights: np.ndarray  # a zero, and then those of the set bits

    @classmethod
    def of(cls, table: np.ndarray) -> Self:
        used = table != 0
        bitmap = np.packbits(used, bitorder="little").view("<u8")
        counts = np.bitwise_count(bitmap)
        before = counts.cumsum(dtype=np.int32) - counts
        return cls(bitmap, before, np.insert(table.compress(used), 0, 0))

    def take(self, slots: np.ndarray) -> np.ndarray:
        slots = folded(slots, 64 * len(self.bitmap))
        words = slots >> 6
        bits = self.bitmap.take(words)
        bits <<= (~slots & 63).view(np.uint64)  # the slot's own bit comes out on top
        places = self.before.take(words)
        places += np.bitwise_count(bits)
        places *= bits.view(np.int64) < 0
        weights: np.ndarray = self.weights.take(places)
        return weights
