"""A name for a message that stays the same in every mailbox and at every door.

It is the SHA-256 of what a reader sees: the headers that a client shows or obeys, and the whole
body. Other headers, a spam tag on the Subject, line ends, mbox quoting and blank lines around
the body do not count. Stored lessons are found by it, so it must never change.
"""

import re
from hashlib import sha256

from classifier.mail import mime

_HEADERS = (
    b"from",
    b"sender",
    b"reply-to",
    b"to",
    b"cc",
    b"date",
    b"subject",
    b"message-id",
    b"list-unsubscribe",
    b"content-type",
    b"content-transfer-encoding",
    b"content-disposition",
)
# "[SPAM]", "*** Spam 7.5 ***", "{Possible junk?}", "SPAM:". Free text is no tag: a seal covers it.
_TAG_WORDS = rb"(?:(?:possible|probable|probably|likely|suspected|maybe)[ -])?(?:spam|junk)"
_SUBJECT_TAGS = re.compile(
    rb"(?im)^(?:(?:[*\[{(<]{1,8} ?%b[ ?!:=\d.%%]{0,10}[*\]})>]{1,8}:?|%b:) ?){1,4}"
    % (_TAG_WORDS, _TAG_WORDS)
)
_STRAY_LINE = re.compile(rb"\n(?![ \t\r]|>?From |[!-9;-~]+[ \t]*:)(.+)")
_QUOTED_FROM = re.compile(rb"\n>+From ")


def identity(raw: bytes) -> bytes:
    message = mime.parse(raw)
    digest = sha256()
    for name in _HEADERS:
        # Servers refold headers, and a milter is shown other spaces than were sent.
        value = b" ".join(message.headers.get(name, b"").split())
        digest.update(_SUBJECT_TAGS.sub(b"", value) if name == b"subject" else value)
        digest.update(b"\n")
    body = raw[message.start :]
    # Some clients show a line among the headers that is no header as the start of the text.
    if strays := _STRAY_LINE.findall(raw, 0, message.start):
        body = b"\n".join([*strays, b"", body])
    body = body.replace(b"\r", b"").strip()
    if b">From " in body:
        body = _QUOTED_FROM.sub(b"\nFrom ", b"\n" + body)[1:]
    digest.update(body)
    return digest.digest()
