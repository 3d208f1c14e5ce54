"""All that scoring needs to know of one user's senders and rules, as the bytes of one file.

    version in the store (8) | CRC-32 of the rest (4) | JSON length (4) | JSON | three arrays

The JSON holds the keys, the rules and the threshold. The arrays hold each sighting's hash, time
and code, in the order of the hashes. A file that is damaged raises ValueError.
"""

import json
import os
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from classifier.labels import Proof
from classifier.lessons import sightings
from classifier.lessons.rules import Rule, Rulebook

FOLDER = "senders-1"  # in the state folder. The number is the format's version
CHECKED = "checked"  # an empty file that has the store's time as of the last full refresh
_PREFIX = struct.Struct("<QII")
_SIGHTING = np.dtype([("hash", "u8"), ("code", "u1")])
_WRITTEN = sightings.code(sightings.Sighting("", sightings.WRITTEN))
_MEANINGS = {
    sightings.code(sightings.Sighting("", what, proof)): (what, proof)
    for what in sightings.WHATS
    for proof in sightings.PROOFS
}


@lru_cache(maxsize=4096)
def file_name(user: str) -> str:
    return blake2b(user.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def changed(path: str | os.PathLike[str]) -> int:
    """The time of a file, or 0 if there is none."""
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def encode(
    version: int,
    keys: list[bytes],
    rules: list[Rule],
    threshold: float | None,
    names: Sequence[tuple[int, bytes]],
) -> bytes:
    """`names` holds the time and the packed sightings of each record."""
    seen = np.frombuffer(b"".join([packed for _, packed in names]), _SIGHTING)
    counts = [len(packed) // sightings.WIDTH for _, packed in names]
    times = np.array([said for said, _ in names], np.int64).repeat(counts)
    order = np.lexsort((times, seen["code"], seen["hash"]))
    seen, times, kept = seen[order], times[order], np.ones(len(order), bool)
    kept[: -sightings.RECALLED] = seen[: -sightings.RECALLED] != seen[sightings.RECALLED :]
    text = json.dumps([[key.hex() for key in keys], rules, threshold]).encode()
    text += b" " * (-len(text) % 8)
    arrays = seen["hash"][kept], times[kept], seen["code"][kept]
    rest = text + b"".join(array.tobytes() for array in arrays)
    return _PREFIX.pack(version, zlib.crc32(rest), len(text)) + rest


def version_in(start: bytes) -> int:
    return int.from_bytes(start[:8], "little")


class Digest:
    def __init__(self, user: str, data: bytes) -> None:
        rest = memoryview(data)[_PREFIX.size :]
        if not rest or _PREFIX.unpack_from(data)[1] != zlib.crc32(rest):
            raise ValueError("wrong checksum")
        length = _PREFIX.unpack_from(data)[2]
        keys, rules, threshold = json.loads(bytes(rest[:length]))
        self.user, self.size = user, len(data)
        self.rules = Rulebook(map(Rule._make, rules))
        self.threshold: float | None = threshold
        self._keys = [bytes.fromhex(key) for key in keys]
        arrays, wide = rest[length:], (len(rest) - length) // 17 * 8
        self._hashes = arrays[:wide].cast("Q")
        self._times, self._codes = arrays[wide : 2 * wide].cast("q"), arrays[2 * wide :]
        self.has_written = _WRITTEN in bytes(self._codes)

    def past(self, name: str) -> list[tuple[int, Proof]]:
        hashes, places = self._hashes, list[int]()
        for key in self._keys:
            (wanted,) = memoryview(sightings.hashed(key, name)).cast("Q")
            first = bisect_left(hashes, wanted)
            if first < len(hashes) and hashes[first] == wanted:
                places += range(first, bisect_right(hashes, wanted, first))
        places.sort(key=self._times.__getitem__)
        return [_MEANINGS[code] for at in places if (code := self._codes[at]) in _MEANINGS]
