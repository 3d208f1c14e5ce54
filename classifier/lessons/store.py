"""All that a site remembers: for each user an ordered log of lessons, sent mail and rules.

They are always read from and written to SQLite in the state folder, so nothing but `sync` ever
waits on the network. A call that returns has its changes on disk; one that raises StoreError
has made none. A store may be used from any thread, and across a fork.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from classifier.errors import StoreError, UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons import schema
from classifier.lessons.change import (
    GIVEN,
    INFERRED,
    KEY,
    KINDS,
    RULE,
    SENT,
    Change,
    all_earlier,
    rule_identity,
)
from classifier.lessons.changes import Caps, Editor, held
from classifier.lessons.database import run
from classifier.lessons.lesson import Lesson
from classifier.lessons.publishing import Publisher
from classifier.lessons.records import Records
from classifier.lessons.rules import MAX_RULES, THRESHOLD, Rule, checked_threshold
from classifier.lessons.sightings import Sighting

MAX_USER_NAME = 320  # the longest address


class Store(Records):
    shared = False

    def __init__(self, state: str | Path, caps: Caps) -> None:
        super().__init__(state)
        self.publisher = Publisher(self)
        self.caps = caps
        self.dropped = 0  # given lessons that this object gave up to stay within the caps

    def teach(self, lessons: Iterable[Lesson], *, publish: bool = True) -> list[bool]:
        """Says of each whether it was news. A new label replaces the old, at the end of the log.

        An inferred lesson is no news for a message that the user has taught or had forgotten.
        Without `publish`, standing waits for the next refresh, which suits one batch of many.
        """
        lessons = list(lessons)
        for lesson in lessons:
            if lesson.label not in HAM_SPAM:
                raise UsageError(f"a lesson is ham or spam, not {lesson.label!r}")
            if lesson.inferred and not lesson.is_hashed:
                raise UsageError("an inferred lesson may hold nothing but hashed features")
            _check_name(lesson.user)
        sightings, news = [lesson.sightings() for lesson in lessons], []
        with self._editing() if publish else self._transaction() as editor:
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

    def erase(self, *users: str) -> int:
        """Removes all that is kept of the users, overwriting it, and returns how many lessons."""
        lessons = 0
        with self._editing() as editor:
            for user, kind in product(users, range(len(KINDS))):
                gone = editor.make(editor.new(user, all_earlier(kind), kind=kind))
                lessons += gone if kind in (GIVEN, INFERRED) else 0
        return lessons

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

    def repair(self) -> int:
        """Removes the damaged records and returns how many. Redis, if any, brings them back."""
        stamps = [stamp for _, stamp in self._damaged()]
        if stamps:
            with self._editing() as editor:
                editor.db.executemany("DELETE FROM changes WHERE stamp = ?", zip(stamps))
                editor.db.executemany("DELETE FROM outbox WHERE stamp = ?", zip(stamps))
                run(editor.db, (*schema.RECOUNT, "UPDATE sharing SET cursor = x''"))
        return len(stamps)

    def sync(self) -> None:
        """Exchanges changes with the other hosts, if there are any."""

    def ping(self) -> None:
        """Raises UnavailableError if there is a Redis and it cannot be used."""

    def close(self) -> None:
        """Releases the connection to Redis, if there is one."""

    @contextmanager
    def _editing(self) -> Iterator[Editor]:
        """Standing and rules count when it ends, however long the weights may take."""
        with self._transaction() as editor:
            yield editor
        with suppress(StoreError):  # the change is safe, and the next refresh reports this
            self.publisher.publish()

    @contextmanager
    def _transaction(self) -> Iterator[Editor]:
        with self.database.writing() as db:
            editor = Editor(db, self.shared)
            yield editor
            dropped = editor.trim(self.caps)
        self.dropped += dropped
        if editor.has_erased:
            with suppress(StoreError):  # a full disk must not keep anyone from erasing
                self.database.rebuild()


def _check_name(user: str) -> None:
    if len(user) > MAX_USER_NAME:
        raise UsageError(f"a user's name may have at most {MAX_USER_NAME} characters")
