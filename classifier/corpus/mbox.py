"""The messages of an mbox, as mutt, Dovecot, Thunderbird and Google Takeout write it."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from classifier.corpus import packing
from classifier.corpus.document import Document, Filed
from classifier.corpus.folders import Role, is_inbox_name
from classifier.mail import head

# The date tells a separator from a sentence that starts with "From".
_DATED = rb"\S[^\n]{0,200} \d\d?:\d\d"
# Thunderbird writes no sender, of late no date either, and not always a blank line above.
_THUNDERBIRD = rb"(?:- [^\n]{0,60}|[ \t]{0,9})\r?\n[!-9;-~]{1,80}:"
_OPENING = re.compile(rb"From (?:(%b)|%b)" % (_THUNDERBIRD, _DATED))
_AFTER_BLANK = rb"(?:(?<=\n\nFrom )|(?<=\n\r\nFrom ))%b" % _DATED
_SEPARATOR = re.compile(rb"\nFrom %b" % _AFTER_BLANK)
_LOOSE_SEPARATOR = re.compile(rb"\nFrom (?:%b|%b)" % (_THUNDERBIRD, _AFTER_BLANK))
_OLD_MAC = re.compile(rb"From [^\r\n]{0,200}\r[!-~]")  # lines end in CR alone
_LONGEST_SEPARATOR = 256
_CHUNK = 1024 * 1024
_TAKEOUT = re.compile(rb"From \d+@xxx .{19} [-+]\d{4} \d{4}")
_STATE = re.compile(rb"\n(Status|X-(?:Mozilla-Status2?|Gmail-Labels|Status)):(.*(?:\n[ \t].*)*)")
_HEX = re.compile(rb"\s*([0-9A-Fa-f]{1,8})")
# Thunderbird's nsMsgMessageFlags. The second header holds the upper half.
_READ, _ANSWERED, _DELETED = 0x1, 0x2 | 0x4 | 0x1000, 0x8 | 0x200000
# Of a message with several of Gmail's labels, the first of these decides.
_PRECEDENCE = Role.JUNK, Role.TRASH, Role.DRAFTS, Role.SENT, Role.DOUBTFUL


def opens_one(start: bytes) -> bool:
    return _OPENING.match(start.removeprefix(head.BOM).lstrip(b"\r\n")) is not None


def documents(
    source: str,
    file: BinaryIO,
    label: str | None,
    folder: Filed | None,
    role: Callable[[str], Role],
) -> Iterator[Document]:
    """The one message in `file`, or each of an mbox but those that its owner has deleted.

    `folder` is given if the file is a folder of someone's mailbox, which then gives the labels.
    """
    lazy = source != "-" and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    start = file.read(_CHUNK)
    if packing.is_packed(start) or not opens_one(start):
        start, file, lazy = packing.mail_in(start + file.read(), source), io.BytesIO(), False
    if _OLD_MAC.match(start):
        start, file, lazy = (start + file.read()).replace(b"\r", b"\n"), io.BytesIO(), False
    opening = _OPENING.match(text := start.removeprefix(head.BOM).lstrip(b"\r\n"))
    if not opening:
        if text or not folder:
            yield Document(source, label, start)
        return
    messages = _split(text, file, _LOOSE_SEPARATOR if opening[1] else _SEPARATOR)
    first = list(islice(messages, 2))
    takeout = _TAKEOUT.match(text) is not None
    if len(first) == 1 and not (folder or takeout or opening[1]):
        yield Document(source, label, first[0])  # a message with its envelope line
        return
    offset, stem = len(start) - len(text), os.path.splitext(os.path.basename(source))[0]
    for number, raw in enumerate(chain(first, messages), 1):
        offset += len(raw)
        # The first of a name is the store's own, and any other may be the sender's.
        state = dict(reversed(_STATE.findall(raw, 0, _head_end(raw))))
        flags, filed = _flags(state) if state else 0, folder
        if takeout and b"X-Gmail-Labels" in state:
            filed = _by_labels(state[b"X-Gmail-Labels"], stem, role)
        elif folder and flags:
            filed = folder._replace(read=bool(flags & _READ), answered=bool(flags & _ANSWERED))
        if flags & _DELETED or (filed and filed.skipped):
            continue
        name = f"{source}:{number}" if len(first) > 1 else source
        own = filed.label if filed else label
        if lazy:
            yield Document(name, own, None, filed, (source, offset - len(raw), len(raw)))
        else:
            yield Document(name, own, packing.unquoted(raw), filed)


def _split(start: bytes, file: BinaryIO, separator: re.Pattern[bytes]) -> Iterator[bytes]:
    """Holds no more than a chunk and a message."""
    buffer, searched, more = bytearray(start), 0, True
    while more:
        buffer += (chunk := file.read(_CHUNK))
        more = bool(chunk)
        sure = max(len(buffer) - _LONGEST_SEPARATOR * more, searched)
        at = 0
        for cut in [found.start() + 1 for found in separator.finditer(buffer, searched)]:
            if cut <= sure:
                yield bytes(buffer[at:cut])
                at = cut
        del buffer[:at]
        searched = sure - at
    yield bytes(buffer)


def _head_end(raw: bytes) -> int:
    return blank.start() if (blank := head.BLANK_LINE.search(raw)) else len(raw)


def _flags(state: dict[bytes, bytes]) -> int:
    """In Thunderbird's terms. Status and X-Status are those of mutt and Dovecot."""
    letters = state.get(b"X-Status", b"").strip()
    letters = b"" if letters.strip(b"ADFT ") else letters
    flags = _READ * (b"R" in state.get(b"Status", b"")) | _DELETED * (b"D" in letters)
    flags |= _ANSWERED * (b"A" in letters or b"F" in letters)
    for name in b"X-Mozilla-Status", b"X-Mozilla-Status2":
        if number := _HEX.match(state.get(name, b"")):
            flags |= int(number[1], 16)
    return flags


def _by_labels(header: bytes, stem: str, role: Callable[[str], Role]) -> Filed:
    """Takeout puts all folders in one file, or one label's mail in a file of that name."""
    from classifier.mail.decoding import header_text

    names = [name.strip(' "') for name in header_text(b" ".join(header.split())).split(",")]
    roles = set(map(role, names))
    found = next((one for one in _PRECEDENCE if one in roles), Role.ORDINARY)
    # "Archived" is all that has left the inbox, which a filter may have done.
    inbox = found is Role.ORDINARY and (Role.ARCHIVE in roles or any(map(is_inbox_name, names)))
    read, starred = "Opened" in names, Role.VIEW in roles
    named = stem in names and role(stem) is found
    return Filed(f"{stem}: {found.value}", found, inbox, read, starred, named=named)
