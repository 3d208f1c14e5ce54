"""Style sheets: which of their rules reach an element, as a desktop in daylight applies them."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from classifier.mail import styles
from classifier.mail.memo import Memo
from classifier.mail.styles import Style

MAX_STEPS = 200_000  # tries of a selector on an element, in one page
_MAX_COMPOUNDS = 8
_WIDTH = 800  # pixels

_BLOCK = re.compile(r"([^{}]*+)(?:\{([^{}]*+)(?:\}|\Z)|([{}])|\Z)")
_SIMPLE = re.compile(
    r"([.#]?(?:[\w-]|\\.)++|\*)|\[([^\]]*+)\]?|(::?[\w-]++)(?:\([^)]*+\)?)?|([\s>+~]++)"
)
_ATTRIBUTE = re.compile(r"""\s*+([\w-]*+)\s*+(?:([~|^$*]?)=\s*+["']?([^"']*+))?""")
_GROUPING = re.compile(r":(?:is|where)\(([^()]*+)\)")
_LIMIT = re.compile(r"(min|max)-(?:device-)?width\s*+:\s*+(\d{1,6})(?:\.\d*+)?(r?em)?")
_ELSEWHERE = re.compile("print|speech|dark|portrait|pixel-ratio: ?[2-9]")
_NEVER = ("::", ":before", ":after", ":first-l", ":hover", ":active", ":focus", ":visited")
_NEVER_YET = (":checked", ":target", ":empty")
_PARTLY: Style = frozenset({("!mso-hide", True)})

# An element is known by its keys: its name, ".class", "#id", "*" and "[text in its tag".
Keys = frozenset[str]
# The selectors that an element's ancestors have begun to match: a rule's number, and a step.
Begun = frozenset[tuple[int, int]]


class _Step(NamedTuple):
    keys: Keys
    at_once: bool  # it must be the child of what the step before matched


class _Rule(NamedTuple):
    specificity: tuple[int, int, int]
    steps: tuple[_Step, ...]
    style: Style


class Sheet:
    """The rules of one page that bear on what is seen."""

    def __init__(self, sources: list[str]) -> None:
        self._rules = [rule for source in sources for rule in _RULES[source]]
        self._rules.sort(key=lambda rule: rule.specificity)
        self._first: dict[str, list[tuple[int, int]]] = {}
        self._known: dict[tuple[Begun, Keys, Style], tuple[Style, Begun]] = {}
        self.steps_left = MAX_STEPS
        self.keys: set[str] = set()  # an element with none of them needs no look at the rules
        for number, (_, steps, _) in enumerate(self._rules):
            self._first.setdefault(min(steps[0].keys, key=_rarity), []).append((number, 0))
            for step in steps:
                self.keys |= step.keys
        self.needles = [key for key in self.keys if key[0] == "["]

    def with_needles(self, keys: Keys, tag: str) -> Keys:
        self.steps_left -= len(self.needles) * (1 + len(tag) // 200)
        if self.steps_left < 0:
            return keys
        tag = tag.lower()
        return keys.union([needle for needle in self.needles if needle[1:] in tag])

    def applied(self, begun: Begun, keys: Keys, inline: Style) -> tuple[Style, Begun]:
        """An element's whole style, and the selectors that are begun for its children."""
        if known := self._known.get((begun, keys, inline)):
            return known
        if self.steps_left < 0:
            return inline, frozenset()
        tried = [*begun, *[first for key in keys for first in self._first.get(key, ())]]
        self.steps_left -= len(tried)
        matched, pending = [], []
        for number, at in tried:
            steps = self._rules[number].steps
            if at and not steps[at].at_once:
                pending.append((number, at))
            if steps[at].keys <= keys:
                if at + 1 == len(steps):
                    matched.append(number)
                else:
                    pending.append((number, at + 1))
        style = inline
        if matched:
            style = styles.merged(*[self._rules[n].style for n in sorted(matched)], inline)
        known = self._known[begun, keys, inline] = style, frozenset(pending)
        return known


def _rarity(key: str) -> tuple[bool, str]:
    return key[0] not in ".#[", key


def _rules(source: str) -> list[_Rule]:
    """`source` is a style element after its name: attributes, ">" and the sheet."""
    attributes, _, css = styles.cleaned(source).partition(">")
    here = ["media" not in attributes or _is_here(attributes.partition("media")[2])]
    rules: list[_Rule] = []
    for block in _BLOCK.finditer(css.replace("<!--", " ").replace("-->", " ")):
        prelude, declarations, brace = block.groups()
        if brace == "{":
            here.append(here[-1] and ("@media" not in prelude or _is_here(prelude)))
        elif brace:
            del here[max(1, len(here) - 1) :]
        elif declarations and (style := _STYLES[declarations]):
            if here[-1]:
                rules += _selected(prelude, style)
            elif styles.hides(style):
                rules += _selected(prelude, _PARTLY)
    return rules


def _is_here(queries: str) -> bool:
    return any(_holds(query) != ("not " in query) for query in queries.split(","))


def _holds(query: str) -> bool:
    return not _ELSEWHERE.search(query) and all(
        (int(number) * (16 if ems else 1) <= _WIDTH) == (bound == "min")
        for bound, number, ems in _LIMIT.findall(query)
    )


def _selected(prelude: str, style: Style) -> Iterator[_Rule]:
    selectors = prelude.rpartition(";")[2]  # after any @import
    if ":" in selectors:
        selectors = _GROUPING.sub(r"\1", selectors)
    for text in selectors.split(","):
        if selector := _SELECTORS[text]:
            specificity, steps, plain = selector
            # Most others are hooks for one client's dark mode, and only hiding is worth the doubt.
            if plain or (
                styles.inherit(styles.Look(), "div", style).cause and _is_sure(steps, style)
            ):
                yield _Rule(specificity, steps, style)


def _is_sure(steps: tuple[_Step, ...], style: Style) -> bool:
    return styles.hides(style) or any(key[0] == "[" for step in steps for key in step.keys)


def _selector(text: str) -> tuple[tuple[int, int, int], tuple[_Step, ...], bool] | None:
    """Its specificity and steps, and whether it is made of names, classes and ids alone.

    Places among siblings are not followed: such a selector reaches all that it might.
    """
    steps: list[_Step] = []
    keys: set[str] = set()
    at_once, plain, ids, classes, names = False, True, 0, 0, 0
    if not (text := text.strip()) or text[0] == "@":
        return None
    for found in islice(_SIMPLE.finditer(text + " "), 100):
        simple, attribute, pseudo, combinator = found.groups()
        if simple:
            keys.add(simple.replace("\\", ""))
            ids, classes = ids + (simple[0] == "#"), classes + (simple[0] == ".")
            names += simple[0].isalpha()
        elif pseudo:
            if pseudo.startswith(_NEVER + _NEVER_YET):
                return None
            keys.add("html" if pseudo == ":root" else "*")
            plain, classes = plain and pseudo in (":link", ":root"), classes + 1
        elif not combinator:
            keys |= (wanted := _attribute_keys(attribute))
            plain, classes = plain and all(key[0] != "[" for key in wanted), classes + 1
        elif "+" in combinator or "~" in combinator:
            keys, plain = set(), False
        else:
            steps.append(_Step(frozenset(keys - {"*"} or "*"), at_once))
            keys, at_once = set(), ">" in combinator
    return ((ids, classes, names), tuple(steps[-_MAX_COMPOUNDS:]), plain) if steps else None


def _attribute_keys(text: str) -> set[str]:
    found = _ATTRIBUTE.match(text)
    assert found  # every piece of the pattern is optional
    name, how, value = found.groups("")
    if name in ("class", "id") and value and how in ("", "~"):
        return {("." if name == "class" else "#") + word for word in value.split()}
    return {"[" + name, "[" + value.strip()} - {"["}


_STYLES = Memo(styles.parse, most=1024, longest=500)
_SELECTORS = Memo(_selector, most=1024, longest=100)
_RULES = Memo(_rules, most=64, longest=20_000)
