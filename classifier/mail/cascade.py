"""How each element of a page looks, given its style sheets.

Pages are alike, so what has been worked out for one is kept for the next. That changes no result.
"""

from collections.abc import Iterable

from classifier.mail import sheets, styles
from classifier.mail.sheets import Rule
from classifier.mail.styles import BARE, RULES, Look, Style

# Tries of a selector on an element. Past them nothing more that a sheet selects counts as shown.
MAX_STEPS = 200_000
_ROOM = 16_000  # for what is kept, in units of roughly 200 bytes

# By which a sheet may select an element: its name, "*", "#id", ".class" and "[text in its tag".
Keys = tuple[str, ...]
# The selectors that an element's ancestors have begun to match: a rule, and its next step.
Begun = frozenset[tuple[Rule, int]]
_NOTHING_BEGUN: Begun = frozenset()


class State:
    """All that an element passes down."""

    __slots__ = "begun", "cause", "children", "gone", "look", "urgent"

    def __init__(self, look: Look, begun: Begun, urgent: Begun) -> None:
        self.look, self.cause, self.gone = look, look[0], look[1]
        self.begun, self.urgent = begun, urgent  # only a child can take an urgent next step
        self.children: dict[Style, State] = {} if urgent else {RULES: self}

    def child(self, name: str, style: Style) -> "State":
        """For an element that no sheet selects."""
        look = styles.inherit(self.look, name, style)
        state = self if look == self.look and not self.urgent else _kept.state(look, self.begun)
        if state.gone == self.gone:  # otherwise the element's name is a part of it
            self.children[style] = state
            _kept.count(1 + len(style) // 200)
        return state


class Sheet:
    """The rules of a page that bear on what is seen."""

    def __init__(self, rules: list[Rule]) -> None:
        rules.sort(key=lambda rule: rule.specificity)
        self._ranks = {rule: rank for rank, rule in enumerate(rules)}
        self._first: dict[str, list[tuple[Rule, int]]] = {}
        for rule in self._ranks:
            self._first.setdefault(rule.steps[0].rarest, []).append((rule, 0))
        self.needles = [key for rule in rules for key in rule.needles]
        # It selects no element that has none of these.
        self.keys = {step.rarest for rule in rules for step in rule.steps}.union(self.needles)
        self._children: dict[tuple[State, Keys, Style], tuple[State, int]] = {}
        self._begun = {_NOTHING_BEGUN: _NOTHING_BEGUN}  # one of each, since comparing two is slow

    def child(self, parent: State, keys: Keys, style: Style) -> tuple[State, int]:
        """An element's state, and the steps that it takes to work that out."""
        if found := self._children.get((parent, keys, style)):
            return found
        own, tried = set(keys), [*parent.begun, *parent.urgent]
        for key in own:
            tried += self._first.get(key, ())
        matched = []
        begun: list[tuple[Rule, int]] = []
        urgent: list[tuple[Rule, int]] = []
        for rule, at in tried:
            if rule.steps[at].keys <= own:
                if at + 1 == len(rule.steps):
                    matched.append(rule)
                else:
                    (urgent if rule.steps[at + 1].at_once else begun).append((rule, at + 1))
        whole = style
        if matched:
            matched.sort(key=self._ranks.__getitem__, reverse=True)
            # A block with many selectors counts once, or it could be multiplied.
            ruled = reversed(dict.fromkeys([rule.style for rule in matched]))
            whole = style.replace(RULES, f"{RULES}{';'.join(ruled)};", 1)
        look = styles.inherit(parent.look, keys[0], whole)
        passed = parent.begun.union(begun) if begun else parent.begun
        state = _kept.state(look, self._begun.setdefault(passed, passed), urgent)
        found = state, len(tried) + len(keys) + len(whole) // 20
        _kept.count(1 + (50 * len(keys) + len("".join(keys)) + len(style)) // 200)
        self._children[parent, keys, style] = found
        return found


class Cascade:
    """A page's sheet, with the steps that the page may still take."""

    def __init__(self, sources: list[str]) -> None:
        self._sheet, self._steps = _kept.sheet(sources), MAX_STEPS
        self.keys, self.needles = self._sheet.keys, self._sheet.needles

    def start(self) -> State:
        """Every page is inside these two, whether it names them or not."""
        state = _kept.state(BARE, _NOTHING_BEGUN)
        for name in ("html", "body") if self.keys else ():
            state = self.child(state, (name, "*"), RULES)
        return state

    def with_needles(self, keys: Keys, tag: str) -> Keys:
        self._steps -= len(self.needles) * (1 + len(tag) // 200)
        if self._steps < 0:
            return *keys, self.needles[0]
        tag = tag.lower()
        return *keys, *[needle for needle in self.needles if needle[1:] in tag]

    def child(self, parent: State, keys: Keys, style: Style) -> State:
        if parent.gone:
            return parent
        if self._steps < 0:
            return _kept.state((keys[:4], keys[:4], *BARE[2:]), _NOTHING_BEGUN)
        state, steps = self._sheet.child(parent, keys, style)
        self._steps -= steps
        return state


class _Kept:
    """States and sheets refer to each other, so all are forgotten together."""

    def __init__(self) -> None:
        self._states: dict[tuple[Look, Begun, Begun], State] = {}
        self._sheets: dict[int, Sheet] = {}
        self._used = 0

    def state(self, look: Look, begun: Begun, urgent: Iterable[tuple[Rule, int]] = ()) -> State:
        key = look, begun, frozenset(urgent) if urgent else _NOTHING_BEGUN
        if not (state := self._states.get(key)):
            state = self._states[key] = State(*key)
            self.count(3 + (len(begun) + len(key[2])) // 2)
        return state

    def sheet(self, sources: list[str]) -> Sheet:
        # Sheets are long, so each is known by its hash, whose key no sender can learn.
        if not (sheet := self._sheets.get(known := hash(tuple(sources)))):
            rules = sheets.rules_of(sources)
            sheet = self._sheets[known] = Sheet(rules)
            self.count(5 + sum([rule.size for rule in rules]) // 200)
        return sheet

    def count(self, room: int) -> None:
        self._used += room
        if self._used > _ROOM:
            states, self._states, self._sheets, self._used = self._states, {}, {}, 0
            for state in list(states.values()):
                state.children.clear()  # or they would wait for the garbage collector


_kept = _Kept()
