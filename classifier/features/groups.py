"""The named groups of features: what each one takes from a message.

A model lists the groups that it was trained with. Add groups, and never redefine one.
"""

from collections.abc import Callable

from classifier.mail.message import Message


def _headers(message: Message) -> bytes:
    headers = message.headers.items()
    return b"\n".join([name + b" " + value for name, value in headers if name != b"received"])


GROUPS: dict[str, Callable[[Message], bytes]] = {
    "body": lambda message: message.text.encode(errors="replace"),
    "subject": lambda message: f"{message.subject} {message.sender}".encode(errors="replace"),
    "headers": _headers,
}

ALL = tuple(GROUPS)
# What carries over from one mailbox to another, and so suits the shipped model.
PORTABLE = ("body", "subject")
