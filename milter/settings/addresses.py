"""What the settings that name a socket or a server mean."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

Address = str | tuple[str, int]  # a socket's path, or a host and a port

_FORMS = "must be smtp://HOST:PORT, lmtp://HOST:PORT, lmtp:///SOCKET or the path of a Maildir"


class Hop(NamedTuple):
    lmtp: bool
    address: Address

    def __str__(self) -> str:
        place = self.address if isinstance(self.address, str) else "{}:{}".format(*self.address)
        return f"{'lmtp' if self.lmtp else 'smtp'}://{place}"


def parse_address(text: str) -> Address:
    """`host:port`, `[v6]:port` or a path. A bare port or `:port` is on loopback."""
    if "/" in text and ":/" not in text:  # Postfix's own unix:/path is not a path
        return text
    host, _, port = text.rpartition(":")
    bare_v6 = ":" in host and not host.startswith("[")
    if bare_v6 or not port.isdecimal() or int(port) > 65535:
        raise ValueError("must be PORT, HOST:PORT, [IPV6]:PORT or a socket's path with a /")
    return host.strip("[]") or "127.0.0.1", int(port)


def parse_relay(text: str) -> Hop | Path:
    """A server, or a Maildir. Raises ValueError, whose text follows the name of the setting."""
    scheme, marker, place = text.partition("://")
    if not marker:
        # A mistyped server, such as host:25 or lmtp:/socket, must not become a folder of mail.
        if not text or ":" in text.partition("/")[0] or text.isdecimal():
            raise ValueError(_FORMS)
        return Path(text)
    if not place.startswith("/"):
        place = place.removesuffix("/")
    if scheme.lower() not in ("smtp", "lmtp") or ("/" in place[1:] and not place.startswith("/")):
        raise ValueError(_FORMS)
    try:
        return Hop(scheme.lower() == "lmtp", parse_address(place))
    except ValueError:
        raise ValueError(_FORMS) from None


def parse_resolver(text: str) -> tuple[str, int]:
    """An address with a port, or with port 53. A name would need a resolver itself."""
    from ipaddress import ip_address  # the pipe filter seldom needs it

    with suppress(ValueError):
        return str(ip_address(text)), 53
    with suppress(ValueError):
        if isinstance(found := parse_address(text), tuple):
            return str(ip_address("127.0.0.1" if found[0] == "localhost" else found[0])), found[1]
    raise ValueError('must be "system" or the address of a DNS server, such as "127.0.0.1:53"')
