"""Taking off what a mailing list wraps around a post, the same for its spam as for its ham."""

import re

from classifier.mail.decoding import header_text
from classifier.mail.mime import Headers

_TAG = re.compile(r"\[[\w.-]{1,40}\] ?")
_FOOTER = re.compile(r"_\s+\S{1,80} mailing list\s[^_]{0,250}$")


def unwrapped(headers: Headers, subject: str, sender: str, text: str) -> tuple[str, str, str]:
    """The post's own subject, sender and text."""
    if footer := _FOOTER.search(text, max(0, text.rfind("__") + 1)):
        text = text[: footer.start()].rstrip("_")
    address = header_text(headers[b"list-post"]).partition("mailto:")[2].partition(">")[0]
    if address and address in sender:
        # To pass DMARC, lists put their own address in From and the author's in Reply-To.
        author = header_text(headers.get(b"reply-to", b""))[:500] if " via " in sender else ""
        sender = "" if address in author else author
    return _TAG.sub("", subject, count=1), sender, text
