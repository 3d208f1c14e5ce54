"""Bringing a Maildir's record up to date by looking: at start, after lost hints and on a timer.

A rescan is a generator that yields after each small step, so that new mail never waits for it.
"""

import time
from collections.abc import Iterator
from contextlib import suppress

from milter.watcher import swap
from milter.watcher.events import BATCH
from milter.watcher.folders import is_inbox
from milter.watcher.ledger import Swap
from milter.watcher.mailbox import SOON, Mailbox
from milter.watcher.tree import PARTS, Later, Place

OLD_SECONDS = 7 * 86400  # at the first start, unread mail that a client has seen is left after this
_CLOCK_TICK = 2  # seconds in which a directory may change again and keep its time
_LISTED_AT_ONCE = 2000


class Rescanner:
    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self.started = False  # until then hints cannot be judged
        self._listed: dict[str, list[float]] = {}  # each folder's times when it was last listed
        self._doubts: dict[bytes, bool] = {}  # what the last look at each open swap found

    def run(self) -> Iterator[None]:
        box = self.mailbox
        box.retry_at = float("inf")
        yield from box.folders.discover(box.screener.settings)
        self._register()
        folders = dict(box.folders.junk)
        if not box.dry_run:
            if not self.started:
                for folder in (f for f, junk in folders.items() if junk or is_inbox(f)):
                    box.tree.sweep(folder)
            for open_swap in box.book.swaps():
                self._settle(open_swap)
        self.started = True
        for folder in folders:
            # A folder that is renamed meanwhile brings on another rescan.
            with suppress(FileNotFoundError, NotADirectoryError):
                yield from self._compare(folder)
        for folder in filter(is_inbox, folders):
            for place in box.book.due(folder):
                box.tag(place)
                yield

    def _register(self) -> None:
        """Records new folders and, at the first start, all that is in them."""
        box = self.mailbox
        known, folders = box.book.folders(), box.folders.junk
        with box.book.transaction():
            for folder, junk in folders.items():
                if known.get(folder) != junk:
                    box.book.set_folder(folder, junk)
                    self._listed.pop(folder, None)
                if not known:
                    for place, _ in box.tree.files(folder):
                        if not place.name.deleted:
                            box.book.add(place, None, tagged=False, due=self._is_recent(place))
            for folder in known.keys() - folders.keys():
                self._listed.pop(folder, None)
                for place in list(box.book.present(folder)):
                    if sighting := box.book.at(place):
                        box.book.mark_gone(sighting)

    def _is_recent(self, place: Place) -> bool:
        if not is_inbox(place.folder) or place.name.read:
            return False
        status = self.mailbox.tree.stat(*place)
        return place.part == "new" or not status or time.time() - status.st_mtime < OLD_SECONDS

    def _settle(self, open_swap: Swap) -> None:
        """A listing can miss a file that is being renamed, so two must agree."""
        box, done = self.mailbox, None
        with suppress(FileNotFoundError, Later):
            done = swap.settle(box.tree, open_swap, box.folders.junk, box.key_of)
        if done is not None and self._doubts.pop(open_swap.key, None) == done:
            box.book.end(open_swap, done=done)
            self._listed.clear()
            return
        if done is None:
            self._doubts.pop(open_swap.key, None)
        else:
            self._doubts[open_swap.key] = done
        box.retry(SOON / 4)

    def _compare(self, folder: str) -> Iterator[None]:
        box = self.mailbox
        times = [status.st_ctime for part in PARTS if (status := box.tree.stat(folder, part))]
        if self._listed.pop(folder, None) != times or folder in box.unfinished:
            settled = all(abs(time.time() - changed) > _CLOCK_TICK for changed in times)
            box.unfinished.discard(folder)
            yield from self._list(folder)
            if not settled:
                return
        self._listed[folder] = times

    def _list(self, folder: str) -> Iterator[None]:
        box = self.mailbox
        missing, came = set(box.book.present(folder)), []
        for count, (place, _) in enumerate(box.tree.files(folder)):
            if place in missing:
                missing.remove(place)
            else:
                came.append(place)
            if not count % _LISTED_AT_ONCE:
                yield
        if missing:  # a file that is renamed during a listing may be in it under neither name
            stems = {place.name.stem for place in missing}
            for count, (place, _) in enumerate(box.tree.files(folder)):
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
                (hint for hint in batch if hint[1] == bool(box.tree.stat(*hint[0]))), tag=False
            )
            yield
        if box.folders.junk.get(folder):
            for place in box.book.unread(folder):
                box.read_old(place)
                yield
