"""The figures that sum up a set of predictions. One that is undefined is None, never NaN."""

import math
from typing import Any

import numpy as np

from classifier.labels import HAM_SPAM
from classifier.scoring.verdict import judge
from classifier.study.evaluation.predictions import Predictions

_Z = 1.959963984540054  # 95% of a normal distribution lies within this


def summary(
    tested: Predictions, threshold: float, false_positive_rate: float = 0.01
) -> dict[str, Any]:
    """What `evaluate --json` prints."""
    count, right, table = len(tested.truth), int(tested.right.sum()), confusion(tested)
    baseline = table.sum(axis=1).argmax() if tested.baseline is None else tested.baseline
    areas = [auc(_odds(tested, k), tested.truth == k) for k in range(len(tested.classes))]
    defined = [area for area in areas if area is not None]
    per_class = {name: _class_figures(table, k) for k, name in enumerate(tested.classes)}
    f1 = [figures["f1"] for figures in per_class.values() if figures["f1"] is not None]
    figures = {
        "documents": count,
        "errors": count - right,
        "accuracy": right / count,
        "accuracy_interval": wilson(right, count),
        "baseline": float((tested.truth == baseline).mean()),
        "classes": tested.classes,
        "per_class": per_class,
        "macro_f1": sum(f1) / len(f1),
        "confusion": table.tolist(),
        "auc": sum(defined) / len(defined) if defined else None,
        "brier": brier(tested),
        "also_in_training": None if tested.seen is None else int(tested.seen.sum()),
    }
    if unknown := int(np.isneginf(tested.scores[np.arange(count), tested.truth]).sum()):
        figures["of_unknown_classes"] = unknown
    if tested.seen is not None and tested.seen.any():
        figures["accuracy_on_unseen"] = _mean(tested.right[~tested.seen])
    if tested.fold is not None and tested.fold.any():
        figures["fold_accuracies"] = fold_accuracies(tested).tolist()
    if tested.vocabulary:
        figures["vocabulary"] = tested.vocabulary
    if tested.classes == HAM_SPAM:
        figures |= _filter_figures(tested, threshold, false_positive_rate)
    return figures


def confusion(tested: Predictions) -> np.ndarray:
    """A row for each true class, a column for each guess."""
    size = len(tested.classes)
    return np.bincount(tested.truth * size + tested.guesses, minlength=size**2).reshape(size, size)


def fold_accuracies(tested: Predictions) -> np.ndarray:
    fold = np.zeros(len(tested.truth), int) if tested.fold is None else tested.fold
    accuracies: np.ndarray = np.bincount(fold, tested.right) / np.bincount(fold)
    return accuracies


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% score interval, which holds near 0 and 1 too."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def auc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, with ties counting half."""
    others, own = np.sort(scores[~positive]), scores[positive]
    if not (len(own) and len(others)):
        return None
    below = others.searchsorted(own, "left").sum() + others.searchsorted(own, "right").sum()
    return float(below / (2 * len(own) * len(others)))


def brier(tested: Predictions) -> float:
    """The mean squared error of the probabilities: of one class's if there are two, else summed."""
    errors = np.exp(tested.scores)
    errors[np.arange(len(errors)), tested.truth] -= 1
    return float((errors**2).sum(axis=1).mean() / (2 if len(tested.classes) == 2 else 1))


def missed_at(log_odds: np.ndarray, is_spam: np.ndarray, rate: float) -> float | None:
    """The share of spam missed at the lowest threshold that flags at most `rate` of the ham."""
    ham = np.sort(log_odds[~is_spam])[::-1]
    if not len(ham):
        return None
    allowed = int(rate * len(ham) + 1e-9)
    return _mean(log_odds[is_spam] <= (ham[allowed] if allowed < len(ham) else -np.inf))


def reliability(tested: Predictions, bins: int = 10) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each filled bin: the mean stated probability, how often it came true, and its size.

    The probability is the second class's if there are two, else the chosen class's.
    """
    if len(tested.classes) == 2:
        stated, happened = np.exp(tested.scores[:, 1]), tested.truth == 1
    else:
        stated, happened = np.exp(tested.scores.max(axis=1)), tested.right
    _, which, sizes = np.unique(
        np.minimum(stated * bins, bins - 1).astype(int), return_inverse=True, return_counts=True
    )
    return np.bincount(which, stated) / sizes, np.bincount(which, happened) / sizes, sizes


def _odds(tested: Predictions, label: int) -> np.ndarray:
    """Against the rest. Unlike a probability, it keeps the order of near-certain scores."""
    rest = np.delete(tested.scores, label, axis=1)
    top = rest.max(axis=1)
    odds: np.ndarray = tested.scores[:, label] - top - np.log(np.exp(rest.T - top).sum(axis=0))
    return odds


def _class_figures(table: np.ndarray, label: int) -> dict[str, Any]:
    hits, true, guessed = map(int, (table[label, label], table[label].sum(), table[:, label].sum()))
    return {
        "precision": hits / guessed if guessed else None,
        "recall": hits / true if true else None,
        "f1": 2 * hits / (true + guessed) if true + guessed else None,
        "support": true,
    }


def _filter_figures(tested: Predictions, threshold: float, rate: float) -> dict[str, Any]:
    """As a user of the filter would see it: only the verdict "spam" is flagged."""
    is_spam, log_odds = tested.truth == 1, tested.log_odds
    verdicts = np.array([judge(odds, threshold).verdict for odds in log_odds.tolist()])
    flagged = verdicts == "spam"
    return {
        "threshold": threshold,
        "false_positives": int(flagged[~is_spam].sum()),
        "false_negatives": int((~flagged[is_spam]).sum()),
        "false_positive_rate": _mean(flagged[~is_spam]),
        "false_negative_rate": _mean(~flagged[is_spam]),
        "unsure": int((verdicts == "unsure").sum()),
        "spam_missed_at": {
            "false_positive_rate": rate,
            "missed": missed_at(log_odds, is_spam, rate),
        },
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
