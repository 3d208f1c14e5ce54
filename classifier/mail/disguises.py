"""Undoing the tricks that make a word look right to people and wrong to a filter."""

import re
import unicodedata

_INVISIBLE = (
    "\u00ad\u034f\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u2800\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef"
)
_UNSEEN = re.compile(f"[{_INVISIBLE}]+")
_SPLIT_WORD = re.compile(f"[{_INVISIBLE}](?<=[A-Za-z].)[{_INVISIBLE}]{{0,5}}[A-Za-z]")
# Marks and format characters are among these: not letters, spaces, common symbols or emoji.
_ODD = "[^\0-\u02ff\u2000-\u20cf\u2100-\u2bff\ufffd\U0001f000-\U0001faff\\w\\s]"
_MAYBE_MARK = re.compile(_ODD)
_AFTER_LATIN = f"{_ODD}(?<![^\0-\u024f].){_ODD}*+"  # slow to compile, and seldom needed
_ACCENTS = "".join(map(chr, (*range(0x300, 0x30D), 0x31B, 0x323, 0x326, 0x327, 0x328)))
_ACCENT = re.compile(f"[{_ACCENTS}]")
_LOOK_ALIKES = "аеорсухіјѕԁһӏАВЕКМНОРСТХІЈЅοανιρυΑΒΕΖΗΙΚΜΝΟΡΤΥΧɑɡ"
_LATIN = str.maketrans(_LOOK_ALIKES, "aeopcyxijsdhlABEKMHOPCTXIJSoavipuABEZHIKMNOPTYXag")
# A short run of look-alikes that touches a Latin letter: no Russian or Greek word does.
_MIXED = f"[{_LOOK_ALIKES}](?:(?<=[A-Za-z].)[{_LOOK_ALIKES}]*|[{_LOOK_ALIKES}]{{0,3}}(?=[A-Za-z]))"
_LOOK_ALIKE = re.compile(f"[{_LOOK_ALIKES}]")
_USUAL = [(one, unicodedata.normalize("NFKC", one)) for one in "\xa0\u2007\u202f…™"]
_ASCII = bytes(range(128))
_BLANK_OR_CONTROL = bytes([*range(33), 127])
_STYLED = re.compile("[\U0001d400-\U0001d7ff]{3}")  # bold or script letters meant for maths


def without_invisible(text: str) -> tuple[str, bool]:
    """The text less zero-width characters and stray marks, and whether they split words."""
    odd, splits = _beyond_ascii(text), 0
    if unseen := set("".join(_UNSEEN.findall(odd))):
        splits = len(_SPLIT_WORD.findall(text, 0, 3000))
        for character in unseen:  # far quicker than a pattern, since they are few
            text, odd = text.replace(character, ""), odd.replace(character, "")
    if _MAYBE_MARK.search(odd):
        length = len(text)
        text = re.sub(_AFTER_LATIN, _without_marks, text)
        splits += (length - len(text)) // 2
    return text, splits > 2


def visible_length(text: str) -> int:
    """Less white space, zero-width characters and marks."""
    graphic = text.encode(errors="ignore").translate(None, _BLANK_OR_CONTROL)
    if text.isascii():
        return len(graphic)
    odd = graphic.translate(None, _ASCII)
    seen = _MAYBE_MARK.sub("", _UNSEEN.sub("", odd.decode()))
    return len(graphic) - len(odd) + len("".join(seen.split()))


def plain_letters(text: str) -> tuple[str, list[str]]:
    """The text in ordinary letters, and the names of the disguises that it wore."""
    odd = _beyond_ascii(text)
    worn = ["styled-letters"] if _STYLED.search(odd) else []
    if not _is_normal(odd):
        most = 2 * len(text)
        for character, plain in _USUAL:  # far quicker, and mostly all that is needed
            text, odd = text.replace(character, plain), odd.replace(character, "")
        if not _is_normal(odd):
            text = unicodedata.normalize("NFKC", text)
        text = text[:most]
    if _LOOK_ALIKE.search(odd):
        text, mixed = re.subn(_MIXED, _latin, text)
        worn += ["look-alikes"] * (mixed > 1)
    return text, worn


def _is_normal(odd: str) -> bool:
    return unicodedata.is_normalized("NFKC", odd) and not _ACCENT.search(odd)


def _beyond_ascii(text: str) -> str:
    """Usually a few characters, and so much quicker to search than the whole."""
    return text.encode(errors="ignore").translate(None, _ASCII).decode()


def _without_marks(run: re.Match[str]) -> str:
    """What follows a Latin letter or a space, less the marks that no language puts there."""
    letter, rest = run.string[max(run.start() - 1, 0) : run.start()], run[0]
    accents = rest[: len(rest) - len(rest.lstrip(_ACCENTS))][:2]
    # Some languages put a tone on a letter that has no composed form with it.
    if letter.isascii() and len(unicodedata.normalize("NFC", letter + accents[:1])) != 1:
        accents = ""
    stray = [ord(mark) for mark in set(rest) if unicodedata.category(mark) in ("Mn", "Me", "Cf")]
    return accents + rest.translate(dict.fromkeys(stray))


def _latin(match: re.Match[str]) -> str:
    return match[0].translate(_LATIN)
