"""What most learners produce: a weight for each class and feature."""

from typing import NamedTuple

import numpy as np

from classifier.training.matrix import Matrix


class Linear(NamedTuple):
    weights: np.ndarray  # a row per class
    bias: np.ndarray

    def scores(self, rows: Matrix) -> np.ndarray:
        """Log probabilities, but for a constant in each row."""
        scores: np.ndarray = rows.times(self.weights) + self.bias
        return scores

    def terms(self, row: Matrix, rival: int, winner: int) -> tuple[float, dict[int, float]]:
        """The winner's lead over the rival: at the start, and from each column of one row."""
        lead = (self.weights[winner, row.indices] - self.weights[rival, row.indices]) * row.data
        start = float(self.bias[winner] - self.bias[rival])
        return start, dict(zip(row.indices.tolist(), lead.tolist(), strict=True))
