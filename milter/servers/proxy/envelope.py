"""MAIL, RCPT and XFORWARD, read only as far as we need. The next hop judges the addresses."""

import re
from collections.abc import Container
from typing import NamedTuple

from classifier.mail.route import Hop

FORWARDED = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")

# The extension that brings each parameter which a message can do without.
_OPTIONAL = {
    "SIZE": "SIZE",
    "BODY": "8BITMIME",
    "AUTH": "AUTH",
    **dict.fromkeys(("RET", "ENVID", "NOTIFY", "ORCPT"), "DSN"),
}
_PATH = re.compile(r'(?i:from|to): *(?:<((?:[^">]++|"(?:[^"\\]++|\\.)*")*)>|(\S+))')
_CONTROL = re.compile(r"[\0\r]")  # could end the line early at the next hop
_ESCAPE = re.compile(r"\+([0-9A-F]{2})")  # xtext
_MAX_LINE = 510


class Command(NamedTuple):
    """A MAIL or RCPT command, in the client's own words."""

    path: str  # from the verb to the end of the address
    address: str
    parameters: str

    def wire(self) -> bytes:
        return _line(self.path + self.parameters)

    def declared_size(self) -> int:
        for word in self.parameters.upper().split():
            if word.startswith("SIZE=") and word.isascii() and word[5:].isdecimal():
                return int(word[5:30])
        return 0

    def within(self, extensions: Container[str]) -> "Command":
        """The command less those optional parameters that a server did not offer to take."""
        words = self.parameters.split()
        needs = [_OPTIONAL.get(word.partition("=")[0].upper()) for word in words]
        kept = [w for w, need in zip(words, needs, strict=True) if not need or need in extensions]
        return self if kept == words else self._replace(parameters=" ".join(["", *kept]))


def parse(verb: str, keyword: str, argument: str | None) -> Command | None:
    """None if `argument` is not `keyword`, a colon and an address."""
    found = _PATH.match(argument or "")
    if not found or not found[0].upper().startswith(keyword) or _CONTROL.search(found.string):
        return None
    address = found[2] if found[1] is None else found[1]
    return Command(f"{verb} {found[0]}", address, found.string[found.end() :])


def parse_forwarded(argument: str | None) -> dict[str, str] | None:
    """XFORWARD's attributes, with their values still encoded, or None if they are malformed."""
    pairs = [word.partition("=") for word in (argument or "").split(" ") if word]
    if not pairs or _CONTROL.search(argument or ""):
        return None
    if not all(name.upper() in FORWARDED and equals for name, equals, _ in pairs):
        return None
    return {name.upper(): value for name, _, value in pairs}


def forwarded_client(attributes: dict[str, str]) -> Hop | None:
    """The client that XFORWARD has named, if it has."""
    address, helo = (
        _ESCAPE.sub(lambda code: chr(int(code[1], 16)), attributes.get(name, "")).lower()
        for name in ("ADDR", "HELO")
    )
    if address in ("", "[unavailable]"):
        return None
    return Hop(address.removeprefix("ipv6:").removeprefix("::ffff:"), helo)


def forwarding(attributes: dict[str, str], offered: str) -> list[bytes]:
    """As few XFORWARD commands as can carry the attributes that the next hop has `offered`."""
    lines: list[str] = []
    for name in offered.upper().split():
        if name in attributes:
            word = f" {name}={attributes[name]}"
            if not lines or len(lines[-1]) + len(word) > _MAX_LINE:
                lines.append("XFORWARD")
            lines[-1] += word
    return [_line(line) for line in lines]


def _line(text: str) -> bytes:
    # The inverse of how aiosmtpd decodes a command, so any bytes pass.
    return text.encode(errors="surrogateescape") + b"\r\n"
