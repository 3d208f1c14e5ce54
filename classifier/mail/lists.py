"""Taking off what a mailing list wraps around a post, the same for its spam as for its ham.

Anyone can claim to be a list, so nothing goes that could carry a message, and From stays.
"""

import re

_TAG = re.compile(r"\[[\w.-]{1,40}\] ?")
_FOOTER = re.compile(
    r"_\s++\S{1,80}+ mailing list(?:\s++(?:--|To unsubscribe send an email to|<?[\w.+-]++@\S++"
    r"|(?=\S{0,100}/listinfo)\S++)){0,8}+\s*+$"
)


def unwrapped(subject: str, text: str) -> tuple[str, str]:
    """The post's own subject and text."""
    if footer := _FOOTER.match(text, text.rfind("__") + 1):
        text = text[: footer.start()].rstrip("_")
    return _TAG.sub("", subject, count=1), text
