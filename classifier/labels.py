"""The two classes of mail, what is proven of a sender, and one term of a score. Light to import."""

from typing import Literal, NamedTuple

Label = Literal["ham", "spam"]
HAM_SPAM = ("ham", "spam")
# What is known of a message's From address. "": nothing could be checked. "unproven": it was
# checked, and nothing vouches for it. "forged": its own domain disowns the message.
Proof = Literal["", "verified", "unproven", "forged"]


class Evidence(NamedTuple):
    """One term of a score. For a ham/spam model a positive weight speaks for spam."""

    group: str
    text: str
    weight: float
