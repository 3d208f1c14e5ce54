"""One watched Maildir: what its parts share, how a file in it is read, and how trouble is met."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from classifier.corpus import names
from classifier.errors import HamwiseError
from classifier.mail import head
from classifier.text import printable
from milter.filtering.screening import Screener
from milter.mailboxes.maildir.disk import Disk, Later, Opened, Place, Unfit
from milter.mailboxes.maildir.folders import Folders
from milter.mailboxes.maildir.homes import Home
from milter.mailboxes.maildir.record import UNREADABLE, Record
from milter.teaching.filing import Flags
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

SOON, AFTER_FAILURE = 1.0, 30.0  # seconds until another try
_DELIVERY = re.compile(rb"(?im)^Received:(.*(?:\n[ \t].*)*)")
_KEYWORD_SECONDS = 5
_IMAP_FLAGS = {"S": "\\Seen", "R": "\\Answered", "F": "\\Flagged"}


class Known(NamedTuple):
    key: bytes  # the same for all copies of one delivery: spam that is sent again is no rescue
    identity: bytes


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
        self.screener, self.teacher, self.dry_run = screener, teacher, dry_run
        self.retry_at = float("inf")  # when to rescan for what could not be done
        self.unfinished: set[str] = set()  # the folders that this concerns
        self.complaint = ""

    def open(self, place: Place) -> AbstractContextManager[Opened]:
        return self.disk.message(place, self.screener.settings.max_message_bytes)

    def known(self, raw: bytes) -> Known:
        delivery = _DELIVERY.search(raw, *head.span(raw))
        stamp = b"".join(delivery[1].split()) if delivery else b""
        identity = self.teacher.identity(raw)
        key = hashlib.sha256(os.fsencode(self.home.path) + identity + stamp).digest()[:16]
        return Known(key, identity)

    def key_of(self, place: Place) -> bytes | None:
        with suppress(Unfit), self.open(place) as message:
            return self.known(message.raw).key
        return None

    def read_old(self, place: Place) -> None:
        if (sighting := self.record.at(place)) and sighting.key is None:
            with self.attempt(place), self.open(place) as message:
                key, identity = self.known(message.raw)
                self.record.update(sighting, key=key, identity=identity, stage=None)

    def flags(self, place: Place) -> Flags:
        words = _IMAP_FLAGS | self._keywords(place)
        return Flags.of(words.get(letter, "") for letter in place.name.flags)

    def awaits_keyword(self, place: Place) -> bool:
        """Dovecot gives a file the letter of a new keyword first, and lists the keyword after."""
        unlisted = set(filter(str.islower, place.name.flags)) - self._keywords(place).keys()
        status = self.disk.stat(*place) if unlisted else None
        return status is not None and abs(time.time() - status.st_ctime) < _KEYWORD_SECONDS

    def _keywords(self, place: Place) -> dict[str, str]:
        letters = place.name.flags
        listing = b"" if letters == letters.upper() else self.disk.keywords(place.folder)
        return {letter: word.decode("latin-1") for letter, word in names.keywords(listing).items()}

    def taught(self, identity: bytes, *, inferred: bool = False) -> str | None:
        with suppress(HamwiseError):  # mail is filed even while the lessons cannot be read
            return self.teacher.label_of(self.home.user, identity, inferred=inferred)
        return None

    def retry(self, seconds: float, *folders: str) -> None:
        self.retry_at = min(self.retry_at, time.monotonic() + seconds)
        self.unfinished.update(folders)

    def complain(self, error: Exception) -> None:
        """Once, for a fault that lasts."""
        text = printable(getattr(error, "strerror", None) or str(error))
        if text != self.complaint:
            log.error("%s: %s; will try again", printable(self.home.path), text)
        self.complaint = text

    @contextmanager
    def attempt(self, place: Place) -> Iterator[None]:
        """One file's trouble must not hold up the others."""
        try:
            yield
        except (FileNotFoundError, Later):
            self.retry(SOON, place.folder)
        except Unfit as reason:
            log.warning("%s: left alone: %s", self.shown(place), reason)
            self.record.add(place, UNREADABLE)
        except (OSError, HamwiseError) as error:
            self.complain(error)
            self.retry(AFTER_FAILURE, place.folder)

    def shown(self, place: Place) -> str:
        return printable(os.path.join(self.home.path, *place))
