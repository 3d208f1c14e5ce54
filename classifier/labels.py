"""The two classes of mail, and one term of a score. Light to import."""

from typing import Literal, NamedTuple

Label = Literal["ham", "spam"]
HAM_SPAM = ("ham", "spam")


class Evidence(NamedTuple):
    """One term of a score. For a ham/spam model a positive weight speaks for spam."""

    group: str
    text: str
    weight: float
