"""The milter door's sockets: bytes go to a Session, and its replies go back.

Whenever we drop a connection, the MTA still has the message and applies its own default action.
"""

import asyncio
import logging
import socket
import time
from functools import partial
from typing import cast

from milter.filtering.screening import Screener
from milter.servers.connections import Connection, Listening
from milter.servers.milter.session import Mail, Session
from milter.servers.milter.wire import ACCEPT, MAX_FRAME, ProtocolError, frame
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

# The MTA says nothing for as long as its own client takes to send a message. libmilter waits
# about as long.
_SILENCE = 2 * 3600
_MAX_UNREAD = 2 * MAX_FRAME  # bytes; a reply may hold a whole Subject


async def open_milter(
    listener: socket.socket, screener: Screener, teacher: Teacher | None = None
) -> Listening:
    """The `teacher` hears whom users write to."""
    return await Listening("milter", screener, teacher).open(listener, _Milter)


class _Milter(Connection):
    def __init__(self, door: Listening) -> None:
        super().__init__(door)
        self._session = Session(self.screener.settings.max_message_bytes)
        self._waiting_for = (0, True)  # the command's number, and whether it has begun

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).set_write_buffer_limits(_MAX_UNREAD)
        super().connection_made(transport)

    @property
    def in_flight(self) -> bool:
        return self._session.in_message or self._session.in_frame

    def data_received(self, data: bytes) -> None:
        self._session.feed(data)
        if self.working:
            self.transport.pause_reading()
            return
        self._advance()
        if not self.working and not self.transport.is_closing():
            self._acknowledge()

    def replied(self, reply: bytes) -> None:
        self.transport.write(reply)
        self.transport.resume_reading()
        self._advance()

    def pause_writing(self) -> None:
        # An MTA reads each reply before it goes on. Whoever does not would fill our memory.
        log.warning("milter: dropped a client that does not read its replies")
        self.transport.abort()

    def _acknowledge(self) -> None:
        # Postfix holds a small write until its last is acknowledged (Nagle's algorithm), and
        # Linux holds that acknowledgement 40 ms for a reply, which we have negotiated away.
        connection = self.transport.get_extra_info("socket")
        if connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _advance(self) -> None:
        session, settings = self._session, self.screener.settings
        session.max_bytes = settings.max_message_bytes
        try:
            while not (self.working or self.transport.is_closing()) and (
                event := session.next_event()
            ):
                if isinstance(event, Mail):
                    self.work(partial(self._conclude, event))
                else:
                    self.transport.write(event)
        except ProtocolError as error:
            log.warning("milter: dropped a client: %s", error)
            self.transport.close()
        if session.ended:
            self.transport.close()
        elif self._waiting_for != (session.commands, session.in_frame):
            # A command that has begun must end in time, however it trickles.
            self._waiting_for = (session.commands, session.in_frame)
            silence = 0 if session.in_frame else _SILENCE
            self.deadline = time.monotonic() + max(silence, settings.idle_timeout)

    async def _conclude(self, mail: Mail) -> bytes:
        raw, envelope = mail.content.getvalue(), mail.envelope()
        screened = await self.screener.judge_async(
            raw, mail.recipients, "milter", mail.queue_id, envelope
        )
        outcome = self.screener.report(screened)
        if mail.login and self.door.submissions and outcome.action == "deliver":
            self.door.submissions.note(raw, envelope)
        if screened.own and envelope.leaving and all(envelope.leaving):
            return frame(ACCEPT)  # unmarked, as no later door of ours will see it
        return self._session.conclude(mail, outcome)
