"""Cutting HTML into tags and text as a browser does, and what each tag says for itself."""

import re
from functools import lru_cache
from typing import NamedTuple

from classifier.mail import colours, styles
from classifier.mail.memo import Memo
from classifier.mail.styles import PLAIN, Style

OPEN, CLOSE, VOID, LITERAL, ASIDE, NOTHING = range(6)

# These part words. Any other tag does not, so "V<b>ia</b>gra" is read as it is shown.
BLOCKS = frozenset(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li main menu nav ol p pre section "
    "summary table ul".split()
)
TABLE_PARTS = frozenset("td th tr tbody thead tfoot caption".split())
_PARTING = BLOCKS | TABLE_PARTS | set("a br img body button label option text input".split())
_VOID = frozenset("area base br col embed hr img input link meta param source track wbr".split())
_UNSEEN = "template datalist dialog rp audio video canvas select defs desc metadata symbol"
_BY_DEFAULT = dict.fromkeys(_UNSEEN.split(), "display:none;")
_BY_DEFAULT |= {"details": "visibility:hidden;", "summary": "visibility:visible;"}
_PAINTED = TABLE_PARTS | {"table", "body"}

# A quoted value may hold ">". As in a browser, what is never closed takes all the rest, so no
# search is ever repeated.
_REST = r"""[^>=]*+(?:=(?:"[^"]*+"?|\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))[^>=]*+)*+"""
_RAW = "script", "title", "textarea", "xmp", "iframe", "noembed", "noframes"


def _raw(name: str) -> str:
    """The content of an element in which tags are mere text."""
    return rf"(?=[\s/>]){_REST}[^<]*+(?:<(?!/(?i:{name})[\s/>])[^<]*+)*+(?:<[^>]*+)?"


def _either_case(name: str) -> str:
    return f"[{name[0]}{name[0].upper()}](?i:{name[1:]})"


# Splitting gives text, a style element or else a tag (the other is None), text, and so on.
TOKEN = re.compile(
    rf"<(?:{_either_case('style')}({_raw('style')})|("
    + rf"/[a-zA-Z]{_REST}|"
    + "".join(f"{_either_case(name)}{_raw(name)}|" for name in _RAW)
    + rf"[a-zA-Z]{_REST}|!--(?:-?(?=>)|[^-]*+(?:-(?!-!?>)[^-]*+)*+(?:--!?)?)|[/!?][^>]*+))>?"
)
_NAME = re.compile(r"/?([a-zA-Z][^\s/>]*+)")
_VALUE = r"""\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|\S*+)"""
_WANTED = "style", "class", "id", "bgcolor", "color|text", "hidden", "open", "(?:xlink:)?href"
_MAX_ATTRIBUTES = 50
# The first of two attributes with one name counts, so each is tried only while its group is empty.
_ATTRIBUTES = re.compile(
    r"([a-zA-Z][^\s/>]*+)(?:[\s/]*+(?:"
    + "".join(
        rf"(?({number})(?!)|(?i:{name})({_VALUE}|(?![^\s/])))|"
        for number, name in enumerate(_WANTED, 2)
    )
    + rf"[^\s/][^\s/=]*+(?:{_VALUE})?)){{0,{_MAX_ATTRIBUTES}}}[\s/]*+"
)
_ANY_TAG = re.compile(r"<(?:(?i:style|xml)\b(?s:.*?)(?:</(?i:style|xml)|\Z)|[a-zA-Z/!?])[^>]*+>?")
_ENTITY = re.compile(r"(&(?:#[xX]?)?\w{1,32};?)")
_NUMBERED = re.compile(r"&(?:#\w{1,32};?|\w{1,32};)")


class Tag(NamedTuple):
    kind: int
    name: str = ""
    parts_words: bool = False
    style: Style = PLAIN
    keys: frozenset[str] = frozenset()  # by which a style sheet may select it
    text: str = ""  # a link's target, or the content of a LITERAL or an ASIDE


_NOTHING = Tag(NOTHING)


def stripped(source: str) -> str:
    """Roughly the text of some markup, whether it is shown or not."""
    return _ANY_TAG.sub(" ", source)


def unescape(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _ENTITY.split(text.replace("&nbsp;", " "))
    pieces[1::2] = map(_character, pieces[1::2])
    return "".join(pieces)


def _tag(source: str) -> Tag:
    if not (found := _ATTRIBUTES.match(source)):
        if closing := _NAME.match(source):
            name = closing[1].lower()
            return Tag(CLOSE, name, name in _PARTING)
        # Outlook shows what is in a conditional comment, and some clients end an unclosed one.
        if source.startswith("!--") and ("[if" in source[:9] or not source.endswith(("--", "!"))):
            return _aside(source.partition(">")[2])
        return _NOTHING
    name, style, classes, id_, ground, ink, hidden, opened, target = found.groups()
    if (name := name.lower()) in _RAW:
        content, closed, _ = source.partition(">")[2].rpartition("</")
        if name in ("textarea", "xmp"):
            return Tag(LITERAL, name, True, text=content)
        ended = closed and source[-len(name) - 20 :].rstrip().lower().endswith(f"</{name}")
        return _NOTHING if ended else _aside(source.partition(">")[2])
    css = _BY_DEFAULT.get(name, "") if opened is None else ""
    if hidden is not None or found.end() < len(source):
        css += "display:none;"
    if ground and name in _PAINTED:
        css += f"background:{_old_colour(ground)};"
    if ink and name in ("font", "body"):
        css += f"color:{_old_colour(ink)};"
    if target and name in ("a", "area"):
        css, target = css + "color:#00e;", "".join(_value(target).split())[:500]
    else:
        target = ""
    keys = _KEYS[f"{name} {_value(id_) if id_ else ''}\0{_value(classes) if classes else ''}"]
    own = _STYLES[css + _value(style) if style else css]
    return Tag(VOID if name in _VOID else OPEN, name, name in _PARTING, own, keys, target)


def _aside(source: str) -> Tag:
    text = stripped(source).strip()
    return Tag(ASIDE, text=text) if text else _NOTHING


def _value(written: str) -> str:
    text = written.lstrip(" \t\n\f=")
    text = text[1:].removesuffix(text[0]) if text[:1] in ('"', "'") else text
    if "&" not in text:
        return text
    # Without its semicolon, "&copy=" is a part of a link and no character.
    return _NUMBERED.sub(lambda entity: _character(entity[0]), text.replace("&amp;", "\0")).replace(
        "\0", "&"
    )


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


_KEYS = Memo(_keys, most=2048, longest=200)
_STYLES = Memo(lambda css: styles.parse(styles.cleaned(css)), most=2048, longest=600)
TAGS = Memo(_tag, most=4096, longest=600)
