"""Following the accounts of the settings: a thread and one connection for each.

Nothing here raises. Trouble with one account is logged once, shown in /health and tried again
after ever longer pauses.
"""

import logging
import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from classifier.errors import HamwiseError, StoreError
from classifier.text import printable
from milter.filtering.screening import Screener
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.mailbox import Mailbox
from milter.mailboxes.imap.record import Record, path_of
from milter.mailboxes.imap.rounds import Rounds
from milter.mailboxes.imap.server import Server
from milter.mailboxes.imap.stumbles import Stumbles
from milter.settings.accounts import Account
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_POLL_SECONDS = 5  # between looks at the inbox, where there is no IDLE
_SHORTEST_IDLE = 0.2
_PAUSES = 0.5, 300  # after a failure: the first and the longest
_LOGIN_PAUSES = 60, 3600
_UNWELL_SECONDS = 120  # of failures, before /health says so
_BACKOFF = re.compile(r"Backoff Time: (\d{1,8}) milliseconds")  # Exchange's word when it throttles


class Accounts:
    def __init__(self, screener: Screener, teacher: Teacher) -> None:
        self._screener, self._teacher = screener, teacher
        self._followers: dict[Account, _Follower] = {}

    def reload(self) -> None:
        """Follows the accounts of the screener's settings, and tries refused logins again."""
        wanted = self._screener.settings.imap
        for account, follower in list(self._followers.items()):
            if account not in wanted or follower.is_refused:
                self._followers.pop(account).stop()
                follower.join(connection.PATIENCE / 10)
        for account in wanted:
            if account not in self._followers:
                self._followers[account] = _Follower(account, self._screener, self._teacher)
                self._followers[account].start()

    def refused(self) -> int:
        return sum(follower.is_refused for follower in self._followers.values())

    def failing(self) -> int:
        since = time.monotonic() - _UNWELL_SECONDS
        return sum(f.failing_since < since and not f.is_refused for f in self._followers.values())

    def stop(self) -> None:
        for follower in self._followers.values():
            follower.stop()
        deadline = time.monotonic() + 2  # what is cut short is finished at the next start
        for follower in self._followers.values():
            follower.join(max(deadline - time.monotonic(), 0))


class _Follower(threading.Thread):
    def __init__(self, account: Account, screener: Screener, teacher: Teacher) -> None:
        super().__init__(name=f"imap {account.server}", daemon=True)
        self._account, self._screener, self._teacher = account, screener, teacher
        self._stopping = threading.Event()
        self._wake, self._waker = os.pipe()
        self._failures, self._complaint = 0, ""
        self._stumbles = Stumbles()
        self._announced = self.is_refused = False
        self.failing_since = float("inf")

    def stop(self) -> None:
        self._stopping.set()
        os.close(self._waker)

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._opened() as (server, record):
                    self._follow(server, record)
            except Exception as error:
                self._stopping.wait(self._failed(error))
        os.close(self._wake)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Server, Record]]:
        settings, client = self._screener.settings, connection.signed_in(self._account)
        path = path_of(settings.state, self._account)
        try:
            with (
                closing(Record(settings.state, self._account, scratch=settings.dry_run)) as record,
                connection.explained(self._account.server),
            ):
                yield Server(client), record
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) and not settings.dry_run:
                path.replace(path.with_suffix(".damaged"))
                raise StoreError(f"{path} is damaged, so it was set aside") from error
            raise StoreError(f"{path}: {error}", "check the state folder") from error
        finally:
            connection.close(client)

    def _follow(self, server: Server, record: Record) -> None:
        box = Mailbox(self._account, server, record, self._screener, self._teacher, self._stumbles)
        rounds = Rounds(box, server, record, self._complain)
        while not self._stopping.is_set():
            pause = rounds.turn(self._screener.settings)
            self._recovered()
            if box.tracker.has_news(box.tracker.folders[0]):
                continue
            if server.can_idle and pause > _SHORTEST_IDLE:
                server.idle(pause, self._wake)
            else:
                self._stopping.wait(min(pause, _POLL_SECONDS))

    def _recovered(self) -> None:
        if self._failures or not self._announced:
            owner = self._screener.users.name(self._account.owner)
            log.info("watching %s, which teaches the user %s", self._account.server, owner)
            self._announced, self._complaint = True, ""
        self._failures, self.is_refused, self.failing_since = 0, False, float("inf")

    def _failed(self, error: Exception) -> float:
        """Returns the seconds until the next try."""
        if refused := isinstance(error, connection.LoginError):
            self._failures *= self.is_refused
        self.is_refused, self.failing_since = refused, min(self.failing_since, time.monotonic())
        self._complain(error)
        first, longest = _LOGIN_PAUSES if refused else _PAUSES
        pause = min(first * 2.0 ** min(self._failures, 20), longest)
        self._failures += 1
        asked = _BACKOFF.search(str(error))
        return max(pause, int(asked[1]) / 1000) if asked else pause

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint and not self._stopping.is_set():
            expected = isinstance(error, HamwiseError)
            log.error("%s; will try again", printable(str(error)), exc_info=not expected)
        self._complaint = str(error)
