"""What happens to one user's mail: which arrivals are deliveries, and which are corrections.

The rule is about places, not events. A message that turns up in Junk, or turns up outside it after
Junk, is a lesson; one that goes away is none. So hints and rescans lead to the same lessons, in any
order. A lesson is stored before the move is recorded, and so is at worst taught twice.
"""

import hashlib
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from classifier.corpus.maildirs import is_inbox
from classifier.errors import HamwiseError
from classifier.mail import head, verdicts
from classifier.text import printable
from milter.filtering import tagging
from milter.filtering.screening import Screener
from milter.mailboxes.maildir import swap
from milter.mailboxes.maildir.disk import Disk, Later, Opened, Place, Unfit
from milter.mailboxes.maildir.events import Hint
from milter.mailboxes.maildir.folders import Folders
from milter.mailboxes.maildir.homes import Home
from milter.mailboxes.maildir.ledger import UNREADABLE, Record, Sighting
from milter.teaching import filing
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

SOON, AFTER_FAILURE = 1.0, 30.0  # seconds until another try
_UPLOAD_SECONDS = 5  # for a client that moves by upload to delete the old copy
_WRITE_SECONDS = 5  # for a delivery to be synced and linked into new/
_TWIN_SECONDS = 60  # for one delivery to reach all the folders that a Sieve script names
_LESSON_BYTES = 4 << 20  # held before they are stored
_DELIVERY = re.compile(rb"(?im)^Received:(.*(?:\n[ \t].*)*)")


class Mailbox:
    def __init__(
        self,
        home: Home,
        disk: Disk,
        folders: Folders,
        record: Record,
        screener: Screener,
        teacher: Teacher,
        dry_run: bool,
    ) -> None:
        self.home, self.disk, self.folders, self.record = home, disk, folders, record
        self.screener, self._teacher, self.dry_run = screener, teacher, dry_run
        self.retry_at = float("inf")  # when to rescan for what could not be done
        self.unfinished: set[str] = set()  # the folders that this concerns
        self._lessons: list[tuple[Opened, bytes, bool]] = []
        self._complaint = ""

    def follow(self, hints: Iterable[Hint], *, tag: bool = True) -> None:
        """Takes note of files that came to or went from one folder."""
        try:
            for place, came in hints:
                with self._attempt(place):
                    if came and not place.name.deleted:
                        self._came(place)
                    else:
                        self._went(place, flagged=came)
                if came and tag and is_inbox(place.folder):
                    self.tag(place, at_once=place.part == "new")
                if sum(len(lesson[0].raw) for lesson in self._lessons) > _LESSON_BYTES:
                    self._teach()
        finally:
            self._teach()

    def tag(self, place: Place, *, at_once: bool = False) -> None:
        """Tags and files a message of the inbox, if that is due."""
        if (sighting := self.record.at(place)) and sighting.due and not sighting.gone:
            with self._attempt(place), self._open(place) as message:
                # In the moment of delivery a second link is another recipient's, and no client's.
                if not at_once and swap.may_be_moving(message.status):
                    raise Later
                self._tag(message, sighting)

    def read_old(self, place: Place) -> None:
        """Old mail in Junk must be known by content, in case it is rescued by upload."""
        if (sighting := self.record.at(place)) and sighting.key is None:
            with self._attempt(place), self._open(place) as message:
                self.record.update(sighting, self._key(message.raw), tagged=False)

    def key_of(self, place: Place) -> bytes | None:
        with suppress(Unfit), self._open(place) as message:
            return self._key(message.raw)
        return None

    def retry(self, seconds: float, *folders: str) -> None:
        self.retry_at = min(self.retry_at, time.monotonic() + seconds)
        self.unfinished.update(folders)

    def complain(self, error: Exception) -> None:
        """Once, for a fault that lasts."""
        text = printable(getattr(error, "strerror", None) or str(error))
        if text != self._complaint:
            log.error("%s: %s; will try again", printable(self.home.path), text)
        self._complaint = text

    def _came(self, place: Place) -> None:
        if any(lesson[0].place.name.stem == place.name.stem for lesson in self._lessons):
            self._teach()
        if (sighting := self.record.at(place)) and not sighting.gone:
            if sighting.place != place and self.disk.stat(*place):
                self.record.rename(sighting, place)
            return
        # If it has moved on already, another hint follows.
        with suppress(FileNotFoundError), self._open(place) as message:
            key = self._key(message.raw)
            if self.record.is_swapping(key):
                raise Later
            last = self.record.last(key, place)
            mark, junk = verdicts.mark(message.raw), self.folders.junk[place.folder]
            tagged = mark is not None
            due = is_inbox(place.folder) and self._is_delivery(message, tagged, last)
            # The mark is unchecked, since another host may have sealed it. A forgery can only
            # withhold a lesson.
            lesson = not due and filing.of_move(
                junk=junk,
                was_junk=last is not None and last.junk,
                verdict=mark.verdict if mark else None,
                taught="ham" if junk and tagged and self._was_rescued(message) else None,
            )
            if lesson:
                self._lessons.append((message, key, tagged))
            else:
                self.record.add(place, key, tagged=tagged, due=due)

    def _went(self, place: Place, *, flagged: bool) -> None:
        self._teach()
        sighting = self.record.at(place)
        # A client that flags by link and unlink removes a name that is already out of date.
        if sighting and not sighting.gone and (flagged or sighting.place == place):
            self.record.mark_gone(sighting)

    def _was_rescued(self, message: Opened) -> bool:
        with suppress(HamwiseError):  # mail is filed even while the lessons cannot be read
            return (
                self._teacher.label_of(self.home.user, self._teacher.identity(message.raw)) == "ham"
            )
        return False

    def _is_delivery(self, message: Opened, tagged: bool, last: Sighting | None) -> bool:
        """Whether a file in the inbox is new mail, and not something that the user put there."""
        if last is None or (last.due and not last.junk):
            return True
        place, status = message.place, message.status
        if place.part != "new" or place.name.read or swap.is_synced(self.disk, place):
            return False
        if last.tagged and not tagged:
            return True  # a copy would have our headers
        if not last.junk:
            return not last.gone and time.time() - status.st_mtime < _TWIN_SECONDS
        # Delivered twice, or uploaded? Only an upload is followed by the removal of the other.
        twin = None if last.gone else self.disk.stat(*last.place)
        if twin is None:
            return False
        # A moved file keeps its old time. Deliveries in one burst reach Junk in any order.
        just_written = status.st_ctime - status.st_mtime < _WRITE_SECONDS
        if status.st_mtime_ns <= twin.st_mtime_ns and not just_written:
            return False
        if abs(time.time() - status.st_ctime) < _UPLOAD_SECONDS:
            raise Later
        return True

    def _tag(self, message: Opened, sighting: Sighting) -> None:
        place, raw = message.place, message.raw
        key = sighting.key or self._key(raw)
        if self.record.is_swapping(key):
            raise Later
        verdict, content = self.screener.sealed_verdict(raw, self.home.user), None
        last = self.record.last(key, place)
        if last and last.id > sighting.id and last.junk and not last.tagged:
            # The user has copied it to Junk, and the client is about to delete this file.
            self.record.update(sighting, key, tagged=verdict is not None)
            return
        if verdict is None:
            outcome = self.screener.screen(raw, [self.home.user], door="watcher", id=place.file)
            if outcome.action == "defer":
                self.retry(AFTER_FAILURE)
                return
            verdict = outcome.verdict.verdict if outcome.verdict else "unscored"
            content = tagging.tag(raw, outcome)
        folder = place.folder
        # Whoever has read a message and left it in the inbox has decided where it belongs.
        movable = self.screener.settings.move_spam and not place.name.read
        if verdict == "spam" and movable and not self._was_rescued(message):
            folder = self._junk_folder() or folder
        if self.dry_run:
            steps = [f"tag it as {verdict}"] * (content is not None)
            steps += [f"move it to {printable(folder)}"] * (folder != place.folder)
            if steps:
                log.info("%s: would %s", self._shown(place), " and ".join(steps))
        if self.dry_run or (content is None and folder == place.folder):
            self.record.update(sighting, key, tagged=content is None)
        else:
            swap.replace(self.disk, self.record, message, key, folder, content)
            self._complaint = ""

    def _junk_folder(self) -> str | None:
        folder = self.folders.for_spam(self.screener.settings)
        if self.dry_run:
            return folder
        try:
            self.disk.create(folder)
            for part in ("tmp", "new", "cur"):
                with self.disk.directory(folder, part):
                    pass
        except (NotADirectoryError, PermissionError):
            self.complain(OSError(f"{folder} is a link or cannot be written, so spam stays put"))
            return None
        if folder not in self.folders.junk:
            self.record.set_folder(folder, junk=True)
            self.folders.junk[folder] = True
        return folder

    def _teach(self) -> None:
        lessons, self._lessons = self._lessons, []
        if not lessons:
            return
        folder = lessons[0][0].place.folder
        label = "spam" if self.folders.junk[folder] else "ham"
        try:
            if not self.dry_run:
                self._teacher.teach(self.home.user, label, [lesson[0].raw for lesson in lessons])
        except HamwiseError as error:
            self.complain(error)
            self.retry(AFTER_FAILURE, folder)
            return
        with self.record.transaction():
            for message, key, tagged in lessons:
                self.record.add(message.place, key, tagged=tagged)
        for message, _, _ in lessons:
            verb = "would learn" if self.dry_run else "learned"
            log.info("%s: %s as %s", self._shown(message.place), verb, label)

    @contextmanager
    def _attempt(self, place: Place) -> Iterator[None]:
        """One file's trouble must not hold up the others."""
        try:
            yield
        except (FileNotFoundError, Later):
            self.retry(SOON, place.folder)
        except Unfit as reason:
            log.warning("%s: left alone: %s", self._shown(place), reason)
            self.record.add(place, UNREADABLE, tagged=False)
        except OSError as error:
            self.complain(error)
            self.retry(AFTER_FAILURE, place.folder)

    @contextmanager
    def _open(self, place: Place) -> Iterator[Opened]:
        with self.disk.message(place, self.screener.settings.max_message_bytes) as message:
            yield message

    def _key(self, raw: bytes) -> bytes:
        """The same for all copies of one delivery. Spam that is sent again is no rescue."""
        delivery = _DELIVERY.search(raw, *head.span(raw))
        stamp = b"".join(delivery[1].split()) if delivery else b""
        return hashlib.sha256(
            os.fsencode(self.home.path) + self._teacher.identity(raw) + stamp
        ).digest()[:16]

    def _shown(self, place: Place) -> str:
        return printable(os.path.join(self.home.path, *place))
