"""aiosmtpd's server, with its limits, timer and errors made safe for a relay.

It reads the commands and answers those that touch no mail. This is the only module that knows
its private parts, and the reason that its version is pinned.
"""

import asyncio
import logging
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from typing import ClassVar

from aiosmtpd.smtp import SMTP

from milter.servers.connections import Connection, Listening
from milter.servers.proxy import replies
from milter.servers.proxy.data import DataReader

log = logging.getLogger(__name__)
# Its warnings quote what a client sent, unescaped.
logging.getLogger("mail.log").setLevel(logging.ERROR)

MAX_COMMAND_BYTES = 4096  # DSN parameters alone may take 600, past the classic 512
MIN_BYTES_PER_SECOND = 500  # Postfix's own floor
GRACE_TIMEOUTS = 10  # how many idle timeouts a message may take before that floor applies


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []


class Wire(SMTP, Connection):
    verbs: ClassVar[tuple[str, ...]]  # the commands on offer
    transport: asyncio.Transport
    _taking: Callable[[bytes], None] | None = None  # while a message arrives

    command_size_limit = MAX_COMMAND_BYTES
    command_size_limits = defaultdict(lambda: MAX_COMMAND_BYTES)  # noqa: RUF012
    line_length_limit = 256 * 1024  # with our DATA reader, only the size of the read buffer

    busy_reply = replies.BUSY.wire
    closing_reply = replies.CLOSING.wire
    denied_reply = replies.DENIED.wire
    timeout_reply = replies.TIMED_OUT.wire

    def __init__(self, door: Listening) -> None:
        Connection.__init__(self, door)
        SMTP.__init__(
            self,
            _NoHooks(),
            enable_SMTPUTF8=True,  # lets any bytes through; what is offered is up to the target
            hostname=self.screener.settings.hostname or socket.gethostname(),
            ident=f"{'LMTP' if door.name == 'lmtp' else 'ESMTP'} hamwise",
            loop=asyncio.get_running_loop(),
        )

    def __dir__(self) -> list[str]:
        # aiosmtpd inspects every attribute for each connection, which costs more than scoring.
        return [f"smtp_{verb}" for verb in self.verbs]

    def reset(self) -> None:
        """Forget the transaction. Called on a greeting, on RSET and when the client has gone."""
        raise NotImplementedError

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    async def push(self, status: str | bytes) -> None:
        """Send one of aiosmtpd's own replies."""
        line = status.encode(errors="replace") if isinstance(status, str) else status
        await self.send(line + b"\r\n")

    async def send(self, data: bytes) -> None:
        """Finish our turn, and start the clock for the client's."""
        if self.transport.is_closing():
            raise asyncio.CancelledError  # commands that are still in the buffer must not run
        self.transport.write(data)
        self.working = False
        self.deadline = time.monotonic() + self.screener.settings.idle_timeout
        if self.transport.get_write_buffer_size():
            await self._writer.drain()

    async def read_message(self) -> bytes | None:
        """What follows DATA, or None if it is too large."""
        settings, started = self.screener.settings, time.monotonic()
        idle, limit = settings.idle_timeout, settings.max_message_bytes
        reader = DataReader(limit)
        ended = self.loop.create_future()

        def take(block: bytes) -> None:
            if ended.cancelled():  # the client has gone
                return
            if (rest := reader.feed(block)) is None:
                allowance = GRACE_TIMEOUTS * idle + min(reader.size, limit) / MIN_BYTES_PER_SECOND
                self.deadline = min(time.monotonic() + idle, started + allowance)
            else:
                self._taking, self.working = None, True
                self._reader.feed_data(rest)  # commands that were sent ahead
                ended.set_result(None)

        waiting = self._reader._buffer  # type: ignore[attr-defined]
        early = await self._reader.read(len(waiting)) if waiting else b""
        self._taking = take
        try:
            if early:
                take(early)
            await ended
        finally:
            self._taking = None
        return reader.take()

    def data_received(self, data: bytes) -> None:
        # A message bypasses the stream's buffer, which would copy it twice.
        if self._taking:
            self._taking(data)
        else:
            super().data_received(data)

    async def handle_exception(self, error: Exception) -> str:
        log.error("%s: deferred mail after a fault", self.door.name, exc_info=error)
        return replies.FAULT.wire.decode().rstrip()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        Connection.connection_made(self, transport)
        if not transport.is_closing():
            SMTP.connection_made(self, transport)

    def connection_lost(self, error: Exception | None) -> None:
        Connection.connection_lost(self, error)
        asyncio.StreamReaderProtocol.connection_lost(self, error)
        if self._handler_coroutine:
            self._handler_coroutine.cancel()
        self.reset()
        # These refer back to us, and would keep a message until the collector's next full pass.
        self._taking = None
        self._handler_coroutine = self._client_connected_cb = None
        self._smtp_methods = {}

    def eof_received(self) -> bool:
        """A client that has gone will send its message again, so this copy is dropped."""
        if self._reader._buffer[-6:].upper() == b"QUIT\r\n":  # type: ignore[attr-defined]
            return True  # it has said all in one go, as a script does, and is still listening
        if self._handler_coroutine:
            self._handler_coroutine.cancel()
        return False

    def _reset_timeout(self, duration: float | None = None) -> None:
        """Called as each command begins. From here the next hop's timeout applies."""
        self.working = True

    def _set_rset_state(self) -> None:
        self.reset()
