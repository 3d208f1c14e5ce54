"""The SQLite file that holds the lessons: its transactions and its failures.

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
from classifier.lessons import schema
from classifier.private import make_file

_LOCK_SECONDS = 60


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
                    db.execute("PRAGMA temp_store = MEMORY")
                    db.execute("BEGIN")
                    if version := self._version(db):
                        run(db, schema.VIEW_1 if version == 1 else ())
                        yield db
                        return
            with closing(sqlite3.connect(":memory:")) as db:
                run(db, schema.CREATE)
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
                run(db, (schema.CREATE, schema.MIGRATE_1, ())[self._version(db)])
                yield db
                db.execute("COMMIT")

    def rebuild(self) -> None:
        """Deleting overwrites a row, but not the copies that were left when it changed pages."""
        with self.explained(), closing(self._connect()) as db:
            db.execute("PRAGMA journal_mode = TRUNCATE")
            db.execute("VACUUM")

    def check(self, pragma: str = "quick_check") -> None:
        """Reads the structure of the whole file. "integrity_check" compares the indexes too."""
        with self.reading() as db:
            (finding,) = db.execute(f"PRAGMA main.{pragma}(1)").fetchone()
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
        return sqlite3.connect(uri, timeout=_LOCK_SECONDS, isolation_level=None, uri=True)

    def _version(self, db: sqlite3.Connection) -> int:
        """0 for a file that has no tables yet."""
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not (application or db.execute("SELECT 1 FROM sqlite_master").fetchone()):
            return 0
        if application != schema.APPLICATION or version < 1:
            raise self._damaged("it is no store of lessons")
        if version > schema.FORMAT:
            raise StoreError(f"{self.path} has the later format {version}", "upgrade hamwise")
        return int(version)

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


def run(db: sqlite3.Connection, statements: tuple[str, ...]) -> None:
    for statement in statements:
        db.execute(statement)
