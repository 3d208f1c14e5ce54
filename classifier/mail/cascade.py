"""How each element of a page looks, given its style sheets.

Senders reuse their sheets, so what has been worked out for one is kept for the next page.
"""

from classifier.mail import sheets, styles
from classifier.mail.sheets import Rule
from classifier.mail.styles import Look
from classifier.mail.tags import Element

# Tries of a selector on an element. Past them nothing more of a page counts as surely shown.
MAX_STEPS = 200_000
_PER_ELEMENT = 10  # steps
_KEPT_STEPS = 8000  # a sheet that has taken more is not kept, which bounds its memory
_KEPT_SHEETS = 50

# The selectors that an element's ancestors have begun to match: a rule's number, and a step.
Begun = frozenset[tuple[int, int]]


class State(dict[Element, "State"]):
    """All that an element passes down. state[element] is the state of that child."""

    __slots__ = "begun", "cause", "gone", "look", "sheet", "takes_room"

    def __init__(self, sheet: "Sheet", look: Look, begun: Begun) -> None:
        self.sheet, self.look, self.begun = sheet, look, begun
        self.cause, self.gone = look.cause, look.gone
        self.takes_room = not look.gone and look.cause != styles.TOO_SMALL

    def __missing__(self, element: Element) -> "State":
        state = self[element] = self.sheet.child(self, element)
        return state


class Sheet:
    """The rules of a page that bear on what is seen."""

    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self._rules = sorted(rules, key=lambda rule: rule.specificity)
        self._first: dict[str, list[tuple[int, int]]] = {}
        self._keys: set[str] = set()
        self._states: dict[tuple[Look, Begun], State] = {}
        self.steps = 0
        for number, rule in enumerate(self._rules):
            self._first.setdefault(rule.steps[0].rarest, []).append((number, 0))
            for step in rule.steps:
                self._keys.add(step.rarest)
        self.needles = [key for rule in rules for key in rule.needles]
        self._direct = any(rule.is_direct for rule in rules)

    @property
    def is_spent(self) -> bool:
        return self.steps > MAX_STEPS

    def start(self) -> State:
        """Every page is inside these two, whether it names them or not."""
        state = self._state(Look(), frozenset())
        for name in "html", "body":
            state = state[name, frozenset(("*", name)), styles.PLAIN]
        return state

    def with_needles(self, element: Element, tag: str) -> Element:
        self.steps += len(self.needles) * (1 + len(tag) // 200)
        if self.is_spent:
            return element
        tag = tag.lower()
        found = [needle for needle in self.needles if needle[1:] in tag]
        return (element[0], element[1].union(found), element[2]) if found else element

    def child(self, parent: State, element: Element) -> State:
        if parent.gone:
            return parent
        name, keys, style = element
        begun = parent.begun
        self.steps += _PER_ELEMENT
        if self.steps > MAX_STEPS:
            return self._state(Look(cause=keys), frozenset())
        if (begun and self._direct) or not self._keys.isdisjoint(keys):
            style, begun = self._applied(begun, keys, style)
        elif not style:
            return parent
        return self._state(styles.inherit(parent.look, name, style), begun)

    def forget(self) -> None:
        """States refer to each other, and would otherwise wait for the garbage collector."""
        while self._states:
            self._states.popitem()[1].clear()

    def _state(self, look: Look, begun: Begun) -> State:
        if (state := self._states.get((look, begun))) is None:
            state = self._states[look, begun] = State(self, look, begun)
        return state

    def _applied(
        self, begun: Begun, keys: frozenset[str], inline: styles.Style
    ) -> tuple[styles.Style, Begun]:
        """An element's whole style, and the selectors that are begun for its children."""
        tried = [*begun]
        for key in keys:
            tried += self._first.get(key, ())
        self.steps += len(tried) + len(keys)
        matched, pending = [], []
        for number, at in tried:
            steps = self._rules[number].steps
            wanted, _, at_once = steps[at]
            if at and not at_once:
                pending.append((number, at))
            if wanted <= keys:
                if at + 1 == len(steps):
                    matched.append(number)
                else:
                    pending.append((number, at + 1))
        if matched:
            inline = styles.merged(*[self._rules[n].style for n in sorted(matched)], inline)
        return inline, frozenset(pending)


_kept: dict[tuple[Rule, ...], Sheet] = {}


def sheet(sources: list[str], fresh: bool) -> Sheet:
    """For a page with these style elements. One that is not `fresh` may have spent some steps."""
    rules = sheets.rules_of(sources)
    if fresh or len(rules) > sheets.KEPT_RULES:
        return Sheet(rules)
    if (found := _kept.pop(rules, None)) and found.steps > _KEPT_STEPS:
        found.forget()
        found = None
    found = _kept[rules] = found or Sheet(rules)  # the latest used comes last
    for old in list(_kept)[:10] if len(_kept) > _KEPT_SHEETS else ():
        _kept.pop(old, found).forget()
    return found
