"""The file in which the watcher remembers where each message was seen, and the swaps under way.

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

from classifier.errors import StoreError
from classifier.private import make_file

log = logging.getLogger(__name__)

FILE = "watcher.sqlite"
KEPT_SECONDS = 30 * 86400  # for which a message that has gone is remembered

# Each format is made from the one before, in a new file too.
_FORMAT_1 = """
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
"""
_FORMAT_2 = """
ALTER TABLE homes ADD since REAL DEFAULT 0;
ALTER TABLE folders RENAME junk TO role;
UPDATE folders SET role = CASE WHEN role THEN 'junk' ELSE 'ordinary' END;
ALTER TABLE folders ADD birth TEXT DEFAULT '';
ALTER TABLE folders ADD was_unwanted INTEGER DEFAULT 0;
ALTER TABLE files ADD identity BLOB;
ALTER TABLE files ADD birth TEXT DEFAULT '';
ALTER TABLE files ADD came REAL DEFAULT 0;
ALTER TABLE files ADD mover TEXT DEFAULT 'user';
ALTER TABLE files ADD stage TEXT;
ALTER TABLE files ADD noticed REAL;
CREATE INDEX by_identity ON files (identity) WHERE identity IS NOT NULL;
CREATE INDEX staged ON files (folder, stage, noticed) WHERE stage IS NOT NULL;
"""
_FORMATS = (_FORMAT_1, _FORMAT_2)
VERSION = len(_FORMATS)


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
        with transaction(self.db):
            paths = ((now, os.fsencode(path)) for path in watched)
            self.db.executemany("UPDATE homes SET seen = ? WHERE path = ?", paths)
            self.db.execute("DELETE FROM homes WHERE seen < ?", (now - KEPT_SECONDS,))
            # The earlier places of a correction tell a restored backup from a move.
            self.db.execute(
                "DELETE FROM files WHERE gone < ? AND NOT EXISTS "
                "(SELECT 1 FROM files AS other WHERE other.key = files.key AND other.key != x'' "
                "AND other.gone IS NULL AND (other.stage = 'rescued' OR other.folder IN "
                "(SELECT id FROM folders WHERE role = 'junk')))",
                (now - KEPT_SECONDS,),
            )


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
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
        if version < VERSION:
            steps = "".join(_FORMATS[version:])
            db.executescript(f"BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT")
    except BaseException:
        db.close()
        raise
    return db
