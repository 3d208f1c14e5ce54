"""A message as hashed features alone: enough to learn from, and no readable text.

    format (1) | proof (1) | length of the names (2) | group names | a size for each (2) | slots (4)

Numbers are little-endian. The format byte sets it apart from an excerpt.
"""

import struct
from collections.abc import Sequence
from typing import get_args

import numpy as np

from classifier.errors import StoreError
from classifier.features.extract import SLOTS, Features
from classifier.labels import Proof

FORMAT = 2
_PREFIX = struct.Struct("<BBH")
_PROOFS: tuple[Proof, ...] = get_args(Proof)


def pack(features: Features, proofs: list[Proof], senders: Sequence[str] = ()) -> list[bytes]:
    """One for each message."""
    names, edges = " ".join(features.groups).encode(), features.offsets().tolist()
    sizes, slots = features.sizes.astype("<u2"), features.slots.astype("<u4", copy=False)
    return [
        b"".join(
            (
                _PREFIX.pack(FORMAT, _PROOFS.index(proof), len(names)),
                names,
                sizes[row].data,
                slots[edges[row] : edges[row + 1]].data,
            )
        )
        for row, proof in enumerate(proofs)
    ]


def unpack(packed: bytes, groups: tuple[str, ...]) -> tuple[Features, Proof]:
    """A group that it lacks is empty. Raises StoreError if it is damaged."""
    try:
        version, proof, length = _PREFIX.unpack_from(packed)
        names = packed[_PREFIX.size : (at := _PREFIX.size + length)].decode().split()
        sizes = np.frombuffer(packed, "<u2", len(names), at)
        slots = np.frombuffer(packed, "<u4", offset=at + sizes.nbytes)
        if version != FORMAT or len(slots) != sizes.sum() or slots.max(initial=0) >= SLOTS:
            raise ValueError("its parts do not fit")
        cells = dict(zip(names, np.split(slots, sizes.cumsum()[:-1]), strict=True))
        wanted = [cells.get(group, slots[:0]) for group in groups]
        counts = np.array([[len(cell) for cell in wanted]])
        return Features(groups, np.concatenate(wanted), counts), _PROOFS[proof]
    except (struct.error, ValueError, IndexError) as error:
        raise StoreError(f"a lesson is damaged: {error}") from error
