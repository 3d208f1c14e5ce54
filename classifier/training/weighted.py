"""Weighted naive Bayes (Wang and Manning 2012) for two classes.

Each feature is scaled by its naive Bayes log-count ratio, and a linear machine with a margin
then re-weights it. The result is still one weight per feature.
"""

import numpy as np

from classifier.training.matrix import Matrix

_MAX_PASSES = 20
_TOLERANCE = 0.05  # of the margin
_BIAS_FEATURE = 0.5


def ratios(negative: np.ndarray, positive: np.ndarray, smoothing: float) -> np.ndarray:
    """Naive Bayes's log-count ratio for each feature, from its count in each class."""
    above, below = positive + smoothing, negative + smoothing
    log_ratios: np.ndarray = np.log(
        above / below * (below.sum() / (above.sum() or 1)), dtype=np.float32
    )
    return log_ratios


def fit_scaled(
    features: Matrix,
    positive: np.ndarray,
    scale: np.ndarray,
    costs: np.ndarray,
    margins: np.ndarray | None = None,
    passes: int = _MAX_PASSES,
    has_bias: bool = True,
) -> tuple[np.ndarray, float]:
    """Minimises the squared hinge loss by dual coordinate descent (Hsieh and others 2008).

    Each feature is multiplied by its `scale`. A row whose cost is 0 is left out. A row's score
    should clear zero by its margin, which is 1 unless given.
    """
    columns, values = features.indices, features.data.astype(np.float32, copy=False)
    edges = features.indptr.tolist()
    margins = np.ones(len(costs)) if margins is None else margins
    rows = [
        _Row(columns[start:end], values[start:end], 1 if is_positive else -1, 0.5 / cost, margin)
        for start, end, is_positive, cost, margin in zip(
            edges, edges[1:], positive.tolist(), costs.tolist(), margins.tolist(), strict=False
        )
        if cost
    ]
    weights, bias = np.zeros(features.shape[1], np.float32), 0.0
    bias_step = _BIAS_FEATURE**2 * has_bias
    shuffle = np.random.default_rng(0).permutation
    active = rows
    for _ in range(passes):
        worst, near = 0.0, []
        for number in shuffle(len(active)).tolist():
            row = active[number]
            own = weights.take(row.columns)
            slope = row.sign * (float(own.dot(row.values)) + bias) - row.margin
            slope += row.slack * row.pull
            if slope < 0.3 or row.pull:
                near.append(row)
                if abs(slope) > _TOLERANCE / 2 and (slope < 0 or row.pull):
                    step = row.move(slope, scale, bias_step)
                    own += step * row.direction
                    weights[row.columns] = own
                    bias += step * bias_step
                    worst = max(worst, abs(slope))
        if worst < _TOLERANCE and active is rows:
            break
        # Rows far beyond the margin sit out until the others have settled.
        active = rows if worst < _TOLERANCE else near
    return weights, bias


class _Row:
    __slots__ = ("columns", "curvature", "direction", "margin", "pull", "sign", "slack", "values")

    def __init__(
        self, columns: np.ndarray, values: np.ndarray, sign: int, slack: float, margin: float
    ) -> None:
        self.columns, self.values, self.sign, self.slack = columns, values, sign, slack
        self.margin = margin
        self.pull = 0.0  # its dual variable
        self.curvature = 0.0

    def move(self, slope: float, scale: np.ndarray, bias_step: float) -> float:
        """Takes a Newton step on `pull`, and returns how far the weights go along `direction`."""
        if not self.curvature:
            # The scale enters here alone, since most rows never move.
            self.direction = self.values * np.square(scale.take(self.columns))
            self.curvature = float(self.values.dot(self.direction)) + bias_step + self.slack
        step = max(-slope / self.curvature, -self.pull)
        self.pull += step
        return step * self.sign
