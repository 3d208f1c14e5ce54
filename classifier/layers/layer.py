"""One layer as scoring sees it: what it adds to the log odds from below it, and why."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from classifier.labels import Evidence
from classifier.layers.batch import FOLDED_SLOTS, Batch, folded
from classifier.layers.memory import Memory
from classifier.models.model_file import Arrays, Description

STEP = 1 / 256  # weights are whole numbers of this
SURE = 5.0  # log odds
_HAM_FIRST = 0.6  # always held back from spam, since losing ham costs more
_FADING = 2.0
# What a sender's earlier lessons add. A From header can be forged, so it is bounded.
_PER_LESSON = 2.0
_SENDERS_HAM, _SENDERS_SPAM = 3, 5  # the most lessons that count
_PIECE = 1 << 16  # slots whose weights are worked out together, which bounds the memory

Named = tuple[str, str, int, float]  # a feature's group, text, slot and value


class Balance(NamedTuple):
    """The part of a layer that belongs to no feature."""

    bias: float
    doubt: float  # the share of the score from below that the lessons take back
    trust: float  # the share of all this that counts; 0 while the layer knows one class
    ham_caution: float  # held back from what the layer would add for ham
    spam_caution: float
    suspect: float  # the score from below at which `spam_caution` has faded out

    def added(self, below: float, weighed: float) -> float:
        # Else a user who only corrects would never teach enough ham to earn the layer's trust.
        ordinary = min(max((self.suspect - below) / _FADING, 0), 1)
        spam_caution = _HAM_FIRST + ordinary * self.spam_caution
        added = weighed + self.bias - self.doubt * below
        return self.trust * (added - min(max(added, -self.ham_caution), spam_caution))


class Layer(NamedTuple):
    weights: Callable[[np.ndarray], np.ndarray]  # in STEPs, of folded slots
    balance: Balance
    memory: Memory

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        balance, weights = Balance(*description["line"]), arrays["weights"]
        memory = Memory(*(arrays[name] for name in Memory._fields))
        if "bitmap" in arrays:
            return cls(_Sparse(arrays["bitmap"], arrays["before"], weights).take, balance, memory)
        return cls(weights.take, balance, memory)

    def contents(self, used: np.ndarray) -> tuple[Description, Arrays]:
        """`used` says of each slot whether it may have a weight."""
        table = np.zeros(len(used), np.int16)
        for start in range(0, len(used), _PIECE):
            slots = start + used[start : start + _PIECE].nonzero()[0]
            table[slots] = self.weights(slots)
        is_small = 0 < np.count_nonzero(table) < FOLDED_SLOTS // 4
        arrays = _Sparse.of(table)._asdict() if is_small else {"weights": table}
        return {"line": self.balance}, arrays | self.memory._asdict()

    def log_odds(self, below: list[float], batch: Batch, sure: float = 0) -> list[float]:
        """A near copy of a lesson scores at least SURE, and `sure`, on the side of its label."""
        log_odds, sure = below.copy(), max(sure, SURE)
        if self.balance.trust:
            terms = self.weights(batch.slots) * batch.values
            for row, span in enumerate(batch.spans):
                weighed = STEP * float(np.add.reduce(terms[span]))
                log_odds[row] += self.balance.added(below[row], weighed)
        for row, (is_spam, from_sender) in self.memory.recall(batch.sketches).items():
            log_odds[row] += _standing(from_sender)
            if is_spam is not None:
                log_odds[row] = max(log_odds[row], sure) if is_spam else min(log_odds[row], -sure)
        return log_odds

    def evidence(
        self, name: str, below: float, batch: Batch, features: list[Named], sure: float
    ) -> list[Evidence]:
        """For a batch of one message: terms that add up to what `log_odds` adds."""
        terms, trust = [], self.balance.trust
        if trust:
            weights = self.weights(folded(np.array([one[2] for one in features], np.uint32)))
            terms = [
                Evidence(f"{name} {group}", text, trust * value * weight * STEP)
                for (group, text, _, value), weight in zip(features, weights.tolist(), strict=True)
            ]
            added = self.balance.added(below, _total(terms) / trust)
            terms.append(Evidence(name, "prior", trust * self.balance.bias))
            terms.append(Evidence(name, "doubt in the rest", -trust * self.balance.doubt * below))
            terms.append(Evidence(name, "caution", added - _total(terms)))
        if recalled := self.memory.recall(batch.sketches).get(0):
            terms.append(
                Evidence(name, "lessons from this sender", _standing(recalled.from_sender))
            )
            rest = self.log_odds([below], batch, sure)[0] - below - _total(terms)
            label = "spam" if recalled.copy_of_spam else "ham"
            terms.append(Evidence(name, f"like a message taught as {label}", rest))
        return [term for term in terms if abs(term.weight) > 1e-9]


def _standing(lessons: int) -> float:
    return min(max(lessons, -_SENDERS_HAM), _SENDERS_SPAM) * _PER_LESSON


def _total(terms: list[Evidence]) -> float:
    return sum(term.weight for term in terms)


class _Sparse(NamedTuple):
    """The weights of a small layer, in a fraction of the space of a table."""

    bitmap: np.ndarray  # a bit for each slot, set if it has a weight
    before: np.ndarray  # for each 64 bits, how many are set in all the earlier ones
    weights: np.ndarray  # a zero, and then those of the set bits

    @classmethod
    def of(cls, table: np.ndarray) -> Self:
        used = table != 0
        bitmap = np.packbits(used, bitorder="little").view("<u8")
        counts = np.bitwise_count(bitmap)
        before = counts.cumsum(dtype=np.int32) - counts
        return cls(bitmap, before, np.insert(table.compress(used), 0, 0))

    def take(self, slots: np.ndarray) -> np.ndarray:
        words = slots >> 6
        bits = self.bitmap.take(words)
        bits <<= (~slots & 63).view(np.uint64)  # the slot's own bit comes out on top
        places = self.before.take(words)
        places += np.bitwise_count(bits)
        places *= bits.view(np.int64) < 0
        weights: np.ndarray = self.weights.take(places)
        return weights
