"""The named groups of features: what each one takes from a message, and how it is cut up.

A model lists the groups that it was trained with. Add groups, and never redefine one.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from classifier.features.first_signs import first_signs
from classifier.features.signs import signs
from classifier.mail.message import Message

OPENING = 512  # bytes

# Hops inside the receiving site, which differ from one door to the next.
_LOCAL_HOP = re.compile(rb"\[127\.|localhost|::1\]|with LMTP|from userid")
# Opaque values, and claims of authentication, which count only when the site vouches for them.
_UNTELLING = re.compile(rb"received|arc-|.*authentication-results|x-g(?:m|oogle)-|x-received")
_TO_SPACES = bytes.maketrans(b"\t\n\r\v\f", b"     ")
_ORIGIN = b"from to reply-to sender list-id x-mailer user-agent content-type".split()


class Group(NamedTuple):
    take: Callable[[Message], bytes]
    # "words": words and word pairs. "grams": every four bytes. "names": between the spaces.
    cut: Literal["words", "grams", "names"]
    weight: float  # how much training leans on it, beside the others
    like: str = ""  # the group whose slots, and so whose weights, it shares


def _opening(message: Message) -> bytes:
    """Its own group, so that text appended as padding cannot dilute it."""
    for length in OPENING + 150, len(message.text):  # the first is nearly always enough
        text = f"{message.subject} {message.text[:length]}".encode().translate(_TO_SPACES).strip()
        if b"  " in text:
            text = b" ".join(text.split(None, OPENING // 2))
        if len(text) >= OPENING or length >= len(message.text):
            break
    return text[:OPENING]


def _origin(message: Message) -> bytes:
    """The few headers that say who sent it to whom, and with what."""
    return b" ".join([value[:100] for value in map(message.headers.get, _ORIGIN) if value])


@lru_cache(maxsize=4096)
def _is_telling(name: bytes) -> bool:
    return name not in (*_ORIGIN, b"subject") and not _UNTELLING.match(name)


def _headers(message: Message) -> bytes:
    headers = message.headers.items()
    lines = [name + b" " + value[:200] for name, value in headers if _is_telling(name)]
    text = b"\n".join(lines)[:3000]
    if received := message.headers.get(b"received"):
        hops = [hop for hop in received.split(b"\n") if not _LOCAL_HOP.search(hop)]
        text += b"\n" + b"\n".join(hops)[:1500]
    return text


def _view(number: int, like: str) -> Group:
    """One attached text, taken as the group `like` takes the shown text."""
    shown = GROUPS[like]

    def take(message: Message) -> bytes:
        if len(message.attached) <= number:
            return b""
        return shown.take(message._replace(text=message.attached[number]))

    return shown._replace(take=take, like=like)


GROUPS = {
    "body": Group(lambda message: message.text.encode(), "words", 1.0),
    "subject": Group(lambda message: message.subject.encode(), "words", 0.55),
    "opening": Group(_opening, "grams", 0.8),
    "signs": Group(lambda message: " ".join(first_signs(message)).encode(), "names", 0.25),
    "traits": Group(lambda message: " ".join(signs(message)).encode(), "names", 0.25),
    "origin": Group(_origin, "words", 0.4),
    "headers": Group(_headers, "words", 0.5),
}

# Text that is attached or hidden. It can convict and never acquit, so nothing is fitted to it.
# Each text has its own pair of groups, so that a harmless one cannot dilute another.
VIEWED = "body", "opening"
VIEWS = tuple((f"attached-{number}", f"opens-{number}") for number in range(1, 7))
UNSHOWN = tuple(name for pair in VIEWS for name in pair)
GROUPS |= {
    name: _view(number, like)
    for number, pair in enumerate(VIEWS)
    for name, like in zip(pair, VIEWED, strict=True)
}

# The groups of signs. Only the first release's models have "signs".
SIGNS = ("traits", "signs")
FITTED = ("body", "subject", "opening", "traits", "origin", "headers")
ALL = (*FITTED, *UNSHOWN)
# What carries over from one mailbox to another, and so suits the shipped model.
PORTABLE = ("body", "subject", "opening", "traits", *UNSHOWN)
