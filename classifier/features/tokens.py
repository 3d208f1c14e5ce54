"""Finding and hashing tokens with whole-array operations, so that no Python runs per token.

Stored models depend on these definitions: add new ones, and never change one.
"""

import numpy as np

_JOINS, _OPENS, _SHOWN = 1, 2, 4
_PADDING = bytes(8)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
# As arrays, because numpy converts a scalar anew at each call.
_MIX = [
    np.array(odd, np.uint64) for odd in (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)
]
_HALF, _EIGHT = np.array(32, np.uint64), np.array(8)
_LETTER = np.array(_SHOWN | _JOINS, np.uint8)


def _kind(byte: int) -> int:
    if byte <= 0x20:
        return 0
    if byte >= 0xE2:  # starts a symbol, an emoji or a character of a script without spaces
        return _SHOWN | _OPENS | _JOINS
    if byte >= 0x80 or chr(byte).isalnum():
        return _SHOWN | _JOINS
    return _SHOWN | _OPENS


# Runs of letters and digits; each punctuation mark and each CJK character stands alone.
WORDS = bytes(map(_kind, range(256)))
# Whatever lies between ASCII white space, as bytes.split() finds it.
UNSPACED = bytes(0 if bytes([byte]).isspace() else _SHOWN | _JOINS for byte in range(256))


def spans(text: bytes, alphabet: bytes = WORDS) -> tuple[np.ndarray, np.ndarray]:
    """Where each token of UTF-8 `text` starts and ends."""
    kinds = np.frombuffer(b"".join((b"\0", text.translate(alphabet), b"\0")), np.uint8)
    shown = kinds.astype(bool)
    joined = (kinds[1:] == _LETTER).view(np.uint8) & kinds[:-1]  # only the _JOINS bit survives
    parted = np.logical_not(joined)
    return (parted & shown[1:]).nonzero()[0], (parted & shown[:-1]).nonzero()[0]


def hashes(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """64 bits from each token's length and its first and last eight bytes."""
    eights = np.ndarray(len(text) + 1, "<u8", text + _PADDING, strides=(1,))
    lengths = ends - starts
    mixed: np.ndarray = eights[starts] & _MASKS.take(lengths, mode="clip")
    mixed *= _MIX[0]
    long = (lengths > _EIGHT).nonzero()[0]
    mixed[long] += (eights[ends[long] - _EIGHT] + lengths[long].view(np.uint64)) * _MIX[1]
    mixed ^= mixed >> _HALF
    mixed *= _MIX[2]
    return mixed


def pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hash for each pair of hashes. The order counts."""
    joined: np.ndarray = first * _MIX[1]
    joined += second
    return joined
