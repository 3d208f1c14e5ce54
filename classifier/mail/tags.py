"""Cutting HTML into tags and text as a browser does, and what each tag says for itself."""

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from classifier.mail import colours, styles
from classifier.mail.elements import EMPTY, FREELY, NESTING, PARTING, RAW, STYLED, TABLE_PARTS
from classifier.mail.entities import unescape
from classifier.mail.memo import Memo
from classifier.mail.styles import RULES, Style

# ASIDE: text that only some clients show. CUT: a tag that ends inside a quoted value.
OPEN, CLOSE, CLOSE_ALL, VOID, IMAGE, ASIDE, CUT, NOTHING = range(8)

# Its kind, its name, whether it parts words, its nesting (three numbers), its own style, its keys,
# and more: for OPEN and VOID a link's address, for ASIDE the text, for CLOSE_ALL the names.
Tag = tuple[int, str, bool, int, int, int, Style, tuple[str, ...], Any]

# Tags are long and what they say is short, so each is known by its hash, whose key no sender can
# learn. Python hashes the bytes that hold a string, so one with wide characters has a twin with
# NULs under any key. Neither is kept.
KNOWN: dict[int, Tag] = {}
_MOST_KNOWN = 16_000
_LARGEST = 600  # bytes of style and keys in one that is kept
_KEY_ROOM = " " * 40  # what each key takes besides its text

_NO_SYNTAX = str.maketrans(";|!", ",,,")  # an attribute's colour becomes a declaration
_PAINTED = TABLE_PARTS | {"table", "body"}

# A quoted value may hold ">". As in a browser, what is never closed takes all the rest, so no
# search is ever repeated.
_REST = (
    r"(?:[\s/]*+[^\s/>][^\s/>=]*+"
    r"""(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?+)*+[\s/]*+"""
)
_NAME_AND_REST = r"[^\s/>]*+" + _REST


# An element in which tags are mere text, up to its own closing tag. Its name is the second group.
_RAW = (
    rf"((?i:{'|'.join(sorted(RAW))})(?=[\s/>])){_REST}"
    r"[^<]*+(?:<(?!/(?i:\2)[\s/>])[^<]*+)*+(?:<[^>]*+)?"
)


def _either_case(name: str) -> str:
    return f"[{name[0]}{name[0].upper()}](?i:{name[1:]})"


# Layouts end several elements at a time, which then are one token.
_CLOSER = "(?:td|tr|tbody|table|div|p)"
_CLOSERS = rf"{_CLOSER}(?:>\s*+</{_CLOSER}(?=>)){{1,20}}+"
_CLOSING = re.compile(r"/([a-zA-Z][^\s/>]*+)", re.ASCII)
_VALUE = r"""(?:="[^"]*+"|\s*+=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])\S*+)|(?![^\s/])(?!\s*+=))"""
_WANTED = [*map(_either_case, ("style", "class", "id", "bgcolor", "hidden", "open"))]
_WANTED += "[cCtT](?i:(?<=c)olor|(?<=t)ext)", "[hHxX](?i:(?<=h)ref|(?<=x)link:href)"
_MAX_ATTRIBUTES = 50
_MAX_DESCRIBED = 2000  # characters of name, id and classes
# The first of two attributes with one name counts, so each is tried only while its group is empty.
_ATTRIBUTES = re.compile(
    r"([a-zA-Z][^\s/>]*+)(?:"
    # First, and quickly, those that start like none that is wanted.
    r"(?:[ \n]++(?:[adfjlmnrvwADFLMNRVW]|s[ri]|S[RI]|bo|BO|[cChH][eE]|ta)[a-zA-Z-]*+="
    r"""(?:"[^"]*+"|[\w%]++(?!\S)))++|"""
    r"[\s/]*+(?:"
    + "".join(rf"{name}(?({number})(?!))({_VALUE})|" for number, name in enumerate(_WANTED, 2))
    + rf"[^\s/>][^\s/=]*+{_VALUE})){{0,{_MAX_ATTRIBUTES}}}[\s/]*+",
    re.ASCII,
)
_WHOLE = re.compile("/?" + _NAME_AND_REST, re.ASCII)
_ANY_TAG = re.compile(r"<(?:(?i:style|xml)\b(?s:.*?)(?:</(?i:style|xml)|\Z)|[a-zA-Z/!?])[^>]*+>?")

_UNREAD: Style = RULES + "display:none!"  # what is past a limit may say anything


def _simple(kind: int, name: str = "", gap: bool = False, more: Any = "") -> Tag:
    return kind, name, gap, 0, 0, 0, RULES, (), more


_NOTHING, _CUT = _simple(NOTHING), _simple(CUT)


@cache
def splitter(exactly: bool) -> Callable[[str, int], list[str]]:
    """Splitting gives text, a tag, None, text and so on. A RAW element is one tag, with its name.

    Unless it is done `exactly`, which takes thrice as long, a tag ends at the first ">".
    """
    rest = _NAME_AND_REST if exactly else "[^>]*+"
    comment = "!--(?:-?(?=>)|[^-]*+(?:-(?!-!?>)[^-]*+)*+(?:--!?)?)"
    # No raw element starts like these.
    usual = f"[a-hj-mo-ru-wA-HJ-MO-RU-W]{rest}|t[abdr]{rest}|sp{rest}|im{rest}"
    closing = f"/(?:{_CLOSERS}|[a-zA-Z]{rest}|[^>]*+)"
    tag = f"{closing}|{usual}|{comment}|{_RAW}|[a-zA-Z]{rest}|[!?][^>]*+"
    return re.compile(f"<({tag})>?", re.ASCII).split


def stripped(source: str) -> str:
    """Roughly the text of some markup, whether it is shown or not."""
    return _ANY_TAG.sub(" ", source)


def learn(source: str) -> Tag:
    """What a tag says that is not KNOWN. It is then known, unless it holds a sender's text."""
    if len(KNOWN) >= _MOST_KNOWN:
        KNOWN.clear()
    keep = source.isascii() and "\0" not in source
    if not (found := _ATTRIBUTES.match(source)):
        tag = _closing(source) if source[:1] == "/" else _comment(source)
        keep = keep and tag[0] != ASIDE and len(tag[1]) < _LARGEST
    elif (name := found[1].lower()) in RAW:
        return _raw_text(name, source.partition(">")[2])
    elif (unread := found.end() < len(source)) and _is_cut(source):
        return _CUT
    else:
        # Most new tags are new only in an address, or in attributes that do not matter.
        address = found[9] if name in ("a", "area") else None
        address = address and _unquoted(address).strip()
        said = name, found.groups()[1:8], bool(address), unread
        if alike := KNOWN.get(known := hash(said)):
            tag = alike
        else:
            tag = _opening(*said)
            if keep := keep and len(tag[6]) + len(_KEY_ROOM.join(tag[7])) < _LARGEST:
                KNOWN[known] = tag
        if address:
            return (*tag[:8], address)
    if keep:
        KNOWN[hash(source)] = tag
    return tag


def _opening(name: str, values: tuple[str, ...], is_link: bool, unread: bool) -> Tag:
    style, classes, id_, ground, hidden, opened, ink = values
    kind, name, gap, ends, keeps, sets, keys, own = _ELEMENTS[name]
    if opened is not None:
        own = ""
    if hidden is not None:
        own += "display:none;"
    if ground and name in _PAINTED:
        own += f"background:{_OLD_COLOURS[ground]};"
    if ink and name in ("font", "body"):
        own += f"color:{_OLD_COLOURS[ink]};"
    if is_link:
        own += "color:#00e;"
    own += RULES + styles.telling(styles.cleaned(_value(style))) if style else RULES
    if classes or id_:
        described = f"{name} {_value(id_) if id_ else ''}\0{_value(classes) if classes else ''}"
        unread = unread or len(described) > _MAX_DESCRIBED
        keys = _KEYS[described[:_MAX_DESCRIBED]]
    if unread:
        own = _UNREAD
    if kind != OPEN and "none" in own and styles.resolved(own).get("display"):
        return _NOTHING
    return kind, name, gap, ends, keeps, sets, own, keys, ""


def _element(name: str) -> tuple[int, str, bool, int, int, int, tuple[str, ...], str]:
    kind = IMAGE if name == "img" else VOID if name in EMPTY else OPEN
    nesting = NESTING.get(name, FREELY)
    return kind, name, name in PARTING, *nesting, (name, "*"), STYLED.get(name, "")


def _raw_text(name: str, content: str) -> Tag:
    text, closed, end = content.rpartition("</")
    if not (closed and end.lower().startswith(name)):
        return _aside(content)
    return _aside(text) if name in ("textarea", "xmp") else _NOTHING


def _closing(source: str) -> Tag:
    if not (closing := _CLOSING.match(source)):
        return _NOTHING
    if source[closing.end() : closing.end() + 1] == ">":
        return _ALL_CLOSED["".join(source.split())]
    if _is_cut(source):
        return _CUT
    name = closing[1].lower()
    if name in ("body", "html"):  # what follows is still inside them
        return _simple(VOID, name, True)
    return _simple(CLOSE, name, name in PARTING)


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


def _unquoted(written: str) -> str:
    text = written.lstrip(" \t\n\f=")
    return text[1:-1] if text[:1] in ('"', "'") else text


def _value(written: str) -> str:
    text = written[2:-1] if written[:2] == '="' else _unquoted(written)
    return unescape(text) if "&" in text else text


def _old_colour(written: str) -> str:
    text = _value(written).strip().lower()[:30].translate(_NO_SYNTAX)
    return text if colours.parse(text) else "#" + text.lstrip("#")[:6].ljust(6, "0")


def _keys(described: str) -> tuple[str, ...]:
    name, _, rest = described.lower().partition(" ")
    id_, _, classes = rest.partition("\0")
    return name, "*", "#" + id_, *["." + word for word in classes.split()]


_ELEMENTS = Memo(_element, most=256, longest=20)
_OLD_COLOURS = Memo(_old_colour, most=512, longest=30)
_KEYS = Memo(_keys, most=1024, longest=200)
_ALL_CLOSED = Memo(_all_closed, most=512, longest=200)
