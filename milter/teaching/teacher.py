"""Teaching, by whichever route: the command line, the spamd port or a move in a Maildir.

A lesson is on disk when `teach` returns, and changes scores after the next `keep_up` in any
process. A rule counts at once. A store that cannot be written raises StoreError. Redis being away
never raises.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import compress

from classifier.corpus.packing import unwrapped
from classifier.errors import HamwiseError
from classifier.labels import Proof
from classifier.lessons import sightings
from classifier.lessons.changes import Caps
from classifier.lessons.lesson import Lesson, excerpt
from classifier.lessons.opening import open_store
from classifier.lessons.publishing import Publisher
from classifier.lessons.rules import Rule, pattern_of
from classifier.lessons.store import Store
from classifier.mail import head, mime, verdicts
from classifier.mail.identity import identity
from classifier.mail.message import read
from classifier.scoring.scorer import Scorer
from milter.filtering import activity
from milter.settings import Settings

log = logging.getLogger(__name__)

_SYNC_PATIENCE = 0.1  # seconds that local lessons wait for those of other hosts
_DOVECOT_ENCRYPTED = b"CRYPTED\x03\x07"


def is_plain_mail(raw: bytes) -> bool:
    """Whether a file from a Maildir starts with headers, and is not compressed or encrypted."""
    start, end = head.span(raw)
    return start != end and not raw.startswith(_DOVECOT_ENCRYPTED)


def store_for(settings: Settings) -> Store:
    return open_store(
        settings.state,
        settings.store,
        max_lessons_per_user=settings.max_lessons_per_user,
        max_mb=settings.max_store_mb,
    )


class Teacher:
    """A `user` may be any spelling of a name or address; "" is the site. Threads may share it."""

    def __init__(self, settings: Settings, scorer: Scorer) -> None:
        self.store = store_for(settings)
        self._publisher = Publisher(self.store)
        self.sync_problem = ""  # why the last exchange with Redis failed
        self.proof_of: Callable[[bytes], Proof] = lambda raw: self.scorer.proof_of(raw)
        self._syncing: threading.Thread | None = None
        self.reload(settings, scorer)

    def reload(self, settings: Settings, scorer: Scorer) -> None:
        """Takes all but a new `state` or `store`."""
        self.settings, self.scorer = settings, scorer
        self.users = settings.users()
        self.store.caps = Caps.of(settings.max_lessons_per_user, settings.max_store_mb)

    def teach(self, user: str, label: str, raws: Iterable[bytes]) -> int:
        """How many were news. One call is one write to disk, so pass many messages at once."""
        raws = list(raws)
        news = self.store.teach(self.lesson(user, label, raw) for raw in raws)
        activity.count_corrections(
            self.settings.state, label, map(verdicts.mark, compress(raws, news))
        )
        return sum(news)

    def infer(self, user: str, label: str, raws: Iterable[bytes]) -> int:
        """As `teach`, for mail that the user only left in place. It overrules no given lesson."""
        return sum(self.store.teach(self.lesson(user, label, raw, inferred=True) for raw in raws))

    def correct(self, user: str, label: str, identity: bytes, packed: bytes, sender: str) -> bool:
        """Teaches a message of which only hashed features and the From address are left."""
        address = sightings.sender_of({b"from": sender.encode(errors="replace")})
        lesson = Lesson(self.users.name(user), identity, label, packed, sender=address)
        lesson.check()
        return self.store.teach([lesson])[0]

    def lesson(self, user: str, label: str, raw: bytes, *, inferred: bool = False) -> Lesson:
        """It stores nothing, so a worker may call it."""
        user, untagged = self.users.name(user), self.untagged(raw)
        message = read(untagged)
        if proof := self.proof_of(raw):
            message = message._replace(proof=proof)
        if not inferred:
            return Lesson(user, identity(untagged), label, excerpt(message))
        packed, sender = self.scorer.hashed([message])[0], sightings.sender_of(message.headers)
        return Lesson(user, identity(untagged), label, packed, True, sender)

    def forget(self, user: str, raws: Iterable[bytes]) -> int:
        """How many had been taught."""
        return self.forget_identities(user, map(self.identity, raws))

    def forget_identities(self, user: str, identities: Iterable[bytes]) -> int:
        return self.store.forget(self.users.name(user), identities)

    def lesson_of(self, user: str, identity: bytes) -> Lesson | None:
        return self.store.lesson_of(self.users.name(user), identity)

    def restore(self, lessons: Iterable[Lesson]) -> None:
        """Undoes corrections. No inference comes back once it was overruled: it is forgotten."""
        for lesson in lessons:
            if lesson.inferred:
                self.store.forget(lesson.user, [lesson.identity])
            else:
                self.store.teach([lesson])

    def wrote(self, user: str, raws: Iterable[bytes]) -> int:
        """Notes whom the user wrote to, and in which threads. Returns how many were news."""
        messages = {
            sha256(b"sent" + self.identity(raw)).digest(): seen
            for raw in raws
            if (seen := sightings.of_sent(mime.parse(raw).headers))
        }
        return self.store.add_sent(self.users.name(user), messages) if messages else 0

    def rules(self, user: str) -> list[Rule]:
        return self.store.rules(self.users.name(user))

    def add_rules(self, user: str, rules: Iterable[Rule]) -> int:
        """How many were news."""
        news = self.store.add_rules(self.users.name(user), rules)
        self._publisher.publish()
        return news

    def remove_rule(self, user: str, pattern: str) -> bool:
        """Whether there was one."""
        removed = self.store.remove_rule(self.users.name(user), pattern_of(pattern))
        self._publisher.publish()
        return removed

    def threshold(self, user: str) -> float | None:
        """The user's own, if there is one."""
        return self.store.threshold(self.users.name(user))

    def set_threshold(self, user: str, value: float | None) -> None:
        self.store.set_threshold(self.users.name(user), value)
        self._publisher.publish()

    def identity(self, raw: bytes) -> bytes:
        """The name under which `teach` files this message."""
        return identity(self.untagged(raw))

    def untagged(self, raw: bytes) -> bytes:
        """The message as it was sent: without our tag, and out of SpamAssassin's wrapper."""
        tag = self.settings.subject_tag
        original = unwrapped(raw := verdicts.untagged(raw, tag))
        return raw if original is raw else verdicts.untagged(original, tag)

    def label_of(self, user: str, identity: bytes, *, inferred: bool = False) -> str | None:
        return self.store.label_of(self.users.name(user), identity, inferred=inferred)

    def keep_up(self) -> None:
        """Exchanges lessons with Redis and derives the weights. May raise StoreError."""
        # On a thread, so that a Redis that hangs cannot hold up this host's own lessons.
        if self.store.shared and not (self._syncing and self._syncing.is_alive()):
            self._syncing = threading.Thread(target=self._sync, name="redis", daemon=True)
            self._syncing.start()
            self._syncing.join(_SYNC_PATIENCE)
        self.scorer.refresh()
        self.store.database.check_once()  # now, so that the first lesson need not wait for it

    def close(self) -> None:
        if self._syncing:
            self._syncing.join(_SYNC_PATIENCE)
        self.store.close()

    def _sync(self) -> None:
        try:
            self.store.sync()
        except HamwiseError as error:
            if not self.sync_problem:
                log.warning("%s", error)
            self.sync_problem = str(error)
        else:
            if self.sync_problem:
                log.info("lessons are shared through Redis again")
            self.sync_problem = ""
