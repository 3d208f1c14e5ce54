"""One client's SMTP or LMTP conversation: envelope to the target, message through the screener.

The client hears the target's own replies, and 2xx to a message only once the target has it.
"""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import ClassVar

from aiosmtpd.smtp import syntax

from milter.filtering import tagging
from milter.senders.origin import Envelope
from milter.servers.access import is_own_server
from milter.servers.connections import Listening
from milter.servers.proxy import envelope, replies
from milter.servers.proxy.client import HopError
from milter.servers.proxy.data import Spliced
from milter.servers.proxy.replies import Reply
from milter.servers.proxy.target import Target, Transaction, size_limit
from milter.servers.proxy.wire import Wire

log = logging.getLogger(__name__)

MAX_RECIPIENTS = 1000
_PASSED_ON = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES", "XFORWARD")
_COMMON_VERBS = ("MAIL", "RCPT", "DATA", "XFORWARD", "RSET", "NOOP", "VRFY", "HELP", "QUIT")
_MESSAGE_ID = re.compile(rb"\n(?i:message-id):\s*+(\S{1,200})")


class Session(Wire):
    lmtp: ClassVar[bool]

    def __init__(self, door: Listening, find_target: Callable[[], Target]) -> None:
        super().__init__(door)
        self._find_target = find_target
        self._transaction: Transaction | None = None
        self.reset()

    @property
    def in_flight(self) -> bool:
        return self._transaction is not None

    def reset(self) -> None:
        if self._transaction:
            self._transaction.close()
        self._transaction = None
        self._sender = ""
        self._recipients: list[str] = []
        self._forwarded: dict[str, str] = {}
        # A pipelining client sends RCPT and DATA before it sees our 4xx. They must get no 5xx.
        self._deferral: Reply | None = None

    async def greet(self, name: str | None) -> None:
        if not name:
            return await self.send(replies.BAD_SYNTAX.wire)
        self.reset()
        assert self.session
        self.session.host_name, self.session.extended_smtp = name, True
        target, limit = self._find_target(), self.screener.settings.max_message_bytes
        await target.look()
        offers = [self.hostname, "PIPELINING", f"SIZE {min(limit, size_limit(target) or limit)}"]
        for extension in _PASSED_ON:
            if extension in target.extensions:
                words = target.extensions[extension].upper().split()
                offers.append(" ".join([extension, *(w for w in words if w in envelope.FORWARDED)]))
        if target.answers_differ and not self.lmtp:
            offers.append("LIMITS RCPTMAX=1")  # RFC 9422
        return await self.send(replies.reply(250, *offers).wire)

    @syntax("XFORWARD <attribute>=<value> ...")
    async def smtp_XFORWARD(self, arg: str | None) -> None:
        attributes = envelope.parse_forwarded(arg)
        if self._transaction or attributes is None:
            reply = replies.IN_TRANSACTION if self._transaction else replies.BAD_SYNTAX
        else:
            self._forwarded |= attributes
            reply = replies.OK
        await self.send(reply.wire)

    @syntax("MAIL FROM:<address> [parameters]")
    async def smtp_MAIL(self, arg: str | None) -> None:
        if self.door.closing and not self._transaction:
            self.hang_up(self.closing_reply)
        else:
            await self.send((await self._guarded(self._mail(arg))).wire)

    @syntax("RCPT TO:<address> [parameters]")
    async def smtp_RCPT(self, arg: str | None) -> None:
        await self.send((await self._guarded(self._rcpt(arg))).wire)

    @syntax("DATA")
    async def smtp_DATA(self, arg: str | None) -> None:
        if not self._recipients or arg:
            refusal = replies.BAD_SYNTAX if arg else self._deferral or replies.NEED_RECIPIENT
            return await self.send(refusal.wire)
        owed = len(self._recipients) if self.lmtp else 1  # RFC 2033, 4.2

        def answer(reply: Reply) -> None:
            nonlocal owed
            if owed:
                owed -= 1
                self.write(reply.wire)

        await self.send(replies.GO_AHEAD.wire)
        try:
            raw = await self.read_message()
        except Exception:
            self.transport.abort()  # or the rest of the message would be read as commands
            raise
        refusal = await self._guarded(self._pass_on(raw, answer))
        self.reset()
        return await self.send(refusal.wire * owed)

    async def _guarded(self, step: Awaitable[Reply]) -> Reply:
        try:
            return await step
        except HopError as error:
            relay = self.screener.settings.relay
            log.warning("%s: deferred mail, as the next hop %s %s", self.door.name, relay, error)
            self._deferral = replies.HOP_FAILED
        except Exception as error:
            await self.handle_exception(error)
            self._deferral = replies.FAULT
        return self._deferral

    async def _mail(self, arg: str | None) -> Reply:
        if not self.session or not self.session.host_name:
            return replies.NEED_GREETING
        if self._transaction:
            return replies.IN_TRANSACTION
        self._deferral = None
        if not (command := envelope.parse("MAIL", "FROM", arg)):
            return replies.BAD_SYNTAX
        if command.declared_size() > self.screener.settings.max_message_bytes:
            return replies.TOO_LARGE
        # A reload may change the target, but not for a message that has begun.
        self._target, self._sender = self._find_target(), command.address
        self._transaction = self._target.begin(self._forwarded)
        reply = replies.FAULT
        try:
            reply = await self._transaction.mail(command)
        finally:
            if not reply.ok:
                self.reset()
        if 400 <= reply.code < 500:
            self._deferral = reply
        return reply

    async def _rcpt(self, arg: str | None) -> Reply:
        if not self._transaction:
            return self._deferral or replies.NEED_MAIL
        if not (command := envelope.parse("RCPT", "TO", arg)):
            return replies.BAD_SYNTAX
        if self._recipients and self._target.answers_differ and not self.lmtp:
            # SMTP has one reply for all. Were the target to take the message for one recipient
            # and not for another, any reply would lose it, bounce it or have it sent twice.
            return replies.OK if command.address in self._recipients else replies.TOO_MANY
        if len(self._recipients) >= MAX_RECIPIENTS:
            return replies.TOO_MANY
        reply = await self._transaction.rcpt(command)
        if reply.ok:
            self._recipients.append(command.address)
        return reply

    async def _pass_on(self, raw: bytes | None, answer: Callable[[Reply], None]) -> Reply:
        """Returns the reply for each recipient that the target has not answered for."""
        transaction = self._transaction
        assert transaction
        if raw is None:
            log.warning("%s: refused a message over max_message_bytes", self.door.name)
            return replies.TOO_LARGE
        raw = raw or b"\r\n"  # an empty message has no line end for our headers to copy
        facts = self._envelope()
        outcome = await self.screener.screen_async(
            raw, self._recipients, door=self.door.name, id=self._log_id(raw), envelope=facts
        )
        if outcome.action in ("defer", "reject"):
            return replies.UNSCORED if outcome.action == "defer" else replies.SPAM
        if self.door.submissions:
            self.door.submissions.note(raw, facts)
        message = Spliced(raw, *tagging.tagged_head(raw, outcome))
        if len(raw) <= size_limit(self._target) < message.size:
            log.warning("%s: left a message untagged to fit the next hop's SIZE", self.door.name)
            plain = outcome._replace(headers=[], subject_tag="")
            message = Spliced(raw, *tagging.tagged_head(raw, plain))
        await transaction.data(message, answer)
        return replies.FAULT

    def _envelope(self) -> Envelope:
        client, peer = (
            envelope.forwarded_client(self._forwarded),
            self.transport.get_extra_info("peername"),
        )
        trusted = is_own_server(peer, self.screener.settings)
        return Envelope(
            client if trusted else None, self._sender, trusted=trusted, outbound=not self.lmtp
        )

    def _log_id(self, raw: bytes) -> str:
        """Postfix's queue id if it told us, or else the Message-ID: both are in its own log."""
        queue_id = self._forwarded.get("IDENT", "")
        if queue_id and queue_id.upper() != "[UNAVAILABLE]":
            return queue_id
        found = _MESSAGE_ID.search(b"\n" + raw[: 32 * 1024])
        return found[1].decode(errors="replace") if found else ""


class SmtpSession(Session):
    lmtp = False
    verbs = ("HELO", "EHLO", *_COMMON_VERBS)

    @syntax("EHLO <hostname>")
    async def smtp_EHLO(self, hostname: str | None) -> None:
        await self.greet(hostname)


class LmtpSession(Session):
    lmtp = True
    verbs = ("LHLO", *_COMMON_VERBS)

    @syntax("LHLO <hostname>")
    async def smtp_LHLO(self, hostname: str | None) -> None:
        await self.greet(hostname)
