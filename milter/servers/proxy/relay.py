"""An SMTP or LMTP server as the target: each command goes to it live, and its reply comes back.

A connection that ends before the message is sent is replaced once, unseen by the client. The
message itself is never sent twice.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from milter.servers.proxy import client, envelope
from milter.servers.proxy.client import HopError, HungUpError, Link
from milter.servers.proxy.data import END, Spliced, on_the_wire
from milter.servers.proxy.envelope import Command
from milter.servers.proxy.replies import Reply
from milter.settings.addresses import Hop

log = logging.getLogger(__name__)

KEEP_SECONDS = 2  # as in Postfix's cache: each idle connection ties up a process at the server
REUSE_SECONDS = 60  # a server's process takes up new settings only between connections
# After the final dot the server may store the message whatever we do, so giving up means a second
# copy. The client's patience ends this wait first: ten minutes by RFC 5321, 4.5.3.2.6.
FINAL_SECONDS = 3600
_DATA = b"DATA\r\n"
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
        loop = asyncio.get_running_loop()
        if self._closed or loop.time() > link.opened + REUSE_SECONDS:
            link.quit()
        else:
            self._idle[link] = loop.call_later(KEEP_SECONDS, self._expire, link)

    def _expire(self, link: Link) -> None:
        del self._idle[link]
        link.quit()


class Relaying:
    def __init__(self, relay: Relay, forwarded: dict[str, str]) -> None:
        self._relay = relay
        self._forwarded = forwarded
        self._link: Link | None = None
        self._briefed: Link | None = None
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

    async def data(self, message: Spliced, answer: Callable[[Reply], None]) -> None:
        recipients = len(self._accepted) - 1
        reply = await self._ask(_DATA)
        if reply.code != 354:
            for _ in range(recipients):
                answer(reply)
            return
        link, self._link = self._link, None
        assert link
        try:
            await link.send(on_the_wire(message.raw, opening=message.head, start=message.rest))
            for number in range(recipients):
                if number == 0 or self._relay.hop.lmtp:
                    reply = _for_client(await link.reply(FINAL_SECONDS), END)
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
        try:
            if self._link:
                # The server may have tired of waiting, in the cache or during a slow upload.
                with suppress(HungUpError):
                    if (reply := await self._ask_once(self._link, command)).code != 421:
                        return _for_client(reply, command)
                self.close()
            self._link = await self._relay.connect()
            return _for_client(await self._ask_once(self._link, command), command)
        except BaseException:
            self.close()
            raise

    async def _ask_once(self, link: Link, command: bytes) -> Reply:
        if link is not self._briefed:
            await self._brief(link)
        return await link.ask(command)

    async def _brief(self, link: Link) -> None:
        """Say whose mail this is, and then whatever an earlier connection had accepted."""
        for command in envelope.forwarding(self._forwarded, link.extensions.get("XFORWARD", "")):
            if not (reply := await link.ask(command)).ok:
                log.warning("the next hop refused XFORWARD with %r", reply.wire[:200])
        for command in self._accepted:
            if not (reply := await link.ask(command)).ok:
                raise HopError(f"hung up, then answered {reply.wire[:200]!r} to what it had taken")
        self._briefed = link


def _for_client(reply: Reply, command: bytes) -> Reply:
    # A 250 to the word DATA is no promise, and must not pass for one.
    if reply.code < 400 and not (reply.code == 354 if command == _DATA else reply.ok):
        raise HopError(f"said {reply.wire[:200]!r} out of turn")
    if reply.code == 421:  # it is the next hop that is closing, not we
        return Reply(451, b"".join(b"451" + line[3:] for line in reply.wire.splitlines(True)))
    return reply
