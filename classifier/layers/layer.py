"""One layer as scoring sees it: what it adds to the log odds from below it, and why."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import named
from classifier.layers.batch import SLOTS, Batch, folded
from classifier.layers.copies import Copies
from classifier.mail.message import Message
from classifier.model_file import Arrays, Description
from classifier.verdict import Evidence

STEP = 1 / 256  # weights are whole numbers of this
SURE = 5.0  # log odds


class Line(NamedTuple):
    """The part of a layer that belongs to no feature."""

    bias: float
    doubt: float  # the share of the score from below that the lessons take back
    ham_caution: float  # held back from what the layer adds; infinite while it knows one class
    spam_caution: float

    def added(self, below: float, weighed: float) -> float:
        added = weighed + self.bias - self.doubt * below
        return added - min(max(added, -self.ham_caution), self.spam_caution)


class Layer(NamedTuple):
    weights: Callable[[np.ndarray], np.ndarray]  # in STEPs, of folded slots
    line: Line
    copies: Copies

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        line, weights = Line(*description["line"]), arrays["weights"]
        copies = Copies(*(arrays[name] for name in Copies._fields))
        if "bitmap" in arrays:
            return cls(_Sparse(arrays["bitmap"], arrays["before"], weights).take, line, copies)
        return cls(weights.take, line, copies)

    def contents(self, used: np.ndarray) -> tuple[Description, Arrays]:
        """`used` says of each slot whether it may have a weight."""
        slots = used.nonzero()[0]
        pieces = np.array_split(slots, len(slots) // 16_384 + 1)  # to bound the memory
        arrays = {"weights": np.concatenate([*map(self.weights, pieces)])}
        if len(slots) > SLOTS // 4:
            table = np.zeros(SLOTS, np.int16)
            table[slots] = arrays["weights"]
            arrays = {"weights": table}
        elif len(slots):
            arrays = _Sparse.of(used, arrays["weights"])._asdict()
        return {"line": self.line}, arrays | self.copies._asdict()

    def log_odds(self, below: list[float], batch: Batch, sure: float = SURE) -> list[float]:
        """A near copy of a lesson scores at least `sure` on the side of its label."""
        log_odds = below.copy()
        if self.line.ham_caution < math.inf:
            terms = self.weights(batch.slots) * batch.values
            for row, span in enumerate(batch.spans):
                weighed = STEP * float(np.add.reduce(terms[span]))
                log_odds[row] += self.line.added(below[row], weighed)
        for row, is_spam in self.copies.recall(batch.sketches).items():
            log_odds[row] = max(log_odds[row], sure) if is_spam else min(log_odds[row], -sure)
        return log_odds

    def evidence(
        self, name: str, below: float, above: float, message: Message, groups: tuple[str, ...]
    ) -> list[Evidence]:
        """Terms that add up to `above - below`, where `above` is what `log_odds` gave."""
        terms, added = [], 0.0
        if self.line.ham_caution < math.inf:
            found = list(named(message, groups))
            weights = self.weights(folded(np.array([slot for _, _, slot, _ in found], np.uint32)))
            terms = [
                Evidence(f"{name} {group}", text, value * weight * STEP)
                for (group, text, _, value), weight in zip(found, weights.tolist(), strict=True)
            ]
            added = self.line.added(below, sum(term.weight for term in terms))
            terms.append(Evidence(f"{name} prior", "", self.line.bias))
            terms.append(Evidence(name, "less trust in the rest", -self.line.doubt * below))
            held_back = added - sum(term.weight for term in terms)
            terms.append(Evidence(name, "few lessons of the other class", held_back))
        rest = above - below - added
        if abs(rest) > 1e-9:  # more than rounding
            label = "spam" if rest > 0 else "ham"
            terms.append(Evidence(name, f"like a message taught as {label}", rest))
        return [term for term in terms if abs(term.weight) > 1e-9]


class _Sparse(NamedTuple):
    """The weights of a small layer, in a fraction of the space of a table."""

    bitmap: np.ndarray  # a bit for each slot, set if it has a weight
    before: np.ndarray  # for each 64 bits, how many are set in all the earlier ones
    weights: np.ndarray  # a zero, and then those of the set bits

    @classmethod
    def of(cls, used: np.ndarray, weights: np.ndarray) -> Self:
        bitmap = np.packbits(used, bitorder="little").view("<u8")
        counts = np.bitwise_count(bitmap)
        return cls(bitmap, counts.cumsum(dtype=np.int32) - counts, np.insert(weights, 0, 0))

    def take(self, slots: np.ndarray) -> np.ndarray:
        words = slots >> 6
        bits = self.bitmap.take(words)
        bits <<= (~slots & 63).view(np.uint64)  # the slot's own bit comes out on top
        places = self.before.take(words)
        places += np.bitwise_count(bits)
        places *= bits.view(np.int64) < 0
        weights: np.ndarray = self.weights.take(places)
        return weights
