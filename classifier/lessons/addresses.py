"""The addresses in a header (RFC 5322 3.4), and the one that a message is from.

A display name or a comment never counts as an address, whatever it holds. Any bytes are accepted,
in time that is linear in their length.
"""

import re
from functools import lru_cache

from classifier.mail.mime import Headers

MAX_ADDRESS = 320
_PIECE = re.compile(rb'\\.?|[()"<>,;:\n]|[^\\()"<>,;:\n]+')
_ADDRESS = re.compile(rb"[^\0- @]++@[\w\x80-\xff-]++(?:\.[\w\x80-\xff-]++)*+\.?")
_LOOKALIKE = re.compile(rb'[^\0- @()"<>,;:]{0,64}+@[\w.\x80-\xff-]{1,255}+')
_USUAL = re.compile(rb'(?:"[^"\\\n]*+" *+|[^\\()"<>,;:@\n]*+)<([\w.+=-]++@[\w.-]++)>')


def author(headers: Headers) -> str:
    """The From address. It is "" unless there is just one, as mail programs differ on the rest."""
    return _author(headers.get(b"from", b""))


def addresses(value: bytes) -> list[str]:
    """In lower case, with domains in their ASCII form."""
    if usual := _USUAL.fullmatch(value):
        found = [usual[1]]
    else:
        found = [text.strip() for text in _mailboxes(value)]
    return [_folded(one) for one in found if len(one) <= MAX_ADDRESS and _ADDRESS.fullmatch(one)]


def lookalikes(value: bytes) -> list[str]:
    """All that a lenient mail program might show as an address, where there is no one author."""
    return [_folded(found) for found in _LOOKALIKE.findall(value)]


def ascii_domain(domain: str) -> str:
    try:
        return domain if domain.isascii() else domain.encode("idna").decode()
    except UnicodeError:
        return domain


@lru_cache(maxsize=256)
def _author(value: bytes) -> str:
    found = addresses(value)
    return found[0] if len(found) == 1 and b"\n" not in value else ""


def _mailboxes(value: bytes) -> list[bytes]:
    """What stands in angle brackets, or else all of a mailbox but its comments."""
    found: list[bytes] = []
    text: list[bytes] = []
    depth, quoted, bracketed = 0, False, False
    for piece in [*_PIECE.findall(value), b"\n"]:
        if piece == b"\n" or (piece in b",;" and not (depth or quoted)):
            if not bracketed:
                found.append(b"".join(text))
            text, depth, quoted, bracketed = [], 0, False, False
        elif piece == b'"' and not depth:
            quoted = not quoted
            text.append(piece)
        elif quoted:
            text.append(piece)
        elif piece in b"()":
            depth = max(0, depth + (1 if piece == b"(" else -1))
        elif depth:
            continue
        elif piece in b"<:":
            text = []
        elif piece == b">":
            found.append(b"".join(text))
            text, bracketed = [], True
        else:
            text.append(piece)
    return found


def _folded(address: bytes) -> str:
    # Only ASCII is folded in the local part: the Kelvin sign must not become somebody's "k".
    local, _, domain = address.lower().decode(errors="backslashreplace").partition("@")
    return f"{local}@{ascii_domain(domain.rstrip('.'))}"
