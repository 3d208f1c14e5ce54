"""Hashing a batch of messages into slots: the distinct features of each group."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.features.groups import GROUPS, OPENING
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
        """The value of each feature in a cell. A cell of text has the length of its weight."""
        plan = _plan(self.groups)
        norms: np.ndarray = plan.weights / np.sqrt(self.sizes * plan.shrinks + plan.floors)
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
    keys = _keys(messages, groups)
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
    for group, norm in zip(groups, extract([message], groups).norms()[0].tolist(), strict=True):
        cell, cut = GROUPS[group].take(message), GROUPS[group].cut
        if cut == "words":
            words = [cell[start:end] for start, end in zip(*tokens.spans(cell), strict=True)]
            texts = words + [word + b" " + after for word, after in pairwise([*words, b""])]
        elif cut == "grams":
            texts = [cell[start : start + 4] for start in range(OPENING - 3)]
        else:
            texts = cell.split()
        seen = set()
        for slot, text in zip(_keys([message], (group,)).tolist(), texts, strict=True):
            if slot not in seen:
                seen.add(slot)
                yield group, text.decode(errors="replace"), slot, norm


@lru_cache(maxsize=1024)
def slot_of_name(name: bytes) -> int:
    return zlib.crc32(name) % SLOTS


class _Plan(NamedTuple):
    """What depends on the choice of groups alone."""

    columns: dict[str, list[int]]  # the groups of each cut
    salts: np.ndarray  # so that a word has another slot in each group of words
    weights: np.ndarray
    shrinks: np.ndarray  # 0 for names: each counts the same, however many there are
    floors: np.ndarray


@cache
def _plan(groups: tuple[str, ...]) -> _Plan:
    columns: dict[str, list[int]] = {}
    for column, group in enumerate(groups):
        columns.setdefault(GROUPS[group].cut, []).append(column)
    salts = [zlib.crc32(groups[column].encode()) << 32 for column in columns.get("words", [])]
    weights = np.array([GROUPS[group].weight for group in groups])
    shrinks = np.array([float(GROUPS[group].cut != "names") for group in groups])
    return _Plan(
        columns, np.array(salts, np.uint64), weights, shrinks, np.where(shrinks, _SHORT, 1)
    )


def _keys(messages: Sequence[Message], groups: tuple[str, ...]) -> np.ndarray:
    """For each feature, its cell in the high bits and its slot in the low ones."""
    plan = _plan(groups)
    bases = np.arange(0, len(messages) * len(groups) * SLOTS, SLOTS, np.uint32)
    bases = bases.reshape(len(messages), len(groups))
    keys = []
    for cut, columns in plan.columns.items():
        takes = [GROUPS[groups[column]].take for column in columns]
        cells = [take(message) for message in messages for take in takes]
        own = bases.take(columns, axis=1).ravel()
        if cut == "words":
            keys.append(_word_keys(cells, own, plan.salts))
        else:
            keys.append(_gram_keys(cells, own) if cut == "grams" else _name_keys(cells, own))
    return np.concatenate(keys)


def _word_keys(cells: list[bytes], bases: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Each word, then each word with the next. All the cells are tokenised as one text."""
    text = b" ".join(cells)
    starts, ends = tokens.spans(text)
    bounds = starts.searchsorted(list(accumulate([len(cell) + 1 for cell in cells], initial=0)))
    counts = bounds[1:] - bounds[:-1]
    words = tokens.hashes(text, starts, ends)
    words += salts.take(np.arange(len(cells)), mode="wrap").repeat(counts)
    both = np.empty((2, len(words)), np.uint64)
    both[0] = words
    both[1, :-1] = tokens.pairs(words[:-1], words[1:])
    # A cell's last word has no next, so it stands for itself again.
    lasts = bounds[1:][counts > 0] - 1
    both[1, lasts] = words[lasts]
    both >>= np.uint64(64 - SLOT_BITS)
    keys = both.astype(np.uint32)
    keys |= bases.repeat(counts)
    return keys.ravel()


def _gram_keys(cells: list[bytes], bases: np.ndarray) -> np.ndarray:
    text = b"".join([cell.ljust(OPENING, b"\1") for cell in cells])
    keys: np.ndarray = np.ndarray((len(cells), OPENING - 3), "<u4", text, strides=(OPENING, 1))
    keys = keys * np.uint32(0x9E3779B1)
    keys >>= np.uint32(32 - SLOT_BITS)
    keys |= bases[:, None]
    return keys.ravel()


def _name_keys(cells: list[bytes], bases: np.ndarray) -> np.ndarray:
    pairs = zip(cells, bases.tolist(), strict=True)
    keys = [base | slot_of_name(name) for cell, base in pairs for name in cell.split()]
    return np.array(keys, np.uint32)
