"""What the headers say of the way that a message came. Any bytes are accepted.

A sender can write all of it, so callers decide how far down to believe it.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from classifier.mail import head

MAX_FIELDS = 1000
_MAX_HEAD = 256 * 1024
_MAX_LINE = 2000

_FIELD = re.compile(rb"(?m)^([!-9;-~]++)[ \t]*+:(.*+(?:\n[ \t].*+)*+)")
_ADDRESS = r"\[(?:ipv6:)?([0-9a-f.:]{3,45})\]"
# The client chose the word after "from", which may look like an address too. Postfix and Sendmail
# put the true one in a comment. So does Exim, unless the client's address has no name.
_CLIENT = re.compile(rf"from (\S+) \((?:([^\s=()]+) )?{_ADDRESS}")
_NAMELESS_CLIENT = re.compile(rf"from {_ADDRESS}")
_EXIM_HELO = re.compile(r"[( ]helo=([^\s)]+)")
_COMMENT = re.compile(r"\([^()]*+\)")
_CLAUSES = re.compile(r"(?:from \S+ (?:\[\S+ )?)?by ([^\s;]+)(?: via \S+)?(?: with ([^\s;]+))?")
_LOGIN = re.compile(r"\(authenticated sender: ([^\s)]+)\)")
_AUTHENTICATED = re.compile(r"(?:e|utf8)smtps?a")  # RFC 3848, 6531
# Not is_private, which counts the ranges kept for examples too.
_LAN = re.compile(r"10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|169\.254\.|f[cd]..:|fe80:")
_SEAL_TAG = re.compile(rb"(?:^|;)\s*+([id])\s*+=\s*+([\w.-]{1,253})")
_LIST_OR_FORWARD = frozenset(
    (b"list-post", b"mailing-list", b"x-beenthere", b"arc-seal", b"resent-from", b"resent-to")
) | {b"x-forwarded-to", b"x-forwarded-for"}

Fields = list[tuple[bytes, bytes]]  # in order; names in lower case, and values as they came


class Hop(NamedTuple):
    """One Received line, or a connection that a server has told us of. All in lower case."""

    address: str = ""  # the client's, if it can be read
    helo: str = ""
    name: str = ""  # the client's, as the server found it in DNS
    by: str = ""
    protocol: str = ""
    login: str = ""
    local: bool = False  # a step within one host or mail store

    @property
    def authenticated(self) -> bool:
        return bool(_AUTHENTICATED.fullmatch(self.protocol))

    @property
    def fetched(self) -> bool:
        """Whether the address is that of a mail store, from which a program took the message."""
        return self.protocol.startswith(("imap", "pop", "apop"))

    @property
    def on_lan(self) -> bool:
        return bool(_LAN.match(self.address))

    @property
    def nearby(self) -> bool:
        """Whether the message did not cross the internet in this step."""
        return self.local or self.on_lan or self.address.startswith("127.") or self.address == "::1"


def fields(raw: bytes) -> Fields:
    return list(each_field(raw))


def each_field(raw: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, end = head.fields_span(raw)
    found = _FIELD.finditer(raw[start : min(end, start + _MAX_HEAD)])
    return ((field[1].lower(), field[2]) for field in islice(found, MAX_FIELDS))


def text(value: bytes, limit: int = _MAX_LINE) -> str:
    return " ".join(value[:limit].decode(errors="replace").lower().split())


def hops(headers: Iterable[tuple[bytes, bytes]]) -> Iterator[Hop]:
    """The latest first."""
    return (hop(value) for name, value in headers if name == b"received")


def hop(received: bytes) -> Hop:
    line = text(received)
    bare = _COMMENT.sub(" ", _COMMENT.sub(" ", _COMMENT.sub(" ", line)))
    clauses = _CLAUSES.match(" ".join(bare.split()))
    by, protocol = clauses.groups("") if clauses else ("", "")
    address = helo = name = ""
    if client := _CLIENT.match(line):
        helo, name, address = client.groups("")
    elif client := _NAMELESS_CLIENT.match(line):
        address = client[1]
    if exim := _EXIM_HELO.search(line):
        helo, name = exim[1], helo
    login = _LOGIN.search(line)
    local = not line.startswith("from ") or protocol.startswith(("lmtp", "utf8lmtp", "local"))
    address = address.removeprefix("::ffff:")
    return Hop(address, helo, name.rstrip("."), by, protocol, login[1] if login else "", local)


def looks_passed_on(headers: Fields) -> bool:
    """Whether a list or a forwarder seems to have handled it, which breaks SPF and often DKIM."""
    received = False
    for name, value in headers:
        received |= name == b"received"
        # A mailbox had it before the last server did.
        if name in _LIST_OR_FORWARD or (name == b"delivered-to" and received):
            return True
        if name == b"return-path" and value.lstrip().upper().startswith((b"<SRS0", b"<SRS1")):
            return True
    return False


def sealer_of(seals: bytes) -> str:
    """The domain that claims the newest ARC seal, of `seals` that are one to a line."""
    claims = [dict(_SEAL_TAG.findall(line)) for line in seals.split(b"\n", 50)[:50]]
    newest = max(claims, key=lambda tags: tags.get(b"i", b"").zfill(3))
    return text(newest.get(b"d", b""))


def sealer(headers: Fields) -> str:
    seals = (value.replace(b"\n", b"") for name, value in headers if name == b"arc-seal")
    return sealer_of(b"\n".join(seals))
