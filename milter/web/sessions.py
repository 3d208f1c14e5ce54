"""Sign-in links and sessions, in a small SQLite file in the state folder.

Only hashes of the secrets are kept, so a copy of the file lets nobody in. Deleting the file signs
everybody out and loses nothing else. Every failure is a StoreError.
"""

import hashlib
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from classifier.errors import StoreError
from classifier.private import make_file

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 14 * 24 * 3600

_FILE = "sessions-1.db"  # the number is the format's version
_MOST_PER_USER = 50
_SCHEMA = """CREATE TABLE IF NOT EXISTS secrets (
    hash BLOB PRIMARY KEY, kind TEXT NOT NULL, user TEXT NOT NULL, expires REAL NOT NULL
) WITHOUT ROWID"""

Kind = Literal["link", "session"]


class Sessions:
    """A user is a name as `Users.name` gives it. The site's own name, "", is the admin."""

    def __init__(self, state: str) -> None:
        self.path = Path(state, _FILE)

    def new_link(self, user: str) -> str:
        return self._issue("link", user, LINK_SECONDS)

    def new_session(self, user: str) -> str:
        return self._issue("session", user, SESSION_SECONDS)

    def user_of(self, kind: Kind, secret: str) -> str | None:
        with self._open() as db:
            row = db.execute(
                "SELECT user FROM secrets WHERE hash = ? AND kind = ? AND expires > ?",
                (_hash(secret), kind, time.time()),
            ).fetchone()
        return row[0] if row else None

    def use_up(self, kind: Kind, secret: str) -> str | None:
        """As `user_of`, and the secret ends. Of two callers at once, one gets the user."""
        with self._open() as db:
            rows = db.execute(
                "DELETE FROM secrets WHERE hash = ? AND kind = ? AND expires > ? RETURNING user",
                (_hash(secret), kind, time.time()),
            ).fetchall()
        return rows[0][0] if rows else None

    def end_all(self, user: str | None) -> None:
        """Ends the sessions and unused links of a user, or with None of everybody."""
        if self.path.exists():
            with self._open() as db:
                db.execute("DELETE FROM secrets WHERE user = ifnull(?, user)", (user,))

    def _issue(self, kind: Kind, user: str, seconds: float) -> str:
        secret, now = secrets.token_urlsafe(32), time.time()
        with self._open() as db:
            db.execute(
                """DELETE FROM secrets WHERE expires <= ? OR hash IN (
                    SELECT hash FROM secrets WHERE user = ? AND kind = ?
                    ORDER BY expires DESC LIMIT -1 OFFSET ?)""",
                (now, user, kind, _MOST_PER_USER - 1),
            )
            row = (_hash(secret), kind, user, now + seconds)
            db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?)", row)
        return secret

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            make_file(self.path)
            if self.path.is_symlink():  # root may be working in the folder of another account
                raise StoreError(f"{self.path} is a link", "remove it")
            with closing(sqlite3.connect(self.path, timeout=10)) as db, db:
                db.execute("PRAGMA secure_delete = ON")
                db.execute(_SCHEMA)
                yield db
        except OSError as error:
            remedy = "check the permissions of the state folder"
            raise StoreError(f"{self.path}: {error.strerror}", remedy) from error
        except sqlite3.Error as error:
            remedy = "check the free space, or delete the file, which only signs everybody out"
            raise StoreError(f"{self.path}: {error}", remedy) from error


def _hash(secret: str) -> bytes:
    # The secrets are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).digest()
