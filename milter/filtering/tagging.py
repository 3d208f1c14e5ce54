"""Splicing our headers into the bytes of a message, which is never parsed and rebuilt.

The output is the input, less the verdict headers that came with it, plus ours on top. Only a
message that has no headers gains anything else: the blank line that keeps its text a body.
Any bytes are accepted, and nothing here raises.
"""

import re
from typing import Literal, NamedTuple

from classifier.mail import head, verdicts
from classifier.scoring.verdict import Verdict

# The last two are a mailbox door's: we moved it to Junk, or found it put there by the provider.
Action = Literal["deliver", "defer", "reject", "quarantine", "junk", "provider"]


class Outcome(NamedTuple):
    verdict: Verdict | None  # None if the message could not be scored
    action: Action  # a door that cannot reject or quarantine delivers
    headers: list[tuple[str, str]]  # ours: ASCII, on one line each
    subject_tag: str  # "" for none


_SUBJECT = re.compile(rb"\n(?i:subject)[ \t]*:")


def tag(raw: bytes, outcome: Outcome) -> bytes:
    fields, body = tagged_head(raw, outcome)
    return b"".join((fields, memoryview(raw)[body:]))


def tagged_head(raw: bytes, outcome: Outcome) -> tuple[bytes, int]:
    """The new start of the message, and the place in `raw` from which the rest is unchanged."""
    start, end = head.span(raw)
    opening, newline = raw[:start], _newline(raw, start)
    fields = verdicts.removed(b"\n" + raw[start:end])
    if outcome.subject_tag:
        fields = _retitled(fields, outcome.subject_tag, newline)
    ours = b"".join([f"{name}: {value}".encode() + newline for name, value in outcome.headers])
    if head.is_bare_text(raw):
        return opening + ours + fields[1:] + newline, end
    # A byte order mark hides the first field from filing rules, so that must not be ours.
    first = head.FIELD_END.search(fields, 1) if opening == head.BOM else None
    at = first.end() if first else 1
    return opening + fields[1:at] + ours + fields[at:], end


def _retitled(fields: bytes, subject_tag: str, newline: bytes) -> bytes:
    if found := _SUBJECT.search(fields):
        return fields[: found.end()] + verdicts.tagged_subject(fields[found.end() :], subject_tag)
    return b"\nSubject:" + verdicts.tagged_subject(b"", subject_tag) + newline + fields[1:]


def _newline(raw: bytes, start: int) -> bytes:
    """The line end of the message itself: procmail puts an LF-ended From line before CRLF mail."""
    at = raw.find(b"\n", start)
    at = start - 1 if at < 0 else at
    return b"\r\n" if at > 0 and raw[at - 1 : at + 1] == b"\r\n" else b"\n"
