"""The bounded part of a message that the classifier reads.

`read` accepts any bytes. Copies that differ only in line ends, or in headers that were added on
the way to the mailbox, give the same features, so every door gives the same score.
"""

import re
from typing import NamedTuple

from classifier.labels import Proof
from classifier.mail import head, lists, mime, verdicts, visible
from classifier.mail.decoding import header_text, to_text

MAX_TEXT = visible.MAX_TEXT
MAX_LINE = 500  # characters of Subject and of From
MAX_LISTED_PARTS = 20

# Another filter's, or ours.
_VERDICT_TAG = re.compile(r"[\[*{]{1,6} ?(?i:spam|junk)\?? ?[\]*}]{1,6} ?")
# After a colon it is no header, but one of those that a signature lists. Only a digest's parts
# can be anything but text without saying so.
_NOT_TEXT = re.compile(rb"content-type(?<!:content-type)(?!: (?:text/|multipart/[amrs]))")
_SMALL = 12_000  # bytes that are searched sooner than parsed
_NO_LINKS: list[tuple[str, str]] = []
# A title or a broken line has pushed the real headers down into the body.
_LATE_HEAD = re.compile(
    rb"\s{0,20}((?:[^\r\n]+\r?\n){0,5}?\s{0,20}?)"
    rb"(?=(?i:return-path|received|delivered-to|from|date|to|mime-version|content-type):)"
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
    disguises: tuple[str, ...]
    proof: Proof = ""  # no part of the bytes: whoever has checked the sender sets it
    # What a reader may see besides: one text for each attachment, and for each other way in which
    # a client might show the body. They may convict and never acquit, and no lesson keeps them.
    attached: tuple[str, ...] = ()


def read(raw: bytes, attachments: bool = True) -> Message:
    """Without `attachments`, nothing in the result comes from one, and no process is waited for."""
    top, title = _top(raw)
    headers = top.headers
    worn: list[str] = []
    subject = _VERDICT_TAG.sub("", visible.shown(header_text(headers.get(b"subject", b"")), worn))
    sender = visible.shown(header_text(headers.get(b"from", b"")), worn)
    if top.media_type == b"text/plain" and not mime.is_attachment(top):
        text, hidden, links, images, parts = visible.plain(top, worn), "", _NO_LINKS, 0, []
        attached: tuple[str, ...] = ()
    else:
        from classifier.mail import body  # slow to import, and plain mail never needs it

        leaves = mime.leaves(top)
        text, hidden, links, images, attached = body.read(leaves, worn, attachments)
        parts = _listed([part for part, _ in leaves])
    if title:
        text = visible.bounded(f"{text} {title}")
    if b"list-post" in headers:
        subject, text = lists.unwrapped(subject, text)
    if len(subject) > MAX_LINE:
        subject = " ".join(subject.split())[:MAX_LINE]
    if len(sender) > MAX_LINE and len(sender := " ".join(sender.split())) > MAX_LINE:
        sender = sender[: MAX_LINE // 2] + sender[-MAX_LINE // 2 :]  # the address comes last
    return Message(
        headers, subject, sender, text, hidden, links, parts, images, tuple(worn), "", attached
    )


def is_slow(raw: bytes) -> bool:
    """Whether `read` would wait for the process that reads PDFs and QR codes."""
    if len(raw) < _SMALL and not _NOT_TEXT.search(raw.lower()):
        return False
    from classifier.mail import body

    return body.needs_pictures(mime.leaves(_top(raw)[0]))


def _top(raw: bytes) -> tuple[mime.Part, str]:
    """The message, and any title that stands above its headers."""
    if raw.find(b"\n", 0, -1) < 0:
        raw = raw.replace(b"\r", b"\n")  # saved with CR alone
    top = mime.parse(raw)
    if top.start and not raw.endswith((b"\n\n", b"\n\r\n"), 0, top.start):
        top = _without_late_verdicts(top)
    if b"subject" not in top.headers and b"content-type" not in top.headers:
        return _with_late_head(top)
    return top, ""


def _listed(parts: list[mime.Part]) -> list[tuple[str, str]]:
    listed = [(part.media_type.decode(), part.filename[-100:]) for part in parts]
    if len(listed) > MAX_LISTED_PARTS:  # one of each sort, the last ones too
        listed = list(
            {(kind, name.rpartition(".")[2]): (kind, name) for kind, name in listed}.values()
        )
        del listed[MAX_LISTED_PARTS // 2 : -MAX_LISTED_PARTS // 2]
    return listed


def _without_late_verdicts(top: mime.Part) -> mime.Part:
    """Tagging removes verdicts from behind a broken header line too, so they are not text."""
    if not verdicts.FIELD.search(top.raw, top.start):
        return top
    blank = head.BLANK_LINE.search(top.raw, top.start)
    end = blank.end() if blank else top.end
    rest = verdicts.removed(top.raw[top.start : end]) + top.raw[end:]
    return top._replace(raw=rest, start=0, end=len(rest))


def _with_late_head(top: mime.Part) -> tuple[mime.Part, str]:
    if title := _LATE_HEAD.match(top.raw, top.start, top.start + 2000):
        late = mime.parse(top.raw, title.end())
        readable = late.media_type.startswith((b"text/", b"multipart/"))
        if readable and (b"subject" in late.headers or b"content-type" in late.headers):
            text = to_text(title[1].replace(b"\r", b""))
            return late._replace(headers=top.headers | late.headers), text
    return top, ""
