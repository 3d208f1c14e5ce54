"""The rules of a style sheet that bear on what is seen, on a desktop in daylight."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from classifier.mail import styles
from classifier.mail.memo import Memo
from classifier.mail.styles import Style

MAX_RULES = 20_000  # counted as blocks and commas; a page with more is taken to hide everything
KEPT_RULES = 150  # a sheet with more is not remembered
_KEPT_SHEETS = 200
_KEPT_COMMAS = 12  # in a block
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
_PARTLY: Style = frozenset({("!mso-hide", True)})


class Step(NamedTuple):
    # An element is known by its keys: its name, ".class", "#id", "*" and "[text in its tag".
    keys: frozenset[str]
    rarest: str
    at_once: bool  # it must be the child of what the step before matched


class _Selector(NamedTuple):
    specificity: tuple[int, int, int]
    steps: tuple[Step, ...]
    needles: tuple[str, ...]  # the keys that start with "["
    exact: bool


class Rule:
    """Equal only to itself, which makes a whole sheet quick to look up."""

    def __init__(self, selector: _Selector, style: Style) -> None:
        self.specificity, self.steps, self.needles, _ = selector
        self.style = style
        self.is_direct = any(step.at_once for step in self.steps)


class _Block(NamedTuple):
    """What stands before one "}"."""

    opened: list[bool]  # for each group of rules that starts here, whether it applies
    rules: list[Rule]
    elsewhere: list[Rule]  # its rules if it stands in a group that does not apply


def rules_of(sources: list[str]) -> tuple[Rule, ...]:
    """Each source is a style element after its name: attributes, ">" and the sheet."""
    if sum(map(len, sources)) > MAX_RULES and sum(map(_most_rules, sources)) > MAX_RULES:
        return tuple(_selected("*", styles.parse("visibility:hidden!important")))
    return tuple([rule for source in sources for rule in _remembered(source)])


def _most_rules(source: str) -> int:
    return source.count("}") + source.count(",")


def _remembered(source: str) -> list[Rule]:
    # Sheets are long, so each is known by its hash, whose key no sender can learn.
    if (rules := _known.get(hash(source))) is None:
        rules = _rules(source)
        if len(_known) >= _KEPT_SHEETS:
            _known.clear()
        if len(rules) <= KEPT_RULES:
            _known[hash(source)] = rules
    return rules


def _rules(source: str) -> list[Rule]:
    attributes, _, css = styles.cleaned(source).partition(">")
    here = ["media" not in attributes or _is_here(attributes.partition("media")[2])]
    rules: list[Rule] = []
    for block in map(_BLOCKS.__getitem__, map(str.strip, css.split("}"))):
        if block is None:
            del here[max(1, len(here) - 1) :]
            continue
        for applies in block.opened:
            here.append(applies and here[-1])
        rules += block.rules if here[-1] else block.elsewhere
    return rules


def _block(text: str) -> _Block | None:
    """None for the end of a group."""
    if "{" not in text:
        return None
    *groups, prelude, declarations = text.split("{", 20)
    opened = ["@media" not in group or _is_here(group) for group in groups]
    if not (style := styles.parse(declarations)):
        return _Block(opened, [], [])
    elsewhere = list(_selected(prelude, _PARTLY)) if styles.hides(style) else []
    return _Block(opened, list(_selected(prelude, style)), elsewhere)


def _is_here(queries: str) -> bool:
    return any(_holds(query) != ("not " in query) for query in queries.split(","))


def _holds(query: str) -> bool:
    return not _ELSEWHERE.search(query) and all(
        (int(number) * (16 if ems else 1) <= _WIDTH) == (bound == "min")
        for bound, number, ems in _LIMIT.findall(query)
    )


def _selected(prelude: str, style: Style) -> Iterator[Rule]:
    selectors = prelude.rpartition(";")[2].replace("<!--", " ").replace("-->", " ")
    if ":" in selectors:
        selectors = _GROUPING.sub(r"\1", selectors)
    for selector in filter(None, map(_SELECTORS.__getitem__, selectors.split(","))):
        # Most others are hooks for one client, and only hiding is worth the doubt.
        if not selector.exact and not styles.hides(style) and style is not _PARTLY:
            continue
        if not selector.needles or styles.inherit(styles.Look(), "div", style).cause:
            yield Rule(selector, style)


def _selector(text: str) -> _Selector | None:
    """Places among siblings are not followed: such a selector reaches all that it might."""
    steps: list[Step] = []
    keys = {"*"}
    at_once, exact, ids, classes, names = False, True, 0, 0, 0
    if not (text := text.strip()) or text[0] == "@":
        return None
    for found in islice(_SIMPLE.finditer(text + " "), 100):
        simple, attribute, pseudo, combinator = found.groups()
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
            keys, exact = {"*"}, False
        else:
            steps.append(Step(frozenset(keys), min(keys, key=_commonness), at_once))
            keys, at_once = {"*"}, ">" in combinator
    del steps[:-_MAX_COMPOUNDS]
    needles = tuple(key for step in steps for key in step.keys if key[0] == "[")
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


class _Blocks(Memo[_Block | None]):
    def __missing__(self, text: str) -> _Block | None:
        """Each selector takes memory, so a block with many is not kept."""
        many = text.rpartition("{")[0].count(",") > _KEPT_COMMAS
        return _block(text) if many else super().__missing__(text)


_SELECTORS = Memo(_selector, most=1024, longest=100)
_BLOCKS = _Blocks(_block, most=2048, longest=800)
_known: dict[int, list[Rule]] = {}
