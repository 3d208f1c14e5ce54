"""Fetching messages: a small one whole, and a large one without the bulk of its attachments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from imapclient import IMAPClient

from classifier.mail import mime

MAX_HEAD = 256 * 1024
WHOLE = 1024 * 1024  # bytes
_PART = 256 * 1024  # of a large message: so much of each text, and any part that is no larger
_GLIMPSE = 1024  # of any other part
_MOST_PARTS = 60
_AT_ONCE = 4 * WHOLE


class Fetched(NamedTuple):
    raw: bytes
    whole: bool


def fetch(
    client: IMAPClient, sizes: dict[int, int], *, plain: bool = False
) -> Iterator[tuple[int, Fetched]]:
    """From the open folder. A message that has gone meanwhile is left out.

    `plain` takes the start of a large message. Its list of parts may be too long for imaplib.
    """
    some, total = list[int](), 0
    for uid, size in sizes.items():
        if size > WHOLE or total > _AT_ONCE or len(some) >= 100:
            yield from _whole(client, some)
            some, total = [], 0
        if size <= WHOLE or plain:
            some.append(uid)
            total += size
        elif raw := _abridged(client, uid):
            yield uid, Fetched(raw, whole=False)
    yield from _whole(client, some)


def in_full(client: IMAPClient, uid: int, limit: int) -> Fetched | None:
    """Whatever its size, up to `limit`."""
    raw = client.fetch([uid], [f"BODY.PEEK[]<0.{limit}>"]).get(uid, {}).get(b"BODY[]<0>")
    return Fetched(raw, whole=True) if raw and len(raw) < limit else None


def _whole(client: IMAPClient, uids: list[int]) -> Iterator[tuple[int, Fetched]]:
    # Exchange gives sizes as estimates, so there is a limit all the same.
    for uid, items in client.fetch(uids, [f"BODY.PEEK[]<0.{2 * WHOLE}>"]).items():
        if raw := items.get(b"BODY[]<0>"):
            yield uid, Fetched(raw, len(raw) < 2 * WHOLE)


def _abridged(client: IMAPClient, uid: int) -> bytes:
    """Every part keeps its place and its headers, so a large picture cannot hide the text."""
    structure = client.fetch([uid], ["BODYSTRUCTURE"]).get(uid, {}).get(b"BODYSTRUCTURE")
    if structure is None:
        return b""
    limits, room = {"HEADER": MAX_HEAD}, WHOLE
    parts = list(_parts(structure, ""))[:_MOST_PARTS]
    for number, part in sorted(parts, key=lambda one: not _is_text(one[1])):
        limits[f"{number}.MIME"] = 8 * _GLIMPSE
        if not _inner(part):
            size = part[6] if isinstance(part[6], int) else _PART
            wanted = min(size, _PART) if _is_text(part) or size <= _PART else 0
            limits[number] = max(min(wanted, room), _GLIMPSE)
            room -= limits[number]
    if not parts:
        limits["TEXT"] = WHOLE // 2
    asked = [f"BODY.PEEK[{name}]<0.{limit}>" for name, limit in limits.items()]
    items = client.fetch([uid], asked).get(uid, {})
    pieces = {name: items.get(f"BODY[{name}]<0>".encode()) or b"" for name in limits}
    return _joined(pieces, pieces["HEADER"], "") if parts else pieces["HEADER"] + pieces["TEXT"]


def _inner(part: Any) -> list[Any]:
    """IMAPClient gives the parts of a multipart as a list, in first place."""
    return part[0] if isinstance(part[0], list) else []


def _is_text(part: Any) -> bool:
    return isinstance(part[0], bytes) and part[0].lower() in (b"text", b"message")


def _parts(structure: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for number, part in enumerate(_inner(structure), 1):
        yield f"{prefix}{number}", part
        yield from _parts(part, f"{prefix}{number}.")


def _joined(pieces: dict[str, bytes], head: bytes, number: str) -> bytes:
    if number in pieces:
        return head + pieces[number]
    boundary = b"\r\n--" + mime.parse(head).parameters.get(b"boundary", b"")
    prefix, body = f"{number}." if number else "", list[bytes]()
    while (inner := f"{prefix}{len(body) + 1}") + ".MIME" in pieces:
        body.append(boundary + b"\r\n" + _joined(pieces, pieces[f"{inner}.MIME"], inner))
    return head + b"".join(body) + boundary + b"--\r\n"
