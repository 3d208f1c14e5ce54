"""Where the headers of a message lie. Any bytes are accepted.

Programs disagree about a line that is no header field. Postfix takes it for the start of the body,
and mail stores read on to the blank line. Stored identities rest on these rules: never change one.
"""

import re

BOM = b"\xef\xbb\xbf"
FIELD_NAME = rb"[!-9;-~]++[ \t]*+:"
FIELD_END = re.compile(rb"\n(?![ \t])")
BLANK_LINE = re.compile(rb"\n(?=\r?\n)")
# A few lines of text that a tool left above the headers.
TITLE = re.compile(
    rb"(?:[^\0- ][^\0-\x1f]{0,400}\r?\n){1,5}?(?=(?i:return-path|received|delivered-to|from|date):)"
)
_OPENING = re.compile(rb"(?:%b)?From (?![ \t]*:).*\n|%b(?=%b)" % (BOM, BOM, FIELD_NAME))
_FIELD = re.compile(rb"%b|>From " % FIELD_NAME)
_NO_FIELD = re.compile(rb"\n(?![ \t]|%b|>?From )" % FIELD_NAME)
_NO_TEXT = re.compile(rb"\r?\n|\Z")


def span(raw: bytes) -> tuple[int, int]:
    """As a mail store sees them: after an mbox From line, and before the blank line."""
    start = _start(raw)
    if not (_FIELD.match(raw, start) or TITLE.match(raw, start)):
        return start, start
    blank = BLANK_LINE.search(raw, start)
    return start, blank.end() if blank else len(raw)


def fields_span(raw: bytes) -> tuple[int, int]:
    """As Postfix sees them."""
    start = _start(raw)
    return start, fields_end(raw, start, len(raw)) if _FIELD.match(raw, start) else start


def fields_end(raw: bytes, start: int, limit: int) -> int:
    """Where the first line that is no field begins."""
    found = _NO_FIELD.search(raw, start, limit)
    return found.end() if found else limit


def is_bare_text(raw: bytes) -> bool:
    """Whether the body starts at once, with neither headers nor a blank line."""
    start, end = span(raw)
    return start == end and not _NO_TEXT.match(raw, start)


def _start(raw: bytes) -> int:
    return opening.end() if (opening := _OPENING.match(raw)) else 0
