"""Undoing the tricks that make a word look right to people and wrong to a filter."""

import re
import unicodedata

_INVISIBLE = "\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufe00-\ufe0f\ufeff"
_UNSEEN = re.compile(f"[{_INVISIBLE}]+")
_SPLIT_WORD = re.compile(f"[{_INVISIBLE}](?<=[A-Za-z].)[{_INVISIBLE}]{{0,5}}[A-Za-z]")
_LOOK_ALIKES = "аеорсухіјѕԁһӏАВЕКМНОРСТХІЈЅοανιρυΑΒΕΖΗΙΚΜΝΟΡΤΥΧɑɡ"
_LATIN = str.maketrans(_LOOK_ALIKES, "aeopcyxijsdhlABEKMHOPCTXIJSoavipuABEZHIKMNOPTYXag")
# A short run of look-alikes that touches a Latin letter: no Russian or Greek word does.
_MIXED = re.compile(
    f"[{_LOOK_ALIKES}](?:(?<=[A-Za-z].)[{_LOOK_ALIKES}]*|[{_LOOK_ALIKES}]{{0,3}}(?=[A-Za-z]))"
)
_STYLED = re.compile("[\U0001d400-\U0001d7ff]{3}")  # bold or script letters meant for maths


def without_invisible(text: str) -> tuple[str, bool]:
    """The text less its zero-width characters, and whether they were splitting words."""
    if not _UNSEEN.search(text):
        return text, False
    return _UNSEEN.sub("", text), len(_SPLIT_WORD.findall(text, 0, 20_000)) > 2


def plain_letters(text: str) -> tuple[str, list[str]]:
    """The text in ordinary letters, and the names of the disguises that it wore."""
    worn = ["styled-letters"] if _STYLED.search(text) else []
    text, mixed = _MIXED.subn(_latin, unicodedata.normalize("NFKC", text)[: 2 * len(text)])
    return text, [*worn, "look-alikes"] if mixed > 1 else worn


def _latin(match: re.Match[str]) -> str:
    return match[0].translate(_LATIN)
