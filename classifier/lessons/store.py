"""All that a site remembers: for each user an ordered log of lessons, sent mail and rules.

They are always read from and written to SQLite in the state folder, so nothing but `sync` ever
waits on the network. A call that returns has its changes on disk; one that raises StoreError
has made none. A store may be used from any thread, and across a fork.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from classifier.errors import StoreError, UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons import schema
from classifier.lessons.change import (
    GIVEN,
    INFERRED,
    KEY,
    KINDS,
    LESSONS,
    RULE,
    SENT,
    Change,
    all_earlier,
    rule_identity,
)
from classifier.lessons.changes import COLUMNS, Caps, Editor, held, stamp_at
from classifier.lessons.database import Database, run
from classifier.lessons.lesson import Lesson
from classifier.lessons.rules import MAX_RULES, THRESHOLD, Rule, checked_threshold
from classifier.lessons.sightings import Sighting

FILE_NAME = "lessons.db"
MAX_USER_NAME = 320  # the longest address
_PAGE = 256  # lessons read in one transaction


class Head(NamedTuple):
    position: int  # how many lessons the user's log holds
    rewrites: int  # takes a new value whenever anything but an append happened to it


class Count(NamedTuple):
    ham: int  # given, as is spam
    spam: int
    bytes: int  # of the excerpts and hashed features
    inferred: int


class Store:
    shared = False

    def __init__(self, state: str | Path, caps: Caps) -> None:
        self.database = Database(Path(state, FILE_NAME))
        self.caps = caps
        self.dropped = 0  # given lessons that this object gave up to stay within the caps

    def teach(self, lessons: Iterable[Lesson]) -> list[bool]:
        """Says of each whether it was news. A new label replaces the old, at the end of the log.

        An inferred lesson is no news for a message that the user has taught or had forgotten.
        """
        lessons = list(lessons)
        for lesson in lessons:
            if lesson.label not in HAM_SPAM:
                raise UsageError(f"a lesson is ham or spam, not {lesson.label!r}")
            if lesson.inferred and not lesson.is_hashed:
                raise UsageError("an inferred lesson may hold nothing but hashed features")
            _check_name(lesson.user)
        sightings, news = [lesson.sightings() for lesson in lessons], []
        with self._editing() as editor:
            for lesson, seen in zip(lessons, sightings, strict=True):
                kind = INFERRED if lesson.inferred else GIVEN
                old = held(editor.db, lesson.user, lesson.identity)
                news.append(
                    not old or (kind < old.kind if kind != old.kind else old.label != lesson.label)
                )
                if news[-1]:
                    editor.make(editor.new(*lesson[:4], kind, editor.names(lesson.user, seen)))
        return news

    def forget(self, user: str, identities: Iterable[bytes]) -> int:
        """Returns how many had been taught or inferred."""
        identities = list(identities)
        with self._editing() as editor:
            return sum(editor.make(editor.new(user, one)) for one in identities)

    def erase(self, user: str) -> int:
        """Removes all that is kept of a user, overwriting it, and returns how many lessons."""
        with self._editing() as editor:
            gone = [
                editor.make(editor.new(user, all_earlier(kind), kind=kind))
                for kind in range(len(KINDS))
            ]
        return gone[GIVEN] + gone[INFERRED]

    def add_sent(self, user: str, messages: dict[bytes, list[Sighting]]) -> int:
        """By their identities. Returns how many were news."""
        _check_name(user)
        with self._editing() as editor:
            news = [one for one in messages if not held(editor.db, user, one)]
            for identity in news:
                names = editor.names(user, messages[identity])
                editor.make(editor.new(user, identity, KINDS[SENT], b"", SENT, names))
        return len(news)

    def add_rules(self, user: str, rules: Iterable[Rule]) -> int:
        """Returns how many were news. A rule replaces any other of the same pattern."""
        _check_name(user)
        wanted = {rule.pattern: rule for rule in rules}
        before = {rule.pattern: rule for rule in self.rules(user)}
        if len(before | wanted) > MAX_RULES:
            raise UsageError(f"there may be at most {MAX_RULES:,} rules for each user and the site")
        news = [rule for pattern, rule in wanted.items() if before.get(pattern) != rule]
        with self._editing() as editor:
            for action, pattern in news:
                editor.make(
                    editor.new(user, rule_identity(pattern), action, pattern.encode(), RULE)
                )
        return len(news)

    def remove_rule(self, user: str, pattern: str) -> bool:
        with self._editing() as editor:
            return bool(editor.make(editor.new(user, rule_identity(pattern), kind=RULE)))

    def set_threshold(self, user: str, value: float | None) -> None:
        _check_name(user)
        if value is None:
            self.remove_rule(user, "")
            return
        text = repr(float(checked_threshold(value))).encode()
        with self._editing() as editor:
            editor.make(editor.new(user, rule_identity(""), THRESHOLD, text, RULE))

    def rules(self, user: str) -> list[Rule]:
        """Oldest first."""
        found = self.records(user, f"kind = {RULE} AND label != '{THRESHOLD}'")
        return [Rule(str(one.label), one.excerpt.decode()) for one in found if one]

    def threshold(self, user: str) -> float | None:
        found = self.records(user, f"kind = {RULE} AND label = '{THRESHOLD}'")
        return next((float(one.excerpt) for one in found if one), None)

    def restore(self, changes: Iterable[Change]) -> Counter[str]:
        """From a backup. Counts those "imported", "known", and "outdated" by a later word."""
        results: Counter[str] = Counter()
        with self._editing() as editor:
            for change in changes:
                _check_name(change.user)
                old = held(editor.db, change.user, change.identity)
                if (
                    old
                    and (old.label, old.kind) == (change.label, change.kind)
                    and (change.label != THRESHOLD or old.said == change.said)
                ):
                    result = "known"
                elif old and (-old.kind, old.said) > (-change.kind, change.said):
                    result = "outdated"
                else:
                    result = "imported"
                    editor.make(editor.named(change)._replace(stamp=editor.stamp()))
                results[result] += change.kind != KEY
        return results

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

    def lessons(self, user: str, after: int = 0) -> Iterator[Lesson]:
        """The user's log, oldest first, without its first `after` lessons.

        No lock is held between lessons, so the log may run past a Head that was read earlier.
        A damaged lesson keeps its place, with an excerpt that cannot be read.
        """
        for change in self.records(user, LESSONS, after):
            yield change.lesson() if change else Lesson(user, b"", "ham", b"")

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

    def repair(self) -> int:
        """Removes the damaged records and returns how many. Redis, if any, brings them back."""
        stamps = [stamp for _, stamp in self._damaged()]
        if stamps:
            with self._editing() as editor:
                editor.db.executemany("DELETE FROM changes WHERE stamp = ?", zip(stamps))
                editor.db.executemany("DELETE FROM outbox WHERE stamp = ?", zip(stamps))
                run(editor.db, (*schema.RECOUNT, "UPDATE sharing SET cursor = x''"))
        return len(stamps)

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


def _check_name(user: str) -> None:
    if len(user) > MAX_USER_NAME:
        raise UsageError(f"a user's name may have at most {MAX_USER_NAME} characters")
