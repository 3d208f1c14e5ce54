"""What we remember of one IMAP account: its folders, and where its recent messages have lain.

It holds names of folders and hashes, never mail. A damaged file is set aside, which makes the next
start a first one. One thread uses a Record; the web page opens its own.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple

from classifier.corpus.folders import Role
from classifier.errors import StoreError
from classifier.labels import Proof
from classifier.private import make_file
from milter.mailboxes.imap.server import INBOX, ImapFolder
from milter.settings.accounts import Account
from milter.teaching.filing import Copy, Flags, Intake, Mover

VERSION = 1
FOLLOWED = 2000  # the latest messages of each folder
_KEPT_SECONDS = 30 * 86400

# What is still to be done about a stay.
Task = Literal["", "judge", "review", "file", "weigh", "teach ham", "teach spam", "note"]

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS folders (
    name TEXT PRIMARY KEY, role TEXT, validity INTEGER, next_uid INTEGER, modseq INTEGER,
    status TEXT, looked REAL, has_more INTEGER, gone REAL);
CREATE TABLE IF NOT EXISTS stays (
    id INTEGER PRIMARY KEY, folder TEXT, role TEXT, uid INTEGER, key BLOB, came REAL, went REAL,
    mover TEXT, flags TEXT, noticed REAL, task TEXT, settled INTEGER, rescued INTEGER);
CREATE INDEX IF NOT EXISTS by_folder ON stays (folder, uid);
CREATE INDEX IF NOT EXISTS by_key ON stays (key);
CREATE INDEX IF NOT EXISTS tasks ON stays (id) WHERE task != '';
CREATE INDEX IF NOT EXISTS unnoticed ON stays (id) WHERE noticed IS NULL;
CREATE TABLE IF NOT EXISTS messages (
    key BLOB PRIMARY KEY, identity BLOB, verdict TEXT, probability REAL, proof TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_identity ON messages (identity);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class FolderState(NamedTuple):
    """A folder as we last saw it."""

    name: str
    role: str
    validity: int
    next_uid: int
    modseq: int
    status: str
    looked: float
    has_more: bool  # older mail than we follow
    gone: float | None = None


class Stay(NamedTuple):
    """One copy of a message in one folder."""

    id: int | None
    folder: str
    role: str
    uid: int | None  # None for a move of ours that has not been seen to arrive
    key: bytes
    came: float  # 0 if it was there before we looked
    went: float | None
    mover: Mover
    flags: str = ""
    noticed: float | None = None  # the user's first sign of life since it came or was read
    task: Task = ""
    settled: bool = False
    rescued: bool = False

    @property
    def copy(self) -> Copy:
        return Copy(Role(self.role), self.folder == INBOX, self.came, self.went, self.mover)

    @property
    def marks(self) -> Flags:
        return Flags.of(self.flags.split())


class Seen(NamedTuple):
    """A message that we have fetched."""

    identity: bytes
    verdict: str | None = None
    probability: float | None = None
    proof: Proof = ""


def path_of(state: str, account: Account) -> Path:
    name = sha256(repr(account.server[1:3]).encode()).hexdigest()[:16]
    return Path(state, "imap", f"{name}.sqlite")


class Record:
    def __init__(self, state: str, account: Account, *, scratch: bool = False) -> None:
        """With `scratch` it starts from what is stored, and stores nothing."""
        path = self._path = path_of(state, account)
        if not scratch:
            make_file(path)
        self._db = sqlite3.connect(
            ":memory:" if scratch else path, timeout=30, isolation_level=None
        )
        try:
            if scratch and path.exists():
                with closing(sqlite3.connect(path)) as stored:
                    stored.backup(self._db)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise StoreError(f"{path} has the later format {version}", "upgrade hamwise")
            self._db.executescript("PRAGMA journal_mode = TRUNCATE;" + _SCHEMA * (not version))
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def folders(self) -> dict[str, FolderState]:
        rows = self._db.execute("SELECT * FROM folders WHERE gone IS NULL")
        return {row[0]: FolderState(*row) for row in rows}

    def save_folder(self, folder: FolderState) -> None:
        self._db.execute("REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", folder)

    def lose_folder(self, folder: FolderState) -> None:
        """Its mail never left it, so a renamed Junk folder makes no rescues."""
        name = f"\0{time.time()} {folder.name}"
        self._db.execute("DELETE FROM folders WHERE name = ?", [folder.name])
        self.save_folder(folder._replace(name=name, gone=time.time()))
        query = "UPDATE stays SET folder = ?, task = '', settled = 1 WHERE folder = ?"
        self._db.execute(query, (name, folder.name))

    def save(self, stay: Stay) -> Stay:
        places = ", ".join("?" * len(stay))
        id = self._db.execute(f"REPLACE INTO stays VALUES ({places})", stay).lastrowid
        return stay._replace(id=id)

    def remove(self, stay: Stay) -> None:
        self._db.execute("DELETE FROM stays WHERE id = ?", [stay.id])

    def announce_move(self, key: bytes, target: ImapFolder) -> Stay:
        """Made before the move, so that its arrival is never taken for the user's word."""
        now = time.time()
        return self.save(
            Stay(None, target.name, target.role.value, None, key, now, None, "hamwise")
        )

    def present(self, folder: str) -> list[Stay]:
        return self._stays("folder = ? AND uid NOT NULL AND went IS NULL", folder)

    def announced(self) -> list[Stay]:
        return self._stays("folder IN (SELECT name FROM folders) AND uid IS NULL AND went IS NULL")

    def of(self, key: bytes) -> list[Stay]:
        """Oldest first."""
        return self._stays("key = ?", key)

    def of_identity(self, identity: bytes) -> list[Stay]:
        return self._stays("key IN (SELECT key FROM messages WHERE identity = ?)", identity)

    def tasks(self) -> list[Stay]:
        return self._stays("task != ''")

    def unsettled(self) -> list[Stay]:
        return self._stays("NOT settled AND noticed NOT NULL AND went IS NULL AND uid NOT NULL")

    def junked(self) -> set[tuple[str, int | None]]:
        """The folder and UID of each message that lies in Junk by a move of ours."""
        stays = self._stays("role = 'junk' AND mover = 'hamwise' AND went IS NULL")
        return {(stay.folder, stay.uid) for stay in stays}

    def rescued_into(self, folder: str) -> list[Stay]:
        return self._stays("folder = ? AND rescued", folder)

    def notice(self) -> None:
        """The user has shown a sign of life."""
        self._db.execute("UPDATE stays SET noticed = ? WHERE noticed IS NULL", [time.time()])

    def intake(self, folder: str, size: int) -> Intake:
        """`size` is how many messages it holds, with those that we do not follow."""
        count = "SELECT count(DISTINCT key) FROM stays AS one WHERE"
        after_junk = "SELECT 1 FROM stays WHERE key = one.key AND role = 'junk' AND id < one.id"
        query = f"{count} folder = ? AND EXISTS ({after_junk})"
        (from_junk,) = self._db.execute(query, [folder]).fetchone()
        (seen,) = self._db.execute(f"{count} folder = ?", [folder]).fetchone()
        (junk,) = self._db.execute(f"{count} role = 'junk'").fetchone()
        return Intake(from_junk, max(seen, size) - from_junk, junk - from_junk)

    def seen(self, key: bytes) -> Seen | None:
        query = "SELECT identity, verdict, probability, proof FROM messages WHERE key = ?"
        row = self._db.execute(query, [key]).fetchone()
        return Seen(*row) if row else None

    def save_seen(self, key: bytes, seen: Seen) -> None:
        self._db.execute("REPLACE INTO messages VALUES (?, ?, ?, ?, ?)", (key, *seen))

    def expire(self) -> None:
        old, run = time.time() - _KEPT_SECONDS, self._db.execute
        with self.transaction():
            for folder in self.folders().values():
                if surplus := [s for s in self.present(folder.name)[:-FOLLOWED] if s.came < old]:
                    self._db.executemany("DELETE FROM stays WHERE id = ?", (s[:1] for s in surplus))
                    self.save_folder(folder._replace(has_more=True))
            run("DELETE FROM folders WHERE gone < ?", [old])
            run(
                "DELETE FROM stays WHERE went < ? OR folder NOT IN (SELECT name FROM folders)",
                [old],
            )
            run("DELETE FROM messages WHERE key NOT IN (SELECT key FROM stays)")

    def _stays(self, condition: str, *values: object) -> list[Stay]:
        rows = self._db.execute(f"SELECT * FROM stays WHERE {condition} ORDER BY id", values)
        return list(map(Stay._make, rows))
