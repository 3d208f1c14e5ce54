"""The bounded part of a message that the classifier reads.

`read` accepts any bytes. Copies that differ only in line ends, or in headers that were added on
the way to the mailbox, give the same features, so every door gives the same score.
"""

import re
from typing import NamedTuple

from classifier.mail import markup, mime
from classifier.mail.decoding import header_text

MAX_TEXT = 8000  # characters of visible text
MAX_HEADER = 2000  # bytes of each header
MAX_HEADERS = 100
MAX_LISTED_PARTS = 20

# Written by filters, mail stores and clients, or changed between the doors.
_NOT_THE_SENDERS = re.compile(
    rb"x-(?:spam|hamwise|rspam|bogosity|crm114|dspam|virus|amavis|mozilla|imap|keywords|status"
    rb"|uid|label|original-to|envelope|sieve|tuid|gmail-labels|gm-thrid|evolution|getmail|junk"
    rb"|ms-exchange-organization|microsoft-antispam|forefront|foff|mailscanner|scanned)"
    rb"|(?:status|return-path|delivered-to|envelope-to|delivery-date|content-length|lines|bcc"
    rb"|resent-bcc)$"
)


class Message(NamedTuple):
    headers: mime.Headers  # as sent, not decoded
    subject: str
    sender: str  # From, decoded
    text: str  # what a reader sees
    hidden: str  # text that styles hide
    links: list[tuple[str, str]]  # from HTML: the target, and the text shown for it
    parts: list[tuple[str, str]]  # media type and file name
    images: int


def read(raw: bytes) -> Message:
    top = mime.parse(raw)
    headers = {
        name: value[:MAX_HEADER]
        for name, value in top.headers.items()
        if not _NOT_THE_SENDERS.match(name)
    }
    subject = header_text(headers.get(b"subject", b""))
    sender = header_text(headers.get(b"from", b""))
    if top.media_type == b"text/plain":
        return Message(headers, subject, sender, _bounded(top.text()), "", [], [], 0)
    leaves = list(mime.leaves(top))
    with_html = {choice for part, choice in leaves if choice and part.media_type == b"text/html"}
    text = hidden = ""
    links: list[tuple[str, str]] = []
    images = 0
    for part, choice in leaves:
        if len(text) >= MAX_TEXT:
            break
        if part.media_type == b"text/html":
            page = markup.render(part.text(), MAX_TEXT)
            text, hidden = _bounded(f"{text} {page.text}"), _bounded(f"{hidden} {page.hidden}")
            links += page.links
            images += page.images
        elif part.media_type.startswith(b"text/") and choice not in with_html:
            text = _bounded(f"{text} {part.text()}")
    parts = [(p.media_type.decode(), p.filename[-100:]) for p, _ in leaves[:MAX_LISTED_PARTS]]
    return Message(headers, subject, sender, text, hidden, links[: markup.MAX_LINKS], parts, images)


def _bounded(text: str) -> str:
    """The first MAX_TEXT characters, with a run of white space counted as one."""
    if len(text) <= MAX_TEXT:
        return text
    return " ".join(text.split(None, MAX_TEXT // 2)[: MAX_TEXT // 2])[:MAX_TEXT]
