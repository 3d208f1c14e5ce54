"""Bringing a Maildir's record up to date by looking: at start, after lost hints and on a timer.

A rescan is a generator that yields after each small step, so that new mail never waits for it.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from classifier.corpus.maildirs import is_inbox
from milter.mailboxes.maildir import swap
from milter.mailboxes.maildir.disk import PARTS, Later, Place
from milter.mailboxes.maildir.events import BATCH, Hint
from milter.mailboxes.maildir.ledger import Swap
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, SOON, Mailbox

OLD_SECONDS = 7 * 86400  # at the first start, unread mail that a client has seen is left after this
_CLOCK_TICK = 2  # seconds in which a directory may change again and keep its time
_LISTED_AT_ONCE = 500


class Rescanner:
    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self._started = False
        self._unlisted: set[str] = set()
        self._listed: dict[str, list[float]] = {}  # each folder's times when it was last listed
        self._doubts: dict[bytes, bool] = {}  # what the last look at each open swap found

    def follow(self, hints: list[Hint]) -> bool:
        """False if some hints cannot be judged yet, and are left to a rescan."""
        folder = hints[0][0].folder
        if not self._started or folder not in self.mailbox.folders.junk:
            return False
        # Until old mail is on record, only new/ tells it from an arrival.
        clear = [hint for hint in hints if folder not in self._unlisted or hint[0].part == "new"]
        self.mailbox.follow(clear)
        return len(clear) == len(hints)

    def run(self) -> Iterator[None]:
        box = self.mailbox
        box.retry_at = float("inf")
        yield from box.folders.discover(box.screener.settings)
        folders = dict(box.folders.junk)
        if not any(map(is_inbox, folders)):
            box.complain(OSError("it has no inbox with a new/ and a cur/ that can be read"))
        self._register(folders)
        if not box.dry_run:
            if not self._started:
                for folder in (f for f, junk in folders.items() if junk or is_inbox(f)):
                    box.disk.sweep(folder)
            for open_swap in box.record.swaps():
                self._settle(open_swap)
        self._started = True
        unlisted = [folder for folder in folders if folder in self._unlisted]
        for step, some in (self._record_old, unlisted), (self._compare, list(folders)):
            for folder in some:
                try:
                    yield from step(folder)
                except (FileNotFoundError, NotADirectoryError):
                    pass  # it was renamed meanwhile, which brings on another rescan
                except PermissionError:
                    box.complain(OSError(f"the folder {folder or 'INBOX'} cannot be read"))
                    box.retry(AFTER_FAILURE)
        for folder in filter(is_inbox, folders):
            for place in box.record.due(folder):
                box.tag(place)
                yield

    def _register(self, folders: dict[str, bool]) -> None:
        record = self.mailbox.record
        known = record.folders()
        with record.transaction():
            for folder, junk in folders.items():
                if known.get(folder) != junk:
                    record.set_folder(folder, junk, unlisted=not known)
                    self._listed.pop(folder, None)
            for folder in known.keys() - folders.keys():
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
        box.record.mark_listed(folder)
        self._unlisted.remove(folder)

    def _is_recent(self, place: Place) -> bool:
        if not is_inbox(place.folder) or place.name.read:
            return False
        status = self.mailbox.disk.stat(*place)
        return place.part == "new" or not status or time.time() - status.st_mtime < OLD_SECONDS

    def _settle(self, open_swap: Swap) -> None:
        """A listing can miss a file that is being renamed, so two must agree."""
        box, done = self.mailbox, None
        with suppress(FileNotFoundError, Later):
            done = swap.settle(box.disk, open_swap, box.folders.junk, box.key_of)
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
            box.follow(
                (hint for hint in batch if hint[1] == bool(box.disk.stat(*hint[0]))), tag=False
            )
            yield
        if box.folders.junk.get(folder):
            for place in box.record.unread(folder):
                box.read_old(place)
                yield
