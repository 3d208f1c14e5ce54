"""Hashing a batch of messages into slots: each group's distinct words and word pairs."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.features.groups import GROUPS
from classifier.mail.message import Message

SLOT_BITS = 22
SLOTS = 1 << SLOT_BITS
_MAX_CELLS = 1 << (32 - SLOT_BITS)  # so that a cell and a slot sort together as 32 bits
_SHORT = 10  # keeps a group of very few features from weighing as much as a full one


class Features(NamedTuple):
    """A cell is one group of one message. Cells lie end to end in `slots`, message by message."""

    groups: tuple[str, ...]
    slots: np.ndarray  # uint32, distinct within a cell
    sizes: np.ndarray  # of the cells: a row per message, a column per group

    def norms(self) -> np.ndarray:
        """The value of each feature in a cell. It gives every cell about unit length."""
        norms: np.ndarray = (self.sizes + _SHORT) ** -0.5
        return norms

    def values(self) -> np.ndarray:
        """The value of each feature, beside `slots`."""
        return self.norms().astype(np.float32).repeat(self.sizes.ravel())

    def offsets(self) -> np.ndarray:
        """Message i has slots[offsets[i]:offsets[i + 1]]."""
        return np.concatenate([[0], self.sizes.sum(axis=1).cumsum()])

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each cell's share of a linear score, given a weight beside each of `slots`."""
        sizes = self.sizes.ravel()
        filled = sizes.nonzero()[0]
        totals = np.zeros(len(sizes))
        totals[filled] = np.add.reduceat(weights, (sizes.cumsum() - sizes)[filled])
        shares: np.ndarray = totals.reshape(self.sizes.shape) * self.norms()
        return shares


def extract(messages: Sequence[Message], groups: tuple[str, ...]) -> Features:
    step = _MAX_CELLS // len(groups)
    if len(messages) > step:
        return join(
            [extract(messages[i : i + step], groups) for i in range(0, len(messages), step)]
        )
    keys = _Tokens(messages, groups).keys()
    keys.sort()
    fresh = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    keys = keys.compress(fresh)
    lasts = np.arange(SLOTS - 1, len(messages) * len(groups) * SLOTS, SLOTS, np.uint32)
    sizes = keys.searchsorted(lasts, "right")
    sizes[1:] -= sizes[:-1].copy()
    keys &= np.uint32(SLOTS - 1)
    return Features(groups, keys, sizes.reshape(len(messages), len(groups)))


def join(batches: Sequence[Features]) -> Features:
    slots = np.concatenate([batch.slots for batch in batches])
    return Features(batches[0].groups, slots, np.concatenate([batch.sizes for batch in batches]))


def named(message: Message, groups: tuple[str, ...]) -> Iterator[tuple[str, str, int, float]]:
    """The group, text, slot and value of each feature that `extract` finds."""
    found = _Tokens([message], groups)
    norms = extract([message], groups).norms()[0]
    spans = zip(found.starts, found.ends, strict=True)
    words = [found.text[start:end].decode(errors="replace") for start, end in spans]
    texts = words + [f"{word} {after}" for word, after in zip(words, words[1:], strict=False)]
    seen = set()
    for key, text in zip(found.keys().tolist(), texts, strict=False):
        if key not in seen:
            seen.add(key)
            yield groups[key >> SLOT_BITS], text, key % SLOTS, float(norms[key >> SLOT_BITS])


class _Tokens:
    """Every cell of a batch, tokenised as one text."""

    def __init__(self, messages: Sequence[Message], groups: tuple[str, ...]) -> None:
        takes = [GROUPS[group] for group in groups]
        cells = [take(message) for message in messages for take in takes]
        self.text = b" ".join(cells)
        self.starts, self.ends = tokens.spans(self.text)
        limits = np.array([0, *[len(cell) + 1 for cell in cells]]).cumsum()
        self.bounds = self.starts.searchsorted(limits)
        self.salts = np.array(_salts(groups) * len(messages), np.uint64)

    def keys(self) -> np.ndarray:
        """Cell and slot for each word, then for each word with the next."""
        counts = self.bounds[1:] - self.bounds[:-1]
        words = tokens.hashes(self.text, self.starts, self.ends)
        words += self.salts.repeat(counts)
        both = np.empty((2, len(words)), np.uint64)
        both[0] = words
        both[1, :-1] = tokens.pairs(words[:-1], words[1:])
        # A cell's last word has no next, so it stands for itself again.
        lasts = self.bounds[1:][counts > 0] - 1
        both[1, lasts] = words[lasts]
        both >>= np.uint64(64 - SLOT_BITS)
        keys = both.astype(np.uint32)
        keys |= np.arange(0, len(counts) * SLOTS, SLOTS, np.uint32).repeat(counts)
        return keys.ravel()


@cache
def _salts(groups: tuple[str, ...]) -> list[int]:
    """So that a word has another slot in each group."""
    return [zlib.crc32(group.encode()) << 32 for group in groups]
