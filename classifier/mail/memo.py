"""A cache for functions of senders' text, bounded in the number and the length of its keys."""

from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")


class Memo(dict[str, _Value]):
    """memo[text] is work(text). Unlike with lru_cache, a huge text is never kept."""

    def __init__(self, work: Callable[[str], _Value], most: int, longest: int) -> None:
        self._work, self._most, self._longest = work, most, longest

    def __missing__(self, text: str) -> _Value:
        value = self._work(text)
        if len(text) <= self._longest:
            if len(self) >= self._most:
                self.clear()
            self[text] = value
        return value
