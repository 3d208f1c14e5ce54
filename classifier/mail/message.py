"""The bounded part of a message that the classifier reads.

`read` accepts any bytes. Copies that differ only in line ends, or in headers that were added on
the way to the mailbox, give the same features, so every door gives the same score.
"""

import re
from typing import NamedTuple

from classifier.labels import Proof
from classifier.mail import disguises, head, lists, markup, mime, verdicts
from classifier.mail.decoding import header_text, to_text

MAX_TEXT = 8000  # characters of visible text
MAX_LINE = 500  # characters of Subject and of From
MAX_LISTED_PARTS = 20
_PLENTY = 600  # words: so many cannot be mostly padding
_FEW = 3  # words

# Another filter's, or ours.
_VERDICT_TAG = re.compile(r"[\[*{]{1,6} ?(?i:spam|junk)\?? ?[\]*}]{1,6} ?")
_CONTROLS = bytes([*range(9), *range(14, 28), 127])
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
    # One text for each attachment. They may convict and never acquit, and no lesson keeps them.
    attached: tuple[str, ...] = ()


def read(raw: bytes) -> Message:
    if raw.find(b"\n", 0, -1) < 0:
        raw = raw.replace(b"\r", b"\n")  # saved with CR alone
    top, title = mime.parse(raw), ""
    if top.start and not raw.endswith((b"\n\n", b"\n\r\n"), 0, top.start):
        top = _without_late_verdicts(top)
    if b"subject" not in top.headers and b"content-type" not in top.headers:
        top, title = _with_late_head(top)
    headers = top.headers
    worn: list[str] = []
    subject = _VERDICT_TAG.sub("", _shown(header_text(headers.get(b"subject", b"")), worn))
    sender = _shown(header_text(headers.get(b"from", b"")), worn)
    parts = []
    if top.media_type == b"text/plain":
        text, hidden, links, images = _shown(top.text(), worn), "", _NO_LINKS, 0
    else:
        leaves = list(mime.leaves(top))
        text, hidden, links, images = _page(leaves, worn)
        parts = [(p.media_type.decode(), p.filename[-100:]) for p, _ in leaves[:MAX_LISTED_PARTS]]
    if title:
        text = _bounded(f"{text} {title}")
    if b"list-post" in headers:
        subject, sender, text = lists.unwrapped(headers, subject, sender, text)
    subject, sender = subject[:MAX_LINE], sender[:MAX_LINE]
    return Message(headers, subject, sender, text, hidden, links, parts, images, tuple(worn))


def _without_late_verdicts(top: mime.Part) -> mime.Part:
    """Tagging removes verdicts from behind a broken header line too, so they are not text."""
    if not verdicts.FIELD.search(top.raw, top.start):
        return top
    blank = head.BLANK_LINE.search(top.raw, top.start)
    end = blank.end() if blank else top.end
    body = verdicts.removed(top.raw[top.start : end]) + top.raw[end:]
    return top._replace(raw=body, start=0, end=len(body))


def _with_late_head(top: mime.Part) -> tuple[mime.Part, str]:
    if title := _LATE_HEAD.match(top.raw, top.start, top.start + 2000):
        late = mime.parse(top.raw, title.end())
        readable = late.media_type.startswith((b"text/", b"multipart/"))
        if readable and (b"subject" in late.headers or b"content-type" in late.headers):
            return late._replace(headers=top.headers | late.headers), to_text(title[1])
    return top, ""


def _page(leaves: list[tuple[mime.Part, int]], worn: list[str]) -> markup.Page:
    """All the text parts as one. Of alternatives, mail clients show the HTML."""
    with_html = {choice for part, choice in leaves if choice and part.media_type == b"text/html"}
    text = hidden = ""
    links: list[tuple[str, str]] = []
    images = 0
    for part, choice in leaves:
        if part.media_type == b"text/html":
            page = markup.render(part.text(), MAX_TEXT)
            shown = _shown(page.text, worn)
            hidden = _bounded(f"{hidden} {_shown(page.hidden, [])}") if page.hidden else hidden
            links += page.links
            images += page.images
        elif part.media_type.startswith(b"text/") and choice not in with_html:
            shown = _shown(part.text(), worn)
        else:
            continue
        if len(text := _bounded(f"{text} {shown}") if text else shown) == MAX_TEXT:
            break
    if hidden and len(text.split(None, _FEW)) <= _FEW:
        text = _bounded(f"{text} {hidden}")  # a style sheet can show what an inline style hides
    return markup.Page(text, hidden, links[: markup.MAX_LINKS], images)


def _shown(text: str, worn: list[str]) -> str:
    """Bounded and undisguised. Adds the disguises to `worn`."""
    if text.isascii():
        return text if len(text) < MAX_TEXT else _bounded(text)
    text, split = disguises.without_invisible(text)
    text, others = disguises.plain_letters(_bounded(text))
    worn += ["split-words", *others] if split else others
    return text


def _bounded(text: str) -> str:
    """The first MAX_TEXT characters. Blanks do not count where they could be padding."""
    start = text[:MAX_TEXT]
    if len(start) < MAX_TEXT or len(start.split(None, _PLENTY)) > _PLENTY:
        return start
    text = text.encode().translate(None, _CONTROLS).decode()
    return " ".join(text.split(None, MAX_TEXT // 2)[: MAX_TEXT // 2])[:MAX_TEXT]
