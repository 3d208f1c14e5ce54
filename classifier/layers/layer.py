"""One layer as scoring sees it: what it adds to the log odds from below it, and why."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from classifier.labels import Evidence
from classifier.layers import clones, weights
from classifier.layers.batch import READ, Batch
from classifier.layers.copies import Copies, Taught
from classifier.layers.weights import STEP, Weights
from classifier.models.model_file import Arrays, Description

SURE = 5.0  # log odds
_MOST = 15.0  # that weights add beyond even odds, so that a low trust really holds them back

Named = tuple[str, str, int, float]  # a feature's group, text, slot and value


@cache
def emphasis(groups: tuple[str, ...]) -> np.ndarray:
    """How far layers lean on each group. Raw headers are alike in mail that is otherwise not."""
    return np.array(
        [(n < READ) / (2 if group == "headers" else 1) for n, group in enumerate(groups)]
    )


class Balance(NamedTuple):
    """How far the weights count. Each is a share, from 0 to 1."""

    doubt: float  # of the score from below, which the lessons take back
    for_ham: float  # of what they would add for ham
    for_spam: float
    for_junk: float  # of that again, where it passes both even odds and the score from below

    def wanted(self, below: float, weighed: float) -> float:
        """What the weights would add if they were trusted in full."""
        return weighed - self.doubt * below

    def log_odds(self, below: float, wanted: float) -> float:
        if wanted <= 0:
            return below + self.for_ham * wanted
        wanted = min(wanted, _MOST - min(below, 0.0))
        raised, free = below + self.for_spam * wanted, max(below, 0.0)
        return raised if raised <= free else free + self.for_junk * (raised - free)


class Layer(NamedTuple):
    weights: Weights
    balance: Balance
    copies: Copies

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        copies = Copies(*(arrays[name] for name in Copies._fields))
        return cls(weights.restored(arrays), Balance(*description["balance"]), copies)

    def log_odds(self, below: list[float], batch: Batch, sure: float = 0) -> list[float]:
        """A near copy of a lesson scores at least SURE, and `sure`, on the side of its label."""
        wanted = self._wanted(below, batch)
        log_odds = list(map(self.balance.log_odds, below, wanted))
        for row, lessons in self.copies.recall(batch.sketches).items():
            log_odds[row] = self._of_copy(below[row], wanted[row], lessons, batch, row, sure)[0]
        return log_odds

    def evidence(
        self, name: str, below: float, batch: Batch, features: list[Named], sure: float
    ) -> list[Evidence]:
        """For a batch of one message: terms that add up to what `log_odds` adds."""
        (wanted,) = self._wanted([below], batch)
        log_odds, terms = self.balance.log_odds(below, wanted), []
        if wanted:
            trust = (log_odds - below) / wanted
            groups = batch.features.groups
            leans = dict(zip(groups, emphasis(groups).tolist(), strict=True))
            steps = self.weights(np.array([one[2] for one in features], np.uint32)).tolist()
            terms = [
                Evidence(f"{name} {group}", text, trust * leans[group] * value * weight * STEP)
                for (group, text, _, value), weight in zip(features, steps, strict=True)
            ]
            terms.append(Evidence(name, "doubt in the rest", -trust * self.balance.doubt * below))
        if lessons := self.copies.recall(batch.sketches).get(0):
            after, reason = self._of_copy(below, wanted, lessons, batch, 0, sure)
            terms.append(Evidence(name, reason, after - log_odds))
        return [term for term in terms if abs(term.weight) > 1e-9]

    def _wanted(self, below: list[float], batch: Batch) -> list[float]:
        features = batch.features
        sums = features.sums(self.weights(features.slots).astype(np.float32))
        sums *= emphasis(features.groups)
        wanted = list(map(self.balance.wanted, below, (np.add.reduce(sums, 1) * STEP).tolist()))
        if "forged" in batch.proofs:  # it earns nothing by looking like good mail
            pairs = zip(wanted, batch.proofs, strict=True)
            return [max(one, 0.0) if proof == "forged" else one for one, proof in pairs]
        return wanted

    def _of_copy(
        self, below: float, wanted: float, near: list[Taught], batch: Batch, row: int, sure: float
    ) -> tuple[float, str]:
        """The log odds of a near copy, and the reason."""
        origin, proof, sure = batch.origin(row), batch.proofs[row], max(sure, SURE)
        log_odds = self.balance.log_odds(below, wanted)
        own = next((one for one in near[::-1] if clones.shares_label(one, origin, proof)), None)
        if own and not own.is_spam:
            return min(log_odds, -sure), "like a message taught as ham"
        # One of the two may be a clone, so the weights count as they did before those lessons.
        for one in near:
            if wanted > one.wanted if one.is_spam else wanted < one.wanted:
                wanted = one.wanted
        apart = self.balance.log_odds(below, max(wanted, 0.0) if proof == "forged" else wanted)
        if own or clones.is_campaign(near, below, apart, proof):
            return max(log_odds, sure), "like a message taught as spam"
        return apart, "like a lesson, but from another sender"
