"""The history's SQLite file: its layout, its search index and its failures.

Reading creates nothing. Every failure is a StoreError. One index of three-letter pieces serves
every search: users, verdicts and identities stand in it as pieces of their own.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

from classifier.errors import StoreError
from classifier.private import make_file

FILE = "history.sqlite"
VERSION = 1
_PRIVATE_USE = 0xF0000
_WORD_LETTERS = "\u2e80"  # from here on, as in Chinese, one or two letters make a word
_MOST_PIECES = 6  # of a search text; the rest only cost time

_SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, user TEXT, identity BLOB, door TEXT,
    queue_id TEXT, recipient TEXT, sender TEXT, address TEXT, subject TEXT, message_id TEXT,
    verdict TEXT, log_odds REAL, action TEXT, proof TEXT, reasons TEXT, words TEXT, taught TEXT,
    features INTEGER, text TEXT);
CREATE INDEX IF NOT EXISTS by_time ON entries (time);
CREATE INDEX IF NOT EXISTS by_user ON entries (user);
CREATE INDEX IF NOT EXISTS labelled ON entries (id) WHERE taught NOT NULL;
CREATE TABLE IF NOT EXISTS features (id INTEGER PRIMARY KEY AUTOINCREMENT, packed BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS pieces USING fts5 (
    text, content = entries, content_rowid = id, detail = none, columnsize = 0,
    tokenize = 'trigram case_sensitive 1');
CREATE TABLE IF NOT EXISTS days (
    day INTEGER, user TEXT, messages INTEGER, spam INTEGER, rescued INTEGER, reported INTEGER,
    PRIMARY KEY (day, user)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS early (user TEXT, identity BLOB, label TEXT, time REAL);
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE OF verdict, taught ON entries BEGIN
    UPDATE days SET
        spam = spam + (new.verdict = 'spam') - (old.verdict = 'spam'),
        rescued = rescued + (new.verdict = 'spam' AND new.taught IS 'ham')
            - (old.verdict = 'spam' AND old.taught IS 'ham'),
        reported = reported + (new.verdict != 'spam' AND new.taught IS 'spam')
            - (old.verdict != 'spam' AND old.taught IS 'spam')
    WHERE day = CAST(new.time / 86400 AS INTEGER) AND user = new.user;
END;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class DamagedHistoryError(StoreError):
    """Unlike a busy file or a full disk, this does not pass."""


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    with _explained(path):
        if exists(path):
            with closing(_connect(path, 30)) as db:
                if _has_tables(db, path):
                    yield db
                    return
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(_SCHEMA)
            yield db


@contextmanager
def writing(path: Path, patience: float) -> Iterator[sqlite3.Connection]:
    """All or nothing. It waits `patience` seconds for other writers."""
    with _explained(path):
        make_file(path)
        with closing(_connect(path, patience)) as db:
            if not _has_tables(db, path):
                db.executescript(_SCHEMA)
            # Not WAL: it keeps erased text in its log, and makes readers write.
            db.executescript(
                "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL; "
                "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE"
            )
            yield db
            db.execute("COMMIT")


def exists(path: Path) -> bool:
    try:
        return path.lstat().st_size > 0
    except (FileNotFoundError, NotADirectoryError):
        return False


def piece_of(key: bytes) -> str:
    """Three characters that stand for the first six bytes of `key`, and are no one's letters."""
    return "".join([chr(_PRIVATE_USE + (key[at] << 7 | key[at + 1] >> 1)) for at in (0, 2, 4)])


@lru_cache(maxsize=4096)
def piece_for(name: str) -> str:
    return piece_of(zlib.crc32(name.encode()).to_bytes(4) + bytes(2))


def searchable(texts: Iterable[str]) -> str:
    text = " ".join(texts).casefold().replace("\0", " ")
    words = () if text.isascii() else dict.fromkeys(c for c in text if c >= _WORD_LETTERS)
    return "\1".join([text, *words, ""])


def pieces_in(text: str) -> list[str]:
    """Enough to find it. One or two letters of an alphabet have none, and are common anyway."""
    if len(text) < 3:
        return [f"\1{letter}\1" for letter in text if letter >= _WORD_LETTERS]
    step = max(1, len(text) // _MOST_PIECES)
    return [text[at : at + 3] for at in range(0, len(text) - 2, step)]


def matching(pieces: list[str]) -> str:
    """As a query of the index, in which a sender's text is only text."""
    return " AND ".join('"' + piece.replace('"', '""') + '"' for piece in pieces)


def _connect(path: Path, patience: float) -> sqlite3.Connection:
    if path.is_symlink() and os.geteuid() == 0:  # root must not be led to write elsewhere
        raise StoreError(f"{path} is a link", "remove it")
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, timeout=patience, isolation_level=None, uri=True)


def _has_tables(db: sqlite3.Connection, path: Path) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise StoreError(f"{path} has the later format {version}", "upgrade hamwise")
    return bool(version)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedHistoryError(f"{path} is damaged ({error})", "remove it") from error
        remedy = "check the free space and the permissions of the state folder"
        raise StoreError(f"{path}: {getattr(error, 'strerror', error)}", remedy) from error
