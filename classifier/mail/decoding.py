"""Transfer encodings, charsets and encoded words, as damaged as senders leave them."""

import binascii
import codecs
import encodings.aliases
import os
import re
from functools import cache, lru_cache

_ENCODED_WORD = re.compile(rb"=\?([\w.:-]*)(?:\*[\w-]*)?\?([bBqQ])\?([^?]*)\?=(?:\s+(?==\?))?")
# Mail clients read these labels as their supersets (WHATWG Encoding), so senders rely on it.
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
}
# Python's own codecs, which are no mail charsets; punycode takes quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined")


def from_base64(data: bytes) -> bytes:
    """Skips stray characters, and a footer after the padding."""
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:  # cut off one character into a group of four
        return binascii.a2b_base64(data.replace(b"=", b"") + b"AA==")


def to_text(data: bytes, charset: bytes = b"") -> str:
    codec = _codec(charset[:40]) if charset else "utf-8"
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


@lru_cache(maxsize=256)
def _codec(charset: bytes) -> str:
    try:
        label = encodings.normalize_encoding(charset.lower().replace(b"windows-874", b"cp874"))
        # Python remembers every name that it was asked for, so senders must not invent them.
        if label not in encodings.aliases.aliases and label not in _codec_modules():
            return "utf-8"
        name = codecs.lookup(label).name
        b"a".decode(name, "replace")  # refuses codecs such as zlib, which give no text
    except (LookupError, ValueError):
        return "utf-8"
    return "utf-8" if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


@cache
def _codec_modules() -> set[str]:
    return {name.partition(".")[0] for name in os.listdir(encodings.__path__[0])} - {""}
