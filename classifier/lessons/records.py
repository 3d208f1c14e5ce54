"""Reading the store. It creates and changes nothing, and every failure is a StoreError."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from classifier.errors import StoreError
from classifier.labels import HAM_SPAM
from classifier.lessons.change import (
    GIVEN,
    INFERRED,
    LESSONS,
    RULE,
    Change,
)
from classifier.lessons.changes import COLUMNS, held, stamp_at
from classifier.lessons.database import Database
from classifier.lessons.lesson import Lesson
from classifier.lessons.rules import THRESHOLD, Rule

FILE_NAME = "lessons.db"
_PAGE = 256  # records read in one transaction


class Head(NamedTuple):
    position: int  # how many lessons the user's log holds
    rewrites: int  # takes a new value whenever anything but an append happened to it


class Count(NamedTuple):
    ham: int  # given, as is spam
    spam: int
    bytes: int  # of the excerpts and hashed features
    inferred: int


class Records:
    def __init__(self, state: str | Path) -> None:
        self.database = Database(Path(state, FILE_NAME))

    def rules(self, user: str) -> list[Rule]:
        """Oldest first."""
        found = self.records(user, f"kind = {RULE} AND label != '{THRESHOLD}'")
        return [Rule(str(one.label), one.excerpt.decode()) for one in found if one]

    def threshold(self, user: str) -> float | None:
        found = self.records(user, f"kind = {RULE} AND label = '{THRESHOLD}'")
        return next((float(one.excerpt) for one in found if one), None)

    def label_of(self, user: str, identity: bytes, *, inferred: bool = False) -> str | None:
        return self.labels_of(user, [identity], inferred=inferred)[0]

    def labels_of(
        self, user: str, identities: Iterable[bytes], *, inferred: bool = False
    ) -> list[str | None]:
        """Those that were given, and with `inferred` the others too."""
        kinds = (GIVEN, INFERRED) if inferred else (GIVEN,)
        with self.database.reading() as db:
            found = [held(db, user, identity) for identity in identities]
        return [one.label if one and one.kind in kinds else None for one in found]

    def lesson_of(self, user: str, identity: bytes) -> Lesson | None:
        with self.database.reading() as db:
            query = f"SELECT {COLUMNS}, checksum FROM changes WHERE user = ? AND identity = ?"
            row = db.execute(f"{query} AND {LESSONS} AND label NOT NULL", (user, identity))
            return change.lesson() if (one := row.fetchone()) and (change := whole(one)) else None

    def heads(self) -> dict[str, Head]:
        """Of each user who has lessons."""
        with self.database.reading() as db:
            rows = db.execute(
                "SELECT user, ham + spam + inferred AS n, rewrites FROM users WHERE n"
            )
            return {user: Head(position, rewrites) for user, position, rewrites in rows}

    def versions(self) -> dict[str, int]:
        """For each user of whom anything is kept, by name: a number that any change alters."""
        with self.database.reading() as db:
            return dict(db.execute("SELECT user, version FROM users ORDER BY user"))

    def lessons(self, user: str, after: int = 0, label: str | None = None) -> Iterator[Lesson]:
        """The user's log, oldest first, without its first `after` lessons. Or those of a `label`.

        No lock is held between lessons, so the log may run past a Head that was read earlier.
        A damaged lesson keeps its place, with an excerpt that cannot be read.
        """
        kinds = f"{LESSONS} AND label {'=' if label == 'spam' else '!='} 'spam'"
        for change in self.records(user, kinds if label else LESSONS, after):
            yield change.lesson() if change else Lesson(user, b"", label or "ham", b"")

    def labels(self, user: str) -> list[str]:
        """Of each lesson in the user's log, without reading the excerpts."""
        with self.database.reading() as db:
            rows = db.execute(
                f"SELECT label = 'spam' FROM changes WHERE user = ? AND {LESSONS} "
                "AND label NOT NULL ORDER BY stamp",
                (user,),
            )
            return [HAM_SPAM[is_spam] for (is_spam,) in rows]

    def records(self, user: str, kinds: str = "1", after: int = 0) -> Iterator[Change | None]:
        """Oldest first, with None for each whose checksum is wrong. `kinds` is SQL."""
        for row in self._rows(user, kinds, after):
            yield whole(row)

    def counts(self) -> dict[str, Count]:
        """Of each user who has lessons, by name."""
        with self.database.reading() as db:
            rows = db.execute(
                "SELECT user, ham, spam, bytes, inferred FROM users "
                "WHERE ham + spam + inferred ORDER BY user"
            )
            return {row[0]: Count(*row[1:]) for row in rows}

    def damaged(self) -> list[str]:
        """The user of each record that cannot be used. Raises StoreError if the file cannot."""
        self.database.check("integrity_check")
        return [user for user, _ in self._damaged()]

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

    def _rows(self, user: str, kinds: str, after: int = 0) -> Iterator[tuple[Any, ...]]:
        stamp = None
        while True:
            with self.database.reading() as db:
                rows = db.execute(
                    f"SELECT {COLUMNS}, checksum FROM changes WHERE user = ? AND stamp > ? "
                    f"AND {kinds} AND label NOT NULL ORDER BY stamp LIMIT ?",
                    (user, stamp or stamp_at(db, user, after, kinds), _PAGE),
                ).fetchall()
            yield from rows
            if len(rows) < _PAGE:
                return
            stamp = rows[-1][0]

    def _damaged(self) -> Iterator[tuple[str, bytes]]:
        for user in self.versions():
            yield from ((user, row[0]) for row in self._rows(user, "1") if not usable(whole(row)))


def whole(row: tuple[Any, ...]) -> Change | None:
    """The change in a row that ends with its checksum, unless that is wrong."""
    change = Change._make(row[:-1])
    if row[-1] is None:
        return change.dated()
    try:
        return change if change.checksum() == row[-1] else None
    except TypeError:  # a flipped bit can change a column's type
        return None


def usable(change: Change | None) -> Change | None:
    """A lesson may have been damaged in format 1, before it had a checksum."""
    try:
        if change:
            change.check(None)
    except StoreError:
        return None
    return change
