"""Bringing a Maildir's record up to date by looking: at start, after lost hints and on a timer.

A rescan is a generator that yields after each small step, so that new mail never waits for it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from classifier.corpus.folders import Role
from classifier.corpus.maildirs import is_inbox
from milter.mailboxes.maildir import settling, swap, tagger
from milter.mailboxes.maildir.arrivals import Arrivals
from milter.mailboxes.maildir.disk import PARTS, Later, Place, is_unique
from milter.mailboxes.maildir.events import BATCH, Hint
from milter.mailboxes.maildir.lessons import Lessons
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, SOON, Mailbox
from milter.mailboxes.maildir.record import KnownFolder, Stage, Swap

OLD_SECONDS = 7 * 86400  # at the first start, unread mail that a client has seen is left after this
_CLOCK_TICK = 2  # seconds in which a directory may change again and keep its time
_LISTED_AT_ONCE = 500
_OLD_READ = 2000  # of the old messages in Sent, or in a synced inbox
_BINS = (Role.TRASH, Role.DOUBTFUL)
_UNWANTED = (Role.JUNK, *_BINS)


class Rescanner:
    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self._lessons = Lessons(mailbox)
        self._arrivals = Arrivals(mailbox, self._lessons)
        self._registered = False
        self._unlisted: set[str] = set()
        self._listed: dict[str, list[float]] = {}  # each folder's times when it was last listed
        self._doubts: dict[bytes, bool] = {}  # what the last look at each open swap found

    def follow(self, hints: list[Hint]) -> bool:
        """False if some hints cannot be judged yet, and are left to a rescan."""
        folder = hints[0][0].folder
        if not self._registered or folder not in self.mailbox.folders.roles:
            return False
        # Until old mail is on record, only new/ tells it from an arrival.
        clear = [hint for hint in hints if folder not in self._unlisted or hint[0].part == "new"]
        self._arrivals.follow(clear)
        return len(clear) == len(hints)

    def run(self) -> Iterator[None]:
        box = self.mailbox
        box.retry_at = float("inf")
        yield from box.folders.discover(box.screener.settings)
        if box.folders.inbox() is None:
            box.complain(OSError("it has no inbox with a new/ and a cur/ that can be read"))
        self._register()
        folders = dict(box.folders.roles)
        filed = [folder for folder in folders if folders[folder] is Role.JUNK or is_inbox(folder)]
        if not box.dry_run:
            if not self._registered:
                for folder in filed:
                    box.disk.sweep(folder)
            for open_swap in box.record.swaps():
                self._settle(open_swap)
        self._registered = True
        unlisted = [folder for folder in folders if folder in self._unlisted]
        yield from self._each(self._record_old, unlisted)
        yield from self._each(self._compare, list(folders))
        yield from self._each(self._tag, filed)
        yield from self._each(self._lessons.catch_up, box.record.with_work())
        yield from self._each(partial(settling.settle, box), box.record.with_work())

    def _each(self, step: Callable[[str], Iterator[None]], folders: list[str]) -> Iterator[None]:
        box = self.mailbox
        for folder in folders:
            try:
                yield from step(folder)
            except (FileNotFoundError, NotADirectoryError):
                pass  # it was renamed meanwhile, which brings on another rescan
            except PermissionError:
                box.complain(OSError(f"the folder {folder or 'INBOX'} cannot be read"))
                box.retry(AFTER_FAILURE)

    def _register(self) -> None:
        record, folders = self.mailbox.record, self.mailbox.folders
        known = record.folders()
        unwanted = {
            old.birth
            for folder, old in known.items()
            if old.role in _UNWANTED and old.birth
            # A bare inode number passes to another folder once this one has been removed.
            if is_unique(old.birth) or any(record.present(folder))
        }
        # A record in format 1 has no births, and nothing on Trash.
        upgraded = not any(old.birth for old in known.values())
        with record.transaction():
            for folder, role in folders.roles.items():
                birth, old = folders.births.get(folder, ""), known.get(folder)
                # Junk under a new name still holds spam.
                same = old is not None and old.birth == birth
                renamed = old.was_unwanted if old and same else birth in unwanted
                if renamed and role.wanted and not is_inbox(folder):
                    folders.roles[folder] = role = Role.DOUBTFUL
                if old != (now := KnownFolder(role, birth, renamed)):
                    is_old = not known or role is Role.SENT or (upgraded and role in _BINS)
                    record.set_folder(folder, now, unlisted=is_old)
                    self._listed.pop(folder, None)
            for folder in known.keys() - folders.roles.keys():
                record.mark_folder_gone(folder)
                self._listed.pop(folder, None)
        self._unlisted = record.unlisted()

    def _record_old(self, folder: str) -> Iterator[None]:
        """The first start takes down names, and reads nothing."""
        box = self.mailbox
        places = (place for place, _ in box.disk.files(folder) if not place.name.deleted)
        while some := list(islice(places, _LISTED_AT_ONCE)):
            box.record.add_old(folder, [(place, self._is_recent(place)) for place in some])
            yield
        role = box.folders.roles[folder]
        # A synced message that is moved on the server comes back under another name.
        if role is Role.SENT or (is_inbox(folder) and box.record.is_synced(folder)):
            box.record.stage_latest(folder, Stage.UNREAD, _OLD_READ)
        box.record.mark_listed(folder)
        self._unlisted.remove(folder)

    def _tag(self, folder: str) -> Iterator[None]:
        for place in self.mailbox.record.due(folder):
            tagger.tag(self.mailbox, place)
            yield

    def _is_recent(self, place: Place) -> bool:
        if not is_inbox(place.folder) or place.name.read:
            return False
        status = self.mailbox.disk.stat(*place)
        return place.part == "new" or not status or time.time() - status.st_mtime < OLD_SECONDS

    def _settle(self, open_swap: Swap) -> None:
        """A listing can miss a file that is being renamed, so two must agree."""
        box, done = self.mailbox, None
        with suppress(FileNotFoundError, Later):
            done = swap.settle(box.disk, open_swap, box.folders.roles, box.key_of)
        if done is not None and self._doubts.pop(open_swap.key, None) == done:
            box.record.end(open_swap, done=done)
            self._listed.clear()
            return
        if done is None:
            self._doubts.pop(open_swap.key, None)
        else:
            self._doubts[open_swap.key] = done
        box.retry(SOON / 4)

    def _compare(self, folder: str) -> Iterator[None]:
        if folder in self._unlisted:
            return
        box = self.mailbox
        times = [status.st_ctime for part in PARTS if (status := box.disk.stat(folder, part))]
        if self._listed.pop(folder, None) != times or folder in box.unfinished:
            settled = all(abs(time.time() - changed) > _CLOCK_TICK for changed in times)
            box.unfinished.discard(folder)
            yield from self._list(folder)
            if not settled:
                return
        self._listed[folder] = times

    def _list(self, folder: str) -> Iterator[None]:
        box = self.mailbox
        missing, came, present = set(), [], box.record.present(folder)
        while some := list(islice(present, _LISTED_AT_ONCE)):
            missing.update(some)
            yield
        for count, (place, _) in enumerate(box.disk.files(folder)):
            if place in missing:
                missing.remove(place)
            else:
                came.append(place)
            if not count % _LISTED_AT_ONCE:
                yield
        if missing:  # a file that is renamed during a listing may be in it under neither name
            stems = {place.name.stem for place in missing}
            for count, (place, _) in enumerate(box.disk.files(folder)):
                if place.name.stem in stems:
                    came.append(place)
                    missing.discard(place)
                if not count % _LISTED_AT_ONCE:
                    yield
        hints = [(place, True) for place in came] + [(place, False) for place in missing]
        for start in range(0, len(hints), BATCH):
            batch = hints[start : start + BATCH]
            # Hints went on meanwhile, and may have brought back what was missing.
            self._arrivals.follow(
                (hint for hint in batch if hint[1] == bool(box.disk.stat(*hint[0]))), tag=False
            )
            yield
        if box.folders.roles.get(folder) is Role.JUNK:
            # It must be known by content, in case it is rescued by upload.
            for place in box.record.unread(folder):
                box.read_old(place)
                yield
