"""The text that a set-up takes from a document. Any bytes are accepted."""

import re
from typing import NamedTuple

from classifier.features import tokens
from classifier.mail import disguises, markup, message, mime
from classifier.study.setup import Setup

MAX_BYTES = 2 * 1024 * 1024  # of each document's text

_QUOTE = re.compile(
    rb"(?m)^(?:[ \t]*[A-Z]{0,3}[>|].*|[ \t]*In article .*"
    rb"|.*(?:writes|wrote|says|said|writes in .{0,200}):[ \t\r]*)$"
)
# Two that are decoded instead, and those that are added on the way and so differ between doors.
_SKIPPED = re.compile(rb"(?:subject|from|received.*)$|arc-|.*authentication-results")
_VERDICT = re.compile(rb"(?im)^x-(?:spam|hamwise|rspam|bogosity|crm114|dspam).*(?:\n[ \t].*)*")
_SIGNATURE = re.compile(rb"(?m)^[ \t]*(?:-{2,}|_{5,}|={5,})[ \t\r]*$")
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")
_LONGEST_SIGNATURE = 15  # lines
_SUBJECT_WEIGHT = 3  # a word there says more of the topic than one in the body


class Reading(NamedTuple):
    """The settings that come before tokenising. Set-ups that share them share the tokens."""

    raw: bool
    headers: bool
    verdicts: bool
    quotes: bool
    signatures: bool
    html: bool
    alphabet: bytes

    @classmethod
    def of(cls, setup: Setup) -> "Reading":
        parts = "headers", "verdicts", "quotes", "signatures", "html"
        kept = {part: part not in setup.strip for part in parts}
        alphabet = tokens.UNSPACED if setup.tokens == "whitespace" else tokens.WORDS
        return cls(setup.text == "raw", alphabet=alphabet, **kept)

    def text(self, raw: bytes) -> bytes:
        if self.raw:
            start = mime.parse(raw).start
            head, body = raw[: start if self.headers else 0], raw[start : start + MAX_BYTES]
            head = head if self.verdicts else _VERDICT.sub(b"", head)
            if not self.html:
                page = markup.render(body.decode(errors="surrogateescape"), MAX_BYTES)
                body = page.text.encode(errors="surrogateescape")
        else:
            head, body = self._decoded(raw)
        if not self.signatures:
            body = _unsigned(body)
        return head + (body if self.quotes else _QUOTE.sub(b"", body))

    def _decoded(self, raw: bytes) -> tuple[bytes, bytes]:
        mail = message.read(raw, attachments=False)
        text = mail.text
        if not (self.quotes and self.signatures):
            # The filter's reader joins the lines of a long text, and these two go by lines.
            parts = [part for part, _ in mime.leaves(mime.parse(raw))]
            lines = "\n".join(p.text() for p in parts if p.media_type == b"text/plain")
            text = disguises.plain_letters(lines[:MAX_BYTES])[0] or text
        body = _plain(text)
        if not (self.headers and mail.headers):
            return b"", body
        others = [value for name, value in mail.headers.items() if not _SKIPPED.match(name)]
        decoded = _plain(f"{mail.subject}\n" * _SUBJECT_WEIGHT + mail.sender)
        return b"\n".join([decoded, *others, b""]), body


def _plain(text: str) -> bytes:
    """Editors curl quotes and lengthen dashes, which changes no meaning."""
    return (text if text.isascii() else text.translate(_STRAIGHT)).encode(errors="replace")


def _unsigned(body: bytes) -> bytes:
    """Up to the first rule or "-- " line among the last few lines."""
    tail = b"\n".join(body.rstrip().rsplit(b"\n", _LONGEST_SIGNATURE + 1)[1:])
    end = len(body.rstrip())
    rule = _SIGNATURE.search(body, end - len(tail), end)
    return body[: rule.start()] if rule else body
