"""How the shipped model counts signs: only against a message, and only if its words agree."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from classifier.features.extract import slot_of_name
from classifier.labels import Evidence


class SignRule:
    """Signs come in clusters, so each counts for `decay` times the share of the one before it.

    Words that score `doubt` or less leave no room for signs. Each point that they score above
    it makes room for `reach` points.
    """

    def __init__(
        self, weights: Mapping[str, float], decay: float, doubt: float, reach: float
    ) -> None:
        in_range = 0 <= decay <= 1 and abs(doubt) < 1e6 and 0 <= reach < 1e6
        if not (in_range and all(0 < weight < 1e6 for weight in weights.values())):
            raise ValueError("signs out of range")
        self.weights, self.decay, self.doubt, self.reach = dict(weights), decay, doubt, reach
        self._by_slot = {slot_of_name(n.encode()): (weight, n) for n, weight in weights.items()}

    def counted(self, slots: Iterable[int]) -> list[tuple[float, str]]:
        """What each sign would add, and its name, the strongest first."""
        found = sorted(filter(None, map(self._by_slot.get, slots)), reverse=True)
        return [(weight * self.decay**rank, name) for rank, (weight, name) in enumerate(found)]

    def room(self, words: float) -> float:
        """The most that signs may add to these log odds."""
        return max(0.0, self.reach * (words - self.doubt))

    def added(self, slots: Iterable[int], words: float) -> float:
        if words <= self.doubt:
            return 0.0
        return min(self.room(words), sum(weight for weight, _ in self.counted(slots)))

    def terms(self, slots: Iterable[int], words: float) -> list[Evidence]:
        """Each sign's part of what `added` gives."""
        if words <= self.doubt or not (counted := self.counted(slots)):
            return []
        total = sum(weight for weight, _ in counted)
        part = min(self.room(words), total) / total
        return [Evidence("traits", name, weight * part) for weight, name in counted]

    def description(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("weights", "decay", "doubt", "reach")}

    @classmethod
    def restore(cls, description: Mapping[str, Any]) -> Self:
        weights = {str(name): float(w) for name, w in dict(description["weights"]).items()}
        return cls(weights, *(float(description[name]) for name in ("decay", "doubt", "reach")))
