"""Lessons as JSON Lines, for backups and for moving between sites.

The first line names the format and the last counts the lessons, so a cut-off file is noticed.
A bad file raises DataError, which names the line.
"""

import json
from collections.abc import Iterable, Iterator
from typing import TextIO

import msgspec

from classifier.errors import DataError, StoreError
from classifier.lessons.lesson import Lesson

VERSION = 1
_NAME = "hamwise lessons"
_MAX_LINE = 32 * 1024 * 1024


class _Entry(msgspec.Struct, omit_defaults=True):
    format: str | None = None
    version: int = 0
    user: str | None = None
    identity: str = ""  # hexadecimal
    label: str = ""
    excerpt: bytes = b""  # base64
    count: int | None = None


def export(lessons: Iterable[Lesson]) -> Iterator[bytes]:
    yield json.dumps({"format": _NAME, "version": VERSION}).encode() + b"\n"
    count = 0
    for user, identity, label, excerpt, *_ in lessons:
        count += 1
        line = _Entry(user=user, identity=identity.hex(), label=label, excerpt=excerpt)
        yield msgspec.json.encode(line) + b"\n"
    yield json.dumps({"count": count}).encode() + b"\n"


def parse(name: str, file: TextIO) -> Iterator[Lesson]:
    """Several exports may follow each other in one file."""
    inside = seen = False
    number = 0
    try:
        while text := file.readline(_MAX_LINE):
            number += 1
            if not (text := text.strip().removeprefix("\ufeff")):
                continue
            line = msgspec.json.decode(text, type=_Entry)
            if line.format == _NAME and not inside:
                if line.version > VERSION:
                    raise DataError(
                        f"{name} has the later format {line.version}", "upgrade hamwise"
                    )
                inside = seen = True
            elif inside and line.count is not None:
                inside = False
            elif inside and line.user is not None:
                lesson = Lesson(line.user, bytes.fromhex(line.identity), line.label, line.excerpt)
                lesson.check()
                yield lesson
            else:
                raise ValueError("this line does not belong here")
    except (msgspec.DecodeError, ValueError, RecursionError, StoreError) as error:
        raise DataError(
            f"{name}:{max(number, 1)}: {error}", "expected the UTF-8 of `hamwise lessons export`"
        ) from error
    if inside or not seen:
        raise DataError(f"{name} is cut short: its last line is missing", "export it again")
