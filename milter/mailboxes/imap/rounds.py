"""What is looked at when: the inbox at each turn, Junk often, and all folders now and then."""

import logging
import time
from collections.abc import Callable

from imapclient import exceptions

from classifier.errors import StoreError
from classifier.text import printable
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.mailbox import Mailbox
from milter.mailboxes.imap.record import Record
from milter.mailboxes.imap.server import INBOX, ImapFolder, Server
from milter.settings import Settings

log = logging.getLogger(__name__)

_GLANCE_SECONDS = 30  # between looks at Junk, which also renew the IDLE
_TURN_SECONDS = 0.3  # spent on other folders; then new mail comes first again
_BUSY_PAUSE = 0.05


class Rounds:
    def __init__(
        self, box: Mailbox, server: Server, record: Record, complain: Callable[[Exception], None]
    ) -> None:
        self._box, self._tracker, self._server, self._record = box, box.tracker, server, record
        self._complain = complain
        self._next_glance = self._next_round = 0.0
        self._waiting: list[ImapFolder] = []  # still to be glanced at
        self._settling = False

    def turn(self, settings: Settings) -> float:
        """Returns the seconds until the next, unless the inbox changes sooner."""
        box, tracker, now = self._box, self._tracker, time.monotonic()
        if now >= self._next_round and not self._waiting:
            self._list(settings)
            self._next_round, self._settling = now + settings.rescan_interval, True
            self._record.expire()
            for junk in tracker.junk:  # before any move, so that one that was cut short is found
                tracker.glance(junk, at_flags=True)
        tracker.look_for_new(tracker.folders[0])
        box.judge_new()
        # A rule's second copy must not pass for a rescue, and a rescue may have come from Trash.
        came_back = any(s.task == "weigh" and s.folder == INBOX for s in self._record.tasks())
        if (box.has_filed or came_back) and not self._waiting:
            self._waiting, box.has_filed = tracker.others, False
        if tracker.look(tracker.folders[0]) or self._record.tasks() or now >= self._next_glance:
            self._next_glance = now + _GLANCE_SECONDS
            if [junk for junk in tracker.junk if tracker.glance(junk)]:
                self._list(settings)  # to find where the mail has gone
            tracker.close_moves()
            box.file_waiting()
        turn_ends = time.monotonic() + _TURN_SECONDS
        while self._waiting and time.monotonic() < turn_ends:
            self._glance(self._waiting.pop())
        if self._learn() or self._waiting or box.has_new():
            return _BUSY_PAUSE
        return min(self._next_glance, self._next_round) - time.monotonic()

    def _list(self, settings: Settings) -> None:
        self._tracker.take_folders(self._server.folders(settings))
        self._waiting = self._tracker.others

    def _glance(self, folder: ImapFolder) -> None:
        try:
            self._tracker.glance(folder)
        except exceptions.IMAPClientError as error:  # Exchange lists folders that it will not open
            if connection.ends_all(error):
                raise
            log.debug("passed over a folder: %s", printable(str(error)[:200]))

    def _learn(self) -> bool:
        """Says whether there is more to do."""
        try:
            if self._box.learn():
                return True
            if self._settling and not self._waiting:
                self._settling = self._box.settle()
        except StoreError as error:  # mail is still filed, and the tasks wait
            self._complain(error)
            return False
        return self._settling
