"""Hashing a batch of messages into slots: the distinct features of each group."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.features.groups import GROUPS, OPENING, UNSHOWN
from classifier.mail.message import Message

SLOT_BITS = 22
SLOTS = 1 << SLOT_BITS
_MAX_CELLS = 1 << (32 - SLOT_BITS)  # so that a cell and a slot sort together as 32 bits
_SHORT = 10  # keeps a group of very few features from weighing as much as a full one

# Made once, and as arrays: numpy converts a scalar anew at each call.
_SLOT_MASK = np.array(SLOTS - 1, np.uint32)
_CELL_LASTS = np.arange(SLOTS - 1, 1 << 32, SLOTS, dtype=np.uint32)
_WORD_SHIFT = np.array(64 - SLOT_BITS, np.uint64)
_GRAM_SHIFT = np.array(32 - SLOT_BITS, np.uint32)
_GRAM_MIX = np.array(0x9E3779B1, np.uint32)


class Features:
    """A cell is one group of one message. Cells lie end to end in `slots`, message by message."""

    def __init__(self, groups: tuple[str, ...], slots: np.ndarray, sizes: np.ndarray) -> None:
        self.groups = groups
        self.slots = slots  # uint32, distinct within a cell
        self.sizes = sizes  # of the cells: a row per message, a column per group
        self._norms: np.ndarray | None = None
        self._edges: np.ndarray | None = None
        self._starts: np.ndarray | None = None

    def edges(self) -> np.ndarray:
        """Cell i has slots[edges[i]:edges[i + 1]]."""
        if self._edges is None:
            self._edges = np.zeros(self.sizes.size + 1, np.intp)
            np.add.accumulate(self.sizes.ravel(), out=self._edges[1:])
        return self._edges

    def norms(self) -> np.ndarray:
        """The value of each feature in a cell, or 0. A cell of text is as long as its weight."""
        if self._norms is None:
            weights, shrinks, floors = _scaling(self.groups)
            sizes = self.sizes.astype(float)
            self._norms = weights / np.sqrt(sizes * shrinks + floors) * np.sign(sizes)
        return self._norms

    def values(self) -> np.ndarray:
        """The value of each feature, beside `slots`."""
        return self.norms().astype(np.float32).repeat(self.sizes.ravel())

    def offsets(self) -> np.ndarray:
        """Message i has slots[offsets[i]:offsets[i + 1]]."""
        return self.edges()[:: len(self.groups)]

    def only(self, row: int) -> "Features":
        start, end = self.offsets()[row : row + 2].tolist()
        return Features(self.groups, self.slots[start:end], self.sizes[row : row + 1])

    def runs(self, first: int, stop: int) -> list[np.ndarray]:
        """Each message's slots in groups[first:stop]."""
        edges, step, slots = self.edges(), len(self.groups), self.slots
        spans = zip(edges[first::step].tolist(), edges[stop::step].tolist(), strict=False)
        return [slots[start:end] for start, end in spans]

    def cells(self, group: str) -> list[list[int]]:
        """Each message's slots in a small group."""
        column = self.groups.index(group)
        return [slots.tolist() for slots in self.runs(column, column + 1)]

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each cell's share of a linear score, given a weight beside each of `slots`."""
        if self._starts is None:
            self._starts = self.edges()[: self.edges().searchsorted(len(self.slots))]
        # For an empty cell reduceat gives its neighbour's first weight, which a norm of 0 undoes.
        totals = np.zeros(self.sizes.shape)
        totals.ravel()[: len(self._starts)] = np.add.reduceat(weights, self._starts)
        totals *= self.norms()
        return totals


def extract(messages: Sequence[Message], groups: tuple[str, ...]) -> Features:
    step = _MAX_CELLS // len(groups)
    if len(messages) > step:
        return join(
            [extract(messages[i : i + step], groups) for i in range(0, len(messages), step)]
        )
    keys = _keys(messages, groups)
    keys.sort()
    fresh = np.empty(len(keys), bool)
    fresh[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    keys = keys.compress(fresh)
    ends = keys.searchsorted(_CELL_LASTS[: len(messages) * len(groups)], "right")
    sizes = ends.copy()
    sizes[1:] -= ends[:-1]
    keys &= _SLOT_MASK
    return Features(groups, keys, sizes.reshape(len(messages), len(groups)))


def join(batches: Sequence[Features]) -> Features:
    slots = np.concatenate([batch.slots for batch in batches])
    return Features(batches[0].groups, slots, np.concatenate([batch.sizes for batch in batches]))


def named(message: Message, groups: tuple[str, ...]) -> Iterator[tuple[str, str, int, float]]:
    """The group, text, slot and value of each feature that `extract` finds."""
    for group, norm in zip(groups, extract([message], groups).norms()[0].tolist(), strict=True):
        if not norm:
            continue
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


def body_words(texts: list[bytes]) -> tuple[bytes, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The texts joined, and for each word: its start, its end, its text, and its "body" slot."""
    text = b" ".join(texts)
    starts, ends = tokens.spans(text)
    numbers = np.cumsum([len(one) + 1 for one in texts]).searchsorted(starts, "right")
    slots = (tokens.hashes(text, starts, ends) + np.uint64(_salt("body"))) >> _WORD_SHIFT
    return text, starts, ends, numbers, slots.astype(np.uint32)


@lru_cache(maxsize=1024)
def slot_of_name(name: bytes) -> int:
    return zlib.crc32(name) % SLOTS


@cache
def _scaling(groups: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Each name counts the same, however many there are.
    shrinks = np.array([[float(GROUPS[group].cut != "names") for group in groups]])
    weights = np.array([[GROUPS[group].weight for group in groups]])
    return weights, shrinks, np.where(shrinks, _SHORT, 1.0)


class _Cells(NamedTuple):
    """The cells of a batch that are cut up in the same way."""

    cut: str
    takes: list[Callable[[Message], bytes]]
    bases: np.ndarray  # each cell's number, above the slot bits
    salts: np.ndarray  # so that a word has another slot in each group


@lru_cache(maxsize=64)
def _plan(groups: tuple[str, ...], messages: int, unshown: bool) -> list[_Cells]:
    """For the groups of unshown text, or for the others."""
    bases = (_CELL_LASTS[: messages * len(groups)] - _SLOT_MASK).reshape(messages, len(groups))
    chosen, plan = [group for group in groups if (group in UNSHOWN) == unshown], []
    for cut in dict.fromkeys(GROUPS[group].cut for group in chosen):
        own = [group for group in chosen if GROUPS[group].cut == cut]
        salts = np.array([_salt(group) for group in own] * messages, np.uint64)
        own_bases = bases[:, [groups.index(group) for group in own]].ravel()
        plan.append(_Cells(cut, [GROUPS[group].take for group in own], own_bases, salts))
    return plan


def _salt(group: str) -> int:
    return zlib.crc32((GROUPS[group].like or group).encode()) << 32


def _keys(messages: Sequence[Message], groups: tuple[str, ...]) -> np.ndarray:
    """For each feature, its cell in the high bits and its slot in the low ones."""
    keys = [
        _cut_keys(cut, [take(message) for message in messages for take in takes], bases, salts)
        for cut, takes, bases, salts in _plan(groups, len(messages), False)
    ]
    # Few messages have unshown text, and fewer fill every cell.
    if rows := [row for row, message in enumerate(messages) if message.attached]:
        for cut, takes, bases, salts in _plan(groups, len(messages), True):
            cells = {
                number: cell
                for row in rows
                for number, take in enumerate(takes, row * len(takes))
                if (cell := take(messages[row]))
            }
            if filled := list(cells):
                keys.append(_cut_keys(cut, list(cells.values()), bases[filled], salts[filled]))
    return np.concatenate(keys, axis=None) if keys else np.zeros(0, np.uint32)


def _cut_keys(cut: str, cells: list[bytes], bases: np.ndarray, salts: np.ndarray) -> np.ndarray:
    if cut == "words":
        return _word_keys(cells, bases, salts)
    return _gram_keys(cells, bases) if cut == "grams" else _name_keys(cells, bases)


def _word_keys(cells: list[bytes], bases: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Each word, then each word with the next. All the cells are tokenised as one text."""
    text = b" ".join(cells)
    starts, ends = tokens.spans(text)
    bounds = starts.searchsorted(list(accumulate([len(cell) + 1 for cell in cells], initial=0)))
    counts = bounds[1:] - bounds[:-1]
    both = np.empty((2, len(starts)), np.uint64)
    words, pairs = both[0], both[1]
    np.add(tokens.hashes(text, starts, ends), salts.repeat(counts), out=words)
    if len(words):
        pairs[:-1] = tokens.pairs(words[:-1], words[1:])
        # A cell's last word has no next, so it stands for itself again.
        lasts = bounds - 1
        pairs[lasts] = words[lasts]
    both >>= _WORD_SHIFT
    keys = both.astype(np.uint32)
    keys |= bases.repeat(counts)
    return keys


def _gram_keys(cells: list[bytes], bases: np.ndarray) -> np.ndarray:
    text = b"".join([cell.ljust(OPENING, b"\1") for cell in cells])
    grams = np.ndarray((len(cells), OPENING - 3), "<u4", text, 0, (OPENING, 1))
    keys: np.ndarray = grams * _GRAM_MIX
    keys >>= _GRAM_SHIFT
    keys |= bases[:, None]
    return keys


def _name_keys(cells: list[bytes], bases: np.ndarray) -> np.ndarray:
    pairs = zip(cells, bases.tolist(), strict=True)
    keys = [base | slot_of_name(name) for cell, base in pairs for name in cell.split()]
    return np.array(keys, np.uint32)
