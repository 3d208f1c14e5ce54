"""Taking note of files that come, go or change their flags, and of who was behind each.

The rule is about places, not events, so hints and rescans lead to the same lessons in any order.
What a fact teaches is for milter.teaching.filing to say.
"""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from classifier.corpus.folders import Role
from classifier.corpus.maildirs import is_inbox
from classifier.mail import head, verdicts
from milter.mailboxes.maildir import moving, swap, tagger
from milter.mailboxes.maildir.disk import Later, Opened, Place, birth
from milter.mailboxes.maildir.events import Hint
from milter.mailboxes.maildir.lessons import Lessons
from milter.mailboxes.maildir.mailbox import SOON, Mailbox
from milter.mailboxes.maildir.record import UNREADABLE, Sighting, Stage
from milter.teaching import filing

_UPLOAD_SECONDS = 5  # for a client that moves by upload to delete the old copy
_WRITE_SECONDS = 5  # for a delivery to be synced and linked into new/
_TWIN_SECONDS = 60  # for one delivery to reach all the folders that a Sieve script names
_OURS: tuple[filing.Mover, bool] = "hamwise", False
_FLAGGED = re.compile(rb"(?im)^X-(?:Spam(?:-Flag|-Status)?|Bogosity):[ \t]*(?:yes|spam)\b")


class Arrivals:
    def __init__(self, box: Mailbox, lessons: Lessons) -> None:
        self._box, self._record, self._lessons = box, box.record, lessons

    def follow(self, hints: Iterable[Hint], *, tag: bool = True) -> None:
        """The hints are about one folder."""
        try:
            for place, came in hints:
                self._lessons.store_if_about(place)
                with self._box.attempt(place):
                    if came and not place.name.deleted:
                        self._came(place)
                    else:
                        self._went(place, flagged=came)
                if came and tag:
                    tagger.tag(self._box, place)
        finally:
            self._lessons.store()

    def _came(self, place: Place) -> None:
        box = self._box
        if (sighting := self._record.at(place)) and not sighting.gone:
            if sighting.place != place and box.disk.stat(*place):
                self._flagged(sighting, place)
            return
        # If it has moved on already, another hint follows.
        with suppress(FileNotFoundError), box.open(place) as message:
            if box.folders.roles[place.folder] is not Role.SENT:
                self._turned_up(message)
                return
            if self._lessons.sent([message.raw]):
                self._record.notice()
            self._record.add(place, UNREADABLE)

    def _went(self, place: Place, *, flagged: bool) -> None:
        sighting = self._record.at(place)
        # A client that flags by link and unlink removes a name that is already out of date.
        if not sighting or sighting.gone:
            return
        if flagged or sighting.place == place:
            self._record.update(sighting, place, gone=time.time())
            self._lessons.reconsider(sighting.key)
        elif not self._box.disk.stat(*sighting.place):
            # It was flagged and then moved or flagged again, all before we looked. A listing tells.
            self._box.retry(SOON, place.folder)

    def _turned_up(self, message: Opened) -> None:
        box, place = self._box, message.place
        key, identity = box.known(message.raw)
        if self._record.is_swapping(key):
            raise Later
        trail, role = self._record.trail(key, place), box.folders.roles[place.folder]
        # The mark is unchecked, since another host may have sealed it. A forgery can only
        # withhold a lesson.
        mark, flags = verdicts.mark(message.raw), box.flags(place)
        verdict, born = mark.verdict if mark else None, birth(message.descriptor)
        is_new_name = all(seen.place.name.stem != place.name.stem for seen in trail)
        ours = is_new_name and moving.note(identity, to_junk=role is Role.JUNK) in place.file
        by, due = _OURS if ours else self._origin(message, born, mark is not None, trail)
        copy = filing.Copy(role, is_inbox(place.folder), time.time(), by=by)
        if (copy.inbox or role is Role.JUNK) and not box.dry_run:
            # In storing this one, Dovecot has taken our last announcement for seen.
            box.disk.announce(place.folder)
        moved = by == "user" and bool(trail)
        stage = Stage.SETTLING if role.wanted or role is Role.JUNK else None
        if moved and role.wanted and any(seen.role is Role.JUNK for seen in trail):
            stage = Stage.COPIED
        elif trail and not trail[0].came:
            stage = None  # old mail is for `hamwise learn`
        columns = {"identity": identity, "birth": born, "tagged": mark is not None, "due": due}
        columns |= {"mover": by, "stage": stage, "noticed": _noticed(copy, flags, moved)}
        record = partial(self._record.add, place, key, **columns)

        # A look-up for each message would slow a bulk move, and matters only for these.
        again = verdict == "spam" or any(seen.role is Role.JUNK for seen in trail)
        taught = box.taught(identity, inferred=True) if again and role is Role.JUNK else None
        earlier = [seen.copy for seen in trail]
        reported = filing.is_report(copy, earlier, verdict=verdict, taught=taught)
        if reported:
            self._lessons.add("spam", message, record)
        else:
            record()
        for old in trail:
            if old.key is None:  # its name may be lost in the next move
                self._record.update(old, key=key)
        if stage is Stage.COPIED:
            self._lessons.reconsider(key)
        # A client's own filter moves mail too, but leaves it unread and says why.
        if (flags.read and (moved or copy.inbox)) or (moved and reported and not flags.junk):
            self._record.notice()

    def _origin(
        self, message: Opened, born: str, tagged: bool, trail: list[Sighting]
    ) -> tuple[filing.Mover, bool]:
        """Who put the file there, and whether it is to be judged."""
        place = message.place
        junk = self._box.folders.roles[place.folder] is Role.JUNK
        if self._is_restored(message, born, trail):
            return "other", False
        if is_inbox(place.folder):
            delivered = self._is_delivery(message, tagged, trail[-1] if trail else None)
            return ("other", True) if delivered else ("user", False)
        if trail:
            return "other" if not junk and self._is_twin(message, tagged, trail) else "user", False
        if not junk:
            return "other", False
        # Straight into Junk: by a rule of the user's, unless a filter is likelier.
        raw, unread = message.raw, not place.name.read
        if swap.is_synced(self._box.disk, place) or _FLAGGED.search(raw, *head.span(raw)):
            return "other", unread
        return "user", False

    def _is_restored(self, message: Opened, born: str, trail: list[Sighting]) -> bool:
        """A client's move keeps the file or changes its name. Only a backup does neither."""
        folder, status = message.place.folder, message.status
        births = {seen.birth for seen in trail if seen.place.folder != folder}
        for seen in trail:
            if seen.place.name.stem != message.place.name.stem:
                continue
            if seen.place.folder == folder:
                if not seen.place.name.deleted and any(births) and born not in births:
                    return True
            elif seen.role is Role.JUNK and not is_inbox(folder):
                first = self._box.disk.stat(*seen.place)
                alike = first and first.st_mtime_ns == status.st_mtime_ns
                if first and alike and first.st_ino != status.st_ino:
                    return True
        return False

    def _is_twin(self, message: Opened, tagged: bool, trail: list[Sighting]) -> bool:
        """Whether one delivery made this file and the first, as Sieve's `keep; fileinto` does."""
        if not tagged and all(seen.tagged for seen in trail):
            return True  # a copy would have our headers
        place, first = message.place, trail[0]
        return (
            place.part == "new"
            and message.status.st_ctime - first.came < filing.DELIVERY_SECONDS
            and all(seen.place.name.stem != place.name.stem for seen in trail)
            and self._box.disk.stat(*trail[-1].place) is not None
        )

    def _is_delivery(self, message: Opened, tagged: bool, last: Sighting | None) -> bool:
        """Whether a file in the inbox is new mail, and not something that the user put there."""
        if last is None or (last.due and last.role is not Role.JUNK):
            return True
        disk, place, status = self._box.disk, message.place, message.status
        # A rule or a label has put it in another folder as well, and that copy was seen first.
        beside = last.role.wanted and last.by == "other" and not last.gone and not last.tagged
        if beside and time.time() - last.came < _TWIN_SECONDS and not place.name.read:
            return True
        if place.part != "new" or place.name.read or swap.is_synced(disk, place):
            return False
        if last.tagged and not tagged:
            return True  # a copy would have our headers
        if last.role is not Role.JUNK:
            fresh = time.time() - status.st_mtime < _TWIN_SECONDS
            return fresh and not last.gone and last.by == "other"
        # Delivered twice, or uploaded? Only an upload is followed by the removal of the other.
        twin = None if last.gone else disk.stat(*last.place)
        if twin is None:
            return False
        # A moved file keeps its old time. Deliveries in one burst reach Junk in any order.
        just_written = status.st_ctime - status.st_mtime < _WRITE_SECONDS
        if status.st_mtime_ns <= twin.st_mtime_ns and not just_written:
            return False
        if abs(time.time() - status.st_ctime) < _UPLOAD_SECONDS:
            raise Later
        # A client's COPY keeps the name, and a second delivery does not.
        return place.name.stem != last.place.name.stem

    def _flagged(self, sighting: Sighting, place: Place) -> None:
        box = self._box
        if box.awaits_keyword(place):
            raise Later
        before, after = box.flags(sighting.place), box.flags(place)
        alive = after.read > before.read or after.handled > before.handled
        columns: dict[str, object] = {}
        if alive and sighting.stage in (Stage.SETTLING, Stage.UNOPENED) and sighting.role.wanted:
            columns = {"stage": Stage.SETTLING, "noticed": _noticed(sighting.copy, after, False)}
        record = partial(self._record.update, sighting, place, **columns)
        label = None
        if before[2:] != after[2:] and sighting.key != UNREADABLE:
            with box.open(place) as message:
                mark = verdicts.mark(message.raw)
                label = filing.of_keywords(before, after, sighting.role, mark and mark.verdict)
                if label:
                    self._lessons.add(label, message, record)
        if not label:
            record()
        if alive or label:
            self._record.notice()


def _noticed(copy: filing.Copy, flags: filing.Flags, moved: bool) -> float | None:
    """The dawn of time for what the user has just answered, flagged or archived."""
    by_hand = moved or copy.inbox or flags.read
    ripe = filing.is_ripe(copy, flags, moved=moved, noticed_for=0, settle_after=1)
    return 0 if by_hand and ripe else None
