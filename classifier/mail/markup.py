"""What an HTML body shows, what it hides and where it links, in time linear in its size."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, repeat
from typing import NamedTuple

from classifier.mail.disguises import visible_length

MAX_LINKS = 40
_WINDOW = 24 * 1024

_UNSHOWN = re.compile(r"<(?:!--|(?i:(style|script|title))\b)")
_CLOSERS = {name: re.compile(f"</(?i:{name})[^<>]*>?") for name in ("style", "script", "title")}
_CLOSERS[""] = re.compile("--!?>")
_HIDING = re.compile(
    r":(?= ?[nh01])(?:(?<=display:) ?none|(?<=visibility:) ?hidden|(?<=opacity:) ?0(?![.\d])"
    r"|(?<=font-size:) ?([01])(?:px|pt)?(?![.\w%]))",
    re.IGNORECASE,
)
_CONTAINERS = {
    name: re.compile(rf"<(/?)(?i:{name})\b[^<>]*>")
    for name in ("div", "span", "p", "font", "a", "td", "tr", "table", "section", "b", "i", "u")
}
_OPENING = re.compile(r"<([a-zA-Z]+)[^<>]*>")
# As in a browser, a tag that is never closed takes all the rest. So no search is ever repeated.
_ANCHOR = re.compile(r"<[aA]\s[^>]*>?")
_TARGET = re.compile(r"""[hH](?i:ref)\s*+=\s*+["']?\s*+([^\s"'<>]{1,500})""")
_LINK_END = re.compile("</[aA]>")
_TAG = re.compile(r"<(?:/?([a-zA-Z]++)|[/!?])[^>]*>?")
# These do not part words, so "V<b>ia</b>gra" is read as it is shown.
_INLINE = "span", "font", "strong", "em", "b", "i", "u", "wbr"
_GAPS = {spelling: "" for name in _INLINE for spelling in (name, name.upper(), name.title())}
_ENTITY = re.compile(r"(&#?\w{1,32};?)")


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[tuple[str, str]]  # target, and the text shown for it
    images: int


def render(source: str, enough: int) -> Page:
    """Stops once it has `enough` visible characters."""
    shown, hidden = _part_hidden("".join(_without_unshown(source)))
    links = [
        (target[1].replace("&amp;", "&"), _link_text(shown, anchor.end()))
        for anchor in islice(_ANCHOR.finditer(shown), MAX_LINKS)
        if (target := _TARGET.search(shown, *anchor.span()))
    ]
    text, images = _text(shown, enough)
    return Page(text, _text(hidden, enough)[0], links, images)


def _without_unshown(source: str) -> Iterator[str]:
    at = search_from = 0
    unclosed = set()
    while opening := _UNSHOWN.search(source, search_from):
        name, search_from = (opening[1] or "").lower(), opening.end()
        if name in unclosed or name not in _CLOSERS:
            continue
        if closer := _CLOSERS[name].search(source, opening.start() + 2):
            yield source[at : opening.start()]
            at = search_from = closer.end()
        else:
            unclosed.add(name)  # read on as text, and never search to the end for it again
    yield source[at:]


def _part_hidden(source: str) -> tuple[str, str]:
    """The markup that is shown, and that which inline styles hide."""
    shown, hidden = [], []
    at = search_from = 0
    while style := _HIDING.search(source, search_from):
        start = source.rfind("<", search_from, style.start())
        search_from = style.end()
        tag = _OPENING.match(source, start) if start >= 0 else None
        if not tag or tag.end() < style.end() or (name := tag[1].lower()) not in _CONTAINERS:
            continue
        if style[1]:
            # Layouts set a tiny font on a wrapper and reset it inside: only direct text is lost.
            start, end = tag.end(), source.find("<", tag.end())
        else:
            end = _element_end(source, tag.end(), _CONTAINERS[name])
        end = len(source) if end < 0 else end
        shown.append(source[at:start])
        hidden.append(source[start:end])
        at = search_from = end
    return "".join(shown) + source[at:], " ".join(hidden)


def _element_end(source: str, start: int, tags: re.Pattern[str]) -> int:
    depth = 1
    for tag in tags.finditer(source, start):
        depth += -1 if tag[1] else 1
        if not depth:
            return tag.end()
    return -1


def _link_text(source: str, start: int) -> str:
    end = _LINK_END.search(source, start, start + 600)
    return _TAG.sub(" ", source[start : end.start()]).strip() if end else ""


def _text(source: str, enough: int) -> tuple[str, int]:
    """The text between the tags, and the number of images among it."""
    texts, at, images = [], 0, 0
    while at < len(source) and enough > 0:
        end = source.find("<", at + _WINDOW)
        end = len(source) if end < 0 else end
        pieces = _TAG.split(source[at:end])
        names = pieces[1::2]
        images += names.count("img") + names.count("IMG")
        pieces[1::2] = map(_GAPS.get, names, repeat(" "))
        # Markup is mostly indentation, which every later step would have to wade through.
        texts.append(text := _unescape(" ".join("".join(pieces).split())))
        if (at := end) < len(source):
            enough -= visible_length(text)
    return " ".join(texts), images


def _unescape(text: str) -> str:
    if "&" not in text:
        return text
    pieces = _ENTITY.split(text.replace("&nbsp;", " "))
    pieces[1::2] = map(_character, pieces[1::2])
    return "".join(pieces)


@lru_cache(maxsize=1024)
def _character(entity: str) -> str:
    import html  # slow to import, and plain mail never needs it

    return html.unescape(entity)
