"""The rules by which lessons change. They give the same result in any order of arrival.

Of two changes to one message of one user, the one with the later stamp stands. A user's log is
the standing lessons in the order of their stamps. So hosts that have seen the same changes hold
the same logs, whichever of them was cut off for a while, and whatever Redis forgot.
"""

import os
import sqlite3
import time
from typing import NamedTuple

ALL_EARLIER = b""  # as an identity: every change of the user that has an earlier stamp


class Change(NamedTuple):
    stamp: bytes  # nanoseconds, then random bytes: it orders the change, and names it in Redis
    user: str
    identity: bytes
    label: str | None = None  # None: forgotten
    excerpt: bytes = b""


class Caps(NamedTuple):
    lessons_per_user: int
    file_bytes: int

    @classmethod
    def of(cls, lessons_per_user: int, megabytes: int) -> "Caps":
        return cls(lessons_per_user, megabytes * 1024 * 1024)


class Editor:
    """Changes within one transaction."""

    def __init__(self, db: sqlite3.Connection, shared: bool) -> None:
        self.db = db
        if shared:
            db.execute("INSERT OR IGNORE INTO sharing (rowid, cursor) VALUES (1, x'')")
        # The file remembers it, so a command that was not told of Redis cannot cause a split.
        self.shared = db.execute("SELECT 1 FROM sharing").fetchone() is not None
        (latest,) = db.execute("SELECT max(stamp) FROM changes").fetchone()
        # A correction must outrank what it corrects, even if our clock is behind.
        self._clock = max(time.time_ns(), int.from_bytes((latest or b"")[:8]))
        self._salt = os.urandom(8)

    def stamp(self) -> bytes:
        self._clock += 1
        return self._clock.to_bytes(8) + self._salt

    def make(self, change: Change) -> int:
        """Applies a change of our own, and returns how many lessons it displaced."""
        if self.shared:
            self.db.execute("INSERT OR IGNORE INTO outbox VALUES (?, 0)", (change.stamp,))
        return self._apply(change)

    def merge(self, change: Change) -> None:
        """Applies a change from another host, unless a later one has overruled it."""
        (standing,) = self.db.execute(
            "SELECT max(stamp) FROM changes WHERE user = ? AND identity IN (?, ?)",
            (change.user, change.identity, ALL_EARLIER),
        ).fetchone()
        if standing is None or standing < change.stamp:
            self._apply(change)
        elif standing > change.stamp:
            self.db.execute("INSERT OR REPLACE INTO outbox VALUES (?, 1)", (change.stamp,))

    def trim(self, caps: Caps) -> int:
        """Drops the oldest lessons of whoever has the most, and returns how many."""
        # A tenth at a time, because each drop makes the user's weights be derived afresh.
        dropped, most = 0, caps.lessons_per_user
        over = "SELECT user, ham + spam FROM users WHERE ham + spam > ?"
        for user, count in self.db.execute(over, (most,)).fetchall():
            dropped += self._drop_oldest(user, count - most + most // 10)
        largest = "SELECT user, ham + spam FROM users ORDER BY bytes DESC LIMIT 1"
        while self._used() > caps.file_bytes and (row := self.db.execute(largest).fetchone()):
            dropped += self._drop_oldest(row[0], row[1] // 10 + 1)
        return dropped

    def _drop_oldest(self, user: str, count: int) -> int:
        last = stamp_at(self.db, user, count)
        return self.make(Change(last + b"\0", user, ALL_EARLIER))  # sorts just after `last`

    def _used(self) -> int:
        used: int = self.db.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()[0]
        return used

    def _apply(self, change: Change) -> int:
        if change.identity == ALL_EARLIER:
            where, values = "user = ? AND stamp < ?", (change.user, change.stamp)
        else:
            where, values = "user = ? AND identity = ?", (change.user, change.identity)
        displaced = self.db.execute(f"SELECT stamp, label FROM changes WHERE {where}", values)
        if labels := dict(displaced.fetchall()):
            self.db.execute(f"DELETE FROM changes WHERE {where}", values)
            if self.shared:
                self.db.executemany("INSERT OR REPLACE INTO outbox VALUES (?, 1)", zip(labels))
        # Only other hosts need a record of a removal.
        if change.label or self.shared:
            self.db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", change)
        return sum(map(bool, labels.values()))


def stamp_at(db: sqlite3.Connection, user: str, position: int) -> bytes:
    """Of the lesson at that place in the user's log, counted from 1."""
    if position == 0:
        return b""
    row = db.execute(
        "SELECT stamp FROM changes WHERE user = ? AND label NOT NULL "
        "ORDER BY stamp LIMIT 1 OFFSET ?",
        (user, position - 1),
    ).fetchone()
    return row[0] if row else b"\xff"
