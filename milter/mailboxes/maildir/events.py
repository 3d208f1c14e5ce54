"""What inotify says has changed, as hints in bounded queues.

This uses watchdog's inotify reader and not its Observer, which spends a thread on each root, holds
up all events for half a second behind a file that leaves the disk, and pairs moves in quadratic
time. Here two threads serve any number of folders. A hint that does not fit becomes a rescan.
"""

import os
import threading
from collections import deque
from dataclasses import dataclass
from itertools import islice

from watchdog.observers.inotify_c import (
    CallbackId,
    InotifyConstants,
    InotifyEvent,
    InotifyFD,
    Mask,
    WatchDescriptor,
)

from milter.mailboxes.maildir.disk import Place

SEARCH = ""  # in the place of a Maildir's path: look for Maildirs again
BATCH = 8  # hints in one turn, which new mail may have to wait for
_QUEUE = 256  # hints for one folder
_STRUCTURE = InotifyConstants.IN_CREATE | InotifyConstants.IN_MOVE | InotifyConstants.IN_DELETE
_MAIL = _STRUCTURE | InotifyConstants.IN_CLOSE_WRITE

Hint = tuple[Place, bool]  # a file, and whether it came or went
_Queues = dict[tuple[str, str], deque[Hint]]


@dataclass(eq=False, slots=True)
class Watch:
    """One directory. Only the new/ and cur/ of a folder have a `part`."""

    events: "Events"
    home: str
    folder: str = ""
    part: str = ""
    inbox: bool = False
    alive: bool = True
    number: WatchDescriptor | None = None

    def on_event(self, event: InotifyEvent) -> None:
        if not self.part:
            if event.is_directory:
                self.events.rescan(self.home)
        elif not event.name.startswith(b"."):
            self.events.put(self, event)

    def on_watch_deleted(self, wd: WatchDescriptor) -> None:
        self.on_events_lost()

    def on_queue_overflow(self) -> None:
        pass

    def on_events_lost(self) -> None:
        self.alive = False  # the notice of its deletion may be among what was lost
        self.events.rescan(self.home)


class Events:
    def __init__(self) -> None:
        self._reader: InotifyFD | None = None
        self._changed = threading.Condition()
        self._inboxes: _Queues = {}
        self._others: _Queues = {}
        self._rescans: set[str] = set()
        self._leaving: tuple[Watch, int, Place] | None = None

    def add(self, watch: Watch, path: str) -> None:
        """Raises OSError at one of the kernel's limits."""
        if self._reader is None:
            self._reader = InotifyFD()
            self._reader.start()
        mask = Mask(_MAIL if watch.part else _STRUCTURE)
        watch.number = self._reader.add_callback(
            os.fsencode(path), mask, watch, CallbackId(id(watch))
        )

    def remove(self, watch: Watch) -> None:
        if self._reader and watch.number is not None:
            self._reader.remove_callbacks([(watch.number, CallbackId(id(watch)))])

    def healthy(self) -> bool:
        return self._reader is None or self._reader.is_alive()

    def close(self) -> None:
        if self._reader:
            self._reader.stop()
            self._reader.join()

    def rescan(self, home: str) -> None:
        with self._changed:
            self._rescans.add(home)
            self._changed.notify()

    def put(self, watch: Watch, event: InotifyEvent) -> None:
        place = Place(watch.folder, watch.part, os.fsdecode(event.name))
        # The first half of a rename waits for the second: a change of flags is no departure.
        if self._leaving:
            (left, cookie, old), self._leaving = self._leaving, None
            same = (left.home, old.folder, old.name.stem) == (
                watch.home,
                place.folder,
                place.name.stem,
            )
            if cookie != event.cookie or not same:
                self._queue(left, (old, False))
        if event.is_moved_from:
            self._leaving = watch, event.cookie, place
        else:
            self._queue(watch, (place, not event.is_delete))

    def wait(self, seconds: float) -> set[str]:
        """Returns when there is something to do, with the Maildirs that need a rescan."""
        with self._changed:
            if seconds > 0 and not (self._inboxes or self._others or self._rescans):
                self._changed.wait(seconds)
            rescans, self._rescans = self._rescans, set()
            return rescans

    def take(self) -> tuple[str, list[Hint]] | None:
        """Some hints about one folder. Inboxes go first, and take turns."""
        with self._changed:
            queues = self._inboxes or self._others
            if not queues:
                return None
            queue = queues.pop(key := next(iter(queues)))
            if len(queue) > BATCH:
                queues[key] = deque(islice(queue, BATCH, None))
            return key[0], list(islice(queue, BATCH))

    def _queue(self, watch: Watch, hint: Hint) -> None:
        with self._changed:
            queues = self._inboxes if watch.inbox else self._others
            queue = queues.setdefault((watch.home, watch.folder), deque())
            if len(queue) >= _QUEUE:
                queue.clear()  # a bulk move: new mail should not wait behind it
                self._rescans.add(watch.home)
            queue.append(hint)
            self._changed.notify()
