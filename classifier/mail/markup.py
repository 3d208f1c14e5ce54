"""What an HTML body shows, what it hides and where it links, in time linear in its size.

Clients disagree about much of this, and a sender can aim at the difference. So beside the text
that a desktop client shows, a page gives its rivals: what is shown if one kind of hiding fails.
"""

import re
from collections.abc import Hashable
from itertools import compress
from typing import NamedTuple

from classifier.mail import disguises, nesting, tags
from classifier.mail.cascade import Cascade
from classifier.mail.entities import target, unescape
from classifier.mail.styles import PARTLY, TOO_SMALL
from classifier.mail.tags import ASIDE, CLOSE, CLOSE_ALL, CUT, IMAGE, OPEN
from classifier.mail.variables import Variables

MAX_LINKS = 40
MAX_TAGS = 250_000  # past these, markup is only stripped, and its text is a rival
_STRIDE = 100  # tags between two looks at how much text there is
_FIRST_TAGS = 20 * _STRIDE  # nearly always all that is needed
_WORTH_A_RIVAL = 0.2  # of the text that is shown
_SHORT = 400  # characters

# All that str.split takes for white space but the space itself, with ASCII first.
_BLANKS = (*"\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000",)
_BLANKS += tuple(map(chr, range(0x2000, 0x200B)))
_SPACES = re.compile("   *+")
_STYLE = re.compile("<[sS](?i:tyle)")


class Page(NamedTuple):
    text: str
    hidden: str
    links: list[tuple[str, str]]  # target, and the text shown for it
    images: int
    rivals: list[str]


def render(source: str, enough: int) -> Page:
    """Stops once it has `enough` visible characters."""
    try:
        return _rendered(source, enough, exactly=False)
    except _NoShortCutError:
        return _rendered(source, enough, exactly=True)


class _NoShortCutError(Exception):
    """A quoted value holds ">"."""


def _rendered(source: str, enough: int, exactly: bool) -> Page:
    split = tags.splitter(exactly)
    pieces = split(source, _FIRST_TAGS)
    whole = len(pieces) < 3 * _FIRST_TAGS
    if not whole and _STYLE.search(pieces[-1]):  # a late sheet styles all before it
        pieces[-1:], whole = split(pieces[-1], MAX_TAGS - _FIRST_TAGS), True
    variables = Variables(source)
    sheets = []
    for at in compress(range(1, len(pieces), 3), pieces[2::3]):
        if pieces[at + 1].lower() == "style":
            sheets.append(variables.applied(pieces[at]))
            pieces[at] = ""
    walk = _Walk(Cascade(sheets), variables, exactly)
    at, step = 0, 3 * _STRIDE
    while len(pieces) > at + step:
        walk.through(pieces[at : at + step : 3], pieces[at + 1 : at + step : 3])
        if walk.has(enough):
            break
        if (at := at + step) == 3 * _FIRST_TAGS and not whole:
            pieces[-1:] = split(pieces[-1], MAX_TAGS - _FIRST_TAGS)
    else:
        rest = ""
        if len(pieces) > 3 * MAX_TAGS:
            rest, pieces[-1] = pieces[-1], ""
        walk.through(pieces[at::3], [*pieces[at + 1 :: 3], ""])
        if rest:
            walk.hide("rest", tags.stripped(rest))
    return walk.page()


def _joined(texts: list[str]) -> str:
    """Markup is mostly indentation, which every later step would have to wade through."""
    if len(text := "".join(texts)) < _SHORT:
        return unescape(" ".join(text.split()))
    for blank in _BLANKS[:9] if text.isascii() else _BLANKS:  # quicker than making every word
        if blank in text:
            text = text.replace(blank, " ")
    return unescape(_SPACES.sub(" ", text).strip())


class _Walk:
    """Goes through a page, with the elements that are open and how each one looks."""

    def __init__(self, cascade: Cascade, variables: Variables, exactly: bool) -> None:
        self._cascade, self._variables, self._exactly = cascade, variables, exactly
        self._top = nesting.root(cascade.start())
        self._shown: list[str] = []
        self._squeezed: list[str] = []  # the text of _shown[:_done]
        self._done = self._counted = self._length = self._visible = 0
        self._unseen: dict[Hashable, list[str]] = {}
        self._partly: list[int] = []  # places in _shown
        self._links: list[tuple[str, str]] = []
        self._link: tuple[str, int, int] | None = None  # its address, and counts at its start
        self._images = 0

    def through(self, texts: list[str], sources: list[str]) -> None:
        """Each text, then the tag after it or else "". The usual cases are inline for speed."""
        show, known, cascade = self._shown.append, tags.KNOWN.get, self._cascade
        selected, needles = cascade.keys, cascade.needles
        top_name, state, inside, _, parent = top = self._top
        learn, applied = tags.learn, self._variables.applied
        said = [known(hash(one)) or learn(applied(one) if "(" in one else one) for one in sources]
        for text, source, tag in zip(texts, sources, said, strict=True):
            if text:
                if not state.cause:
                    show(text)
                else:
                    if not text.isspace():
                        self.hide(state.cause, text)
                    if not state.gone and state.cause is not TOO_SMALL:
                        show(" ")
            kind, name, gap, ends, keeps, sets, style, keys, more = tag
            if kind == OPEN:
                if inside & ends:
                    if not (way := nesting.with_way_made(top, name, cascade)):
                        continue
                    _, state, inside, _, _ = top = way
                if needles:
                    keys = cascade.with_needles(keys, source)
                    tag = *tag[:7], keys, more
                if selected and not selected.isdisjoint(keys):
                    state = cascade.child(state, keys, style)
                else:
                    state = state.children.get(style) or state.child(name, style)
                top_name, inside, parent = name, inside & keeps | sets, top
                top = name, state, inside, tag, parent
                if gap and not state.gone:
                    show(" ")
                if more:
                    if self._link:
                        self._end_link()
                    self._link = more, len(self._shown), self._images
            elif kind == CLOSE:
                if gap and not state.gone:
                    show(" ")
                top = parent if name == top_name else nesting.closed(top, name, cascade)
                top_name, state, inside, _, parent = top
                if name == "a":
                    self._end_link()
            elif kind == CLOSE_ALL:
                seen = False
                for name in more:
                    seen = seen or not top[1].gone
                    top = top[4] if name == top[0] else nesting.closed(top, name, cascade)
                top_name, state, inside, _, parent = top
                if seen:
                    show(" ")
            elif kind <= IMAGE:
                if not state.gone:
                    self._images += kind == IMAGE
                    if gap:
                        show(" ")
                    if more and len(self._links) < MAX_LINKS:
                        self._links.append((target(more), ""))
            elif kind == ASIDE:
                self.hide("aside", more)
            elif kind == CUT and not self._exactly:
                raise _NoShortCutError
        self._top = top

    def hide(self, cause: Hashable, text: str) -> None:
        if cause is PARTLY:
            self._partly.append(len(self._shown))
            self._shown.append(text)
        elif cause in self._unseen:
            self._unseen[cause].append(text)
        else:
            self._unseen[cause] = [text]

    def has(self, enough: int) -> bool:
        """Whether so many characters are shown. Blanks are only left out once it could be so."""
        self._length += len("".join(self._shown[self._counted :]))
        self._counted = len(self._shown)
        if self._length < enough:
            return False
        self._squeeze()
        self._length = self._visible = self._visible + disguises.visible_length(self._squeezed[-1])
        return self._visible > enough

    def page(self) -> Page:
        self._end_link()
        self._squeeze()
        text = "".join(self._squeezed).strip()
        least = _WORTH_A_RIVAL * len(text)
        groups = {cause: _joined([" ".join(own)]) for cause, own in self._unseen.items()}
        hidden = " ".join([own for cause, own in groups.items() if cause != "aside"])
        rivals, everywhere = [], text
        if self._partly and _is_longer(_joined([self._shown[at] for at in self._partly]), least):
            for at in self._partly:
                self._shown[at] = " "
            rivals.append(everywhere := _joined(self._shown))
        if len(largest := list(groups.values())) > 3:
            largest.sort(key=len, reverse=True)
            largest[2:] = [" ".join(largest[2:])]
        rivals += [f"{own} {everywhere}" for own in largest if _is_longer(own, least)]
        return Page(text, hidden, self._links, self._images, rivals)

    def _squeeze(self) -> None:
        text = "".join(self._shown[self._done :])
        self._done = len(self._shown)
        apart = text[:1].isspace() and self._squeezed and self._squeezed[-1][-1:] != " "
        own = _joined([text])
        self._squeezed.append(" " * bool(apart) + own + " " * bool(own and text[-1].isspace()))

    def _end_link(self) -> None:
        """A link that shows nothing is none."""
        if self._link and len(self._links) < MAX_LINKS:
            address, start, images = self._link
            text = _joined(self._shown[start:])[:600]
            if self._images > images or (
                text and (text[0].isalnum() or disguises.visible_length(text))
            ):
                self._links.append((target(address), text))
        self._link = None


def _is_longer(text: str, least: float) -> bool:
    if len(text) <= least:
        return False
    start = text[: 2 * int(least) + 20]
    return disguises.visible_length(start) > least or disguises.visible_length(text) > least
