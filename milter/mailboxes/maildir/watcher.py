"""The watcher: one thread that takes turns between hints, rescans and the search for Maildirs.

Bad settings raise HamwiseError from `start` or `reload`. After that nothing raises: trouble with
one Maildir is logged and tried again, and the others go on.
"""

import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from classifier.text import printable
from milter.filtering.screening import Screener
from milter.mailboxes.maildir import homes
from milter.mailboxes.maildir.disk import Disk
from milter.mailboxes.maildir.events import SEARCH, Events, Watch
from milter.mailboxes.maildir.folders import SYSCTLS, Folders
from milter.mailboxes.maildir.ledger import Ledger, is_damage
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, SOON, Mailbox
from milter.mailboxes.maildir.record import Record
from milter.mailboxes.maildir.rescan import Rescanner
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_START_SECONDS = 5  # that `start` waits for the first rescans; they go on after it
_TICK = 0.25  # seconds between looks at the timers
_POLLED_A_SECOND = 50  # Maildirs, once inotify has run out
_AT_ONCE = 8  # rescans under way; each holds a folder's names in memory
_STUCK_SECONDS = 120
_SWITCH_SECONDS = 0.0002


class Watcher:
    def __init__(self, screener: Screener, teacher: Teacher) -> None:
        self._screener, self._teacher = screener, teacher
        self._dry_run = screener.settings.dry_run  # the ledger is opened for one or the other
        self._events = Events()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._stopping = threading.Event()
        self.idle = threading.Event()  # set whenever there is nothing to do
        self._settings = screener.settings
        self._maildirs: dict[str, Rescanner] = {}
        self._waypoints: dict[str, Watch] = {}
        self._refused: dict[str, str] = {}  # Maildirs that cannot be watched, and why
        self._waiting: dict[str, None] = {}  # for a rescan, in order
        self._running: dict[str, Iterator[None]] = {}
        self._search_wanted, self._search_limit = True, ""
        self._next_search = self._next_tick = self._next_poll = self._next_rescan = 0.0
        self._reported_limit = ""
        self._alive_at = time.monotonic()

    def start(self) -> None:
        homes.check(self._settings)
        self._ledger = Ledger(self._settings.state, scratch=self._dry_run)
        # Tagging makes dozens of system calls, and after each waits this long for a busy thread.
        sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_SECONDS))
        self._thread.start()
        self.idle.wait(_START_SECONDS)

    def reload(self) -> None:
        """Takes up the screener's new settings. `state` and `dry_run` need a restart."""
        homes.check(self._screener.settings)
        self._settings = self._screener.settings
        self._next_rescan = 0.0
        self._events.rescan(SEARCH)

    def stop(self) -> None:
        """Finishes the message in hand. The rest is found at the next start."""
        self._stopping.set()
        self._events.rescan(SEARCH)
        self._thread.join()

    def healthy(self) -> bool:
        stuck = time.monotonic() - self._alive_at > _STUCK_SECONDS
        return self._thread.is_alive() and self._events.healthy() and not stuck

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._alive_at = time.monotonic()
                try:
                    self._step()
                except sqlite3.DatabaseError as damage:
                    for path in list(self._maildirs):
                        self._close(path)
                    self._ledger.close()
                    self._ledger.set_aside(damage)
                    self._search_wanted = True
        finally:
            self._events.close()
            for rescanner in self._maildirs.values():
                rescanner.mailbox.disk.close()
            self._ledger.close()

    def _step(self) -> None:
        busy = self._running or self._waiting
        pause = min(_TICK, self._next_search - time.monotonic()) if self._search_wanted else _TICK
        for path in self._events.wait(0 if busy else pause):
            if path == SEARCH:
                self._search_wanted = True
            else:
                self._waiting[path] = None
        if time.monotonic() >= self._next_tick:
            self._tick()
        if self._search_wanted and time.monotonic() >= self._next_search:
            self._search()
        if taken := self._events.take():
            path, hints = taken
            if rescanner := self._maildirs.get(path):
                with self._guard(rescanner.mailbox):
                    if not rescanner.follow(hints):
                        self._waiting[path] = None
        else:
            self._advance()
            if not (self._running or self._waiting):
                self.idle.set()

    def _advance(self) -> None:
        """One step of the next rescan in turn, if there is one."""
        if len(self._running) < _AT_ONCE:
            path = next((path for path in self._waiting if path not in self._running), None)
            if path is not None:
                del self._waiting[path]
                if path in self._maildirs:
                    self._running[path] = self._maildirs[path].run()
        if not self._running:
            return
        steps = self._running.pop(path := next(iter(self._running)))
        with self._guard(self._maildirs[path].mailbox), suppress(StopIteration):
            next(steps)
            self._running[path] = steps

    @contextmanager
    def _guard(self, box: Mailbox) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # a folder was renamed or removed
            box.retry(SOON)
        except (OSError, sqlite3.Error) as error:
            if is_damage(error):
                raise
            box.complain(error)
            box.retry(AFTER_FAILURE, *box.folders.roles)
        except Exception:
            log.exception("%s: a fault in the watcher", printable(box.home.path))
            box.retry(AFTER_FAILURE, *box.folders.roles)

    def _tick(self) -> None:
        now = time.monotonic()
        self._next_tick = now + _TICK
        boxes = {path: rescanner.mailbox for path, rescanner in self._maildirs.items()}
        due = [path for path, box in boxes.items() if box.retry_at <= now]
        if now >= self._next_poll:
            polled = {path: box.folders.limit for path, box in boxes.items() if box.folders.limit}
            self._next_poll = now + max(1, len(polled) / _POLLED_A_SECOND)
            due += polled
            self._search_wanted |= bool(self._search_limit or self._refused)
            limit = next(iter(polled.values()), self._search_limit)
            if limit and limit != self._reported_limit:
                log.warning("inotify has run out, so Maildirs are polled; raise sysctl %s", limit)
                self._reported_limit = limit
        if now >= self._next_rescan:
            self._next_rescan = now + self._settings.rescan_interval
            self._search_wanted, due = True, list(boxes)
            with suppress(sqlite3.Error):  # a full disk is reported where it holds up mail
                if boxes:
                    self._ledger.expire(boxes)
        self._waiting.update(dict.fromkeys(due))

    def _search(self) -> None:
        started = time.monotonic()
        found = homes.search(self._settings)
        # A Maildir may have been made in a new waypoint before that was watched.
        self._search_wanted = self._watch_waypoints(found.waypoints)
        # Busy home folders must not keep it searching.
        self._next_search = time.monotonic() + 9 * (time.monotonic() - started)
        for path, rescanner in list(self._maildirs.items()):
            box = rescanner.mailbox
            if found.homes.get(path) != box.home or not box.disk.is_current():
                self._close(path)
        refused, self._refused = self._refused, {}
        for path, home in found.homes.items():
            if path not in self._maildirs:
                try:
                    self._open(home)
                except (OSError, sqlite3.OperationalError) as error:
                    self._refused[path] = why = getattr(error, "strerror", None) or str(error)
                    if refused.get(path) != why:
                        log.error("%s: not watched: %s", printable(path), printable(why))
        if not found.homes and not self.idle.is_set():
            log.warning("no Maildir at %s yet; waiting for one", ", ".join(self._settings.maildir))

    def _watch_waypoints(self, paths: set[str]) -> bool:
        for path, watch in list(self._waypoints.items()):
            if path not in paths or not watch.alive:
                self._events.remove(self._waypoints.pop(path))
        count, self._search_limit = len(self._waypoints), ""
        for path in paths - self._waypoints.keys():
            watch = Watch(self._events, SEARCH)
            try:
                self._events.add(watch, path)
                self._waypoints[path] = watch
            except OSError as error:
                self._search_limit = SYSCTLS.get(error.errno or 0, self._search_limit)
        return len(self._waypoints) > count

    def _open(self, home: homes.Home) -> None:
        disk = Disk(home)
        try:
            if not self._dry_run:
                disk.lock()
            record = Record(self._ledger, home.path)
        except BaseException:
            disk.close()
            raise
        folders = Folders(disk, self._events)
        box = Mailbox(home, disk, folders, record, self._screener, self._teacher, self._dry_run)
        self._maildirs[home.path] = Rescanner(box)
        self._waiting[home.path] = None
        whose = f"the user {home.user}" if home.user else "the site"
        log.info("watching %s, which teaches %s", printable(home.path), printable(whose))

    def _close(self, path: str) -> None:
        box = self._maildirs.pop(path).mailbox
        self._running.pop(path, None)
        box.folders.close()
        box.disk.close()
        log.info("no longer watching %s", printable(path))
