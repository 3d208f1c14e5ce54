"""The rules by which all that is remembered changes. Any order of arrival gives the same result.

Of two changes to one message of one user, a given one beats an inferred one, and then the one that
was said later stands. A user's log is the standing lessons in the order of their stamps. So hosts
that have seen the same changes hold the same logs, whichever of them was cut off for a while, and
whatever Redis forgot.
"""

import os
import sqlite3
import time
from hashlib import sha256
from typing import NamedTuple

from classifier.lessons import sightings
from classifier.lessons.change import GIVEN, INFERRED, KEY, SENT, Change, all_earlier

COLUMNS = ", ".join(Change._fields)
MAX_INFERRED = 3000  # for each user: a month of a busy mailbox
MAX_SENT = 10_000
_STAMP_BYTES = 16
_INSERT = f"INSERT INTO changes ({COLUMNS}, checksum) VALUES ({'?, ' * len(Change._fields)}?)"
_COUNTED = {GIVEN: "ham + spam", INFERRED: "inferred", SENT: "sent"}


class Caps(NamedTuple):
    lessons_per_user: int
    file_bytes: int

    @classmethod
    def of(cls, lessons_per_user: int, megabytes: int) -> "Caps":
        return cls(lessons_per_user, megabytes * 1024 * 1024)


class Held(NamedTuple):
    """What stands for one identity."""

    stamp: bytes
    label: str | None
    kind: int
    said: int


class Editor:
    """Changes within one transaction."""

    def __init__(self, db: sqlite3.Connection, shared: bool) -> None:
        self.db = db
        (latest,) = db.execute("SELECT max(stamp) FROM changes").fetchone()
        # A correction must outrank what it corrects, even if our clock is behind.
        self._clock = max(time.time_ns(), int.from_bytes((latest or b"")[:8]))
        self._salt = os.urandom(8)
        self._keys: dict[str, bytes] = {}
        self.has_erased = False  # all of a user's records, here or on another host
        # The file remembers it, so a command that was not told of Redis cannot cause a split.
        self.shared = db.execute("SELECT 1 FROM sharing").fetchone() is not None
        if shared and not self.shared:
            self._join()
        for row in db.execute("SELECT stamp FROM changes WHERE checksum IS NULL").fetchall():
            self._complete(row[0])

    def new(
        self,
        user: str,
        identity: bytes,
        label: str | None = None,
        excerpt: bytes = b"",
        kind: int = GIVEN,
        names: bytes = b"",
    ) -> Change:
        stamp = self.stamp()
        return Change(stamp, user, identity, label, excerpt, kind, self._clock, names)

    def stamp(self) -> bytes:
        self._clock += 1
        return self._clock.to_bytes(8) + self._salt

    def names(self, user: str, seen: list[sightings.Sighting]) -> bytes:
        return sightings.packed(self._key(user), seen) if seen else b""

    def make(self, change: Change) -> int:
        """Applies a change of our own, and returns how many records it displaced."""
        if self.shared:
            self.db.execute("INSERT OR IGNORE INTO outbox VALUES (?, 0)", (change.stamp,))
        return self._apply(change)

    def merge(self, change: Change) -> None:
        """Applies a change from another host, unless another has overruled it."""
        rival = held(self.db, change.user, change.identity)
        if rival and rival.stamp == change.stamp:
            return
        floor = held(self.db, change.user, all_earlier(change.kind))
        if (floor and floor.stamp > change.stamp) or (rival and _rank(rival) > _rank(change)):
            self.db.execute("INSERT OR REPLACE INTO outbox VALUES (?, 1)", (change.stamp,))
        else:
            self._apply(self.named(change))

    def named(self, change: Change) -> Change:
        """Format 1 kept no sender beside a lesson, so it is read from the excerpt."""
        if change.names is not None:
            return change
        return change._replace(names=self.names(change.user, change.lesson().sightings()))

    def trim(self, caps: Caps) -> int:
        """Drops the oldest of whoever has too much, and returns how many given lessons went."""
        # Many at a time, because each drop makes the user's weights be derived afresh.
        dropped = self._trim(GIVEN, caps.lessons_per_user, 10)
        self._trim(INFERRED, MAX_INFERRED, 3)
        self._trim(SENT, MAX_SENT, 10)
        for kind, size, share in (INFERRED, "inferred", 3), (SENT, "sent", 3), (GIVEN, "bytes", 10):
            count = _COUNTED[kind]
            largest = f"SELECT user, {count} FROM users WHERE {count} ORDER BY {size} DESC LIMIT 1"
            while self._used() > caps.file_bytes and (row := self.db.execute(largest).fetchone()):
                gone = self._drop_oldest(row[0], kind, row[1] // share + 1)
                dropped += gone if kind == GIVEN else 0
        return dropped

    def _trim(self, kind: int, most: int, share: int) -> int:
        over = f"SELECT user, {_COUNTED[kind]} FROM users WHERE {_COUNTED[kind]} > ?"
        return sum(
            self._drop_oldest(user, kind, count - most + most // share)
            for user, count in self.db.execute(over, (most,)).fetchall()
        )

    def _drop_oldest(self, user: str, kind: int, count: int) -> int:
        last = stamp_at(self.db, user, count, f"kind = {kind}")
        stamp, said = last + b"\0", int.from_bytes(last[:8])  # sorts just after `last`
        return self.make(Change(stamp, user, all_earlier(kind), None, b"", kind, said))

    def _used(self) -> int:
        used: int = self.db.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()[0]
        return used

    def _apply(self, change: Change) -> int:
        values: tuple[object, ...]
        if is_erasure := change.identity == all_earlier(change.kind):
            where = "user = ? AND stamp < ? AND kind = ?"
            values = change.user, change.stamp, change.kind
            self._keys.pop(change.user, None)
        else:
            where, values = "user = ? AND identity = ?", (change.user, change.identity)
        displaced = self.db.execute(f"SELECT stamp, label FROM changes WHERE {where}", values)
        if labels := dict(displaced.fetchall()):
            self.has_erased |= is_erasure and len(change.stamp) == _STAMP_BYTES  # not a trim
            self.db.execute(f"DELETE FROM changes WHERE {where}", values)
            if self.shared:
                self.db.executemany("INSERT OR REPLACE INTO outbox VALUES (?, 1)", zip(labels))
        # A record of forgetting keeps a backup or an inference from bringing the lesson back.
        if change.label or self.shared or (labels and not is_erasure):
            self.db.execute(_INSERT, (*change, change.checksum()))
        return sum(map(bool, labels.values()))

    def _key(self, user: str) -> bytes:
        """Hosts that were apart may each have made one. All count, and the first is used."""
        if user not in self._keys:
            first = "SELECT excerpt FROM changes WHERE user = ? AND kind = ? AND label NOT NULL"
            if row := self.db.execute(f"{first} ORDER BY stamp LIMIT 1", (user, KEY)).fetchone():
                self._keys[user] = row[0]
            else:
                self._keys[user] = key = os.urandom(16)
                self.make(self.new(user, sha256(key).digest(), "key", key, KEY))
        return self._keys[user]

    def _join(self) -> None:
        """What a host brings is new to the others: nothing that they erased before applies."""
        self.db.execute("INSERT INTO sharing VALUES (x'')")
        self.shared = True
        for (old,) in self.db.execute("SELECT stamp FROM changes ORDER BY stamp").fetchall():
            self.db.execute(
                "UPDATE changes SET stamp = ?, said = ifnull(said, ?) WHERE stamp = ?",
                (self.stamp(), int.from_bytes(old[:8]), old),
            )

    def _complete(self, stamp: bytes) -> None:
        """A row of format 1."""
        row = self.db.execute(f"SELECT {COLUMNS} FROM changes WHERE stamp = ?", [stamp]).fetchone()
        change = self.named(Change._make(row).dated())
        self.db.execute(
            "UPDATE changes SET said = ?, names = ?, checksum = ? WHERE stamp = ?",
            (change.said, change.names, change.checksum(), stamp),
        )


def held(db: sqlite3.Connection, user: str, identity: bytes) -> Held | None:
    query = "SELECT stamp, label, kind, said FROM changes WHERE user = ? AND identity = ?"
    row = db.execute(query, (user, identity)).fetchone()
    return Held._make(row) if row else None


def stamp_at(db: sqlite3.Connection, user: str, position: int, kinds: str) -> bytes:
    """Of the user's record at that place among those of some kinds, counted from 1."""
    if position == 0:
        return b""
    row = db.execute(
        f"SELECT stamp FROM changes WHERE user = ? AND {kinds} AND label NOT NULL "
        "ORDER BY stamp LIMIT 1 OFFSET ?",
        (user, position - 1),
    ).fetchone()
    return row[0] if row else b"\xff"


def _rank(change: Change | Held) -> tuple[bool, int, bytes]:
    return change.kind != INFERRED, change.said, change.stamp
