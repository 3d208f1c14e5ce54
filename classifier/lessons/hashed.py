"""A message as hashed features alone: enough to learn from, and no readable text.

    format (1) | proof (1) | origin (4) | features (4) | length of the names (2) | group names
    | the low 16 bits of each slot | the high bits

Numbers are little-endian. The format byte sets it apart from an excerpt. Slots ascend within a
group, so their high bits are written as Elias (1974) and Fano (1971) did: the slot at place i,
in group g, sets bit i + 64 g + its high bits. That makes 17 bits a feature.
"""

import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np

from classifier.errors import StoreError
from classifier.features.extract import SLOT_BITS, Features
from classifier.labels import Proof
from classifier.lessons.addresses import addresses
from classifier.lessons.sightings import domain_of

FORMAT = 2
_PREFIX = struct.Struct("<BBIIH")
_PROOFS: tuple[Proof, ...] = get_args(Proof)
_HIGHS = 1 << (SLOT_BITS - 16)


class Unpacked(NamedTuple):
    features: Features
    proof: Proof
    origin: int


@lru_cache(maxsize=4096)
def origin_of(sender: str) -> int:
    """A hash of the domain in a decoded From header, or of the address if strangers share that."""
    found = addresses(sender.encode(errors="replace"))
    name = (domain_of(found[-1]) or found[-1]) if found else sender
    return zlib.crc32(name.encode(errors="replace"))


def pack(features: Features, proofs: Sequence[Proof], senders: Sequence[str] = ()) -> list[bytes]:
    """One for each message. Without `senders` they are like mail with no From."""
    names, packed, end = " ".join(features.groups).encode(), [], 0
    firsts = np.arange(0, len(features.groups) * _HIGHS, _HIGHS)
    for sizes, proof, sender in zip(
        features.sizes, proofs, senders or [""] * len(proofs), strict=True
    ):
        places = firsts.repeat(sizes)
        slots = features.slots[end : (end := end + len(places))]
        places += slots >> 16
        places += np.arange(len(slots))
        bits = np.zeros(len(slots) + len(sizes) * _HIGHS, bool)
        bits[places] = True
        prefix = FORMAT, _PROOFS.index(proof), origin_of(sender), len(slots), len(names)
        parts = _PREFIX.pack(*prefix), names, slots.astype("<u2").data, np.packbits(bits).data
        packed.append(b"".join(parts))
    return packed


def unpack(packed: bytes, groups: tuple[str, ...]) -> Unpacked:
    """A group that it lacks is empty. Raises StoreError if it is damaged."""
    try:
        version, proof, origin, count, length = _PREFIX.unpack_from(packed)
        names = tuple(packed[_PREFIX.size : (at := _PREFIX.size + length)].decode().split())
        lows = np.frombuffer(packed, "<u2", count, at)
        bits = np.unpackbits(np.frombuffer(packed, np.uint8, offset=at + lows.nbytes))
        highs = bits.view(bool).nonzero()[0]
        if version != FORMAT or len(highs) != count:
            raise ValueError("its parts do not fit")
        highs -= np.arange(count)
        edges = highs.searchsorted(np.arange(0, len(names) * _HIGHS + 1, _HIGHS))
        if edges[-1] != count:
            raise ValueError("it has more groups than names")
        slots = (highs.astype(np.uint32) & _HIGHS - 1) << 16 | lows
        sizes = edges[1:] - edges[:-1]
        if names != groups:
            cells = dict(zip(names, np.split(slots, edges[1:-1]), strict=True))
            wanted = [cells.get(group, slots[:0]) for group in groups]
            slots, sizes = np.concatenate(wanted), np.array([len(cell) for cell in wanted])
        return Unpacked(Features(groups, slots, sizes[None]), _PROOFS[proof], origin)
    except (struct.error, ValueError, IndexError) as error:
        raise StoreError(f"a lesson is damaged: {error}") from error
