"""Cutting HTML into tags and text as a browser does, and what each tag says for itself."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from classifier.mail import colours, styles
from classifier.mail.elements import EMPTY, FREELY, NESTING, PARTING, RAW, STYLED, TABLE_PARTS
from classifier.mail.memo import Memo
from classifier.mail.styles import PLAIN, Style

# ASIDE: text that only some clients show. CUT: a tag that ends inside a quoted value.
OPEN, CLOSE, CLOSE_ALL, VOID, IMAGE, ASIDE, CUT, NOTHING = range(8)

# An element as styling sees it: its name, the keys by which a sheet may select it, its own style.
Element = tuple[str, frozenset[str], Style]
# Its kind, its name, whether it parts words, and what more there is to say of that kind: for OPEN
# its element, its nesting and a link's target; for VOID a link's target; for ASIDE the text;
# for CLOSE_ALL the names.
Tag = tuple[int, str, bool, Any]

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
_CLOSER = "/(?:td|tr|tbody|table|div|p)"
_CLOSERS = rf"{_CLOSER}(?:>\s*+<{_CLOSER}(?=>)){{1,20}}+"
_CLOSING = re.compile(r"/([a-zA-Z][^\s/>]*+)", re.ASCII)
_VALUE = r"""(?:="[^"]*+"|\s*+=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])\S*+)|(?![^\s/])(?!\s*+=))"""
_WANTED = "style", "class", "id", "bgcolor", "color|text", "hidden", "open", "(?:xlink:)?href"
_MAX_ATTRIBUTES = 50
_MAX_DESCRIBED = 2000  # characters of name, id and classes
# The first of two attributes with one name counts, so each is tried only while its group is empty.
_ATTRIBUTES = re.compile(
    r"([a-zA-Z][^\s/>]*+)(?:"
    r"""(?: (?:[armvw]|bo|ce|he|d|ta)[a-z-]*+="[^"]*+")++|"""  # the usual, quickly
    r"[\s/]*+(?:"
    + "".join(
        rf"(?({number})(?!)|(?i:{name})({_VALUE}))|" for number, name in enumerate(_WANTED, 2)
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
# Without its semicolon, "&copy=" is a part of an address and no character.
_WITH_SEMICOLON = re.compile(r"&(?:#\w{1,32};?|\w{1,32};)")

_UNREAD: Style = frozenset({("!display", True)})  # what is past a limit may say anything
_UNDISPLAYING = frozenset((rank + "display", True) for rank in ("?", "", "!"))
_NOTHING: Tag = NOTHING, "", False, ""
_CUT: Tag = CUT, "", False, ""
_IMAGE: Tag = IMAGE, "img", True, ""


@cache
def splitter(exactly: bool) -> Callable[[str, int], list[str]]:
    """Splitting gives text, a style element or else a tag (the other is None), text, and so on.

    Unless it is done `exactly`, which takes thrice as long, a tag ends at the first ">".
    """
    rest = _NAME_AND_REST if exactly else "[^>]*+"
    raw = "|".join(_either_case(name) + _raw(name) for name in RAW)
    comment = "!--(?:-?(?=>)|[^-]*+(?:-(?!-!?>)[^-]*+)*+(?:--!?)?)"
    tag = f"{_CLOSERS}|/[a-zA-Z]{rest}|{raw}|[a-zA-Z]{rest}|{comment}|[/!?][^>]*+"
    return re.compile(f"<(?:{_either_case('style')}({_raw('style')})|({tag}))>?", re.ASCII).split


def stripped(source: str) -> str:
    """Roughly the text of some markup, whether it is shown or not."""
    return _ANY_TAG.sub(" ", source)


def unescape(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _ENTITY.split(text.replace("&nbsp;", " "))
    pieces[1::2] = map(_character, pieces[1::2])
    return "".join(pieces)


class _Tags(Memo[Tag]):
    def __missing__(self, source: str) -> Tag:
        """Most new tags are new only in an address, which is not worth parsing or keeping."""
        if source[:4] == "!-- " and source[-2:] == "--" and source[4:7] != "[if":
            return _NOTHING
        if source[:4] == "img " and _PLAIN_IMAGE.fullmatch(source):
            return _NOTHING if _UNDISPLAYED.search(source) else _IMAGE
        if source[:2] == "a " and (link := _LINK.match(source)):
            kind, name, gap, more = self[link[1] + " href='x'" + source[link.end() :]]
            return (kind, name, gap, (*more[:-1], _target(link[2]))) if kind == OPEN else _CUT
        return super().__missing__(source)


def _tag(source: str) -> Tag:
    if not (found := _ATTRIBUTES.match(source)):
        return _other(source)
    name, style, classes, id_, ground, ink, hidden, opened, target = found.groups()
    if (name := name.lower()) in RAW:
        content = source.partition(">")[2]
        text, closed, end = content.rpartition("</")
        if not (closed and end.lower().startswith(name)):
            return _aside(content)
        return _aside(text) if name in ("textarea", "xmp") else _NOTHING
    if (unread := found.end() < len(source)) and _is_cut(source):
        return _CUT
    target = _target(_unquoted(target)) if target and name in ("a", "area") else ""
    own = styles.parse(styles.cleaned(_value(style))) if style else PLAIN
    css = STYLED.get(name, "") if opened is None else ""
    if hidden is not None:
        css += "display:none;"
    if ground and name in _PAINTED:
        css += f"background:{_old_colour(ground)};"
    if ink and name in ("font", "body"):
        css += f"color:{_old_colour(ink)};"
    if target:
        css += "color:#00e;"
    if css:
        own |= _DEFAULTS[css]
    described = f"{name} {_value(id_) if id_ else ''}\0{_value(classes) if classes else ''}"
    if unread or len(described) > _MAX_DESCRIBED:
        own = _UNREAD
    if name in EMPTY:
        if not _UNDISPLAYING.isdisjoint(own):
            return _NOTHING
        return _IMAGE if name == "img" else (VOID, name, name in PARTING, target)
    keys = _KEYS[described[:_MAX_DESCRIBED]]
    return OPEN, name, name in PARTING, ((name, keys, own), *NESTING.get(name, FREELY), target)


def _other(source: str) -> Tag:
    if closing := _CLOSING.match(source):
        if source[closing.end() : closing.end() + 1] == ">":
            return CLOSE_ALL, "", True, _CLOSING.findall(source)
        if _is_cut(source):
            return _CUT
        if (name := closing[1].lower()) in ("body", "html"):  # what follows is still inside them
            return VOID, name, True, ""
        return CLOSE, name, name in PARTING, ""
    # Outlook shows what is in a conditional comment, and some clients end an unclosed one.
    if source.startswith("!--") and ("[if" in source[:9] or not source.endswith(("--", "!"))):
        return _aside(source.partition(">")[2])
    return _NOTHING


def _is_cut(source: str) -> bool:
    found = _WHOLE.match(source + ">")
    return bool(found and found.end() > len(source))


def _aside(source: str) -> Tag:
    text = stripped(source).strip()
    return (ASIDE, "", False, text) if text else _NOTHING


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
    return _character(entity[0])


def _old_colour(written: str) -> str:
    text = _value(written).strip().lower()[:30]
    return text if colours.parse(text) else "#" + text.lstrip("#")[:6].ljust(6, "0")


def _keys(described: str) -> frozenset[str]:
    name, _, rest = described.lower().partition(" ")
    id_, _, classes = rest.partition("\0")
    return frozenset(("*", name, "#" + id_, *["." + word for word in classes.split()]))


@lru_cache(maxsize=1024)
def _character(entity: str) -> str:
    import html  # slow to import, and plain mail never needs it

    return html.unescape(entity)


_DEFAULTS = Memo(lambda css: styles.as_defaults(styles.parse(css)), most=256, longest=100)
_KEYS = Memo(_keys, most=1024, longest=200)
TAGS = _Tags(_tag, most=4000, longest=800)
