"""How often each feature occurred in ham and in spam lessons, and its naive Bayes ratio."""

import math
from dataclasses import dataclass, field

import numpy as np

from classifier.layers.batch import FOLDED_SLOTS

# A lesson that the layer had wrong, or nearly so, counts this many times. Others count once.
HARD = 8
_USUAL_LENGTH = 1000 * HARD
_SMOOTHING = 0.12 * HARD
# Each class is taken to have a few more lessons, like those of both classes together. So what
# all the lessons share says nothing, until the other class has shown that it lacks it.
_POOLED = 2.0
_STRESS = 0.8  # a few strong ratios say more than many weak ones
_MOST = 60_000  # under what 16 bits hold


@dataclass
class Counts:
    """A column, or a place in a list, for ham (label 0) and for spam (label 1)."""

    table: np.ndarray = field(default_factory=lambda: np.zeros((FOLDED_SLOTS, 2), np.uint16))
    weights: list[int] = field(default_factory=lambda: [0, 0])  # of all lessons
    lengths: list[int] = field(default_factory=lambda: [0, 0])  # the sum of each column

    def add(self, slots: np.ndarray, label: int, weight: int) -> None:
        column = self.table[:, label]
        column[slots] += weight
        self.weights[label] += weight
        self.lengths[label] += weight * len(slots)

    def is_full(self) -> bool:
        return max(self.weights) > _MOST

    def halve(self) -> None:
        """Old lessons fade, and features that one easy lesson had are forgotten."""
        self.table >>= 1
        self.weights = [weight // 2 for weight in self.weights]
        self.lengths = [length // 2 for length in self.lengths]

    def used(self) -> np.ndarray:
        used: np.ndarray = self.table.view(np.uint32).ravel() != 0
        return used

    def ratios(self, slots: np.ndarray) -> np.ndarray:
        """Logs, spam over ham. A feature that no lesson had gets about 0."""
        return _ratios(self.table.take(slots, axis=0).T.astype(np.float32, "C"), self.lengths)

    def ratios_without(
        self, slots: np.ndarray, label: int, weight: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """As if this lesson had not been counted, and which of its features others had."""
        counts, lengths = self.table.take(slots, axis=0).T.astype(np.float32, "C"), [*self.lengths]
        np.maximum(counts[label] - weight, 0, out=counts[label])
        lengths[label] = max(lengths[label] - weight * len(slots), 0)
        known = counts[0] + counts[1] > 0
        return _ratios(counts, lengths), known


def _ratios(counts: np.ndarray, lengths: list[int]) -> np.ndarray:
    ham, spam = lengths[0] / _USUAL_LENGTH + 0.4, lengths[1] / _USUAL_LENGTH + 0.4
    share = (spam + _POOLED) / (ham + spam + 2 * _POOLED)
    counts += (counts[0] + counts[1]) * (_POOLED / (ham + spam))
    ratios: np.ndarray = np.log(
        (counts[1] + _SMOOTHING * share) / (counts[0] + _SMOOTHING * (1 - share))
    )
    ratios += math.log((1 - share) / share)
    ratios *= 1 + _STRESS * np.abs(ratios)
    return ratios
