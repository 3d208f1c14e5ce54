"""Rules as people type them, and finding the one that applies to an address."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from classifier.errors import UsageError
from classifier.lessons.addresses import MAX_ADDRESS, ascii_domain

ACTIONS = ("allow", "block")
THRESHOLD = "threshold"
MAX_RULES = 10_000  # for each user
_PATTERN = re.compile(r'(?:[^\0- \x7f@<>,;"\[\]]+@)?[\w*?-]+(?:\.[\w*?-]+)*')
_EXAMPLES = "give an address, a domain or a pattern, such as a@example.org, example.org or 'news-*'"


class Rule(NamedTuple):
    action: str  # one of ACTIONS
    pattern: str

    @classmethod
    def of(cls, action: str, text: str) -> Self:
        """Raises UsageError if it could match nothing."""
        if action not in ACTIONS:
            raise UsageError(f"a rule is allow or block, not {action!r}")
        return cls(action, pattern_of(text))


def pattern_of(text: str) -> str:
    """The one spelling under which a rule is kept."""
    bare = text.strip()
    if bare.endswith(">"):  # copied from a mail program, perhaps with the name
        bare = bare[:-1].rpartition("<")[2]
    bare = bare.lower().removeprefix("mailto:").removeprefix("@").strip(".")
    if not (len(bare) <= MAX_ADDRESS and bare.isprintable() and _PATTERN.fullmatch(bare)):
        raise UsageError(f"{text[:MAX_ADDRESS]!r} is no address, domain or pattern", _EXAMPLES)
    local, at, domain = bare.rpartition("@")
    return local + at + ".".join(map(ascii_domain, domain.split(".")))


def checked_threshold(value: float) -> float:
    if not 0.5 <= value <= 1:
        raise UsageError(f"a threshold is a probability from 0.5 to 1, not {value:g}")
    return value


class Rulebook:
    """One user's rules. Only patterns that do not end in a whole domain are tried one by one."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_ending: dict[str, list[Rule]] = {}
        for rule in rules:
            self._by_ending.setdefault(_ending(rule.pattern), []).append(rule)

    def __bool__(self) -> bool:
        return bool(self._by_ending)

    def matching(self, address: str) -> list[Rule]:
        """The most specific first. Of two that are equally so, the one that allows."""
        found = [
            rule
            for ending in _endings(address)
            for rule in self._by_ending.get(ending, ())
            if _matches(rule.pattern, address)
        ]
        return sorted(found, key=lambda rule: (-_specificity(rule.pattern), rule))


def _is_wild(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _ending(pattern: str) -> str:
    """The address or the whole labels with which every match ends; "" if there are none."""
    if not _is_wild(pattern):
        return pattern
    fixed = re.split(r"[*?]", pattern)[-1]
    return fixed.partition("@" if "@" in fixed else ".")[2]


def _endings(address: str) -> Iterator[str]:
    yield address
    domain = address.rpartition("@")[2]
    while domain:
        yield domain
        domain = domain.partition(".")[2]
    yield ""


def _matches(pattern: str, address: str) -> bool:
    if not _is_wild(pattern) or fnmatchcase(address, pattern):
        return True
    return "@" not in pattern and fnmatchcase(address.rpartition("@")[2], pattern)


def _specificity(pattern: str) -> int:
    """An address beats all else, and otherwise more characters that must match."""
    if "@" in pattern and not _is_wild(pattern):
        return MAX_ADDRESS + 1
    return len(pattern) - pattern.count("*") - pattern.count("?")
