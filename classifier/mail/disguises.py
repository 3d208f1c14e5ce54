"""Undoing the tricks that make a word look right to people and wrong to a filter."""

import re
import unicodedata

_INVISIBLE = (
    "\u00ad\u034f\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef"
)
_UNSEEN = re.compile(f"[{_INVISIBLE}]+")
_SPLIT_WORD = re.compile(f"[{_INVISIBLE}](?<=[A-Za-z].)[{_INVISIBLE}]{{0,5}}[A-Za-z]")
_LOOK_ALIKES = "аеорсухіјѕԁһӏАВЕКМНОРСТХІЈЅοανιρυΑΒΕΖΗΙΚΜΝΟΡΤΥΧɑɡ"
_LATIN = str.maketrans(_LOOK_ALIKES, "aeopcyxijsdhlABEKMHOPCTXIJSoavipuABEZHIKMNOPTYXag")
# A short run of look-alikes that touches a Latin letter: no Russian or Greek word does.
_MIXED = re.compile(
    f"[{_LOOK_ALIKES}](?:(?<=[A-Za-z].)[{_LOOK_ALIKES}]*|[{_LOOK_ALIKES}]{{0,3}}(?=[A-Za-z]))"
)
_LOOK_ALIKE = re.compile(f"[{_LOOK_ALIKES}]")
_ASCII = bytes(range(128))
_NOT_GRAPHIC = bytes([*range(33), *range(127, 256)])
_STYLED = re.compile("[\U0001d400-\U0001d7ff]{3}")  # bold or script letters meant for maths


def without_invisible(text: str) -> tuple[str, bool]:
    """The text less its zero-width characters, and whether they were splitting words."""
    if not _UNSEEN.search(_beyond_ascii(text)):
        return text, False
    return _UNSEEN.sub("", text), len(_SPLIT_WORD.findall(text, 0, 3000)) > 2


def visible_length(text: str) -> int:
    """Less white space and zero-width characters."""
    plain = text.encode(errors="ignore").translate(None, _NOT_GRAPHIC)
    return len(plain) + len("".join(_UNSEEN.sub("", _beyond_ascii(text)).split()))


def plain_letters(text: str) -> tuple[str, list[str]]:
    """The text in ordinary letters, and the names of the disguises that it wore."""
    odd = _beyond_ascii(text)
    worn = ["styled-letters"] if _STYLED.search(odd) else []
    if not unicodedata.is_normalized("NFKC", odd):
        text = unicodedata.normalize("NFKC", text)[: 2 * len(text)]
    if _LOOK_ALIKE.search(odd):
        text, mixed = _MIXED.subn(_latin, text)
        worn += ["look-alikes"] * (mixed > 1)
    return text, worn


def _beyond_ascii(text: str) -> str:
    """Usually a few characters, and so much quicker to search than the whole."""
    return text.encode(errors="ignore").translate(None, _ASCII).decode()


def _latin(match: re.Match[str]) -> str:
    return match[0].translate(_LATIN)
