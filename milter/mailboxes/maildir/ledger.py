"""What the watcher remembers: where each message was last seen, and the swaps under way.

It is what lets a rescan tell a move from a delivery. It holds names and hashes, never mail. A
damaged file is set aside, which makes the next start a first one; one from a later release raises
StoreError. A full disk raises sqlite3.Error. One thread uses it at a time.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from classifier.errors import StoreError
from classifier.private import make_file
from milter.mailboxes.maildir.disk import Place

log = logging.getLogger(__name__)

FILE = "watcher.sqlite"
VERSION = 1
KEPT_SECONDS = 30 * 86400  # so that a message may rest in Trash between Junk and the inbox
UNREADABLE = b""  # the key of a file that is left alone

_SCHEMA = f"""
BEGIN;
CREATE TABLE homes (id INTEGER PRIMARY KEY, path BLOB UNIQUE, seen INTEGER);
CREATE TABLE folders (
    id INTEGER PRIMARY KEY, home INTEGER REFERENCES homes ON DELETE CASCADE, name BLOB,
    junk INTEGER, unlisted INTEGER, UNIQUE (home, name));
CREATE TABLE files (
    id INTEGER PRIMARY KEY, folder INTEGER REFERENCES folders ON DELETE CASCADE, stem BLOB,
    part TEXT, file BLOB, key BLOB, tagged INTEGER, due INTEGER, gone INTEGER,
    UNIQUE (folder, stem));
CREATE INDEX by_key ON files (key) WHERE key IS NOT NULL;
CREATE INDEX by_stem ON files (stem) WHERE key IS NULL;
CREATE INDEX due ON files (folder) WHERE due AND gone IS NULL;
CREATE INDEX gone ON files (gone) WHERE gone IS NOT NULL;
CREATE TABLE swaps (
    key BLOB PRIMARY KEY, home INTEGER REFERENCES homes ON DELETE CASCADE, source BLOB,
    target BLOB, source_inode TEXT, target_inode TEXT, shared INTEGER);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SIGHTINGS = """
SELECT files.id, name, part, file, key, junk, tagged, due, gone
FROM files CROSS JOIN folders ON folders.id = folder
"""


class Sighting(NamedTuple):
    id: int  # a later sighting has a higher one
    place: Place
    key: bytes | None  # None for old mail, which is read only when it matters
    junk: bool
    tagged: bool
    due: bool  # still to be tagged and filed
    gone: bool


class Swap(NamedTuple):
    """The intent to put `target` in the place of `source`."""

    key: bytes
    source: Place
    target: Place
    source_inode: int
    target_inode: int
    shared: bool  # the source had other hard links, which are no concern of ours


class Ledger:
    def __init__(self, state: str, *, scratch: bool = False) -> None:
        """With `scratch` it starts from what is stored, and stores nothing."""
        self._path, self._scratch = Path(state, FILE), scratch
        try:
            self.db = _connect(self._path, scratch)
        except (OSError, sqlite3.Error) as error:
            if not is_damage(error):
                raise StoreError(f"{self._path}: {error}", "check the state folder") from error
            self.set_aside(error)

    def set_aside(self, error: Exception) -> None:
        """Starts afresh. Close it first, if it is open."""
        if self._scratch:
            raise StoreError(f"{self._path}: {error}", "remove it") from error
        log.error("%s: %s; it is set aside, and this is a first start", self._path, error)
        self._path.replace(self._path.with_suffix(".damaged"))
        self.db = _connect(self._path, scratch=False)

    def close(self) -> None:
        self.db.close()

    def expire(self, watched: Iterable[str]) -> None:
        now = int(time.time())
        with _transaction(self.db):
            paths = ((now, os.fsencode(path)) for path in watched)
            self.db.executemany("UPDATE homes SET seen = ? WHERE path = ?", paths)
            self.db.execute("DELETE FROM homes WHERE seen < ?", (now - KEPT_SECONDS,))
            self.db.execute("DELETE FROM files WHERE gone < ?", (now - KEPT_SECONDS,))


class Record:
    """One Maildir's share of the ledger."""

    def __init__(self, ledger: Ledger, path: str) -> None:
        self._db = ledger.db
        self._path = os.fsencode(path)
        self._db.execute(
            "INSERT OR IGNORE INTO homes (path, seen) VALUES (?, ?)", (self._path, int(time.time()))
        )
        (self._home,) = self._one("SELECT id FROM homes WHERE path = ?", self._path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _transaction(self._db):
            yield

    def folders(self) -> dict[str, bool]:
        """Whether each folder ever seen was Junk."""
        rows = self._db.execute("SELECT name, junk FROM folders WHERE home = ?", (self._home,))
        return {os.fsdecode(name): bool(junk) for name, junk in rows}

    def set_folder(self, folder: str, junk: bool, *, unlisted: bool = False) -> None:
        self._db.execute(
            "INSERT INTO folders (home, name, junk, unlisted) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (home, name) DO UPDATE SET junk = excluded.junk",
            (self._home, os.fsencode(folder), junk, unlisted),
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
                "INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?, NULL, 0, ?, NULL)", rows
            )

    def mark_listed(self, folder: str) -> None:
        self._db.execute("UPDATE folders SET unlisted = 0 WHERE id = ?", (self._folder(folder),))

    def mark_folder_gone(self, folder: str) -> None:
        query = "UPDATE files SET gone = ? WHERE folder = ? AND gone IS NULL"
        self._db.execute(query, (int(time.time()), self._folder(folder)))

    def at(self, place: Place) -> Sighting | None:
        """The sighting of this file in this folder, whatever its flags were."""
        stem = os.fsencode(place.name.stem)
        return self._first("folder = ? AND stem = ?", self._folder(place.folder), stem)

    def last(self, key: bytes, place: Place) -> Sighting | None:
        """Where the message last turned up. Old mail is known by its name alone."""
        stem = os.fsencode(place.name.stem)
        return self._first("key = ?", key) or self._first(
            "key IS NULL AND stem = ? AND home = ?", stem, self._home
        )

    def present(self, folder: str) -> Iterator[Place]:
        rows = self._db.execute(
            "SELECT part, file FROM files WHERE folder = ? AND gone IS NULL",
            (self._folder(folder),),
        )
        return (Place(folder, part, os.fsdecode(file)) for part, file in rows)

    def due(self, folder: str) -> list[Place]:
        rows = self._db.execute(
            "SELECT part, file FROM files INDEXED BY due "
            "WHERE folder = ? AND due AND gone IS NULL ORDER BY id",
            (self._folder(folder),),
        )
        return [Place(folder, part, os.fsdecode(file)) for part, file in rows]

    def unread(self, folder: str) -> list[Place]:
        """The files that are known by name alone."""
        rows = self._db.execute(
            "SELECT part, file FROM files WHERE folder = ? AND gone IS NULL AND key IS NULL",
            (self._folder(folder),),
        )
        return [Place(folder, part, os.fsdecode(file)) for part, file in rows]

    def add(self, place: Place, key: bytes, *, tagged: bool, due: bool = False) -> None:
        stem, file = os.fsencode(place.name.stem), os.fsencode(place.file)
        self._db.execute(
            "REPLACE INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (self._folder(place.folder), stem, place.part, file, key, tagged, due),
        )

    def rename(self, sighting: Sighting, place: Place) -> None:
        self._db.execute(
            "UPDATE files SET part = ?, file = ? WHERE id = ?",
            (place.part, os.fsencode(place.file), sighting.id),
        )

    def update(self, sighting: Sighting, key: bytes, *, tagged: bool, due: bool = False) -> None:
        self._db.execute(
            "UPDATE files SET key = ?, tagged = ?, due = ? WHERE id = ?",
            (key, tagged, due, sighting.id),
        )

    def mark_gone(self, sighting: Sighting) -> None:
        self._db.execute("UPDATE files SET gone = ? WHERE id = ?", (int(time.time()), sighting.id))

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
                self._db.execute(
                    "DELETE FROM files WHERE folder = ? AND stem = ?",
                    (self._folder(swap.source.folder), os.fsencode(swap.source.name.stem)),
                )
                self.add(swap.target, swap.key, tagged=True)
            self._db.execute("DELETE FROM swaps WHERE key = ?", (swap.key,))

    def _folder(self, folder: str) -> int:
        query = "SELECT id FROM folders WHERE home = ? AND name = ?"
        return int(self._one(query, self._home, os.fsencode(folder))[0])

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchone()

    def _first(self, condition: str, *values: object) -> Sighting | None:
        row = self._one(f"{_SIGHTINGS} WHERE {condition} ORDER BY files.id DESC LIMIT 1", *values)
        if row is None:
            return None
        id, folder, part, file, key, *marks = row
        return Sighting(
            id, Place(os.fsdecode(folder), part, os.fsdecode(file)), key, *map(bool, marks)
        )


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _place(stored: bytes) -> Place:
    return Place(*os.fsdecode(stored).split("\0"))


@contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN")
    with db:
        yield


def _connect(path: Path, scratch: bool) -> sqlite3.Connection:
    if not scratch:
        make_file(path)
    db = sqlite3.connect("" if scratch else path, isolation_level=None, check_same_thread=False)
    try:
        if scratch and path.exists():
            with closing(sqlite3.connect(path)) as stored:
                stored.backup(db)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StoreError(
                f"{path} has format {version}, from a later release", "upgrade hamwise"
            )
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"
        )
        if not version:
            db.executescript(_SCHEMA)
    except BaseException:
        db.close()
        raise
    return db
