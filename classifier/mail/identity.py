"""A name for a message that stays the same in every mailbox and at every door.

It is the SHA-256 of what a reader sees: the headers that a client shows or obeys, and the whole
body. Other headers, a spam tag on the Subject, line ends, mbox quoting and blank lines around
the body do not count. Stored lessons are found by it, so it must never change: that is why it
does not use the classifier's reader, which is free to improve.
"""

import re
from collections.abc import Iterator
from hashlib import sha256

from classifier.mail import head

_SHOWN = (
    b"from sender reply-to to cc date subject message-id list-unsubscribe "
    b"content-type content-transfer-encoding content-disposition"
).split()
_BLANK_LINE = re.compile(rb"\r*\n")
_VISIBLE = re.compile(rb"\S")
_SHOWN_FIELD = re.compile(rb"\n(?i:(%b))[ \t]*:(.*)" % b"|".join(_SHOWN))
_ADDED_FIELD = re.compile(
    rb"\n(?i:x-(?:spam|hamwise)(?:-[!-9;-~]*)?|(?:x-)?status|x-keywords|x-t?uid)[ \t]*:"
    rb"(?s:.*?)(?=\n(?![ \t])|\Z)"
)
# "[SPAM]", "*** Spam 7.5 ***", "{Possible junk?}", "SPAM:". Free text is no tag: a seal covers it.
_TAG_WORDS = rb"(?:(?:possible|probable|probably|likely|suspected|maybe)[ -])?(?:spam|junk)"
_SUBJECT_TAGS = re.compile(
    rb"(?i)^(?:(?:[*\[{(<]{1,8} ?%b[ ?!:=\d.%%]{0,10}[*\]})>]{1,8}:?|%b:) ?){1,8}"
    % (_TAG_WORDS, _TAG_WORDS)
)
_QUOTED_FROM = re.compile(rb"\n>+From ")
_SPACES = bytes.maketrans(b"\t\r\n", b"   ")
_MAX_FIELDS = 1000
_BLOCK = 64 * 1024


def identity(raw: bytes) -> bytes:
    start, end = head.fields_span(raw)
    values = _shown_values(b"\n" + raw[start:end].replace(b"\n\t", b" ").replace(b"\n ", b" "))
    values[b"subject"] = _SUBJECT_TAGS.sub(b"", values[b"subject"])
    digest = sha256(b"\n".join([*values.values(), b""]))
    if (start < end or head.TITLE.match(raw, start)) and not _BLANK_LINE.match(raw, end):
        # A broken line ended the headers, but filters and mail stores write on to the blank line.
        late, blank, rest = raw[end:].replace(b"\r", b"").partition(b"\n\n")
        raw, end = _ADDED_FIELD.sub(b"", late) + blank + rest, 0
    for block in _body_blocks(raw, end):
        digest.update(block)
    return digest.digest()


def _body_blocks(raw: bytes, start: int) -> Iterator[bytes]:
    """In blocks that stay in the cache, and let other threads run."""
    if not (first := _VISIBLE.search(raw, start)):
        return
    start, end = first.start(), len(raw)
    while raw[end - 1 : end].isspace():
        at = max(start, end - 1024)
        end = at + len(raw[at:end].rstrip())
    while start < end:
        cut = raw.find(b"\n", start + _BLOCK, end)
        block = raw[start : end if cut < 0 else cut]
        start += len(block)
        block = block.replace(b"\r", b"")
        # One byte is found far sooner than six, and base64 has no ">".
        if b">" in block and b">From " in block:
            block = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + block)[1:]
        yield block


def _shown_values(fields: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, list[bytes]] = {name: [] for name in _SHOWN}
    for count, field in enumerate(_SHOWN_FIELD.finditer(fields)):
        if count == _MAX_FIELDS:  # no real mail: the rest counts whole, which bounds the memory
            found[b"to"].append(fields[field.start() :])
            break
        found[field[1].lower()].append(field[2])
    return {name: _single_spaced(b" ".join(values)) for name, values in found.items()}


def _single_spaced(value: bytes) -> bytes:
    """Servers refold headers, and a milter is shown other spaces than were sent."""
    value = value.translate(_SPACES)
    while b"  " in value:  # split() would take many times the memory of a huge value
        value = value.replace(b"  ", b" ")
    return value.strip()
