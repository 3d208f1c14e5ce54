"""The SQLite file that holds the lessons: its layout, its transactions and its failures.

Every transaction opens its own connection, so threads and forked workers share no handle, and a
restored file is used at once. Reading creates nothing. A write is on disk when it returns, and
none is made to a damaged file. Every failure is a StoreError.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from classifier.errors import StoreError
from classifier.private import make_file

FORMAT = 1
_APPLICATION = int.from_bytes(b"hamw")
_LOCK_SECONDS = 60

_SCHEMA = (
    # One row per Change. A stamp orders it; with no label it only records a removal.
    """CREATE TABLE changes (
        stamp BLOB NOT NULL UNIQUE, user TEXT NOT NULL, identity BLOB NOT NULL,
        label TEXT, excerpt BLOB NOT NULL, UNIQUE (user, identity))""",
    "CREATE INDEX log ON changes (user, stamp, label)",
    # A summary that the triggers keep. `rewrites` is random, so that it never comes back.
    """CREATE TABLE users (
        user TEXT PRIMARY KEY, ham INTEGER, spam INTEGER, bytes INTEGER, rewrites INTEGER
    ) WITHOUT ROWID""",
    """CREATE TRIGGER added AFTER INSERT ON changes WHEN new.label IS NOT NULL BEGIN
        INSERT OR IGNORE INTO users VALUES (new.user, 0, 0, 0, random() & 0x7fffffffffffffff);
        UPDATE users SET
            ham = ham + (new.label = 'ham'), spam = spam + (new.label = 'spam'),
            bytes = bytes + length(new.excerpt),
            rewrites = CASE WHEN EXISTS (
                SELECT 1 FROM changes WHERE user = new.user AND stamp > new.stamp AND label NOT NULL
            ) THEN random() & 0x7fffffffffffffff ELSE rewrites END
        WHERE user = new.user;
    END""",
    """CREATE TRIGGER removed AFTER DELETE ON changes WHEN old.label IS NOT NULL BEGIN
        UPDATE users SET
            ham = ham - (old.label = 'ham'), spam = spam - (old.label = 'spam'),
            bytes = bytes - length(old.excerpt), rewrites = random() & 0x7fffffffffffffff
        WHERE user = old.user;
        DELETE FROM users WHERE user = old.user AND ham + spam = 0;
    END""",
    # With Redis: the changes that it still has to get or to drop, and how far we have read.
    "CREATE TABLE outbox (stamp BLOB PRIMARY KEY, obsolete INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE sharing (cursor BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class DamagedStoreError(StoreError):
    """Unlike a busy file or a full disk, this does not pass."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._found_sound = False
        self._damage: tuple[int, str] | None = None  # the file's time of change, and the finding

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view. Writers wait for it, so keep it short."""
        with self.explained():
            if self.size():
                with closing(self._connect()) as db:
                    db.execute("BEGIN")
                    if self._has_tables(db):
                        yield db
                        return
            with closing(sqlite3.connect(":memory:")) as db:
                _create_tables(db)
                yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing."""
        self.check_once()
        with self.explained():
            make_file(self.path)
            with closing(self._connect()) as db:
                if not self.size():
                    db.execute("PRAGMA page_size = 16384")  # several excerpts fit in a page
                    db.execute("PRAGMA auto_vacuum = FULL")
                # Not WAL: it keeps erased text in its log, and cannot be read on a full disk.
                db.execute("PRAGMA journal_mode = TRUNCATE")
                db.execute("PRAGMA synchronous = FULL")
                db.execute("PRAGMA secure_delete = ON")
                db.execute("PRAGMA temp_store = MEMORY")
                db.execute("PRAGMA cache_size = -16384")  # KiB; a spill would lock readers out
                db.execute("BEGIN IMMEDIATE")
                if not self._has_tables(db):
                    _create_tables(db)
                yield db
                db.execute("COMMIT")

    def check(self) -> None:
        """Reads the structure of the whole file."""
        with self.reading() as db:
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
        if finding != "ok":
            raise self._damaged(finding.splitlines()[-1])
        self._found_sound = True

    def check_once(self) -> None:
        """As `check`, but it does not read again a file that was sound, or is still as damaged."""
        if self._found_sound:
            return
        if self._damage and self._damage[0] == self._changed():
            raise self._damaged(self._damage[1])
        self.check()

    def size(self) -> int:
        with self.explained():
            try:
                return self.path.stat().st_size
            except FileNotFoundError:
                return 0

    def _changed(self) -> int:
        try:
            return self.path.stat().st_ctime_ns
        except OSError:
            return 0

    def _connect(self) -> sqlite3.Connection:
        if os.geteuid() == 0 and self.path.lstat().st_uid not in (0, self.path.stat().st_uid):
            raise StoreError(f"{self.path} is a link to another account's file", "remove the link")
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(uri, _LOCK_SECONDS, isolation_level=None, uri=True)

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not (application or db.execute("SELECT 1 FROM sqlite_master").fetchone()):
            return False
        if application != _APPLICATION:
            raise self._damaged("it is no store of lessons")
        if version > FORMAT:
            raise StoreError(f"{self.path} has the later format {version}", "upgrade hamwise")
        return True

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}", _REMEDY) from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self._damaged(str(error)) from error
            remedy = "try again" if code == sqlite3.SQLITE_BUSY else _REMEDY
            raise StoreError(f"{self.path}: {error}", remedy) from error

    def _damaged(self, cause: str) -> DamagedStoreError:
        self._found_sound, self._damage = False, (self._changed(), cause)
        return DamagedStoreError(
            f"{self.path} is damaged ({cause}) and was left untouched",
            "restore it from a backup, or move it away to start afresh",
        )


_REMEDY = "check the free space and the permissions of the state folder"


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
