"""Collecting a message as it arrives. Unlike a bytearray, it becomes bytes without a copy."""

import ctypes
import mmap
from io import BytesIO

_LARGE = 3 * 2**20
_ROOM = 40 * 2**20  # so much is mapped apart from the heap, and takes memory only once written

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Buffer:
    def __init__(self) -> None:
        self.size = 0
        self._kept = BytesIO()

    def add(self, piece: bytes | memoryview) -> None:
        if self.size <= _LARGE < self.size + len(piece):
            start, self._kept = self.getvalue(), BytesIO(_huge_pages())
            self._kept.write(start)
        self.size += self._kept.write(piece)

    def getvalue(self) -> bytes:
        self._kept.truncate()
        return self._kept.getvalue()


def _huge_pages() -> bytes:
    """A fault for each small page would cost as much as all else that is done with the message."""
    room = bytes(_ROOM)
    address = ctypes.c_void_p.from_buffer_copy(ctypes.c_char_p(room)).value or 0
    # A hint: a kernel that does not take it gives small pages.
    _madvise(address - address % mmap.PAGESIZE, _ROOM, mmap.MADV_HUGEPAGE)
    return room
