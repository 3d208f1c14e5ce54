"""Keeping a message that has hung or killed a process from doing so again.

Each process of the daemon leaves a trail, in shared memory, of what it is reading. When one dies
the supervisor blames those messages, and from then on `reading` refuses them. Outside the daemon
nothing is noted or refused.
"""

import json
import mmap
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from classifier import files
from classifier.errors import HamwiseError
from classifier.mail import head

PATIENCE = 20  # seconds for which a message may be read
_FILE = "stalled-1.json"  # the number is the format's version
_PLACES = 256  # in a trail, and among the blamed
_SAMPLE = 4096  # bytes from each end of the body


class StalledError(HamwiseError):
    """The message goes on unscored, whatever `on_error` says: a retry would end the same."""


class Guard:
    """Made before the fork."""

    def __init__(self, state: str, processes: int) -> None:
        self._path = Path(state, _FILE)
        self._trails = [_shared(2 * _PLACES) for _ in range(processes)]  # a mark and a time each
        self._blamed = _shared(1 + _PLACES)  # how many there have been, and the latest
        self._suspects: set[int] = set()
        self._trail, self._free = self._trails[0], list[int]()
        with suppress(OSError, ValueError, TypeError):
            for mark in json.loads(self._path.read_bytes()):
                self._add(mark)

    def enter(self, process: int) -> None:
        """In the child."""
        global _guard
        self._trail, self._free, _guard = self._trails[process], [*range(0, 2 * _PLACES, 2)], self

    def is_stalled(self, process: int) -> bool:
        times = filter(None, self._trails[process][1::2].tolist())
        return time.monotonic_ns() - min(times, default=2**63) > PATIENCE * 1e9

    def blame(self, process: int, *, surely: bool) -> int:
        """For a process that has ended. Returns how many messages are refused from now on.

        A kill from outside may have hit a harmless message, so that takes a second time.
        """
        trail = self._trails[process]
        pairs = zip(trail[1::2].tolist(), trail[::2].tolist(), strict=True)
        read = sorted(pair for pair in pairs if pair[0])
        trail[:] = _shared(len(trail))
        marks = {mark for since, mark in read if since == read[0][0] or not surely}
        blamed = marks if surely else marks & self._suspects
        self._suspects = marks | (self._suspects if len(self._suspects) < _PLACES else set())
        for mark in blamed:
            self._add(mark)
        if blamed:
            with suppress(OSError):
                files.replace(self._path, [json.dumps(self._marks()).encode()], 0o600)
        return len(blamed)

    def _add(self, mark: int) -> None:
        self._blamed[1 + self._blamed[0] % _PLACES] = mark
        self._blamed[0] += 1

    def _marks(self) -> list[int]:
        return self._blamed[1 : 1 + self._blamed[0]].tolist()

    @contextmanager
    def _reading(self, raws: Sequence[bytes]) -> Iterator[None]:
        marks, now, places = list(map(_mark, raws)), time.monotonic_ns(), []
        if self._blamed[0] and not set(marks).isdisjoint(self._marks()):
            raise StalledError("this message hung or killed a process before")
        try:
            with suppress(IndexError):  # so many are being read that some go unnoted
                for mark in marks:
                    places.append(at := self._free.pop())
                    self._trail[at], self._trail[at + 1] = mark, now
            yield
        finally:
            for at in places:
                self._trail[at + 1] = 0
            self._free += places


_guard: Guard | None = None


def reading(raws: Sequence[bytes]) -> AbstractContextManager[None]:
    """Around all work on senders' bytes. Raises StalledError if one of them is to blame."""
    return _guard._reading(raws) if _guard else nullcontext()


def _mark(raw: bytes) -> int:
    """The same for each try of a sender, whose headers may differ."""
    blank = head.BLANK_LINE.search(raw, 0, 1 << 20)
    start = blank.end() if blank and len(raw) - blank.end() > _SAMPLE else 0
    checksum = zlib.crc32(raw[-_SAMPLE:], zlib.crc32(raw[start : start + _SAMPLE]))
    return (len(raw) - start) % 2**32 << 32 | checksum


def _shared(count: int) -> "memoryview[int]":
    return memoryview(mmap.mmap(-1, 8 * count)).cast("Q")
