"""One layer as scoring sees it: what it adds to the log odds from below it, and why."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import Features, named
from classifier.layers.copies import Copies
from classifier.mail.message import Message
from classifier.model_file import Arrays, Description
from classifier.verdict import Evidence

SLOTS = 1 << 20  # a feature's slot is folded into these, which caps memory and disk
STEP = 1 / 256  # weights are whole numbers of this
SURE = 5.0  # log odds


def folded(slots: np.ndarray) -> np.ndarray:
    """Keeps their order, which makes a search of sorted slots much faster."""
    fewer: np.ndarray = slots >> 2
    return fewer


class Line(NamedTuple):
    """The part of a layer that belongs to no feature."""

    bias: float
    doubt: float  # the share of the score from below that the lessons take back
    least: float  # the bounds on all that the weights, bias and doubt add
    most: float


class Layer(NamedTuple):
    weights: Callable[[np.ndarray], np.ndarray]  # in STEPs, of folded slots
    line: Line
    copies: Copies

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        weights, copies = arrays["weights"], Copies(*(arrays[name] for name in Copies._fields))
        line = Line(*description["line"])
        if "slots" in arrays:
            return cls(_Sparse(arrays["slots"], weights).take, line, copies)
        return cls(weights.take, line, copies)

    def contents(self, used: np.ndarray) -> tuple[Description, Arrays]:
        """`used` holds the sorted slots that may have a weight."""
        arrays = {"slots": used, "weights": self.weights(used)}
        if len(used) > SLOTS // 8:
            arrays = {"weights": _Sparse(**arrays).table()}
        return {"line": self.line}, arrays | self.copies._asdict()

    def log_odds(
        self, below: np.ndarray, features: Features, sketches: np.ndarray, sure: float = SURE
    ) -> np.ndarray:
        """A near copy of a lesson scores at least `sure` on the side of its label."""
        added = self._unbounded(below, features)
        log_odds: np.ndarray = below + np.minimum(
            np.maximum(added, self.line.least), self.line.most
        )
        for row, is_spam in self.copies.recall(sketches).items():
            log_odds[row] = max(log_odds[row], sure) if is_spam else min(log_odds[row], -sure)
        return log_odds

    def evidence(
        self, name: str, below: float, above: float, message: Message, groups: tuple[str, ...]
    ) -> list[Evidence]:
        """Terms that add up to `above - below`, where `above` is what `log_odds` gave."""
        found = list(named(message, groups))
        weights = self.weights(folded(np.array([slot for _, _, slot, _ in found], np.uint32)))
        terms = [
            Evidence(f"{name} {group}", text, value * weight * STEP)
            for (group, text, _, value), weight in zip(found, weights.tolist(), strict=True)
        ]
        terms += [
            Evidence(f"{name} prior", "", self.line.bias),
            Evidence(f"{name} lessons", "less trust in the rest", -self.line.doubt * below),
        ]
        # Scaled down together where the bounds held them back.
        added = sum(term.weight for term in terms)
        bounded = min(max(added, self.line.least), self.line.most)
        scale = bounded / added if added else 1
        terms = [term._replace(weight=term.weight * scale) for term in terms]
        rest = above - below - bounded
        if abs(rest) > 1e-6:
            label = "spam" if rest > 0 else "ham"
            terms.append(Evidence(f"{name} lessons", f"like a message taught as {label}", rest))
        return [term for term in terms if term.weight]

    def _unbounded(self, below: np.ndarray, features: Features) -> np.ndarray:
        weights = self.weights(folded(features.slots)).astype(np.float64)
        shares = features.sums(weights).sum(axis=1)
        added: np.ndarray = shares * STEP + (self.line.bias - self.line.doubt * below)
        return added


class _Sparse(NamedTuple):
    """The weights of a small layer, in a few kilobytes a lesson."""

    slots: np.ndarray  # sorted
    weights: np.ndarray

    def take(self, slots: np.ndarray) -> np.ndarray:
        if len(slots) > 10_000 or not len(self.slots):  # filling a table beats so many searches
            return self.table().take(slots)
        at = self.slots.searchsorted(slots)
        found = self.slots.take(at, mode="clip") == slots
        weights: np.ndarray = self.weights.take(at, mode="clip") * found
        return weights

    def table(self) -> np.ndarray:
        table = np.zeros(SLOTS, np.int16)
        table[self.slots] = self.weights
        return table
