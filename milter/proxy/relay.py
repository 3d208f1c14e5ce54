"""An SMTP or LMTP server as the target: each command goes to it live, and its reply comes back.

A connection that ends before the message is sent is replaced once, unseen by the client. The
message itself is never sent twice.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from milter.proxy import client, envelope
from milter.proxy.address import Hop
from milter.proxy.client import HopError, HungUpError, Link
from milter.proxy.data import on_the_wire
from milter.proxy.envelope import Command
from milter.proxy.replies import Reply

log = logging.getLogger(__name__)

KEEP_SECONDS = 2  # as in Postfix's cache: each idle connection ties up a process at the server
_UNKNOWN_PARAMETER = (500, 501, 504, 555)


class Relay:
    def __init__(self, hop: Hop, hostname: str, timeout: float) -> None:
        self.hop = hop
        self.answers_differ = hop.lmtp
        # Until we know, offer much: a client bounces mail that needs what is not on offer.
        self.extensions = dict.fromkeys(("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES"), "")
        self.extensions["XFORWARD"] = " ".join(envelope.FORWARDED)
        self._hostname = hostname
        self._timeout = timeout
        self._idle: dict[Link, asyncio.TimerHandle] = {}
        self._closed = False

    async def look(self) -> None:
        if not any(link.ready for link in self._idle):
            with suppress(HopError):  # MAIL will meet it again, and report it
                self.release(await self.connect())

    def begin(self, forwarded: dict[str, str]) -> "Relaying":
        return Relaying(self, forwarded)

    def close(self) -> None:
        self._closed = True
        while link := self.reuse():
            link.quit()

    async def connect(self) -> Link:
        link = await client.connect(self.hop, self._hostname, self._timeout)
        self.extensions = link.extensions
        return link

    def reuse(self) -> Link | None:
        """The newest idle connection, so that those which are not needed expire."""
        if not self._idle:
            return None
        link, timer = self._idle.popitem()
        timer.cancel()
        return link

    def release(self, link: Link) -> None:
        if self._closed:
            link.quit()
        else:
            loop = asyncio.get_running_loop()
            self._idle[link] = loop.call_later(KEEP_SECONDS, self._expire, link)

    def _expire(self, link: Link) -> None:
        del self._idle[link]
        link.quit()


class Relaying:
    def __init__(self, relay: Relay, forwarded: dict[str, str]) -> None:
        self._relay = relay
        self._forwarded = forwarded
        self._link: Link | None = None
        self._accepted: list[bytes] = []  # MAIL, then each RCPT

    async def mail(self, command: Command) -> Reply:
        self._link = self._relay.reuse()
        return await self.rcpt(command)

    async def rcpt(self, command: Command) -> Reply:
        reply = await self._ask(command.wire())
        if reply.code in _UNKNOWN_PARAMETER:
            # Before its queue, Postfix passes on DSN and the like whatever we offered.
            plain = command.within(self._relay.extensions)
            if plain != command:
                command, reply = plain, await self._ask(plain.wire())
        if reply.ok:
            self._accepted.append(command.wire())
        return reply

    async def data(self, message: bytes, answer: Callable[[Reply], None]) -> None:
        recipients = len(self._accepted) - 1
        reply = await self._ask(b"DATA\r\n")
        if reply.code != 354:
            for _ in range(recipients):
                answer(reply)
            return
        link, self._link = self._link, None
        assert link
        try:
            await link.send(on_the_wire(message))
            for number in range(recipients):
                if number == 0 or self._relay.hop.lmtp:
                    reply = _for_client(await link.reply())
                answer(reply)
        except BaseException:
            link.abort()
            raise
        self._relay.release(link)

    def close(self) -> None:
        if self._link:
            self._link.quit()
            self._link = None

    async def _ask(self, command: bytes) -> Reply:
        link, self._link = self._link, None
        try:
            reply = None
            if link:
                # The server may have tired of waiting, in the cache or during a slow upload.
                with suppress(HungUpError):
                    reply = await self._ask_on(link, command)
            if not link or not reply or reply.code == 421:
                if link:
                    link.abort()
                link = await self._relay.connect()
                await self._catch_up(link)
                reply = await self._ask_on(link, command)
            reply = _for_client(reply, data=command == b"DATA\r\n")
        except BaseException:
            if link:
                link.abort()
            raise
        self._link = link
        return reply

    async def _ask_on(self, link: Link, command: bytes) -> Reply:
        if not self._accepted:
            await self._forward(link)
        return await link.ask(command)

    async def _catch_up(self, link: Link) -> None:
        """Say again what the last connection had accepted."""
        if self._accepted:
            await self._forward(link)
        for command in self._accepted:
            if not (reply := await link.ask(command)).ok:
                raise HopError(f"hung up, then answered {reply.wire[:200]!r} to what it had taken")

    async def _forward(self, link: Link) -> None:
        for command in envelope.forwarding(self._forwarded, link.extensions.get("XFORWARD", "")):
            if not (reply := await link.ask(command)).ok:
                log.warning("the next hop refused XFORWARD with %r", reply.wire[:200])


def _for_client(reply: Reply, data: bool = False) -> Reply:
    """`data` says that it answers the DATA command, where a 250 would be no promise."""
    if reply.code < 400 and not (reply.code == 354 if data else reply.ok):
        raise HopError(f"said {reply.wire[:200]!r} out of turn")
    if reply.code == 421:  # it is the next hop that is closing, not we
        return Reply(451, b"".join(b"451" + line[3:] for line in reply.wire.splitlines(True)))
    return reply
