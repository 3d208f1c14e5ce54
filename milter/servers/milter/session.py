"""One milter connection as a state machine, with no I/O of its own.

    feed(bytes) -> next_event() -> bytes to send | Mail | None
    Mail -> screened by the caller -> conclude(mail, outcome) -> bytes to send

Nothing in a message can raise. A peer that breaks the protocol raises ProtocolError.
"""

from collections import Counter
from dataclasses import dataclass, field

from classifier.mail import verdicts
from classifier.mail.route import Hop
from milter.filtering.tagging import Outcome
from milter.senders.origin import Envelope
from milter.servers.buffer import Buffer
from milter.servers.milter import wire
from milter.servers.milter.wire import ProtocolError, frame, header_edit

# Postfix reads through all the headers for each one that we delete.
MAX_VERDICT_HEADERS = 1000
MAX_RECIPIENTS = 10_000
_MAX_ADDRESS = 1000

_NEEDED_ACTIONS = wire.MAY_ADD_HEADERS | wire.MAY_CHANGE_HEADERS
_WANTED_FLAGS = sum(wire.NOT_SENT.values()) | sum(wire.NO_REPLY.values()) | wire.LEADING_SPACE
_CONTINUE = frame(wire.CONTINUE)
_OUTBOUND_MAILERS = (b"smtp", b"esmtp", b"smtp8", b"dsmtp")
_NO_CLIENT = Hop()
_REFUSALS = {
    "defer": frame(wire.REPLY_CODE, b"451 4.7.1 The spam filter failed; try again later\0"),
    "reject": frame(wire.REPLY_CODE, b"550 5.7.1 Message refused as spam\0"),
}
_TOO_MANY = frame(wire.REPLY_CODE, b"552 5.3.4 Too many X-Spam headers\0")


@dataclass
class Mail:
    """A message as the MTA has shown it."""

    content: Buffer = field(default_factory=Buffer)  # up to the size limit
    recipients: list[str] = field(default_factory=list)
    leaving: list[bool] = field(default_factory=list)  # beside them, if the MTA says
    sender: str = ""
    login: str = ""
    client: Hop = _NO_CLIENT
    queue_id: str = ""
    subject: bytes | None = None
    verdict_headers: list[bytes] = field(default_factory=list)  # their names
    in_body: bool = False
    whole: bool = True

    def envelope(self) -> Envelope:
        leaving = self.leaving if len(self.leaving) == len(self.recipients) else ()
        told = self.client, self.sender, self.login
        return Envelope(*told, stamped=False, leaving=leaving, outbound=True, whole=self.whole)


class Session:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.negotiated = False
        self.ended = False
        self.commands = 0  # taken so far
        self._frames = wire.Frames()
        self._actions = 0
        self._answered: set[int] = set()
        self._space = b" "  # after a header's colon, if the MTA leaves it out
        self._mail: Mail | None = None
        self._client = _NO_CLIENT
        self._server = ""
        self._login = b""
        self._mailer: bytes | None = None
        self._queue_id = b""

    @property
    def in_message(self) -> bool:
        return self._mail is not None

    @property
    def in_frame(self) -> bool:
        return self._frames.partial

    def feed(self, data: bytes) -> None:
        self._frames.feed(data)

    def next_event(self) -> bytes | Mail | None:
        """A reply to send, a whole message to conclude, or None until more is fed."""
        while not self.ended and (taken := self._frames.take()):
            command, data = taken
            self.commands += 1
            if not self.negotiated:
                return self._negotiate(command, data)
            if command == wire.HEADER:
                self._header(data)
            elif command == wire.END_OF_MESSAGE:
                return self._end(data)
            elif command == wire.NEGOTIATE:
                return self._negotiate(command, data)
            else:
                self._note(command, data)
            if command in self._answered:
                return _CONTINUE
        return None

    def conclude(self, mail: Mail, outcome: Outcome) -> bytes:
        """The edits and the final reply."""
        if refusal := _REFUSALS.get(outcome.action):
            return refusal
        # A deletion renumbers the later headers of that name, so the last goes first.
        edits = [
            header_edit(wire.CHANGE_HEADER, index, name, b"")
            for name, count in Counter(mail.verdict_headers).items()
            for index in range(count, 0, -1)
        ]
        if outcome.subject_tag:
            subject = verdicts.tagged_subject(mail.subject or b"", outcome.subject_tag)
            edits.append(self._edit(wire.CHANGE_HEADER, 1, b"Subject", subject))
        for name, value in reversed(outcome.headers):
            edits.append(self._edit(wire.INSERT_HEADER, 0, name.encode(), b" " + value.encode()))
        if outcome.action == "quarantine" and self._actions & wire.MAY_QUARANTINE:
            edits.append(frame(wire.QUARANTINE, b"hamwise: spam\0"))
        return b"".join(edits) + _CONTINUE

    def _edit(self, command: int, index: int, name: bytes, value: bytes) -> bytes:
        return header_edit(command, index, name, value.removeprefix(self._space))

    def _negotiate(self, command: int, data: bytes) -> bytes:
        if command != wire.NEGOTIATE or len(data) < wire.OPTIONS.size:
            raise ProtocolError("it did not start by negotiating; is the client an MTA?")
        version, actions, flags = wire.OPTIONS.unpack_from(data)
        if version < 2 or actions & _NEEDED_ACTIONS != _NEEDED_ACTIONS:
            raise ProtocolError("the MTA does not let us edit headers; set milter_protocol = 6")
        flags &= _WANTED_FLAGS
        self._actions = actions & (_NEEDED_ACTIONS | wire.MAY_QUARANTINE)
        self._answered = {event for event, flag in wire.NO_REPLY.items() if not flags & flag}
        self._space = b"" if flags & wire.LEADING_SPACE else b" "
        self.negotiated = True
        self._reset()
        options = wire.OPTIONS.pack(min(version, wire.VERSION), self._actions, flags)
        return frame(wire.NEGOTIATE, options)

    def _note(self, command: int, data: bytes) -> None:
        if command == wire.MACROS:
            self._macros(data)
        elif command == wire.BODY:
            self._body(data)
        elif command == wire.MAIL:
            self._mail = Mail(sender=_address(data))
        elif command == wire.CONNECT:
            self._client = _client(data, self._server)
        elif command == wire.HELO:
            self._client = self._client._replace(helo=_address(data).lower())
        elif command == wire.RCPT:
            self._recipient(data)
        elif command in (wire.ABORT, wire.QUIT_AND_REUSE, wire.QUIT):
            self._reset()
            self.ended = command == wire.QUIT
        elif command not in wire.NO_REPLY:
            raise ProtocolError(f"unknown command {bytes([command])!r}")

    def _macros(self, data: bytes) -> None:
        words = data[1:].split(b"\0", 200)
        macros = dict(zip(words[::2], words[1::2], strict=False))
        if data.startswith(b"M"):  # they come just before the event, here MAIL, that they describe
            self._login = macros.get(b"{auth_authen}", b"")
            self._queue_id = b""
        elif data.startswith(b"R"):
            self._mailer = macros.get(b"{rcpt_mailer}")
        elif data.startswith(b"C"):
            self._server = _address(macros.get(b"j", b"")).lower()
        self._queue_id = macros.get(b"i") or macros.get(b"{i}") or self._queue_id

    def _recipient(self, data: bytes) -> None:
        mail, mailer, self._mailer = self._current(), self._mailer, None
        if len(mail.recipients) < MAX_RECIPIENTS:
            mail.recipients.append(_address(data))
            if mailer:
                mail.leaving.append(mailer in _OUTBOUND_MAILERS)

    def _header(self, data: bytes) -> None:
        mail = self._current()
        name, _, value = data.partition(b"\0")
        value = self._space + value.partition(b"\0")[0]
        if mail.content.size < self.max_bytes:
            mail.content.add(b"%b:%b\r\n" % (name, value))
        name = name.lower()
        if name == b"subject" and mail.subject is None:
            mail.subject = value
        elif verdicts.NAME.fullmatch(name) and len(mail.verdict_headers) <= MAX_VERDICT_HEADERS:
            mail.verdict_headers.append(name)

    def _body(self, data: bytes) -> None:
        mail = self._current()
        if not mail.in_body:
            mail.in_body = True
            mail.content.add(b"\r\n")
        # The MTA keeps the message, so one past the limit is scored on its start, not refused.
        room = max(self.max_bytes - mail.content.size, 0)
        mail.content.add(data[:room])
        mail.whole &= len(data) <= room

    def _end(self, data: bytes) -> bytes | Mail:
        self._body(data)
        mail = self._current()
        mail.client, mail.login = self._client, _address(self._login)
        mail.queue_id = self._queue_id[:64].decode(errors="replace")
        self._reset()
        return _TOO_MANY if len(mail.verdict_headers) > MAX_VERDICT_HEADERS else mail

    def _current(self) -> Mail:
        if self._mail is None:
            self._mail = Mail()
        return self._mail

    def _reset(self) -> None:
        self._mail = None
        self._login = b""
        self._queue_id = b""


def _address(data: bytes) -> str:
    return data[:_MAX_ADDRESS].partition(b"\0")[0].strip(b"<>").decode(errors="replace")


def _client(data: bytes, server: str) -> Hop:
    """From: host name, NUL, family, port of two bytes, address, NUL."""
    rest = data.partition(b"\0")[2]
    family, port = rest[:1], rest[1:3]
    address = _address(rest[3:]).lower().removeprefix("ipv6:").removeprefix("::ffff:")
    if family not in (b"4", b"6"):
        return Hop(by=server, local=family == b"L")
    # For mail from its sendmail command, Postfix makes up a client on loopback, with port 0.
    return Hop(address, by=server, local=port == b"\0\0" and address in ("127.0.0.1", "::1"))
