"""What an HTML body shows, what it hides and where it links, in time linear in its size.

Clients disagree about much of this, and a sender can aim at the difference. So beside the text
that a desktop client shows, a page gives its rivals: what is shown if one kind of hiding fails.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

from classifier.mail import tags
from classifier.mail.disguises import visible_length
from classifier.mail.sheets import Begun, Sheet
from classifier.mail.styles import PARTLY, Look, inherit
from classifier.mail.tags import ASIDE, BLOCKS, CLOSE, LITERAL, OPEN, TABLE_PARTS, VOID, Tag

MAX_LINKS = 40
MAX_TAGS = 250_000  # past these, markup is only stripped, and its text is a rival
_STRIDE = 1000  # tags between two looks at how much text there is
_MAX_DEPTH = 200
_REACH = 40  # open elements that are searched for the one that a tag closes
_WORTH_A_RIVAL = 0.2  # of the text that is shown

_STYLE = re.compile("<[sS](?i:tyle)")
_VARIABLE = re.compile(r"var\(\s*+(--[\w-]{1,60}+)\s*+(?:,([^()]{0,40}+))?\)")
_DEFINITION = re.compile(r"""(--[\w-]{1,60}+)\s{0,9}+:([^;{}"'<>]{1,40})""")
_CELLS = frozenset(("td", "th", "caption", "table", "template"))
_NOT_INLINE = BLOCKS | TABLE_PARTS | _CELLS
# Left open, these go on after the element around them has ended.
_FORMATTING = frozenset("a b big code em font i nobr s small strike strong tt u".split())
# The open elements that a tag ends without saying so.
_ENDS = dict.fromkeys(BLOCKS, ("p",)) | dict.fromkeys(("td", "th"), ("td", "th"))
_ENDS |= {"tr": ("tr",), "a": ("a",), "li": ("li", "p"), "dd": ("dd", "dt"), "dt": ("dd", "dt")}
_LISTS = _CELLS | {"ul", "ol", "dl"}
_TABLE = frozenset(("table",))


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[tuple[str, str]]  # target, and the text shown for it
    images: int
    rivals: list[str]


def render(source: str, enough: int) -> Page:
    """Stops once it has `enough` visible characters."""
    if "var(" in source:
        source = _with_variables(source)
    pieces = tags.TOKEN.split(source, 2 * _STRIDE)
    if len(pieces) > 6 * _STRIDE and _STYLE.search(pieces[-1]):  # a late sheet styles all before
        pieces[-1:] = tags.TOKEN.split(pieces[-1], MAX_TAGS)
    walk = _Walk(Sheet(list(filter(None, pieces[1::3]))))
    at = counted = 0
    while enough > 0:
        if at + 1 == len(pieces) and 6 * _STRIDE <= at < 3 * MAX_TAGS:
            pieces[-1:] = tags.TOKEN.split(pieces[-1], min(at, MAX_TAGS - at // 3))
        if at + 1 == len(pieces):
            walk.end(pieces[-1], whole=at < 3 * MAX_TAGS)
            break
        end = min(at + 3 * _STRIDE, len(pieces) - 1)
        walk.through(pieces[at:end:3], pieces[at + 2 : end : 3])
        if (at := end) + 1 < len(pieces) or at >= 6 * _STRIDE:
            enough -= visible_length(_joined(walk.shown[counted:]))
            counted = len(walk.shown)
    return walk.page()


def _with_variables(source: str) -> str:
    defined = dict(reversed(_DEFINITION.findall(source)))
    return _VARIABLE.sub(lambda used: defined.get(used[1]) or used[2] or "inherit", source)


def _joined(texts: list[str]) -> str:
    # Markup is mostly indentation, which every later step would have to wade through.
    return tags.unescape(" ".join("".join(texts).split()))


class _Walk:
    """Goes through a page, with the elements that are open and how each one looks."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.shown: list[str] = []
        self.unseen: list[tuple[int, Hashable, str]] = []  # its place in `shown`, why, the text
        self.links: list[tuple[str, str]] = []
        self.images = 0
        self._link: tuple[str, int, int] | None = None  # the target, and the counts at its start
        self._names = [""]
        self._open: list[tuple[Look, Begun, Tag]] = [(Look(), frozenset(), Tag(OPEN))]
        for name in ("html", "body") if sheet.keys else ():
            self._push(tags.TAGS[name], name)

    def through(self, texts: list[str], sources: list[str | None]) -> None:
        """Each text, then the tag after it. The usual cases are written out here for speed."""
        names, opened, show, known = self._names, self._open, self.shown.append, tags.TAGS
        styled, careful = self.sheet.keys, bool(self.sheet.needles)
        look, begun, _ = opened[-1]
        for text, source in zip(texts, sources, strict=True):
            if text:
                if not look.cause:
                    show(text)
                elif not text.isspace():
                    self._hide(look.cause, text)
                elif not look.gone:
                    show(" ")
            if source is None:
                continue
            kind, name, parts_words, style, keys, target = tag = known[source]
            if kind == CLOSE:
                if parts_words and not look.gone:
                    show(" ")
                if name == names[-1] and name != "body" and name != "html":
                    del names[-1], opened[-1]
                else:
                    self._close(name)
                if name == "a":
                    self._end_link()
                look, begun, _ = opened[-1]
            elif kind == OPEN:
                if name in _ENDS and _USUAL_PARENTS.get(name) != names[-1]:
                    if not self._make_way(name):
                        continue
                    look, begun, _ = opened[-1]
                if careful:
                    keys = self.sheet.with_needles(keys, source)
                if begun or not styled.isdisjoint(keys):
                    style, begun = self.sheet.applied(begun, keys, style)
                if style:
                    look = inherit(look, name, style)
                names.append(name)
                opened.append((look, begun, tag))
                if parts_words and not look.gone:
                    show(" ")
                if target:
                    self._end_link()
                    self._link = target, len(self.shown), self.images
            elif kind == VOID:
                if not (inherit(look, name, style) if style else look).gone:
                    self._void(tag)
            elif kind == ASIDE:
                self._hide("aside", target)
            elif kind == LITERAL:
                self._hide(name, target)
        if len(names) > _MAX_DEPTH:  # the innermost carry all that they have inherited
            del names[_REACH:-_REACH], opened[_REACH:-_REACH]

    def end(self, rest: str, whole: bool) -> None:
        if whole:
            self.through([rest], [None])
        else:
            self._hide("rest", tags.stripped(rest))

    def page(self) -> Page:
        self._end_link()
        text = _joined(self.shown)
        causes: dict[Hashable, list[tuple[int, str]]] = {}
        for place, cause, unseen in self.unseen:
            causes.setdefault(cause, []).append((place, unseen))
        partly = causes.pop(PARTLY, [])
        hidden = " ".join([t for _, cause, t in self.unseen if cause not in (PARTLY, "aside")])
        rivals = self._rivals(list(causes.values()), partly, _WORTH_A_RIVAL * len(text))
        return Page(text, _joined([hidden]), self.links, self.images, rivals)

    def _rivals(
        self, groups: list[list[tuple[int, str]]], partly: list[tuple[int, str]], least: float
    ) -> list[str]:
        """One for each of the two largest groups of hidden text, and one for all the others."""
        groups.sort(key=lambda group: -sum([len(text) for _, text in group]))
        groups[2:] = [[entry for group in groups[2:] for entry in group]]
        chosen = [group for group in groups if _is_longer(group, least)]
        if _is_longer(partly, least):
            chosen = chosen if groups[0] in chosen else [*chosen, groups[0]]
            chosen = chosen if [] in chosen else [*chosen, []]
        rivals = []
        for group in chosen:
            texts = [*self.shown, ""]
            for place, _ in partly:
                texts[place] = ""
            added: dict[int, list[str]] = {}
            for place, text in group:
                added.setdefault(place, []).append(text)
            for place, own in added.items():
                texts[place] = f" {' '.join(own)} {texts[place]}"
            rivals.append(_joined(texts))
        return rivals

    def _hide(self, cause: Hashable, text: str) -> None:
        self.unseen.append((len(self.shown), cause, text))
        if cause is PARTLY:
            self.shown.append(text)

    def _void(self, tag: Tag) -> None:
        self.images += tag.name == "img"
        if tag.parts_words:
            self.shown.append(" ")
        if tag.text and len(self.links) < MAX_LINKS:
            self.links.append((tag.text, ""))

    def _end_link(self) -> None:
        """A link that shows nothing is none."""
        if self._link and len(self.links) < MAX_LINKS:
            target, start, images = self._link
            text = _joined(self.shown[start:])[:600]
            if self.images > images or (text and (text[0].isalnum() or visible_length(text))):
                self.links.append((target, text))
        self._link = None

    def _make_way(self, name: str) -> bool:
        """Ends what a `name` tag ends. False if a browser would ignore the tag."""
        if name in TABLE_PARTS:
            if "table" not in self._names:
                return False
            if at := self._find(_ENDS[name], _TABLE):
                del self._names[at:], self._open[at:]
        elif at := self._find(_ENDS[name], _LISTS):
            self._end(at, _FORMATTING if name != "a" else _NOT_INLINE)
        return True

    def _close(self, name: str) -> None:
        if name in ("body", "html"):
            return
        if name in TABLE_PARTS or name == "table":
            if at := self._find((name,), _TABLE):
                del self._names[at:], self._open[at:]
        elif name in _FORMATTING:
            if at := self._find((name,), _CELLS):
                self._end(at, _NOT_INLINE | _FORMATTING)
        elif at := self._find((name,), _CELLS if name in _NOT_INLINE else _NOT_INLINE):
            self._end(at, _FORMATTING)

    def _find(self, wanted: tuple[str, ...], barriers: frozenset[str]) -> int:
        """The place of the innermost such element on this side of any barrier, or 0."""
        names = self._names
        at = len(names)
        for name in names[:-_REACH:-1]:
            at -= 1
            if name in wanted:
                return at
            if name in barriers:
                break
        return 0

    def _end(self, at: int, surviving: frozenset[str]) -> None:
        survivors = [tag for _, _, tag in self._open[at + 1 :] if tag.name in surviving]
        del self._names[at:], self._open[at:]
        for tag in survivors[-4:]:
            self._push(tag, tag.name)

    def _push(self, tag: Tag, name: str) -> None:
        look, begun, _ = self._open[-1]
        style, begun = self.sheet.applied(begun, tag.keys, tag.style)
        self._names.append(name)
        self._open.append((inherit(look, name, style), begun, tag))


def _is_longer(group: list[tuple[int, str]], least: float) -> bool:
    texts = [text for _, text in group]
    return sum(map(len, texts)) > least and visible_length(_joined(texts)) > least


# Directly inside these, a tag has nothing to end.
_USUAL_PARENTS = {"td": "tr", "tr": "tbody", "table": "td", "div": "td", "p": "td", "a": "td"}
