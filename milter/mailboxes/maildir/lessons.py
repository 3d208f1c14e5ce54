"""The lessons that a user gives in a Maildir, on their way to the teacher.

A lesson is stored before what caused it is recorded, and so is at worst taught twice.
"""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from classifier.corpus.folders import Role
from classifier.errors import HamwiseError
from classifier.labels import Label
from classifier.text import printable
from milter.mailboxes.maildir.disk import Opened, Place
from milter.mailboxes.maildir.events import BATCH
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, Mailbox
from milter.mailboxes.maildir.record import UNREADABLE, Sighting, Stage
from milter.teaching import filing

log = logging.getLogger(__name__)

_HELD_BYTES = 4 << 20  # before they are stored
_RETRIED_SECONDS = 86400  # for which a rescue is tried again; after that a copy is just a copy


class _Held(NamedTuple):
    label: Label
    place: Place
    raw: bytes
    record: Callable[[], None]  # called once it is stored


class Lessons:
    def __init__(self, box: Mailbox) -> None:
        self._box = box
        self._held: list[_Held] = []
        self._keys: set[bytes] = set()  # of messages that may have been rescued
        self._claimed_at: dict[str, float] = {}  # when mail from Junk last reached each folder

    def add(self, label: Label, message: Opened, record: Callable[[], None]) -> None:
        self._held.append(_Held(label, message.place, message.raw, record))
        if sum(len(lesson.raw) for lesson in self._held) > _HELD_BYTES:
            self._teach()

    def reconsider(self, key: bytes | None) -> None:
        """A copy of this message has come or gone."""
        if key:
            self._keys.add(key)

    def store_if_about(self, place: Place) -> None:
        if any(lesson.place.name.stem == place.name.stem for lesson in self._held):
            self._teach()

    def store(self) -> None:
        self._teach()
        while self._keys:
            trail = self._box.record.trail(self._keys.pop())
            for seen in trail:
                if seen.stage is Stage.COPIED and not seen.gone:
                    self._consider(seen, trail)
        self._teach()

    def sent(self, raws: list[bytes]) -> int:
        """How many of these messages from Sent the user wrote."""
        own = list(filter(filing.is_own, raws))
        if own and not self._box.dry_run:
            self._box.teacher.wrote(self._box.home.user, own)
        return len(own)

    def catch_up(self, folder: str) -> Iterator[None]:
        """Does what had to wait, or has failed before. Yields after each small step."""
        box = self._box
        unread = box.record.staged(folder, Stage.UNREAD)
        for start in range(0, len(unread), BATCH):
            self._read_old(unread[start : start + BATCH])
            yield
        for seen in box.record.staged(folder, Stage.COPIED):
            if time.time() - seen.came < _RETRIED_SECONDS:
                self.reconsider(seen.key)
                self.store()
                yield
        yield from self._judge(folder)

    def _consider(self, seen: Sighting, trail: list[Sighting]) -> None:
        box, folder = self._box, seen.place.folder
        earlier = [other.copy for other in trail if other.id < seen.id]
        if not filing.is_rescue(seen.copy, earlier, taught=box.taught(seen.identity or b"")):
            return
        if filing.needs_proof(seen.copy):
            box.record.update(seen, stage=Stage.CLAIMED)
            self._claimed_at[folder] = time.monotonic()
            box.retry(filing.QUIET_SECONDS)
        else:
            self._rescue(seen)

    def _rescue(self, seen: Sighting) -> None:
        box = self._box
        with box.attempt(seen.place), box.open(seen.place) as message:
            self.add("ham", message, partial(box.record.update, seen, stage=Stage.RESCUED))
            box.record.notice()

    def _judge(self, folder: str) -> Iterator[None]:
        """Whether mail that left Junk for a folder with an unknown name was rescued or binned."""
        box = self._box
        if not (claimed := box.record.staged(folder, Stage.CLAIMED)):
            return
        if time.monotonic() - self._claimed_at.get(folder, 0) < filing.QUIET_SECONDS:
            box.retry(filing.QUIET_SECONDS / 4)
            return
        if not box.record.intake(folder).is_bin:
            for place in [seen.place for seen in claimed]:
                # Hints go on meanwhile.
                if (seen := box.record.at(place)) and seen.stage is Stage.CLAIMED and not seen.gone:
                    self._rescue(seen)
                    self._teach()
                yield
            return
        mistaken = [seen for seen in box.record.lately_rescued(folder) if self._is_last_word(seen)]
        with box.attempt(claimed[0].place):
            if mistaken and not box.dry_run:
                identities = [seen.identity for seen in mistaken if seen.identity]
                box.teacher.forget_identities(box.home.user, identities)
            with box.record.transaction():
                for seen in claimed + mistaken:
                    box.record.update(seen, stage=Stage.BINNED)
            log.info(
                "%s: %s takes so much from Junk that %d moves there teach nothing",
                *(printable(box.home.path), printable(folder), len(claimed + mistaken)),
            )

    def _is_last_word(self, seen: Sighting) -> bool:
        """Not if the user has also put it in another folder of theirs, or back in Junk."""
        return not any(
            (other.role is Role.JUNK and other.id > seen.id)
            or (other.role.wanted and other.by != "other" and not other.gone)
            for other in self._box.record.trail(seen.key or b"")
            if other.place.folder != seen.place.folder
        )

    def _read_old(self, sightings: list[Sighting]) -> None:
        box = self._box
        if sightings[0].role is not Role.SENT:
            for seen in sightings:
                box.read_old(seen.place)
            return
        raws = {}
        for seen in sightings:
            with box.attempt(seen.place), box.open(seen.place) as message:
                raws[seen] = message.raw
        with box.attempt(sightings[0].place):
            self.sent(list(raws.values()))
            with box.record.transaction():
                for seen in raws:
                    box.record.update(seen, key=UNREADABLE, stage=None)

    def _teach(self) -> None:
        box, held, self._held = self._box, self._held, []
        for label, group in groupby(held, lambda lesson: lesson.label):
            lessons = list(group)
            try:
                if not box.dry_run:
                    box.teacher.teach(box.home.user, label, [lesson.raw for lesson in lessons])
            except HamwiseError as error:
                box.complain(error)
                box.retry(AFTER_FAILURE, *(lesson.place.folder for lesson in lessons))
                continue
            with box.record.transaction():
                for lesson in lessons:
                    lesson.record()
            for lesson in lessons:
                verb = "would learn" if box.dry_run else "learned"
                log.info("%s: %s as %s", box.shown(lesson.place), verb, label)
