"""The parts of a message (RFC 2045, 2046), found without copying their bodies.

Nothing here raises on damaged mail: it gives what a tolerant mail client would show.
No part is decoded until it is asked for, so time follows the text and not the size.
"""

import binascii
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from classifier.mail import head
from classifier.mail.decoding import from_base64, header_text, to_text
from classifier.mail.memo import Memo

MAX_HEAD = 256 * 1024
MAX_HEADER = 8000  # bytes
MAX_DEPTH = 20
MAX_PARTS = 1000
# A part is the body that clients show, or plain text that stands in for its HTML, or else aside:
# an attachment, or an alternative that is passed over.
SHOWN, FALLBACK, ATTACHED = range(3)

Headers = dict[bytes, bytes]  # lower-case names; a repeated header has one value a line

_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:).*\n)*(?=[!-9;-~]+[ \t]*:)")
_FIELD = re.compile(rb"\n([!-9;-~]{1,80}+)[ \t]*+:[ \t]*+([^\n]*+)")
_VITAL_FIELD = re.compile(rb"\n(?i:content-[a-z-]{4,20}|subject|from)[ \t]*+:.*+(?:\n[ \t].*+)*+")
_ENCODING = re.compile(rb'(?:[\s"]|\([^()]*+\))*+(base64|quoted-printable)')
_ATTACHING = re.compile(rb"(?i)attachment|name")
_FOLD = re.compile(rb"\n[ \t]")
_MEDIA_TYPE = re.compile(rb'[\s"]*([\w.+-]+/[\w.+-]+)')
_PARAMETER = re.compile(rb'[;\s]([\w-]++)(\*\d*+\*?)?\s*+=\s*+(?:"([^"]*+)"?|([^\s;]*+))')
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t\r]*(?:\n|\Z)")
# Written by filters, mail stores and clients, or changed between the doors.
_NOT_THE_SENDERS = re.compile(
    rb"x-(?:spam|hamwise|rspam|bogosity|crm114|dspam|virus|amavis|mozilla|imap|keywords|status"
    rb"|uid|label|original-to|envelope|sieve|tuid|gmail-labels|gm-thrid|evolution|getmail|junk"
    rb"|ms-exchange-organization|microsoft-antispam|forefront|foff|mailscanner|scanned)"
    rb"|(?:status|return-path|delivered-to|envelope-to|delivery-date|content-length|lines|bcc"
    rb"|resent-bcc)$"
)
_MESSAGES = (b"message/rfc822", b"message/global")
_BODIES = (b"text/plain", b"text/html")
_OTHER_BODIES = (b"text/x-amp-html", b"text/watch-html", b"text/enriched")
_VITAL = (b"boundary", b"charset", b"name")
_NEAR = 4096  # bytes


class Part(NamedTuple):
    headers: Headers
    media_type: bytes
    parameters: dict[bytes, bytes]
    raw: bytes  # the body is raw[start:end]
    start: int
    end: int

    @property
    def encoding(self) -> bytes:
        """b"base64", b"quoted-printable" or b""."""
        named = self.headers.get(b"content-transfer-encoding")
        found = named and _ENCODING.match(named.lower())
        return found[1] if found else b""

    @property
    def filename(self) -> str:
        disposition = self.headers.get(b"content-disposition")
        name = disposition and _parameters(disposition).get(b"filename")
        return header_text(name) if (name := name or self.parameters.get(b"name")) else ""

    @property
    def ending(self) -> str:
        """Of its file name, in lower case."""
        return self.filename.rpartition(".")[2].strip().lower()

    def content(self) -> bytes:
        body, encoding = self.raw[self.start : self.end], self.encoding
        if encoding == b"base64":
            return from_base64(body)
        return binascii.a2b_qp(body) if encoding else body

    def text(self) -> str:
        text = to_text(self.content(), self.parameters.get(b"charset", b""))
        if "\r" not in text:
            return text
        return text.replace("\r", "" if "\n" in text else "\n")  # some end lines with CR alone


def parse(raw: bytes, start: int = 0, end: int | None = None, kind: bytes = b"text/plain") -> Part:
    """The message or part at raw[start:end]. `kind` is its media type if it names none."""
    end = len(raw) if end is None else end
    headers, start = _head(raw, start, end)
    declared = headers.get(b"content-type")
    if declared and (media_type := _MEDIA_TYPE.match(declared := declared.partition(b"\n")[0])):
        return Part(headers, media_type[1].lower(), _parameters(declared), raw, start, end)
    return Part(headers, kind, {}, raw, start, end)


def leaves(message: Part) -> list[tuple[Part, int]]:
    """Each part that holds no others, with its role: SHOWN, FALLBACK or ATTACHED."""
    return _leaves(message, SHOWN, 0, [MAX_PARTS])


def children(part: Part) -> list[Part]:
    """The parts directly inside a multipart, or the message inside a message."""
    return _inner(part, MAX_PARTS)


def is_attachment(part: Part) -> bool:
    if b"name" in part.parameters:
        return True
    disposition = part.headers.get(b"content-disposition")
    return bool(disposition and _ATTACHING.search(disposition))


def _leaves(part: Part, role: int, depth: int, budget: list[int]) -> list[tuple[Part, int]]:
    kind = part.media_type
    if not kind.startswith(b"multipart/") and kind not in _MESSAGES:
        if is_attachment(part) or not (kind in _BODIES or (not depth and _is_odd_text(kind))):
            role = FALLBACK if kind in _OTHER_BODIES else ATTACHED
        return [(part, role)]
    within = depth < MAX_DEPTH and budget[0] > 0
    inner = _inner(part, budget[0]) if within else []
    if not inner:
        # A container that we cannot open is read as text, so that it hides nothing.
        return [(part._replace(media_type=b"text/plain"), role if within else ATTACHED)]
    budget[0] -= len(inner)
    if kind in _MESSAGES and (depth or is_attachment(part)):
        role = ATTACHED
    groups = [_leaves(child, role, depth + 1, budget) for child in inner]
    if role == SHOWN and kind == b"multipart/alternative":
        return _with_one_shown(groups, reversed(range(len(groups))))
    if role == SHOWN and kind == b"multipart/related":
        return _with_one_shown(groups, range(len(groups)))
    return [leaf for group in groups for leaf in group]


def _is_odd_text(kind: bytes) -> bool:
    return kind.startswith(b"text/") and kind not in (b"text/calendar", b"text/csv")


def _with_one_shown(
    groups: list[list[tuple[Part, int]]], order: Iterable[int]
) -> list[tuple[Part, int]]:
    """Clients show the first in this order that has HTML, or else the first that has text."""
    kinds = [[part.media_type for part, role in group if role == SHOWN] for group in groups]
    chosen = max(order, key=lambda number: (b"text/html" in kinds[number], bool(kinds[number])))
    found = []
    for number, group in enumerate(groups):
        plain_first = number < chosen and b"text/html" in kinds[chosen]
        passed_over = FALLBACK if plain_first and b"text/html" not in kinds[number] else ATTACHED
        for part, role in group:
            found.append((part, passed_over if role == SHOWN and number != chosen else role))
    return found


def _head(raw: bytes, start: int, end: int) -> tuple[Headers, int]:
    """The headers, and where the body starts: as in Postfix, at the first line that is none."""
    first = _FIRST_LINE.match(raw, start, min(end, start + 1000))
    if first is None:
        return {}, start
    start, limit = first.end(), end
    end = head.fields_end(raw, start, limit)
    body = end + raw.startswith(b"\n", end, limit) + 2 * raw.startswith(b"\r\n", end, limit)
    fields = b"\n" + raw[start : min(end, start + MAX_HEAD)]
    if end > start + MAX_HEAD:  # filler must not push out what the body is read by
        late = _VITAL_FIELD.finditer(raw, raw.rfind(b"\n", 0, start + MAX_HEAD), end)
        fields = fields.rpartition(b"\n")[0] or fields
        fields += b"".join([field[0][: MAX_HEAD // 10] for field in islice(late, 100)])
    fields = fields.replace(b"\r", b"")
    headers: Headers = {}
    for name, value in _FIELD.findall(_FOLD.sub(b" ", fields)):
        if not (name := _KEPT_NAMES[name]):
            continue
        if len(value) > MAX_HEADER:
            value = _shortened(name, value)
        if name not in headers:
            headers[name] = value
        elif len(headers[name]) < MAX_HEADER:
            headers[name] += b"\n" + value
    return headers, body


def _shortened(name: bytes, value: bytes) -> bytes:
    """Filler must push out neither an address nor a parameter by which the body is read."""
    value = b" ".join(value.split())
    if name == b"content-type":
        found = _PARAMETER.finditer(value)
        vital = [one[0][1:500] for one in found if one[1].lower() in _VITAL]
        value = b"; ".join([value.partition(b";")[0][:200], *vital])
    elif name == b"from" and len(value) > MAX_HEADER:
        value = value[: MAX_HEADER // 2] + value[-MAX_HEADER // 2 :]
    return value[:MAX_HEADER]


def _kept_name(name: bytes) -> bytes:
    return b"" if _NOT_THE_SENDERS.match(name.lower()) else name.lower()


def _parameters(value: bytes) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for name, section, quoted, bare in _PARAMETER.findall(value):
        name, text = name.lower(), quoted or bare
        if not section:
            found.setdefault(name, text)
            continue
        # RFC 2231: a value in numbered sections, each perhaps percent-encoded.
        if section.endswith(b"*"):
            from urllib.parse import unquote_to_bytes  # slow to import, and seldom needed

            text = unquote_to_bytes(text.split(b"'", 2)[-1])
        found[name] = found.get(name, b"") + text
    return found


def _inner(part: Part, budget: int) -> list[Part]:
    if part.media_type in _MESSAGES:
        return [parse(part.content()) if part.encoding else parse(part.raw, part.start, part.end)]
    boundary = part.parameters.get(b"boundary", b"").rstrip()
    if not boundary or not part.media_type.startswith(b"multipart/"):
        return []
    kind = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
    spans = list(_sections(part, b"--" + boundary, budget))
    parts = [parse(part.raw, *span, kind) for span in spans]
    if len(parts) == budget:  # the last has all the rest in it, whatever it says of itself
        parts[-1] = Part({}, b"multipart/mixed", {}, part.raw, *spans[-1])
    return parts


def _sections(part: Part, boundary: bytes, most: int) -> Iterator[tuple[int, int]]:
    """The spans between boundaries. Past `most`, the last span takes all the rest."""
    raw, at, opened = part.raw, part.start, None
    # Base64 has no dash, and one byte is found twenty times as fast as several.
    while most and (at := raw.find(b"-", at, part.end)) >= 0:
        if (found := raw.find(boundary, at, min(at + _NEAR + len(boundary), part.end))) < 0:
            at += _NEAR
            continue
        at = found + len(boundary)
        if found > part.start and raw[found - 1] not in b"\r\n":
            continue
        if not (tail := _AFTER_BOUNDARY.match(raw, at, part.end)):
            continue
        if opened is not None:
            yield opened, found
        if tail[1] and opened is not None:
            return
        at = opened = tail.end()
        most -= 1
    if opened is not None:
        yield opened, part.end


_KEPT_NAMES = Memo(_kept_name, most=2048, longest=80)
