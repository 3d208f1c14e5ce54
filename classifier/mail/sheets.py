"""The rules of a style sheet that bear on what is seen, on a desktop in daylight."""

import re
from typing import NamedTuple

from classifier.mail import styles
from classifier.mail.memo import Memo
from classifier.mail.styles import Style

MAX_RULES = 20_000  # counted as blocks and commas; a page with more is taken to hide everything
_MAX_COMPOUNDS = 8
_WIDTH = 800  # pixels

_SIMPLE = re.compile(
    r"([.#]?(?:[\w-]|\\.)++|\*)|\[([^\]]*+)\]?|(::?[\w-]++)(?:\([^)]*+\)?)?|([\s>+~]++)"
)
_ATTRIBUTE = re.compile(r"""\s*+([\w-]*+)\s*+(?:([~|^$*]?)=\s*+["']?([^"']*+))?""")
_GROUPING = re.compile(r":(?:is|where)\(([^()]*+)\)")
_LIMIT = re.compile(r"(min|max)-(?:device-)?width\s*+:\s*+(\d{1,6})(?:\.\d*+)?(r?em)?")
_ELSEWHERE = re.compile("print|speech|dark|portrait|pixel-ratio: ?[2-9]")
_NEVER = ("::", ":before", ":after", ":first-l", ":hover", ":active", ":focus", ":visited")
_NEVER_YET = (":checked", ":target", ":empty")
_PARTLY: Style = "mso-hide:all!"


class Step(NamedTuple):
    keys: frozenset[str]  # that an element must have
    rarest: str
    at_once: bool  # it must be the child of what the step before matched


class _Selector(NamedTuple):
    specificity: tuple[int, int, int]
    steps: tuple[Step, ...]
    needles: tuple[str, ...]  # the keys that start with "["
    exact: bool


class Rule:
    """Equal only to itself, which makes it quick to look up."""

    __slots__ = "needles", "size", "specificity", "steps", "style"

    def __init__(self, selector: _Selector, style: Style, length: int) -> None:
        self.specificity, self.steps, self.needles, _ = selector
        self.style = style
        self.size = 400 * len(self.steps) + length + len(style)  # roughly, in bytes


def rules_of(sources: list[str]) -> list[Rule]:
    """Each source is a style element: its name and attributes, ">" and the sheet."""
    if sum(map(len, sources)) > MAX_RULES and sum(map(_most_rules, sources)) > MAX_RULES:
        return _selected("*", "visibility:hidden!")
    return [rule for source in sources for rule in _rules(source)]


def _most_rules(source: str) -> int:
    return source.count("}") + source.count(",")


def _rules(source: str) -> list[Rule]:
    attributes, _, css = styles.cleaned(source).partition(">")
    # For the sheet, and each group of rules that is open in it, whether it applies.
    here = ["media" not in attributes or _is_here(attributes.partition("media")[2])]
    rules: list[Rule] = []
    for block in css.split("}"):
        if "{" not in block:
            del here[max(1, len(here) - 1) :]
            continue
        *groups, prelude, declarations = block.split("{", 20)
        for group in groups:
            here.append(here[-1] and ("@media" not in group or _QUERIES[group.strip()]))
        if not (style := styles.telling(declarations)):
            continue
        if here[-1]:
            rules += _selected(prelude, style) if styles.resolved(style) else ()
        elif styles.HIDES[style]:
            rules += _selected(prelude, _PARTLY)
    return rules


def _is_here(queries: str) -> bool:
    return any(_holds(query) != ("not " in query) for query in queries.split(","))


def _holds(query: str) -> bool:
    return not _ELSEWHERE.search(query) and all(
        (int(number) * (16 if ems else 1) <= _WIDTH) == (bound == "min")
        for bound, number, ems in _LIMIT.findall(query)
    )


def _selected(prelude: str, style: Style) -> list[Rule]:
    selectors = prelude.rpartition(";")[2].replace("<!--", " ").replace("-->", " ")
    if ":" in selectors:
        selectors = _GROUPING.sub(r"\1", selectors)
    rules: list[Rule] = []
    hides = obscures = None  # worked out once, and only if needed
    for text in selectors.split(","):
        if not (selector := _SELECTORS[text.strip()]):
            continue
        if hides is None and (selector.needles or not selector.exact):
            hides = style is _PARTLY or styles.HIDES[style]
            obscures = styles.inherit(styles.BARE, "div", style)[0]
        # Most others are hooks for one client, and only hiding is worth the doubt.
        if (selector.exact or hides) and (not selector.needles or obscures):
            rules.append(Rule(selector, style, len(text)))
    return rules


def _selector(text: str) -> _Selector | None:
    """Places among siblings are not followed: such a selector reaches all that it might."""
    steps: list[Step] = []
    keys: set[str] = set()
    at_once, exact, ids, classes, names = False, True, 0, 0, 0
    if not text or text[0] == "@":
        return None
    for simple, attribute, pseudo, combinator in _SIMPLE.findall(text + " ")[:100]:
        if simple:
            keys.add(simple.replace("\\", "") or simple)
            ids, classes = ids + (simple[0] == "#"), classes + (simple[0] == ".")
            names += simple[0].isalpha()
        elif pseudo:
            if pseudo.startswith(_NEVER + _NEVER_YET):
                return None
            keys.add("html" if pseudo == ":root" else "*")
            exact, classes = exact and pseudo in (":link", ":root"), classes + 1
        elif not combinator:
            keys |= _attribute_keys(attribute)
            classes += 1
        elif "+" in combinator or "~" in combinator:
            keys, exact = set(), False
        else:
            steps.append(
                Step(frozenset(keys), min(keys, key=_commonness) if keys else "*", at_once)
            )
            keys, at_once = set(), ">" in combinator
    del steps[:-_MAX_COMPOUNDS]
    needles = tuple([key for step in steps for key in step.keys if key[0] == "["])
    return _Selector((ids, classes, names), tuple(steps), needles, exact) if steps else None


def _commonness(key: str) -> tuple[bool, bool, str]:
    return key == "*", key[0] not in ".#[", key


def _attribute_keys(text: str) -> set[str]:
    found = _ATTRIBUTE.match(text)
    assert found  # every piece of the pattern is optional
    name, how, value = found.groups("")
    if name in ("class", "id") and value and how in ("", "~"):
        return {("." if name == "class" else "#") + word for word in value.split()}
    return {"[" + name, "[" + value.strip()} - {"["}


_SELECTORS = Memo(_selector, most=1024, longest=100)
_QUERIES = Memo(_is_here, most=256, longest=200)
