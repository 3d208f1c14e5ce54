"""One SMTP or LMTP connection to the next hop.

No wait lasts longer than its timeout. Every failure is a HopError, and ends the connection.
"""

import asyncio
import socket
from collections import deque
from collections.abc import Iterable
from typing import cast

from milter.servers.proxy.replies import Reply, ReplyReader
from milter.settings.addresses import Hop

_MAX_UNREAD_REPLIES = 10_000  # LMTP sends one for each recipient, all at once


class HopError(Exception):
    """The next hop is down, silent or not making sense. The text completes "the next hop ..."."""


class HungUpError(HopError):
    """The connection has ended, as an idle one may. A new one could well work."""


class Link(asyncio.Protocol):
    def __init__(self, timeout: float) -> None:
        self.extensions: dict[str, str] = {}  # what the server offered, with the arguments
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self.opened = self._loop.time()
        self._reader = ReplyReader()
        self._replies: deque[Reply] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._error: HopError | None = None
        self._congested = False

    @property
    def ready(self) -> bool:
        """Whether it is open, and the server is waiting for us to speak."""
        return not self._error and not self._replies

    async def ask(self, command: bytes) -> Reply:
        self._write(command)
        return await self.reply()

    async def reply(self, timeout: float = 0) -> Reply:
        """It waits for the link's own timeout, or for a longer one."""
        while not self._replies:
            await self._wait(max(timeout, self._timeout))
        return self._replies.popleft()

    async def send(self, blocks: Iterable[bytes | memoryview]) -> None:
        for number, block in enumerate(blocks):
            if number:
                await asyncio.sleep(0)  # other mail gets its turn
            while self._congested:
                await self._wait(self._timeout)
            self._write(block)

    def quit(self) -> None:
        """Leave politely. Not for use in the middle of a message."""
        if self.ready and not self._transport.is_closing():
            self._transport.write(b"QUIT\r\n")
        self.abort()

    def abort(self) -> None:
        """Hang up and drop what is unsent, so that the server discards an unfinished message."""
        self._fail(HungUpError("hung up"))

    def _write(self, data: bytes | memoryview) -> None:
        # A reply that came early would be taken for the answer to this, even to the final dot.
        if self._replies:
            self._fail(HungUpError(f"said {self._replies[0].wire[:200]!r} out of turn"))
        elif self._transport.is_closing():
            self.abort()
        self._raise_error()
        self._transport.write(data)

    async def _wait(self, timeout: float) -> None:
        self._raise_error()
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(timeout, self._time_out, timeout)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _raise_error(self) -> None:
        if self._error:
            # A copy: the traceback of a stored error would keep the message in memory.
            raise type(self._error)(*self._error.args)

    def _time_out(self, timeout: float) -> None:
        self._fail(HopError(f"was silent for {timeout:g} s"))

    def _fail(self, error: HopError) -> None:
        self._error = self._error or error
        self._transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            replies = self._reader.feed(data)
        except ValueError as error:
            self._fail(HopError(str(error)))
            return
        self._replies += replies
        if len(self._replies) > _MAX_UNREAD_REPLIES:
            self._replies.clear()
            self._fail(HopError("sent replies without end"))
        elif replies:
            self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()


async def connect(hop: Hop, hostname: str, timeout: float) -> Link:
    """A connection that has been greeted and is ready for MAIL."""
    loop, link = asyncio.get_running_loop(), Link(timeout)
    try:
        async with asyncio.timeout(timeout):
            if isinstance(hop.address, str):
                await loop.create_unix_connection(lambda: link, hop.address)
            else:
                await loop.create_connection(lambda: link, *hop.address)
    except OSError as error:
        raise HopError(f"cannot be reached: {error.strerror or 'timed out'}") from error
    try:
        answer = await link.reply()
        if answer.ok:
            verb = "LHLO" if hop.lmtp else "EHLO"
            answer = await link.ask(f"{verb} {hostname or socket.gethostname()}\r\n".encode())
        if not answer.ok:
            raise HopError(f"turned us away with {answer.wire[:200]!r}")
    except BaseException:
        link.abort()
        raise
    offers = (line.partition(" ") for line in answer.lines[1:])
    link.extensions = {name.upper(): arguments for name, _, arguments in offers}
    return link
