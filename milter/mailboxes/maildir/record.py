"""One Maildir's share of the ledger: its folders, each sighting of a message, and open swaps."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple

from classifier.corpus.folders import Role
from classifier.corpus.maildirs import is_inbox
from milter.mailboxes.maildir.disk import Place
from milter.mailboxes.maildir.ledger import KEPT_SECONDS, Ledger, transaction
from milter.teaching.filing import Copy, Intake, Mover

UNREADABLE = b""  # the key of a file that is left alone

_SIGHTINGS = """
SELECT files.id, name, part, file, role, stage, key, identity, files.birth, tagged, due, came, gone,
    mover
FROM files CROSS JOIN folders ON folders.id = folder
"""


class Stage(StrEnum):
    """How far a sighting is from being a lesson."""

    UNREAD = "unread"  # known by name alone, and worth reading
    SETTLING = "settling"
    UNOPENED = "unopened"  # settles if it is ever read
    COPIED = "copied"  # from Junk, which it has not left
    CLAIMED = "claimed"  # has left Junk, for a folder that has yet to be judged
    RESCUED = "rescued"
    BINNED = "binned"


class KnownFolder(NamedTuple):
    role: Role
    birth: str = ""
    was_unwanted: bool = False  # under an earlier name


class Sighting(NamedTuple):
    id: int  # a later sighting has a higher one
    place: Place
    role: Role
    stage: Stage | None
    key: bytes | None  # None for old mail, which is read only when it matters
    identity: bytes | None  # as the lessons know it
    birth: str
    tagged: bool
    due: bool  # still to be tagged and filed
    came: float
    gone: float | None
    by: Mover

    @property
    def copy(self) -> Copy:
        return Copy(self.role, is_inbox(self.place.folder), self.came, self.gone, self.by)


class Swap(NamedTuple):
    """The intent to put `target` in the place of `source`."""

    key: bytes
    source: Place
    target: Place
    source_inode: int
    target_inode: int
    shared: bool  # the source had other hard links, which are no concern of ours


class Record:
    def __init__(self, ledger: Ledger, path: str) -> None:
        self._db, stored, now = ledger.db, os.fsencode(path), time.time()
        self._db.execute(
            "INSERT OR IGNORE INTO homes (path, seen, since) VALUES (?, ?, ?)",
            (stored, int(now), now),
        )
        self.since: float  # the first start
        self._home, self.since = self._one("SELECT id, since FROM homes WHERE path = ?", stored)

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._db)

    def folders(self) -> dict[str, KnownFolder]:
        """Each that was ever seen."""
        query = "SELECT name, role, birth, was_unwanted FROM folders WHERE home = ?"
        return {
            os.fsdecode(name): KnownFolder(Role(role), birth, bool(was))
            for name, role, birth, was in self._db.execute(query, (self._home,))
        }

    def set_folder(self, folder: str, known: KnownFolder, *, unlisted: bool = False) -> None:
        self._db.execute(
            "INSERT INTO folders (home, name, unlisted, role, birth, was_unwanted) "
            "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (home, name) DO UPDATE SET "
            "role = excluded.role, birth = excluded.birth, was_unwanted = excluded.was_unwanted",
            (self._home, os.fsencode(folder), unlisted, known.role.value, *known[1:]),
        )

    def unlisted(self) -> set[str]:
        """The folders of the first start whose old mail is not yet on record."""
        query = "SELECT name FROM folders WHERE home = ? AND unlisted"
        return {os.fsdecode(name) for (name,) in self._db.execute(query, (self._home,))}

    def add_old(self, folder: str, files: Iterable[tuple[Place, bool]]) -> None:
        """Each with whether it is due."""
        id = self._folder(folder)
        rows = (
            (id, os.fsencode(place.name.stem), place.part, os.fsencode(place.file), due)
            for place, due in files
        )
        with self.transaction():
            self._db.executemany(
                "INSERT OR IGNORE INTO files (folder, stem, part, file, tagged, due) "
                "VALUES (?, ?, ?, ?, 0, ?)",
                rows,
            )

    def stage_latest(self, folder: str, stage: Stage, count: int) -> None:
        """Of its old mail. A name starts with the time of delivery."""
        self._db.execute(
            "UPDATE files SET stage = ? WHERE id IN (SELECT id FROM files "
            "WHERE folder = ? AND key IS NULL AND NOT due ORDER BY stem DESC LIMIT ?)",
            (stage, self._folder(folder), count),
        )

    def is_synced(self, folder: str) -> bool:
        return any(place.name.synced for place in islice(self.present(folder), 10))

    def mark_listed(self, folder: str) -> None:
        self._db.execute("UPDATE folders SET unlisted = 0 WHERE id = ?", (self._folder(folder),))

    def mark_folder_gone(self, folder: str) -> None:
        query = "UPDATE files SET gone = ? WHERE folder = ? AND gone IS NULL"
        self._db.execute(query, (time.time(), self._folder(folder)))

    def at(self, place: Place) -> Sighting | None:
        """The sighting of this file in this folder, whatever its flags were."""
        stem = os.fsencode(place.name.stem)
        found = self._sightings("folder = ? AND stem = ?", self._folder(place.folder), stem)
        return found[0] if found else None

    def trail(self, key: bytes, place: Place | None = None) -> list[Sighting]:
        """Where the message has been, oldest first. Old mail is known by the name in `place`."""
        found = self._sightings("key = ? ORDER BY files.id DESC LIMIT 50", key)
        if place:
            stem = os.fsencode(place.name.stem)
            found += self._sightings("key IS NULL AND stem = ? AND home = ?", stem, self._home)
        return sorted(found)

    def staged(self, folder: str, stage: Stage, noticed_by: float | None = None) -> list[Sighting]:
        """Those that are still there."""
        condition = "folder = ? AND stage = ? AND gone IS NULL"
        if noticed_by is None:
            return sorted(self._sightings(condition, self._folder(folder), stage))
        condition += " AND noticed <= ?"
        return sorted(self._sightings(condition, self._folder(folder), stage, noticed_by))

    def with_work(self) -> list[str]:
        """The folders in which something waits to be read, judged or settled."""
        rows = self._db.execute(
            "SELECT name FROM folders WHERE home = ? AND EXISTS (SELECT 1 FROM files "
            "WHERE folder = folders.id AND stage IN (?, ?, ?, ?) AND gone IS NULL)",
            (self._home, Stage.UNREAD, Stage.COPIED, Stage.CLAIMED, Stage.SETTLING),
        )
        return [os.fsdecode(name) for (name,) in rows]

    def intake(self, folder: str) -> Intake:
        id, lately = self._folder(folder), time.time() - KEPT_SECONDS
        (taken,) = self._one(
            "SELECT count(*) FROM files WHERE folder = ? AND stage IN (?, ?, ?, ?) AND came > ?",
            *(id, Stage.COPIED, Stage.CLAIMED, Stage.RESCUED, Stage.BINNED, lately),
        )
        if not taken:
            return Intake(0, 0, 0)  # which spares most folders the other counts
        (held,) = self._one("SELECT count(*) FROM files WHERE folder = ?", id)
        (junked,) = self._one(
            "SELECT count(DISTINCT ifnull(key, stem)) FROM files WHERE folder IN "
            "(SELECT id FROM folders WHERE home = ? AND role = 'junk')",
            self._home,
        )
        return Intake(taken, held - taken, junked - taken)

    def lately_rescued(self, folder: str) -> list[Sighting]:
        """Also those that have gone from it since."""
        lately = time.time() - KEPT_SECONDS
        condition = "folder = ? AND stage = ? AND came > ?"
        return self._sightings(condition, self._folder(folder), Stage.RESCUED, lately)

    def present(self, folder: str) -> Iterator[Place]:
        return self._places(folder, "WHERE folder = ? AND gone IS NULL")

    def due(self, folder: str) -> list[Place]:
        condition = "INDEXED BY due WHERE folder = ? AND due AND gone IS NULL ORDER BY id"
        return list(self._places(folder, condition))

    def unread(self, folder: str) -> list[Place]:
        """The files that are known by name alone."""
        return list(self._places(folder, "WHERE folder = ? AND gone IS NULL AND key IS NULL"))

    def add(self, place: Place, key: bytes, **columns: object) -> None:
        name = {"stem": os.fsencode(place.name.stem), **_file(place)}
        row = {"tagged": 0, "due": 0, "came": time.time(), "key": key, **name, **columns}
        self._db.execute(
            f"REPLACE INTO files (folder, {', '.join(row)}) VALUES (?{', ?' * len(row)})",
            (self._folder(place.folder), *row.values()),
        )

    def update(self, sighting: Sighting, place: Place | None = None, **columns: object) -> None:
        """`place` is its new name in the same folder."""
        columns |= _file(place) if place else {}
        changes = ", ".join(f"{column} = ?" for column in columns)
        self._db.execute(
            f"UPDATE files SET {changes} WHERE id = ?", (*columns.values(), sighting.id)
        )

    def notice(self) -> None:
        """The user has shown a sign of life, so what has come until now begins to settle."""
        self._db.execute(
            "UPDATE files SET noticed = ? WHERE stage = ? AND noticed IS NULL "
            "AND folder IN (SELECT id FROM folders WHERE home = ?)",
            (time.time(), Stage.SETTLING, self._home),
        )

    def swaps(self) -> list[Swap]:
        rows = self._db.execute("SELECT * FROM swaps WHERE home = ?", (self._home,))
        return [
            Swap(key, _place(source), _place(target), int(old), int(new), bool(shared))
            for key, _, source, target, old, new, shared in rows
        ]

    def is_swapping(self, key: bytes) -> bool:
        return self._one("SELECT 1 FROM swaps WHERE key = ?", key) is not None

    def begin(self, swap: Swap) -> None:
        """The one write that must outlast a power cut. The rest can be seen again."""
        places = (os.fsencode("\0".join(place)) for place in (swap.source, swap.target))
        inodes = str(swap.source_inode), str(swap.target_inode)  # they may need all 64 bits
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            self._db.execute(
                "INSERT INTO swaps VALUES (?, ?, ?, ?, ?, ?, ?)",
                (swap.key, self._home, *places, *inodes, swap.shared),
            )
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def end(self, swap: Swap, *, done: bool) -> None:
        with self.transaction():
            if done:
                source = self._folder(swap.source.folder), os.fsencode(swap.source.name.stem)
                where = "FROM files WHERE folder = ? AND stem = ?"
                row = self._one(f"SELECT identity, noticed {where}", *source)
                self._db.execute(f"DELETE {where}", source)
                kept = {"identity": row[0], "noticed": row[1]} if row else {}
                by = "other" if swap.source.folder == swap.target.folder else "hamwise"
                self.add(swap.target, swap.key, tagged=True, mover=by, stage=Stage.SETTLING, **kept)
            self._db.execute("DELETE FROM swaps WHERE key = ?", (swap.key,))

    def _folder(self, folder: str) -> int:
        query = "SELECT id FROM folders WHERE home = ? AND name = ?"
        return int(self._one(query, self._home, os.fsencode(folder))[0])

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()

    def _places(self, folder: str, condition: str) -> Iterator[Place]:
        rows = self._db.execute(
            f"SELECT part, file FROM files {condition}", (self._folder(folder),)
        )
        return (Place(folder, part, os.fsdecode(file)) for part, file in rows)

    def _sightings(self, condition: str, *values: object) -> list[Sighting]:
        rows = self._db.execute(f"{_SIGHTINGS} WHERE {condition}", values)
        return [
            Sighting(
                id,
                Place(os.fsdecode(folder), part, os.fsdecode(file)),
                Role(role),
                stage and Stage(stage),
                *rest,
            )
            for id, folder, part, file, role, stage, *rest in rows
        ]


def _file(place: Place) -> dict[str, object]:
    return {"part": place.part, "file": os.fsencode(place.file)}


def _place(stored: bytes) -> Place:
    return Place(*os.fsdecode(stored).split("\0"))
