"""Tokenised documents: each token is a number, and each distinct token is spelt once.

Case, stems, stop lists and lengths are then decided per spelling, without tokenising again.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from classifier.features import tokens
from classifier.learners.matrix import gather, offsets

_HASHED_WHOLE = 16  # tokens.hashes skips the middle of anything longer


class Words(NamedTuple):
    ids: np.ndarray  # of every token, document after document
    bounds: np.ndarray  # document i has ids[bounds[i]:bounds[i + 1]]
    spelt: bytes  # the spelling of each id, and a space after it

    def spellings(self) -> list[bytes]:
        return self.spelt.split(b" ")[:-1]


def tokenise(texts: Sequence[bytes], alphabet: bytes) -> Words:
    text = b" ".join([*texts, b""])
    starts, ends = tokens.spans(text, alphabet)
    bounds = starts.searchsorted(offsets(np.array([len(one) + 1 for one in texts], int)))
    distinct, ids = np.unique(exact_hashes(text, starts, ends), return_inverse=True)
    example = np.empty(len(distinct), np.intp)
    example[ids] = np.arange(len(ids))
    # Each example is copied with the byte after it, which then becomes the space.
    edges = np.column_stack([starts[example], ends[example] + 1]).ravel()
    at, packed = gather(edges, np.arange(0, len(edges), 2))
    spelt = np.frombuffer(text, np.uint8)[at].copy()
    spelt[packed[1:] - 1] = ord(" ")
    return Words(ids.astype(np.int32), bounds, spelt.tobytes())


def join(batches: Iterable[Words]) -> Words:
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    ids, sizes = bytearray(), []
    for batch in batches:
        renumbered = np.fromiter(map(numbers.__getitem__, batch.spellings()), np.int32)
        ids += renumbered.take(batch.ids).data
        sizes.append(np.diff(batch.bounds))
    spelt = b" ".join([*numbers, b""])
    return Words(np.frombuffer(ids, np.int32), offsets(np.concatenate(sizes)), spelt)


def exact_hashes(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The filter's hashes, made to tell apart long tokens that differ only in the middle."""
    hashes = tokens.hashes(text, starts, ends)
    long = np.flatnonzero(ends - starts > _HASHED_WHOLE)
    spans = zip(starts[long].tolist(), ends[long].tolist(), strict=True)
    middles = np.array([zlib.crc32(text[start:end]) for start, end in spans], np.uint64)
    hashes[long] = tokens.pairs(hashes[long], middles)
    return hashes
