"""Cutting HTML into tags and text as a browser does, and what each tag says for itself."""

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from classifier.mail import colours, styles
from classifier.mail.elements import EMPTY, FREELY, NESTING, PARTING, RAW, STYLED, TABLE_PARTS
from classifier.mail.memo import Memo
from classifier.mail.styles import RULES, Style

# ASIDE: text that only some clients show. CUT: a tag that ends inside a quoted value.
OPEN, CLOSE, CLOSE_ALL, VOID, IMAGE, ASIDE, CUT, NOTHING = range(8)

# Its kind, its name, whether it parts words, its nesting (three numbers), its own style, its keys,
# and more: for OPEN and VOID a link's target, for ASIDE the text, for CLOSE_ALL the names.
Tag = tuple[int, str, bool, int, int, int, Style, tuple[str, ...], Any]

# Tags are long and what they say is short, so each is known by its hash, whose key no sender can
# learn. Those that hold a sender's text are not kept.
KNOWN: dict[int, Tag] = {}
_MOST_KNOWN = 10_000

_PAINTED = TABLE_PARTS | {"table", "body"}

# A quoted value may hold ">". As in a browser, what is never closed takes all the rest, so no
# search is ever repeated.
_REST = (
    r"(?:[\s/]*+[^\s/>][^\s/>=]*+"
    r"""(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+)*+[\s/]*+"""
)
_NAME_AND_REST = r"[^\s/>]*+" + _REST


def _raw(name: str) -> str:
    """The content of an element in which tags are mere text."""
    return rf"(?=[\s/>]){_REST}[^<]*+(?:<(?!/(?i:{name})[\s/>])[^<]*+)*+(?:<[^>]*+)?"


def _either_case(name: str) -> str:
    return f"[{name[0]}{name[0].upper()}](?i:{name[1:]})"


# Layouts end several elements at a time, which then are one token.
_CLOSER = "(?:td|tr|tbody|table|div|p)"
_CLOSERS = rf"{_CLOSER}(?:>\s*+</{_CLOSER}(?=>)){{1,20}}+"
_CLOSING = re.compile(r"/([a-zA-Z][^\s/>]*+)", re.ASCII)
_VALUE = r"""(?:="[^"]*+"|\s*+=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])\S*+)|(?![^\s/])(?!\s*+=))"""
_WANTED = "style", "class", "id", "bgcolor", "color text", "hidden", "open", "href xlink:href"
_MAX_ATTRIBUTES = 50
_MAX_DESCRIBED = 2000  # characters of name, id and classes
# The first of two attributes with one name counts, so each is tried only while its group is empty.
_ATTRIBUTES = re.compile(
    r"([a-zA-Z][^\s/>]*+)(?:"
    r"""(?: (?:[armvw]|bo|ce|he|d|ta)[a-z-]*+="[^"]*+")++|"""  # the usual, quickly
    r"[\s/]*+(?:"
    + "".join(
        rf"(?:{'|'.join(map(_either_case, names.split()))})(?({number})(?!))({_VALUE})|"
        for number, names in enumerate(_WANTED, 2)
    )
    + rf"[^\s/][^\s/=]*+{_VALUE})){{0,{_MAX_ATTRIBUTES}}}[\s/]*+",
    re.ASCII,
)
_WHOLE = re.compile("/?" + _NAME_AND_REST, re.ASCII)
_PLAIN_IMAGE = re.compile(r'img(?:\s++[\w-]++="[^"]*+")*+[\s/]*+', re.ASCII)
_LINK = re.compile(r'(a(?: (?!href)[a-z-]++="[^"]*+")*+) href="([^"]++)"')
_UNDISPLAYED = re.compile("display: ?none")
_ANY_TAG = re.compile(r"<(?:(?i:style|xml)\b(?s:.*?)(?:</(?i:style|xml)|\Z)|[a-zA-Z/!?])[^>]*+>?")
_ENTITY = re.compile(r"(&(?:#[xX]?)?\w{1,32};?)")
_USUAL = {"&nbsp;": " ", "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'"}
# Without its semicolon, "&copy=" is a part of an address and no character.
_WITH_SEMICOLON = re.compile(r"&(?:#\w{1,32};?|\w{1,32};)")

_UNREAD: Style = RULES + "display:none!"  # what is past a limit may say anything


def _simple(kind: int, name: str = "", gap: bool = False, more: Any = "") -> Tag:
    return kind, name, gap, 0, 0, 0, RULES, (), more


_NOTHING, _CUT, _IMAGE = _simple(NOTHING), _simple(CUT), _simple(IMAGE, "img", True)


@cache
def splitter(exactly: bool) -> Callable[[str, int], list[str]]:
    """Splitting gives text, a style element or else a tag (the other is None), text, and so on.

    Unless it is done `exactly`, which takes thrice as long, a tag ends at the first ">".
    """
    rest = _NAME_AND_REST if exactly else "[^>]*+"
    raw = "|".join(_either_case(name) + _raw(name) for name in RAW)
    comment = "!--(?:-?(?=>)|[^-]*+(?:-(?!-!?>)[^-]*+)*+(?:--!?)?)"
    usual = f"[a-hj-mo-ru-wA-HJ-MO-RU-W]{rest}|t[abdr]{rest}"  # no raw element starts like these
    closing = f"/(?:{_CLOSERS}|[a-zA-Z]{rest}|[^>]*+)"
    tag = f"{closing}|{usual}|{comment}|{raw}|[a-zA-Z]{rest}|[!?][^>]*+"
    return re.compile(f"<(?:{_either_case('style')}({_raw('style')})|({tag}))>?", re.ASCII).split


def stripped(source: str) -> str:
    """Roughly the text of some markup, whether it is shown or not."""
    return _ANY_TAG.sub(" ", source)


def unescape(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _ENTITY.split(text)
    pieces[1::2] = map(_CHARACTERS.__getitem__, pieces[1::2])
    return "".join(pieces)


def learn(source: str) -> Tag:
    """What a tag says that is not KNOWN."""
    first = source[0]
    if first == "a" and (link := _LINK.match(source)):
        # Most links are new only in their address.
        source = link[1] + " href='x'" + source[link.end() :]
        tag = KNOWN.get(hash(source)) or _kept(source, _opening(source))
        return (*tag[:8], _target(link[2])) if tag[0] == OPEN else tag
    if first in "/!?":
        tag = _closing(source) if first == "/" else _comment(source)
    elif first == "i" and _PLAIN_IMAGE.fullmatch(source):
        tag = _NOTHING if _UNDISPLAYED.search(source) else _IMAGE
    else:
        tag = _opening(source)
    if (tag[8] and tag[0] != CLOSE_ALL) or len(tag[1]) + len(tag[6]) + 10 * len(tag[7]) > 400:
        return tag
    return _kept(source, tag)


def _kept(source: str, tag: Tag) -> Tag:
    if len(KNOWN) >= _MOST_KNOWN:
        KNOWN.clear()
    KNOWN[hash(source)] = tag
    return tag


def _opening(source: str) -> Tag:
    found = _ATTRIBUTES.match(source)
    assert found  # it starts with a letter
    name, style, classes, id_, ground, ink, hidden, opened, target = found.groups()
    kind, name, gap, ends, keeps, sets, keys, defaults = _ELEMENTS[name]
    if kind == ASIDE:
        content = source.partition(">")[2]
        text, closed, end = content.rpartition("</")
        if not (closed and end.lower().startswith(name)):
            return _aside(content)
        return _aside(text) if name in ("textarea", "xmp") else _NOTHING
    if (unread := found.end() < len(source)) and _is_cut(source):
        return _CUT
    if opened is not None:
        defaults = ""
    if hidden is not None:
        defaults += "display:none;"
    if ground and name in _PAINTED:
        defaults += f"background:{_OLD_COLOURS[ground]};"
    if ink and name in ("font", "body"):
        defaults += f"color:{_OLD_COLOURS[ink]};"
    if target := _target(_unquoted(target)) if target and name in ("a", "area") else "":
        defaults += "color:#00e;"
    own = defaults + RULES
    if style:
        own += styles.telling(styles.cleaned(_value(style)))
    if classes or id_:
        described = f"{name} {_value(id_) if id_ else ''}\0{_value(classes) if classes else ''}"
        unread = unread or len(described) > _MAX_DESCRIBED
        keys = _KEYS[described[:_MAX_DESCRIBED]]
    if unread:
        own = _UNREAD
    if kind != OPEN and "none" in own and styles.resolved(own).get("display"):
        return _NOTHING
    return kind, name, gap, ends, keeps, sets, own, keys, target


def _element(written: str) -> tuple[int, str, bool, int, int, int, tuple[str, ...], str]:
    name = written.lower()
    kind = ASIDE if name in RAW else IMAGE if name == "img" else VOID if name in EMPTY else OPEN
    nesting = NESTING.get(name, FREELY)
    return kind, name, name in PARTING, *nesting, (name, "*"), STYLED.get(name, "")


def _closing(source: str) -> Tag:
    if not (closing := _CLOSING.match(source)):
        return _NOTHING
    if source[closing.end() : closing.end() + 1] == ">":
        return _ALL_CLOSED["".join(source.split())]
    if _is_cut(source):
        return _CUT
    name = closing[1].lower()
    # What follows the end of these is still inside them.
    return _simple(
        *(VOID, name, True) if name in ("body", "html") else (CLOSE, name, name in PARTING)
    )


def _all_closed(source: str) -> Tag:
    return _simple(CLOSE_ALL, more=tuple(map(sys.intern, source[1:].split("></"))))


def _comment(source: str) -> Tag:
    # Outlook shows what is in a conditional comment, and some clients end an unclosed one.
    if source.startswith("!--") and ("[if" in source[:9] or not source.endswith(("--", "!"))):
        return _aside(source.partition(">")[2])
    return _NOTHING


def _is_cut(source: str) -> bool:
    found = _WHOLE.match(source + ">")
    return bool(found and found.end() > len(source))


def _aside(source: str) -> Tag:
    text = stripped(source).strip()
    return _simple(ASIDE, more=text) if text else _NOTHING


def _target(text: str) -> str:
    if "&" in text:
        usual = text.count(";") == text.count("&amp;") and "&#" not in text
        text = text.replace("&amp;", "&") if usual else _WITH_SEMICOLON.sub(_spelled, text)
    return (text if text.isprintable() and " " not in text else "".join(text.split()))[:500]


def _unquoted(written: str) -> str:
    text = written.lstrip(" \t\n\f=")
    return text[1:-1] if text[:1] in ('"', "'") else text


def _value(written: str) -> str:
    return unescape(_unquoted(written))


def _spelled(entity: re.Match[str]) -> str:
    return _CHARACTERS[entity[0]]


def _old_colour(written: str) -> str:
    text = _value(written).replace(";", ",").replace("|", ",").strip().lower()[:30]
    return text if colours.parse(text) else "#" + text.lstrip("#")[:6].ljust(6, "0")


def _keys(described: str) -> tuple[str, ...]:
    name, _, rest = described.lower().partition(" ")
    id_, _, classes = rest.partition("\0")
    return name, "*", "#" + id_, *["." + word for word in classes.split()]


def _character(entity: str) -> str:
    if entity in _USUAL:
        return _USUAL[entity]
    import html  # slow to import, and much mail never needs it

    return html.unescape(entity)


_CHARACTERS = Memo(_character, most=1024, longest=12)
_ELEMENTS = Memo(_element, most=256, longest=20)
_OLD_COLOURS = Memo(_old_colour, most=512, longest=30)
_KEYS = Memo(_keys, most=1024, longest=200)
_ALL_CLOSED = Memo(_all_closed, most=512, longest=200)
