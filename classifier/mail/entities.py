"""HTML's character references, in text and in addresses."""

import re

from classifier.mail.memo import Memo

_ONE = r"&(?:#[xX]?)?\w{1,32};?"
# Preview lines are padded with hundreds, so they are looked up several at a time.
_SEVERAL = re.compile(f"({_ONE}(?: ?{_ONE}){{0,11}}+)")
_ENTITY = re.compile(_ONE)
# Without its semicolon, "&copy=" is a part of an address and no character.
_WITH_SEMICOLON = re.compile(r"&(?:#\w{1,32};?|\w{1,32};)")
_USUAL = {"&nbsp;": " ", "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'"}


def unescape(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _SEVERAL.split(text)
    pieces[1::2] = map(_CHARACTERS.__getitem__, pieces[1::2])
    return "".join(pieces)


def target(address: str) -> str:
    """Where a link leads."""
    if "&" in address:
        usual = address.count(";") == address.count("&amp;") and "&#" not in address
        address = address.replace("&amp;", "&") if usual else _WITH_SEMICOLON.sub(_spelled, address)
    return "".join(address.split())[:500]


def _spelled(entity: re.Match[str]) -> str:
    return _CHARACTER[entity[0]]


def _character(entity: str) -> str:
    if entity in _USUAL:
        return _USUAL[entity]
    import html  # slow to import, and much mail never needs it

    return html.unescape(entity)


_CHARACTER = Memo(_character, most=512, longest=12)
_CHARACTERS = Memo(lambda several: _ENTITY.sub(_spelled, several), most=512, longest=120)
