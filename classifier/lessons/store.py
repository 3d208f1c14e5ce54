"""The lessons of a site: one ordered log for each user.

They are always read from and written to SQLite in the state folder, so nothing but `sync` ever
waits on the network. A call that returns has its changes on disk; one that raises StoreError
has made none. A store may be used from any thread, and across a fork.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from classifier.errors import UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons.changes import ALL_EARLIER, Caps, Change, Editor, stamp_at
from classifier.lessons.database import Database
from classifier.lessons.lesson import Lesson

FILE_NAME = "lessons.db"
MAX_USER_NAME = 320  # the longest address
_PAGE = 256  # lessons read in one transaction


class Head(NamedTuple):
    position: int  # how many lessons the user's log holds
    rewrites: int  # takes a new value whenever anything but an append happened to it


class Count(NamedTuple):
    ham: int
    spam: int
    bytes: int  # of the excerpts


class Store:
    shared = False

    def __init__(self, state: str | Path, caps: Caps) -> None:
        self.database = Database(Path(state, FILE_NAME))
        self.caps = caps
        self.dropped = 0  # lessons that this object gave up to stay within the caps

    def teach(self, lessons: Iterable[Lesson]) -> list[bool]:
        """Says of each whether it was news. A new label replaces the old, at the end of the log."""
        lessons = list(lessons)
        for lesson in lessons:
            if lesson.label not in HAM_SPAM:
                raise UsageError(f"a lesson is ham or spam, not {lesson.label!r}")
            if len(lesson.user) > MAX_USER_NAME:
                raise UsageError(f"a user's name may have at most {MAX_USER_NAME} characters")
        news = []
        with self._editing() as editor:
            for lesson in lessons:
                news.append(_label(editor.db, lesson.user, lesson.identity) != lesson.label)
                if news[-1]:
                    editor.make(Change(editor.stamp(), *lesson))
        return news

    def forget(self, user: str, identities: Iterable[bytes]) -> int:
        """Returns how many had been taught."""
        identities = list(identities)
        with self._editing() as editor:
            return sum(editor.make(Change(editor.stamp(), user, one)) for one in identities)

    def erase(self, user: str) -> int:
        """Removes all of a user's lessons, overwriting their text, and returns how many."""
        return self.forget(user, [ALL_EARLIER])

    def label_of(self, user: str, identity: bytes) -> str | None:
        return self.labels_of(user, [identity])[0]

    def labels_of(self, user: str, identities: Iterable[bytes]) -> list[str | None]:
        with self.database.reading() as db:
            return [_label(db, user, identity) for identity in identities]

    def heads(self) -> dict[str, Head]:
        """Of each user who has lessons."""
        with self.database.reading() as db:
            rows = db.execute("SELECT user, ham + spam, rewrites FROM users")
            return {user: Head(position, rewrites) for user, position, rewrites in rows}

    def lessons(self, user: str, after: int = 0) -> Iterator[Lesson]:
        """The user's log, oldest first, without its first `after` lessons.

        No lock is held between lessons, so the log may run past a Head that was read earlier.
        """
        stamp = None
        while True:
            with self.database.reading() as db:
                rows = db.execute(
                    "SELECT stamp, identity, label, excerpt FROM changes "
                    "WHERE user = ? AND stamp > ? AND label NOT NULL ORDER BY stamp LIMIT ?",
                    (user, stamp or stamp_at(db, user, after), _PAGE),
                ).fetchall()
            yield from (Lesson(user, *row[1:]) for row in rows)
            if len(rows) < _PAGE:
                return
            stamp = rows[-1][0]

    def counts(self) -> dict[str, Count]:
        """Of each user who has lessons, by name."""
        with self.database.reading() as db:
            rows = db.execute("SELECT user, ham, spam, bytes FROM users ORDER BY user")
            return {row[0]: Count(*row[1:]) for row in rows}

    def size(self) -> int:
        """Bytes on disk."""
        return self.database.size()

    def waiting(self) -> int:
        """Changes that Redis has yet to get."""
        with self.database.reading() as db:
            count: int = db.execute("SELECT count(*) FROM outbox WHERE NOT obsolete").fetchone()[0]
            return count

    def check(self) -> None:
        """Raises StoreError if the file is damaged. It reads all of it."""
        self.database.check()

    def sync(self) -> None:
        """Exchanges changes with the other hosts, if there are any."""

    def ping(self) -> None:
        """Raises UnavailableError if there is a Redis and it cannot be used."""

    def close(self) -> None:
        """Releases the connection to Redis, if there is one."""

    @contextmanager
    def _editing(self) -> Iterator[Editor]:
        with self.database.writing() as db:
            editor = Editor(db, self.shared)
            yield editor
            dropped = editor.trim(self.caps)
        self.dropped += dropped


def _label(db: sqlite3.Connection, user: str, identity: bytes) -> str | None:
    query = "SELECT label FROM changes WHERE user = ? AND identity = ?"
    row = db.execute(query, (user, identity)).fetchone()
    return row[0] if row else None
