"""A queue of byte strings in shared memory, from one process to another.

Putting one takes no system call and never waits. What was put outlasts the death of either side.
"""

import mmap
import threading

_SIZE = 64 * 1024 * 1024  # only what waits takes memory
_PAGES = 16 * mmap.PAGESIZE
_PUT, _TAKEN, _FREED = 0, 1, 2  # bytes since the start
_LENGTH = 4


class Ring:
    """Made before the fork."""

    def __init__(self, size: int = _SIZE) -> None:
        self._size = size
        self._bytes = mmap.mmap(-1, size)
        self._counts = memoryview(mmap.mmap(-1, 24)).cast("Q")
        self._lock = threading.Lock()

    def put(self, item: bytes) -> bool:
        """False if there is no room."""
        item = len(item).to_bytes(_LENGTH) + item
        with self._lock:
            put = self._counts[_PUT]
            if put + len(item) - self._counts[_FREED] > self._size:
                return False
            start = put % self._size
            fits = min(len(item), self._size - start)
            self._bytes[start : start + fits] = item[:fits]
            if fits < len(item):
                self._bytes[: len(item) - fits] = item[fits:]
            self._counts[_PUT] = put + len(item)
        return True

    def waiting(self, most: int) -> list[bytes]:
        """The oldest items. They stay until they are dropped."""
        at, put, items = self._counts[_TAKEN], self._counts[_PUT], list[bytes]()
        while at < put and len(items) < most:
            length = int.from_bytes(self._read(at, _LENGTH))
            items.append(self._read(at + _LENGTH, length))
            at += _LENGTH + length
        return items

    def drop(self, items: list[bytes]) -> None:
        """Those that `waiting` gave."""
        self._counts[_TAKEN] += sum(map(len, items)) + _LENGTH * len(items)
        while self._counts[_FREED] + _PAGES <= self._counts[_TAKEN]:
            self._bytes.madvise(mmap.MADV_REMOVE, self._counts[_FREED] % self._size, _PAGES)
            self._counts[_FREED] += _PAGES

    def _read(self, at: int, length: int) -> bytes:
        start = at % self._size
        piece = self._bytes[start : start + length]
        return piece + self._bytes[: length - len(piece)]
