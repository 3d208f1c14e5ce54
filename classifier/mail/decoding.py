"""Transfer encodings, charsets and encoded words, as damaged as senders leave them."""

import binascii
import re

from classifier.mail import charsets

_MAX_CHUNKS = 100_000  # of base64, each with its own padding

_ENCODED_WORD = re.compile(rb"=\?([\w.:-]*+)(?:\*[\w-]*+)?\?([bBqQ])\?([^?]*+)\?=(?:\s++(?==\?))?")
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(range(256)).translate(None, _ALPHABET)
_WIDE = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def from_base64(data: bytes) -> bytes:
    """Skips stray characters and a footer, and reads on where padded chunks follow each other.

    Python's releases disagree about what follows padding, so binascii is given none of that.
    """
    decoded, open_group, padded, in_footer = [], b"", False, False
    chunks = data.split(b"=", _MAX_CHUNKS)
    for number, chunk in enumerate(chunks, 1):
        letters = open_group + chunk.translate(None, _NOT_BASE64)
        if not letters:
            continue
        odd, open_group = len(letters) % 4, b""
        if odd == 1 and number < len(chunks):  # no padding can stand here
            letters, open_group = letters[:-1], letters[-1:]
        piece = binascii.a2b_base64(letters + (b"", b"A==", b"==", b"=")[len(letters) % 4])
        # Lists append plain text to base64. It has other characters, and decodes to noise.
        suspect = padded and (in_footer or bool(chunk.strip().translate(None, _ALPHABET + b"\r\n")))
        if in_footer := suspect and _is_noise(piece):
            open_group = b""
        else:
            decoded.append(piece)
        padded = padded or odd > 1
    return b"".join(decoded)


def to_text(data: bytes, charset: bytes = b"") -> str:
    codec = charsets.codec(charset) if charset else "utf-8"
    if wide := _WIDE.get(data[:2]):
        codec, data = wide, data[2:]
    if codec.startswith("utf-16") and b"\0" not in data and data.isascii():
        codec = "utf-8"  # no text in UTF-16 looks like this, and some clients show it as it is
    text = data.decode(codec, "replace")
    # UTF-7 alone lets half a surrogate pair through, which nothing can encode again.
    return text.encode(errors="replace").decode() if codec == "utf-7" else text


def header_text(value: bytes) -> str:
    """A header's value with its RFC 2047 words decoded."""
    if b"=?" not in value:
        return value.decode(errors="replace")
    runs: list[tuple[bytes, bytearray]] = []  # senders split a character between two words
    at = 0
    for word in _ENCODED_WORD.finditer(value):
        charset, encoding, text = word.groups()
        if word.start() > at:
            runs.append((b"", bytearray(value[at : word.start()])))
        if not runs or runs[-1][0] != charset:
            runs.append((charset, bytearray()))
        data = from_base64(text) if encoding in b"bB" else binascii.a2b_qp(text, header=True)
        runs[-1][1].extend(data)
        at = word.end()
    return "".join([to_text(bytes(data), charset) for charset, data in runs]) + to_text(value[at:])


def _is_noise(decoded: bytes) -> bool:
    return len(decoded.decode(errors="ignore").encode()) < 0.9 * len(decoded)
