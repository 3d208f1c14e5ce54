"""Getting at mail that a store has packed, or that lies inside other mail."""

import io
import re
import sys
from collections.abc import Iterator
from importlib import import_module

from classifier.errors import DataError
from classifier.mail import head, mime

MAX_UNPACKED = 128 * 1024 * 1024  # above what any mail server accepts

# What Dovecot's compression plugin writes. Each group but the last names the module that reads it.
_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bz2>BZh\d1AY&SY)|(?P<lzma>\xfd7zXZ\0)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<lz4>Dovecot-LZ4\x0d\x2a\x9b\xc5)"
)
_ENCRYPTED = b"CRYPTED\x03\x07"  # by Dovecot's mail_crypt
# How files start that people mistake for mail, or leave among it, and what to do about each.
_NO_MAIL = {
    (b"\xd0\xcf\x11\xe0",): ("an Outlook .msg or an old Office file", "save it as .eml or .csv"),
    (b"!BDN",): ("an Outlook .pst file", "convert it to mbox, as readpst does"),
    (b"PK\x03\x04",): ("a zip archive or an Office file", "unpack it, or save a table as .xlsx"),
    (b"7z\xbc\xaf", b"Rar!\x1a", b"\x04\x22\x4d\x18"): ("an archive", "unpack it first"),
    (b"%PDF-1.", b"%PDF-2."): ("a PDF file", "save the message itself, as .eml"),
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF89a"): ("a picture", "save the message itself, as .eml"),
    (b"SQLite format 3\0", b"\x7fELF", b"\x78\x9f\x3e\x22"): ("a binary file", "leave it out"),
    (b"\xff\xfe", b"\xfe\xff"): ("UTF-16 text", "save it as UTF-8"),
}
_ODD_START = re.compile(
    b"|".join([_PACKED.pattern, _ENCRYPTED, *(re.escape(s) for key in _NO_MAIL for s in key)])
)
_EMLX = re.compile(rb"(\d{1,10}) *\n")
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_LZ4_CHUNK = 1024 * 1024  # the most that Dovecot itself reads
_MESSAGES = (b"message/rfc822", b"message/global")
_WRAPPER_HEAD = 64 * 1024  # SpamAssassin's headers and report come first, and are far shorter


def is_packed(raw: bytes) -> bool:
    """The first 16 bytes are enough to tell."""
    return _PACKED.match(raw) is not None


def unpacked(raw: bytes, limit: int = MAX_UNPACKED) -> bytes:
    """`raw` itself unless it is compressed. Raises DataError if it is encrypted, is damaged or
    holds more than `limit` bytes; the cause reads on from the file's name."""
    packed = _PACKED.match(raw)
    if packed is None:
        if raw.startswith(_ENCRYPTED):
            raise DataError("is encrypted", "read it through IMAP, or export it with doveadm")
        return raw
    try:
        if packed.lastgroup == "lz4":
            data = _from_lz4(raw, packed.end(), limit)
        else:
            with _opened(str(packed.lastgroup), io.BytesIO(raw)) as stream:
                data = b"".join(_pieces(stream, limit))
    except ImportError:
        raise
    except Exception as error:  # each library has errors of its own, with no common base
        raise DataError(f"is compressed and damaged ({error})") from error
    if len(data) > limit:
        raise DataError(f"unpacks to more than {limit:,} bytes", "unpack it first")
    return data


def mail_in(raw: bytes, name: str) -> bytes:
    """The mail in a file that has this name and content. Raises DataError if it is something else:
    a score or a lesson made of such bytes would be noise that looks like a result."""
    if not _ODD_START.match(raw):
        # Apple Mail puts the length before a message, and its own notes after it.
        counted = name.endswith(".emlx") and _EMLX.match(raw)
        return raw[counted.end() : counted.end() + int(counted[1])] if counted else raw
    for starts, (kind, remedy) in _NO_MAIL.items():
        if raw.startswith(starts):
            raise DataError(f"{name} is {kind}, not mail", remedy)
    try:
        raw = unpacked(raw)
    except DataError as error:
        raise DataError(f"{name} {error.cause}", error.remedy) from error
    start, end = head.span(raw)
    if start == end:
        raise DataError(f"{name} is compressed, and holds no mail", "unpack it first")
    return raw


def unquoted(raw: bytes) -> bytes:
    """A message from an mbox, where a ">" keeps a line from being taken for a separator."""
    return _QUOTED_FROM.sub(rb"\n\1", raw) if b">From " in raw else raw


def unwrapped(raw: bytes) -> bytes:
    """The original, if `raw` is the report that SpamAssassin's report_safe made of it.

    A sender can forge such a report. So this is for teaching and for stored mail, and never
    for mail that is being judged: that would let the cover through unread.
    """
    for _ in range(3):  # mail that passed SpamAssassin twice is wrapped twice
        if raw.find(b"x-spam-type=original", 0, _WRAPPER_HEAD) < 0:
            break
        cover = mime.parse(raw)
        parts = _parts(cover) if cover.media_type == b"multipart/mixed" else []
        if len(parts) != 2 or parts[1].parameters.get(b"x-spam-type") != b"original":
            break
        original = _content(parts[1])
        # SpamAssassin copies the sender, so a forger cannot teach in another's name this way.
        if parts[0].media_type != b"text/plain" or _sender(mime.parse(original)) != _sender(cover):
            break
        raw = original
    return raw


def attached(raw: bytes) -> list[bytes]:
    """The messages attached to `raw`, without those that are attached to them in turn."""
    found, stack = [], [(mime.parse(raw), 0)]
    for _ in range(mime.MAX_PARTS):
        if not stack:
            break
        part, depth = stack.pop()
        if part.media_type in _MESSAGES or part.filename.lower().endswith(".eml"):
            found.append(_content(part))
        elif depth < mime.MAX_DEPTH:
            stack += [(child, depth + 1) for child in reversed(_parts(part))]
    return found


def _parts(part: mime.Part) -> list[mime.Part]:
    return mime.children(part) if part.media_type.startswith(b"multipart/") else []


def _content(part: mime.Part) -> bytes:
    """The line end before a boundary belongs to the boundary (RFC 2046, 5.1.1)."""
    end = part.end
    if end < len(part.raw):
        end -= part.raw.endswith(b"\n", part.start, end) + part.raw.endswith(
            b"\r\n", part.start, end
        )
    return part._replace(end=end).content()


def _sender(message: mime.Part) -> list[bytes]:
    """Only the addresses: rewrite_header may have added a comment."""
    words = re.split(rb'[\s<>()",]+', message.headers.get(b"from", b"").lower())
    return [word for word in words if b"@" in word]


def _opened(kind: str, file: io.BytesIO) -> io.BufferedIOBase:
    if kind == "zstd":
        kind = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    stream: io.BufferedIOBase = import_module(kind).open(file)
    return stream


def _pieces(stream: io.BufferedIOBase, limit: int) -> Iterator[bytes]:
    """Small reads, since one of `limit` bytes would first reserve them all."""
    while limit >= 0 and (piece := stream.read(256 * 1024)):
        limit -= len(piece)
        yield piece


def _from_lz4(raw: bytes, at: int, limit: int) -> bytes:
    """Dovecot's own framing: the size of a chunk, then LZ4 blocks, each after its length."""
    from lz4.block import decompress

    chunk, data = min(int.from_bytes(raw[at : at + 4]), _LZ4_CHUNK), bytearray()
    at += 4
    while at < len(raw) and len(data) <= limit:
        end = at + 4 + int.from_bytes(raw[at : at + 4])
        if end > len(raw):
            raise EOFError("it ends too soon")
        data += decompress(raw[at + 4 : end], uncompressed_size=chunk)
        at = end
    return bytes(data)
