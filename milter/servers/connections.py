"""What the network doors share: admitting clients, timing them out, and closing down.

A door turns away a client that is not allowed or is one too many, and drops one that stalls.
Either way the client keeps its message, so no mail is lost here.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Self, cast

from milter.filtering.screening import Screener
from milter.servers.access import allowed
from milter.servers.submissions import Submissions
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_SWEEP = 1.0  # seconds; one timer for the door is cheaper than one for each read


class Connection(asyncio.Protocol):
    """One client. A subclass reads its protocol, and keeps `deadline` and `in_flight` true."""

    # Last words, for a protocol that has them.
    denied_reply = b""
    busy_reply = b""
    timeout_reply = b""
    closing_reply = b""

    def __init__(self, door: "Listening") -> None:
        self.door = door
        self.screener = door.screener
        self.deadline = time.monotonic() + self.screener.settings.idle_timeout
        self.working = False  # the reply is being made
        self._task: asyncio.Task[None] | None = None

    @property
    def in_flight(self) -> bool:
        """Whether a shutdown should wait for this client."""
        raise NotImplementedError

    def replied(self, reply: bytes) -> None:
        """Send what `work` made."""
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        settings, peer = self.screener.settings, transport.get_extra_info("peername")
        if not allowed(peer, settings):
            log.warning("%s: refused %s, which is not in allowed_networks", self.door.name, peer)
            self.hang_up(self.denied_reply)
        elif len(self.door.connections) >= settings.max_connections:
            log.warning("%s: refused a client, as max_connections is reached", self.door.name)
            self.hang_up(self.busy_reply)
        else:
            self.door.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.door.connections.discard(self)
        if self._task:  # or clients that hang up could queue work past max_connections
            self._task.cancel()

    def hang_up(self, reply: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(reply)
            self.transport.close()

    def work(self, make_reply: Callable[[], Awaitable[bytes]]) -> None:
        self.working = True
        self._task = asyncio.get_running_loop().create_task(self._work(make_reply))

    async def _work(self, make_reply: Callable[[], Awaitable[bytes]]) -> None:
        try:
            reply = await make_reply()
            self.working, self._task = False, None
            if not self.transport.is_closing():
                self.replied(reply)
        except Exception:
            log.exception("%s: dropped a client after a fault", self.door.name)
            self.transport.abort()


class Listening:
    """An open door."""

    _server: asyncio.AbstractServer

    def __init__(self, name: str, screener: Screener, teacher: Teacher | None = None) -> None:
        self.name = name
        self.screener = screener
        self.connections: set[Connection] = set()
        self.submissions = Submissions(teacher) if teacher else None
        self.closing = False

    async def open(self, listener: socket.socket, connect: Callable[[Self], Connection]) -> Self:
        loop = asyncio.get_running_loop()
        # create_server takes a Unix socket too and, unlike create_unix_server, never unlinks the
        # path, which other workers may share.
        self._server = await loop.create_server(
            lambda: connect(self), sock=listener, backlog=socket.SOMAXCONN
        )
        self._sweep()
        return self

    async def close(self) -> None:
        """Stop accepting, drop idle clients and wait for the mail in flight."""
        self.closing = True
        self._server.close()
        try:
            while True:
                await asyncio.sleep(0.05)  # first, so that what has already arrived is read
                for connection in list(self.connections):
                    if not connection.working and not connection.in_flight:
                        connection.hang_up(connection.closing_reply)
                if not self.connections:
                    break
            if self.submissions:
                await self.submissions.finish()
        finally:
            self._timer.cancel()
            for connection in list(self.connections):
                connection.transport.abort()

    def _sweep(self) -> None:
        now = time.monotonic()
        for connection in list(self.connections):
            if connection.deadline < now and not connection.working:
                log.warning("%s: dropped a client that stalled; see idle_timeout", self.name)
                connection.hang_up(connection.timeout_reply)
                connection.transport.abort()
        self._timer = asyncio.get_running_loop().call_later(_SWEEP, self._sweep)
