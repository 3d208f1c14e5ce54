"""A Maildir as the target: one copy of each message, whoever it is for, synced before the 250."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from milter.mailboxes.maildir import writing
from milter.servers.proxy import replies
from milter.servers.proxy.data import Spliced
from milter.servers.proxy.envelope import Command
from milter.servers.proxy.replies import Reply

log = logging.getLogger(__name__)


class MaildirTarget:
    answers_differ = False

    def __init__(self, folder: Path) -> None:
        self.extensions = dict.fromkeys(("8BITMIME", "SMTPUTF8", "ENHANCEDSTATUSCODES"), "")
        self._folder = folder

    async def look(self) -> None:
        """There is nothing to learn."""

    def begin(self, forwarded: dict[str, str]) -> "Storing":
        return Storing(self._folder)

    def close(self) -> None:
        """Nothing is held open."""


class Storing:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recipients = 0

    async def mail(self, command: Command) -> Reply:
        return replies.OK

    async def rcpt(self, command: Command) -> Reply:
        self._recipients += 1
        return replies.OK

    async def data(self, message: Spliced, answer: Callable[[Reply], None]) -> None:
        reply = await asyncio.to_thread(
            self._store, message.head + memoryview(message.raw)[message.rest :]
        )
        for _ in range(self._recipients):
            answer(reply)

    def close(self) -> None:
        """Nothing is held open."""

    def _store(self, message: bytes) -> Reply:
        try:
            writing.create(self._folder)
            # CRLF belongs to the wire. Readers of a Maildir expect LF.
            writing.deliver(self._folder, message.replace(b"\r\n", b"\n"))
        except OSError as error:
            log.error("cannot store mail in %s, so it is deferred: %s", self._folder, error)
            return replies.NOT_STORED
        return replies.STORED
