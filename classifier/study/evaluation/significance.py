"""Whether two classifiers differ by more than chance, on the same test documents."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from classifier.study.evaluation.metrics import fold_accuracies
from classifier.study.evaluation.predictions import Predictions


class Comparison(NamedTuple):
    """The p-values are two-sided. The t-test needs folds, and is None without them."""

    difference: float  # the second's accuracy less the first's
    only_first_right: int
    only_second_right: int
    mcnemar_p: float
    t: float | None
    t_test_p: float | None


def compare(first: Predictions, second: Predictions) -> Comparison:
    lost, won = int((first.right & ~second.right).sum()), int((second.right & ~first.right).sum())
    t, p = corrected_t_test(fold_accuracies(second) - fold_accuracies(first))
    return Comparison(second.accuracy - first.accuracy, lost, won, mcnemar(lost, won), t, p)


def mcnemar(lost: int, won: int) -> float:
    """The exact test: the chance of so uneven a split of the disagreements."""
    return min(1.0, 2 * float(special.bdtr(min(lost, won), lost + won, 0.5)))


def corrected_t_test(differences: np.ndarray) -> tuple[float | None, float | None]:
    """Nadeau and Bengio (2003). Folds share training documents, so the plain test is too eager."""
    folds = len(differences)
    if folds < 2:
        return None, None
    error = math.sqrt(differences.var(ddof=1) * (1 / folds + 1 / (folds - 1)))
    if error < 1e-12:  # the same difference in every fold, so t is undefined or infinite
        return None, 0.0 if differences.any() else 1.0
    t = float(differences.mean() / error)
    return t, 2 * float(special.stdtr(folds - 1, -abs(t)))
