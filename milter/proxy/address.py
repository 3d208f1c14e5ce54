"""What the `relay` setting means."""

from pathlib import Path
from typing import NamedTuple

from milter.settings import Address, parse_address

_FORMS = "must be smtp://HOST:PORT, lmtp://HOST:PORT, lmtp:///SOCKET or the path of a Maildir"


class Hop(NamedTuple):
    lmtp: bool
    address: Address

    def __str__(self) -> str:
        place = self.address if isinstance(self.address, str) else "{}:{}".format(*self.address)
        return f"{'lmtp' if self.lmtp else 'smtp'}://{place}"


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
