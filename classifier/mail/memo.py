"""A cache for functions of senders' text, bounded in the number and the length of its keys."""

from collections.abc import Callable
from typing import AnyStr, TypeVar

_Value = TypeVar("_Value")


class Memo(dict[AnyStr, _Value]):
    """memo[text] is work(text). Unlike with lru_cache, a huge text is never kept."""

    def __init__(self, work: Callable[[AnyStr], _Value], most: int, longest: int) -> None:
        self._work: Callable[[AnyStr], _Value] = work
        self._most, self._longest = most, longest

    def __missing__(self, text: AnyStr) -> _Value:
        value = self._work(text)
        if len(text) <= self._longest:
            if len(self) >= self._most:
                self.clear()
            self[text] = value
        return value
