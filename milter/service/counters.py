"""Figures in shared memory, which every process of the daemon can read.

Each child writes only its own row, so processes need no lock between them. A replacement takes
over the row of the child that died, so counters never fall.
"""

import mmap
import threading
import time
from bisect import bisect_left
from collections import Counter

DOORS = ("smtp", "lmtp", "milter", "spamd", "watcher", "imap")
RESULTS = ("ham", "unsure", "spam", "unscored")
BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, float("inf"))

Key = str | tuple[str, str | float]

_GAUGES = (
    "beat",  # when the child last showed life, by the monotonic clock
    "restarts",  # written by the supervisor
    "model_unreadable",
    "watcher_dead",
    "imap_refused",
    "imap_failing",
    "store_failing",
    "redis_away",
    "store_bytes",
    "lessons_waiting",
    ("lessons", "ham"),
    ("lessons", "spam"),
    ("corrections", "ham"),
    ("corrections", "spam"),
)
_PER_DOOR: tuple[str | float, ...] = (*RESULTS, *BUCKETS, "seconds")
_KEYS: tuple[Key, ...] = (*_GAUGES, *((door, name) for door in DOORS for name in _PER_DOOR))
_COLUMNS = {key: column for column, key in enumerate(_KEYS)}


class Row:
    def __init__(self, number: int, role: str, cells: "memoryview[float]") -> None:
        self.number = number
        self.role = role  # of the child that writes it
        self._cells = cells
        self._lock = threading.Lock()  # large messages and the watcher are scored on threads

    def __getitem__(self, key: Key) -> float:
        return self._cells[_COLUMNS[key]]

    def __setitem__(self, key: Key, value: float) -> None:
        self._cells[_COLUMNS[key]] = value

    def count(self, door: str, result: str, seconds: float) -> None:
        with self._lock:
            self._cells[_COLUMNS[door, result]] += 1
            self._cells[_COLUMNS[door, BUCKETS[bisect_left(BUCKETS, seconds)]]] += 1
            self._cells[_COLUMNS[door, "seconds"]] += seconds

    def beat(self) -> None:
        self["beat"] = time.monotonic()

    def silence(self) -> float:
        """Seconds since the last beat."""
        return time.monotonic() - self["beat"]


class Counters:
    """Made before the first fork."""

    def __init__(self, roles: list[str]) -> None:
        width = len(_KEYS)
        cells = memoryview(mmap.mmap(-1, 8 * width * len(roles))).cast("d")
        self.rows = [
            Row(at, role, cells[at * width : (at + 1) * width]) for at, role in enumerate(roles)
        ]

    def total(self, key: Key) -> float:
        return sum(row[key] for row in self.rows)

    def results(self) -> Counter[str]:
        """Messages at all doors since the start, by result."""
        return Counter({r: int(sum(self.total((door, r)) for door in DOORS)) for r in RESULTS})
