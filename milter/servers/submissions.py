"""Telling the teacher whom our people write to, without making their mail wait for the disk."""

import asyncio
import logging
from collections import deque

from classifier.errors import HamwiseError
from classifier.mail import head
from milter.senders import origin
from milter.senders.origin import Envelope
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_MAX_WAITING = 500  # past this the oldest go untold; the Sent folder tells of them too
_MAX_HEAD = 32 * 1024


class Submissions:
    def __init__(self, teacher: Teacher) -> None:
        self._teacher = teacher
        self._waiting: deque[tuple[str, bytes]] = deque(maxlen=_MAX_WAITING)
        self._telling: asyncio.Task[None] | None = None

    def note(self, raw: bytes, envelope: Envelope) -> None:
        """It takes any message, and ignores those for which nobody logged in."""
        if not (login := origin.submitter(raw, envelope, self._teacher.settings)):
            return
        headers, sender = raw[: min(head.span(raw)[1], _MAX_HEAD)] + b"\n", envelope.sender or ""
        # Whoever logs in as "bob" gets mail as bob@example.org, which may name another user.
        spellings = [login, sender] if sender.lower().startswith(f"{login.lower()}@") else [login]
        self._waiting += ((user, headers) for user in {*map(self._teacher.users.name, spellings)})
        if not self._telling or self._telling.done():
            self._telling = asyncio.create_task(self._tell())

    async def finish(self) -> None:
        if self._telling:
            await self._telling

    async def _tell(self) -> None:
        while self._waiting:
            by_user: dict[str, list[bytes]] = {}
            for user, headers in self._waiting:
                by_user.setdefault(user, []).append(headers)
            self._waiting.clear()
            for user, sent in by_user.items():
                try:
                    await asyncio.to_thread(self._teacher.wrote, user, sent)
                except HamwiseError as error:
                    log.warning("could not note whom a user wrote to: %s", error)
