"""What hamwise writes into a message: the headers that filing rules test, and the Subject tag.

A sender can write the same, so whoever acts on a mark checks its seal or risks nothing by it.
"""

import binascii
import re
from functools import lru_cache
from typing import NamedTuple, cast

from classifier.labels import Proof
from classifier.mail import head

_NAME = rb"[xX]-(?i:(?:spam|hamwise)(?:-[!-9;-~]*)?)"
NAME = re.compile(_NAME)
FIELD = re.compile(rb"\n" + _NAME + rb"[ \t]*:")
_MARK = re.compile(
    rb"(?im)-(?<=^X-)Hamwise:\s*+(ham|unsure|spam|unscored)\b"  # a dash is found sooner
    rb"(?:;\s*+probability=([01]\.\d{1,20}))?(?:;\s*+seal=(\w{24}))?"
    rb"(?:;\s*+sender=(verified|unproven|forged)\b)?"
)


class Mark(NamedTuple):
    """The X-Hamwise header."""

    verdict: str  # "ham", "unsure", "spam" or "unscored"
    probability: float | None = None
    seal: str = ""
    sender: Proof = ""  # written last, so that programs which know only the others still match

    def __str__(self) -> str:
        probability = "" if self.probability is None else f"; probability={self.probability:.6f}"
        seal = self.seal and f"; seal={self.seal}"
        return self.verdict + probability + seal + (self.sender and f"; sender={self.sender}")


def mark(raw: bytes) -> Mark | None:
    if not (found := _MARK.search(raw, *head.span(raw))):
        return None
    verdict, probability, seal, sender = (part.decode() for part in found.groups(b""))
    proof = cast(Proof, sender.lower())
    return Mark(verdict.lower(), float(probability) if probability else None, seal, proof)


def removed(fields: bytes) -> bytes:
    """Each of the `fields` follows a line end, so that the first looks like any other."""
    kept, at = bytearray(), 0
    while found := FIELD.search(fields, max(at - 1, 0)):
        kept += fields[at : found.start() + 1]
        end = head.FIELD_END.search(fields, found.end())
        at = end.end() if end else len(fields)
    return bytes(kept) + fields[at:]


def untagged(raw: bytes, subject_tag: str) -> bytes:
    """Without our Subject tag, which is no part of the message and no evidence."""
    found = _tagged(subject_tag).search(raw, *head.span(raw)) if subject_tag else None
    return raw[: found.start(1)] + raw[found.end() :] if found else raw


def tagged_subject(value: bytes, subject_tag: str) -> bytes:
    """The text after "Subject:", with the tag in front just once."""
    mark, text = header_safe(subject_tag).encode(), value.lstrip(b" \t")
    if text.startswith(mark):
        return value
    gap = b" " if text[:1] not in b"\r\n" else b""
    return b" " + mark + gap + text


def header_safe(text: str) -> str:
    """`text` as printable ASCII that fits on a header line, encoded (RFC 2047) if need be."""
    text = text[:100]
    if text.isascii() and text.isprintable():
        return text
    # Eleven characters always fit the 75 bytes that an encoded word may take.
    pieces = [text[at : at + 11].encode(errors="replace") for at in range(0, len(text), 11)]
    return " ".join(f"=?utf-8?b?{binascii.b2a_base64(p, newline=False).decode()}?=" for p in pieces)


@lru_cache(maxsize=8)
def _tagged(subject_tag: str) -> re.Pattern[bytes]:
    tag = re.escape(header_safe(subject_tag).encode())
    return re.compile(rb"(?m)^(?i:subject)[ \t]*:[ \t]*(%b ?)" % tag)
