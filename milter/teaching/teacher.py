"""Teaching, by whichever route: the command line, the spamd port or a move in a Maildir.

A lesson is on disk when `teach` returns, and changes scores after the next `keep_up` in any
process. A store that cannot be written raises StoreError. Redis being away never raises.
"""

import logging
import threading
from collections.abc import Iterable
from itertools import compress

from classifier.errors import HamwiseError
from classifier.lessons.changes import Caps
from classifier.lessons.lesson import Lesson
from classifier.lessons.opening import open_store
from classifier.lessons.store import Store
from classifier.mail import head, verdicts
from classifier.mail.identity import identity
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
        self.sync_problem = ""  # why the last exchange with Redis failed
        self._syncing: threading.Thread | None = None
        self.reload(settings, scorer)

    def reload(self, settings: Settings, scorer: Scorer) -> None:
        """Takes all but a new `state` or `store`."""
        self.settings, self.scorer = settings, scorer
        self.users = settings.users()
        self.store.caps = Caps.of(settings.max_lessons_per_user, settings.max_store_mb)

    def teach(self, user: str, label: str, raws: Iterable[bytes]) -> int:
        """How many were news. One call is one write to disk, so pass many messages at once."""
        user, raws = self.users.name(user), list(raws)
        news = self.store.teach(Lesson.of(user, label, self.untagged(raw)) for raw in raws)
        activity.count_corrections(
            self.settings.state, label, map(verdicts.mark, compress(raws, news))
        )
        return sum(news)

    def forget(self, user: str, raws: Iterable[bytes]) -> int:
        """How many had been taught."""
        return self.store.forget(self.users.name(user), map(self.identity, raws))

    def identity(self, raw: bytes) -> bytes:
        """The name under which `teach` files this message."""
        return identity(self.untagged(raw))

    def untagged(self, raw: bytes) -> bytes:
        return verdicts.untagged(raw, self.settings.subject_tag)

    def label_of(self, user: str, identity: bytes) -> str | None:
        return self.store.label_of(self.users.name(user), identity)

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
