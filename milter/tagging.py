"""Splicing our headers into the bytes of a message, which is never parsed and rebuilt.

The output is the input, less the verdict headers that came with it, plus ours on top. Only a
message that has no headers gains anything else: the blank line that keeps its text a body.
Any bytes are accepted, and nothing here raises.
"""

import binascii
import re
from typing import Literal, NamedTuple

from classifier.lessons.identity import TITLE
from classifier.mail import verdicts
from classifier.verdict import Verdict

Action = Literal["deliver", "defer", "reject", "quarantine"]


class Outcome(NamedTuple):
    verdict: Verdict | None  # None if the message could not be scored
    action: Action  # a door that cannot reject or quarantine delivers
    headers: list[tuple[str, str]]  # ours: ASCII, on one line each
    subject_tag: str  # "" for none


_BOM = b"\xef\xbb\xbf"
_SUBJECT = re.compile(rb"\n(?i:subject)[ \t]*:")
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?From (?![ \t]*:).*\n|\xef\xbb\xbf(?=[!-9;-~]++[ \t]*:)")
_HEAD_START = re.compile(rb"[!-9;-~]++[ \t]*:|>From |\r?\n|\Z")


def tag(raw: bytes, outcome: Outcome) -> bytes:
    head, body = tagged_head(raw, outcome)
    return b"".join((head, memoryview(raw)[body:]))


def tagged_head(raw: bytes, outcome: Outcome) -> tuple[bytes, int]:
    """The new start of the message, and the place in `raw` from which the rest is unchanged."""
    start, end = head_span(raw)
    opening, newline = raw[:start], _newline(raw, start)
    head = verdicts.removed(b"\n" + raw[start:end])
    if outcome.subject_tag:
        head = _retitled(head, outcome.subject_tag, newline)
    ours = b"".join([f"{name}: {value}".encode() + newline for name, value in outcome.headers])
    if not _has_head(raw, start):
        return opening + ours + head[1:] + newline, end
    # A byte order mark hides the first field from filing rules, so that must not be ours.
    first = verdicts.FIELD_END.search(head, 1) if opening == _BOM else None
    at = first.end() if first else 1
    return opening + head[1:at] + ours + head[at:], end


def head_span(raw: bytes) -> tuple[int, int]:
    """Where the header fields lie: after an mbox From line, and before the blank line."""
    start = opening.end() if (opening := _OPENING.match(raw)) else 0
    if raw.startswith((b"\n", b"\r\n"), start) or not _has_head(raw, start):
        return start, start
    blank = verdicts.BLANK_LINE.search(raw, start)
    return start, blank.end() if blank else len(raw)


def tagged_subject(value: bytes, subject_tag: str) -> bytes:
    """The text after "Subject:", with the tag in front just once."""
    mark, text = header_safe(subject_tag).encode(), value.lstrip(b" \t")
    if text.startswith(mark):
        return value
    gap = b" " if text[:1] not in b"\r\n" else b""
    return b" " + mark + gap + text


def header_safe(text: str) -> str:
    """`text` as printable ASCII that fits on a header line, encoded (RFC 2047) if need be."""
    text = text[:100]
    if text.isascii() and text.isprintable():
        return text
    # Eleven characters always fit the 75 bytes that an encoded word may take.
    pieces = [text[at : at + 11].encode(errors="replace") for at in range(0, len(text), 11)]
    return " ".join(f"=?utf-8?b?{binascii.b2a_base64(p, newline=False).decode()}?=" for p in pieces)


def _has_head(raw: bytes, start: int) -> bool:
    return bool(_HEAD_START.match(raw, start) or TITLE.match(raw, start))


def _retitled(head: bytes, subject_tag: str, newline: bytes) -> bytes:
    if found := _SUBJECT.search(head):
        return head[: found.end()] + tagged_subject(head[found.end() :], subject_tag)
    return b"\nSubject:" + tagged_subject(b"", subject_tag) + newline + head[1:]


def _newline(raw: bytes, start: int) -> bytes:
    """The line end of the message itself: procmail puts an LF-ended From line before CRLF mail."""
    at = raw.find(b"\n", start)
    at = start - 1 if at < 0 else at
    return b"\r\n" if at > 0 and raw[at - 1 : at + 1] == b"\r\n" else b"\n"
