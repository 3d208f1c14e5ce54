"""All that is remembered as JSON Lines, for backups and for moving between sites.

The first line names the format and the last counts the records, so a cut-off file is noticed.
A file that is cut off or is no export raises DataError. A damaged line costs that line alone.
"""

import json
from collections.abc import Iterable, Iterator
from typing import TextIO

import msgspec

from classifier.errors import DataError, StoreError
from classifier.lessons.change import KINDS, Change

VERSION = 2
_NAME = "hamwise lessons"
_MAX_LINE = 32 * 1024 * 1024


class _Entry(msgspec.Struct, omit_defaults=True):
    format: str | None = None
    version: int = 0
    user: str | None = None
    kind: str = KINDS[0]
    identity: str = ""  # hexadecimal
    label: str = ""
    excerpt: bytes = b""  # base64
    time: str = "0"  # nanoseconds, as text: many JSON tools round so large a number
    names: bytes | None = None  # base64
    checksum: int | None = None
    count: int | None = None


def export(changes: Iterable[Change]) -> Iterator[bytes]:
    yield json.dumps({"format": _NAME, "version": VERSION}).encode() + b"\n"
    count = 0
    for change in changes:
        count += 1
        line = _Entry(
            user=change.user,
            kind=KINDS[change.kind],
            identity=change.identity.hex(),
            label=change.label or "",
            excerpt=change.excerpt,
            time=str(change.said),
            names=change.names,
            checksum=change.checksum(),
        )
        yield msgspec.json.encode(line) + b"\n"
    yield json.dumps({"count": count}).encode() + b"\n"


def parse(name: str, file: TextIO) -> Iterator[Change | DataError]:
    """With an error in the place of each damaged line. Several exports may follow each other."""
    inside = seen = False
    number = 0
    while text := file.readline(_MAX_LINE):
        number += 1
        if not (text := text.strip().removeprefix("\ufeff")):
            continue
        try:
            line = msgspec.json.decode(text, type=_Entry)
            if line.format == _NAME:
                if inside:
                    break
                if line.version > VERSION:
                    later = f"{name} has the later format {line.version}"
                    raise DataError(later, "upgrade hamwise")
                inside = seen = True
            elif inside and line.count is not None:
                inside = False
            elif inside and line.user is not None:
                yield _change(line.user, line)
            else:
                raise ValueError("this line does not belong here")
        except (msgspec.DecodeError, ValueError, RecursionError, StoreError) as error:
            cause = f"{name}:{number}: {error}"
            if not inside:
                raise DataError(cause, "expected the UTF-8 of `hamwise lessons export`") from error
            yield DataError(cause)
    if inside or not seen:
        raise DataError(f"{name} is cut short: its last line is missing", "export it again")


def _change(user: str, line: _Entry) -> Change:
    """It has no stamp yet. Format 1 has no time, so it is older than all else."""
    if not line.label or line.kind not in KINDS:
        raise ValueError("a record needs a label and a known kind")
    identity, kind = bytes.fromhex(line.identity), KINDS.index(line.kind)
    change = Change(b"", user, identity, line.label, line.excerpt, kind, int(line.time), line.names)
    change.check(line.checksum)
    return change
