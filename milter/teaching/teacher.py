"""Teaching, by whichever route: the command line, the spamd port or a move in a Maildir.

A lesson is on disk when `teach` returns, and changes scores after the next `keep_up` in any
process. A rule counts at once. A store that cannot be written raises StoreError. Redis being away
never raises.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import compress
from typing import TypeVar

from classifier.corpus.packing import unwrapped
from classifier.errors import HamwiseError
from classifier.labels import Proof
from classifier.lessons import sightings
from classifier.lessons.changes import Caps
from classifier.lessons.lesson import Lesson, excerpt
from classifier.lessons.opening import open_store
from classifier.lessons.rules import Rule, pattern_of
from classifier.lessons.store import Store
from classifier.mail import mime, route, verdicts
from classifier.mail.identity import identity
from classifier.mail.message import read
from classifier.scoring.scorer import Scorer
from milter.filtering import activity, guard
from milter.filtering.history.writing import note_lessons
from milter.settings import Settings

log = logging.getLogger(__name__)
_T = TypeVar("_T")

_SYNC_PATIENCE = 0.1  # seconds that local lessons wait for those of other hosts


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
        self.sync_problem = ""  # why the last exchange with Redis failed
        self.proof_of: Callable[[bytes, str], Proof] = lambda raw, _: self.scorer.proof_of(raw)
        self._syncing: threading.Thread | None = None
        self.reload(settings, scorer)

    def reload(self, settings: Settings, scorer: Scorer) -> None:
        """Takes all but a new `state` or `store`."""
        self.settings, self.scorer = settings, scorer
        self.users = settings.users()
        self.store.caps = Caps.of(settings.max_lessons_per_user, settings.max_store_mb)

    def teach(
        self, user: str, label: str, raws: Iterable[bytes], proofs: Mapping[bytes, Proof] = {}
    ) -> int:
        """How many were news. One call is one write to disk, so pass many messages at once.

        `proofs` are for messages whose headers do not say what was found of their sender.
        """

        def reading(raw: bytes) -> tuple[Lesson, verdicts.Mark | None]:
            return self.lesson(user, label, raw, proof=proofs.get(raw, "")), verdicts.mark(raw)

        read = list(_guarded(raws, reading))
        news = self.store.teach(lesson for lesson, _ in read)
        marks = (mark for _, mark in compress(read, news))
        activity.count_corrections(self.settings.state, label, marks)
        self._note(user, [lesson.identity for lesson, _ in read], label)
        return sum(news)

    def infer(
        self, user: str, label: str, raws: Iterable[bytes], proofs: Mapping[bytes, Proof] = {}
    ) -> int:
        """As `teach`, for mail that the user only left in place. It overrules no given lesson."""
        lessons = _guarded(
            raws,
            lambda raw: self.lesson(user, label, raw, inferred=True, proof=proofs.get(raw, "")),
        )
        return sum(self.store.teach(lessons))

    def correct(self, user: str, label: str, identity: bytes, packed: bytes, sender: str) -> bool:
        """Teaches a message of which only hashed features and the From address are left."""
        address = sightings.sender_of({b"from": sender.encode(errors="replace")})
        lesson = Lesson(self.users.name(user), identity, label, packed, sender=address)
        lesson.check()
        (news,) = self.store.teach([lesson])
        self._note(user, [identity], label)
        return news

    def lesson(
        self, user: str, label: str, raw: bytes, *, inferred: bool = False, proof: Proof = ""
    ) -> Lesson:
        """It stores nothing, so a worker may call it."""
        user, untagged = self.users.name(user), self.untagged(raw)
        message = read(untagged, attachments=False)
        if proof := proof or self.proof_of(raw, user):
            message = message._replace(proof=proof)
        kept = self.scorer.hashed([message])[0] if inferred else excerpt(message)
        origin = sightings.origin_of(message)
        return Lesson(user, identity(untagged), label, kept, inferred, origin.sender, origin)

    def forget(self, user: str, raws: Iterable[bytes]) -> int:
        """How many had been taught."""
        return self.forget_identities(user, _guarded(raws, self.identity))

    def forget_identities(self, user: str, identities: Iterable[bytes]) -> int:
        identities = list(identities)
        forgotten = self.store.forget(self.users.name(user), identities)
        self._note(user, identities, None)
        return forgotten

    def lesson_of(self, user: str, identity: bytes) -> Lesson | None:
        return self.store.lesson_of(self.users.name(user), identity)

    def restore(self, lessons: Iterable[Lesson]) -> None:
        """Undoes corrections. No inference comes back once it was overruled: it is forgotten."""
        for lesson in lessons:
            if lesson.inferred:
                self.forget_identities(lesson.user, [lesson.identity])
            else:
                self.store.teach([lesson])
                self._note(lesson.user, [lesson.identity], lesson.label)

    def wrote(self, user: str, raws: Iterable[bytes]) -> int:
        """Notes whom the user wrote to, and in which threads. Returns how many were news."""
        messages = {name: seen for name, seen in _guarded(raws, self._sent) if seen}
        return self.store.add_sent(self.users.name(user), messages) if messages else 0

    def rules(self, user: str) -> list[Rule]:
        return self.store.rules(self.users.name(user))

    def add_rules(self, user: str, rules: Iterable[Rule]) -> int:
        """How many were news."""
        return self.store.add_rules(self.users.name(user), rules)

    def remove_rule(self, user: str, pattern: str) -> bool:
        """Whether there was one."""
        return self.store.remove_rule(self.users.name(user), pattern_of(pattern))

    def threshold(self, user: str) -> float | None:
        """The user's own, if there is one."""
        return self.store.threshold(self.users.name(user))

    def set_threshold(self, user: str, value: float | None) -> None:
        self.store.set_threshold(self.users.name(user), value)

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

    def _sent(self, raw: bytes) -> tuple[bytes, list[sightings.Sighting]]:
        """Named by what it says, so that its submission and its copy in Sent are one record."""
        blind = b"\n".join(value for name, value in route.fields(raw) if name == b"bcc")
        seen = sightings.of_sent(mime.parse(raw).headers | {b"bcc": blind})  # the reader drops it
        return sha256(repr(seen).encode()).digest(), seen

    def _note(self, user: str, identities: list[bytes], label: str | None) -> None:
        note_lessons(self.settings, self.users.name(user), identities, label)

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


def _guarded(raws: Iterable[bytes], reading: Callable[[bytes], _T]) -> Iterator[_T]:
    """Leaves out each message that has hung or killed a process before."""
    for raw in raws:
        try:
            with guard.reading([raw]):
                result = reading(raw)
        except guard.StalledError as error:
            log.warning("nothing is learned: %s", error)
        else:
            yield result
