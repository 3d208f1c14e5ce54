"""Tokenised documents: each token is a number, and each distinct token is spelt once.

Case, stems, stop lists and lengths are then decided per spelling, without tokenising again.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.training.matrix import gather, offsets

_HASHED_WHOLE = 16  # tokens.hashes skips the middle of anything longer
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    ids: np.ndarray  # of every token, document after document
    bounds: np.ndarray  # document i has ids[bounds[i]:bounds[i + 1]]
    spelt: bytes  # the spelling of each id, and a space after it
    hashes: np.ndarray  # of each spelling


def tokenise(texts: Sequence[bytes], alphabet: bytes) -> Words:
    text = b" ".join([*texts, b""])
    starts, ends = tokens.spans(text, alphabet)
    bounds = starts.searchsorted(offsets(np.array([len(one) + 1 for one in texts], int)))
    hashes = exact_hashes(text, starts, ends)
    ids, examples = numbered(hashes)
    return Words(ids, bounds, _spelt(text, starts[examples], ends[examples]), hashes[examples])


def join(batches: Iterable[Words]) -> Words:
    # Growing buffers, since a list of the batches and then their joined copy would need double.
    ids, hashes, text = bytearray(), bytearray(), bytearray()
    sizes, shapes = [], []
    for batch in batches:
        ids += batch.ids.data
        hashes += batch.hashes.data
        text += batch.spelt
        sizes.append(np.diff(batch.bounds))
        shapes.append((len(batch.ids), len(batch.hashes)))
    all_ids, all_hashes = np.frombuffer(ids, np.int32), np.frombuffer(hashes, np.uint64)
    renumbered, examples = numbered(all_hashes)
    token = spelling = 0
    for token_count, spelling_count in shapes:
        own = all_ids[token : token + token_count]
        own[:] = renumbered[spelling:].take(own)
        token, spelling = token + token_count, spelling + spelling_count
    spaces = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(" "))
    starts = np.where(examples > 0, spaces[examples - 1] + 1, 0)
    spelt = _spelt(text, starts, spaces[examples])
    return Words(all_ids, offsets(np.concatenate(sizes)), spelt, all_hashes[examples])


def numbered(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number from 0 for each distinct hash, and a place where each number occurs.

    A hash table in whole-array steps: it takes a third of the time of np.unique's sort.
    """
    bits = max(len(hashes).bit_length(), 2)
    slots = ((hashes * _MIX) >> np.uint64(64 - bits)).view(np.int64)
    table = np.zeros(1 << bits, np.int32)
    table[slots] = places = np.arange(len(hashes), dtype=np.int32)
    chosen = table.take(slots)
    del slots, table
    clashing = np.flatnonzero(hashes.take(chosen) != hashes)
    _, first, which = np.unique(hashes[clashing], return_index=True, return_inverse=True)
    chosen[clashing] = clashing[first][which]
    examples = np.flatnonzero(chosen == places)
    places[examples] = np.arange(len(examples))
    return places.take(chosen), examples


def _spelt(text: bytes | bytearray, starts: np.ndarray, ends: np.ndarray) -> bytes:
    """Each span is copied with the byte after it, which then becomes the space."""
    edges = np.column_stack([starts, ends + 1]).ravel()
    at, packed = gather(edges, np.arange(0, len(edges), 2))
    spelt = np.frombuffer(text, np.uint8)[at].copy()
    spelt[packed[1:] - 1] = ord(" ")
    return spelt.tobytes()


def exact_hashes(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The filter's hashes, made to tell apart long tokens that differ only in the middle."""
    hashes = tokens.hashes(text, starts, ends)
    long = np.flatnonzero(ends - starts > _HASHED_WHOLE)
    spans = zip(starts[long].tolist(), ends[long].tolist(), strict=True)
    middles = np.array([zlib.crc32(text[start:end]) for start, end in spans], np.uint64)
    hashes[long] = tokens.pairs(hashes[long], middles)
    return hashes
