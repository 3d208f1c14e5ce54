"""Counting the terms of tokenised documents: words, and pairs, pieces and shapes of words.

A term is known by a 64-bit key that depends on its text alone, so that a stored vocabulary can be
matched against any later document. Nothing here is fitted, so it cannot leak across folds.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.study.setup import Setup
from classifier.study.words import Words, exact_hashes, numbered
from classifier.training.matrix import Matrix, gather, offsets, stack, sums

_CHUNK = 256  # documents counted at once, which bounds the memory
_LONGEST_PIECED = 40  # bytes; anything longer is no word
_LONGEST_STEMMED = 40
_START = "^^"  # pairs with a document's first word, which says much of a title
_ZEROS = str.maketrans("123456789", "0" * 9)
_DIGITS = re.compile(r"\d+")
_PUNCTUATION = re.compile(r"[\W_]+")
_WORDLIKE = re.compile(r"[^\W_]|[\udc80-\udcff]")


class Terms(NamedTuple):
    counts: Matrix  # a row per document, a column per term
    keys: np.ndarray
    name: Callable[[int], str]  # of a column
    words: int  # how many of the first columns are single words

    def take(self, rows: np.ndarray) -> "Terms":
        return self._replace(counts=self.counts.take(rows))


class _Kind(NamedTuple):
    """The terms of one kind, and their occurrences."""

    keys: np.ndarray
    name: Callable[[int], str]
    found: Callable[[int, int], tuple[np.ndarray, np.ndarray]]  # terms and bounds, in documents a:b


def settings_of(setup: Setup) -> tuple[object, ...]:
    """All that `count_terms` goes by. Set-ups that share it share the counts."""
    spelling = setup.fold_case, setup.strip, setup.tokens, setup.stop_words, setup.stem
    lengths = setup.min_length, setup.max_length
    return *spelling, *lengths, setup.pairs, setup.characters, setup.shapes


def count_terms(words: Words, setup: Setup) -> Terms:
    spellings, renumbered = _normalised(words, setup)
    text = " ".join(["", *spellings, ""]).encode(errors="surrogateescape")
    starts, ends = tokens.spans(text, tokens.UNSPACED)

    def kept(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        bounds = words.bounds[first : last + 1]
        ids = renumbered.take(words.ids[bounds[0] : bounds[-1]])
        return ids[ids >= 0], offsets(sums(ids >= 0, bounds - bounds[0]))

    documents = len(words.bounds) - 1
    single = _Kind(exact_hashes(text, starts, ends), spellings.__getitem__, kept)
    kinds = [single]
    if setup.pairs:
        kinds.append(_pairs(single, documents))
    if setup.characters:
        kinds.append(_pieces(single, text, starts, ends, setup.characters))
    if setup.shapes:
        kinds.append(_shapes(single, spellings))
    firsts = offsets(np.array([len(kind.keys) for kind in kinds]))

    def name(column: int) -> str:
        which = int(firsts.searchsorted(column, "right")) - 1
        spelt = kinds[which].name(column - int(firsts[which]))
        return spelt.encode(errors="surrogateescape").decode(errors="replace")

    chunks = range(0, documents, _CHUNK)
    counts = stack([_count(kinds, firsts, at, min(at + _CHUNK, documents)) for at in chunks])
    return Terms(counts, np.concatenate([kind.keys for kind in kinds]), name, len(spellings))


def _normalised(words: Words, setup: Setup) -> tuple[list[str], np.ndarray]:
    """The spellings that remain, and each token's number among them, or -1."""
    text = words.spelt.decode(errors="surrogateescape")
    found = (text.lower() if setup.fold_case else text).split(" ")[:-1]
    if "digits" in setup.strip:
        found = [_DIGITS.sub("", word) for word in found]
    if "punctuation" in setup.strip:
        found = [_PUNCTUATION.sub("", word) for word in found]
    if "non-ascii" in setup.strip:
        found = [word.encode("ascii", "ignore").decode() for word in found]
    if setup.tokens == "words":
        found = [word if word.isalnum() or _WORDLIKE.search(word) else "" for word in found]
    if stop := set(setup.stop_words):
        found = ["" if word.lower() in stop else word for word in found]
    if setup.min_length or setup.max_length:
        allowed = range(setup.min_length, (setup.max_length or len(text)) + 1)
        found = [word if len(word) in allowed else "" for word in found]
    if setup.stem != "none":
        stem = _stemmer(setup.stem)
        found = [stem(w) if w.isalpha() and len(w) <= _LONGEST_STEMMED else w for w in found]
    numbers: dict[str, int] = defaultdict(count().__next__, {"": -1})
    renumbered = np.fromiter(map(numbers.__getitem__, found), np.int32, len(found))
    return list(numbers)[1:], renumbered


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    import snowballstemmer

    @lru_cache(1 << 18)
    def stem(word: str) -> str:
        # A stemmer keeps state, so threads cannot share one.
        return str(snowballstemmer.stemmer(language).stemWord(word))

    return stem


def _pairs(single: _Kind, documents: int) -> _Kind:
    ids, bounds = single.found(0, documents)
    start = len(single.keys)
    before = np.roll(ids, 1)
    before[bounds[:-1][np.diff(bounds) > 0]] = start
    keys = np.append(single.keys, np.uint64(1))
    pair_ids, examples = numbered(tokens.pairs(keys.take(before), keys.take(ids)))
    left, right = before[examples], ids[examples]

    def name(pair: int) -> str:
        first = _START if left[pair] == start else single.name(left[pair])
        return f"{first} {single.name(right[pair])}"

    def found(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        return pair_ids[bounds[first] : bounds[last]], bounds[first : last + 1] - bounds[first]

    return _Kind(tokens.pairs(keys[left], keys[right]), name, found)


def _pieces(single: _Kind, text: bytes, starts: np.ndarray, ends: np.ndarray, size: int) -> _Kind:
    """The spaces around a word are part of it, so that its ends have pieces of their own."""
    lengths = ends - starts
    counts = np.where(lengths <= _LONGEST_PIECED, np.maximum(lengths + 3 - size, 0), 0)
    owned = offsets(counts)
    at = (starts - 1 - owned[:-1]).repeat(counts) + np.arange(owned[-1])
    hashes = tokens.hashes(text, at, at + size) + np.uint64(2)
    pieces, examples = numbered(hashes)

    def name(piece: int) -> str:
        start = at[examples[piece]]
        return f"[{text[start : start + size].decode(errors='replace').replace(' ', '_')}]"

    return _Kind(hashes[examples], name, _expanding(single, pieces, owned))


def _shapes(single: _Kind, spellings: list[str]) -> _Kind:
    numeric = np.array([bool(_DIGITS.search(word)) for word in spellings], bool)
    forms = [spellings[i][:_LONGEST_PIECED].translate(_ZEROS) for i in np.flatnonzero(numeric)]
    numbers: dict[str, int] = defaultdict(count().__next__)
    shapes = np.array([numbers[f"<{form}>"] for form in forms], np.int32)
    names = list(numbers)
    text = " ".join(names).encode(errors="surrogateescape")
    keys = exact_hashes(text, *tokens.spans(text, tokens.UNSPACED)) + np.uint64(3)
    return _Kind(keys, names.__getitem__, _expanding(single, shapes, offsets(numeric)))


def _expanding(
    single: _Kind, terms: np.ndarray, owned: np.ndarray
) -> Callable[[int, int], tuple[np.ndarray, np.ndarray]]:
    """Word w stands for terms[owned[w]:owned[w + 1]]."""

    def found(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        ids, bounds = single.found(first, last)
        at, packed = gather(owned, ids)
        return terms[at], packed[bounds]

    return found


def _count(kinds: list[_Kind], firsts: np.ndarray, first: int, last: int) -> Matrix:
    rows = np.arange(last - first + 1) << 32
    cells = []
    for kind, column in zip(kinds, firsts.tolist(), strict=False):
        terms, bounds = kind.found(first, last)
        cells.append((rows[:-1] + column).repeat(np.diff(bounds)) + terms)
    distinct, counts = np.unique(np.concatenate(cells), return_counts=True)
    columns = distinct.astype(np.int32)  # the low half
    return Matrix(counts.astype(np.float32), columns, distinct.searchsorted(rows), int(firsts[-1]))
