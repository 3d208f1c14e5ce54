"""The parts of a message (RFC 2045, 2046), found without copying their bodies.

Nothing here raises on damaged mail: it gives what a tolerant mail client would show.
Attachments are skipped, never decoded, so time follows the text and not the size.
"""

import binascii
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from classifier.mail import head
from classifier.mail.decoding import from_base64, header_text, to_text

MAX_HEAD = 256 * 1024
MAX_HEADER = 8000  # bytes
MAX_DEPTH = 20
MAX_PARTS = 1000

Headers = dict[bytes, bytes]  # lower-case names; a repeated header has one value a line

_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:).*\n)*(?=[!-9;-~]+[ \t]*:)")
_FIELD = re.compile(rb"\n([!-9;-~]{1,80}+)[ \t]*:[ \t]*(.*)")
_FOLD = re.compile(rb"\n[ \t]")
_MEDIA_TYPE = re.compile(rb'[\s"]*([\w.+-]+/[\w.+-]+)')
_PARAMETER = re.compile(rb'[;\s]([\w-]+)(\*\d*\*?)?\s*=\s*(?:"([^"]*)"?|([^\s;]*))')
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


class Part(NamedTuple):
    headers: Headers
    media_type: bytes
    parameters: dict[bytes, bytes]
    raw: bytes  # the body is raw[start:end]
    start: int
    end: int

    @property
    def encoding(self) -> bytes:
        return self.headers.get(b"content-transfer-encoding", b"").lower()

    @property
    def filename(self) -> str:
        disposition = _parameters(self.headers.get(b"content-disposition", b""))
        return header_text(disposition.get(b"filename") or self.parameters.get(b"name", b""))

    def content(self) -> bytes:
        body, encoding = self.raw[self.start : self.end], self.encoding
        if b"base64" in encoding:
            return from_base64(body)
        return binascii.a2b_qp(body) if b"quoted-printable" in encoding else body

    def text(self) -> str:
        text = to_text(self.content(), self.parameters.get(b"charset", b""))
        if "\r" not in text:
            return text
        return text.replace(
            "\r", "" if "\n" in text else "\n"
        )  # some mail ends lines with CR alone


def parse(raw: bytes, start: int = 0, end: int | None = None, kind: bytes = b"text/plain") -> Part:
    """The message or part at raw[start:end]. `kind` is its media type if it names none."""
    end = len(raw) if end is None else end
    headers, start = _head(raw, start, end)
    declared = headers.get(b"content-type")
    if declared and (media_type := _MEDIA_TYPE.match(declared := declared.partition(b"\n")[0])):
        return Part(headers, media_type[1].lower(), _parameters(declared), raw, start, end)
    return Part(headers, kind, {}, raw, start, end)


def leaves(message: Part) -> Iterator[tuple[Part, int]]:
    """Each part that holds no others, with a number that alternatives of one text share."""
    budget = MAX_PARTS
    stack = [(message, 0, 0)]
    while stack:
        part, depth, choice = stack.pop()
        inner = _inner(part, budget) if depth < MAX_DEPTH else []
        budget -= len(inner)
        if part.media_type == b"multipart/alternative":
            choice = choice or budget + 1
        stack += [(child, depth + 1, choice) for child in reversed(inner)]
        if not inner:
            # A container that we cannot open is read as text, so that it hides nothing.
            closed = part.media_type.startswith(b"multipart/") or part.media_type in _MESSAGES
            yield part._replace(media_type=b"text/plain") if closed else part, choice


def _head(raw: bytes, start: int, end: int) -> tuple[Headers, int]:
    """The headers, and where the body starts: as in Postfix, at the first line that is none."""
    first = _FIRST_LINE.match(raw, start, min(end, start + 1000))
    if first is None:
        return {}, start
    start, limit = first.end(), min(end, start + MAX_HEAD)
    end = head.fields_end(raw, start, limit)
    body = end + raw.startswith(b"\n", end, limit) + 2 * raw.startswith(b"\r\n", end, limit)
    fields = b"\n" + raw[start:end].replace(b"\r", b"")
    headers: Headers = {}
    for name, value in _FIELD.findall(_FOLD.sub(b" ", fields)):
        if not (name := _kept_name(name)):
            continue
        if name not in headers:
            headers[name] = value[:MAX_HEADER]
        elif len(headers[name]) < MAX_HEADER:
            headers[name] += b"\n" + value[:MAX_HEADER]
    return headers, body


@lru_cache(maxsize=4096)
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
    if budget <= 0:
        return []
    if part.media_type in _MESSAGES:
        encoded = b"base64" in part.encoding or b"quoted-printable" in part.encoding
        return [parse(part.content()) if encoded else parse(part.raw, part.start, part.end)]
    boundary = part.parameters.get(b"boundary", b"").rstrip()
    if not boundary or not part.media_type.startswith(b"multipart/"):
        return []
    kind = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
    return [parse(part.raw, *span, kind) for span in _sections(part, b"--" + boundary, budget)]


def _sections(part: Part, boundary: bytes, most: int) -> Iterator[tuple[int, int]]:
    """The spans between boundaries. Past `most`, the last span takes all the rest."""
    raw, at, opened = part.raw, part.start, None
    # Base64 has no dash, and one byte is found twenty times as fast as several.
    while most and (at := raw.find(b"-", at, part.end)) >= 0:
        if (found := raw.find(boundary, at, part.end)) < 0:
            break
        at = found + len(boundary)
        if not (tail := _AFTER_BOUNDARY.match(raw, at, part.end)):
            continue
        if opened is not None:
            yield opened, found
        if tail[1]:
            return
        at = opened = tail.end()
        most -= 1
    if opened is not None:
        yield opened, part.end
