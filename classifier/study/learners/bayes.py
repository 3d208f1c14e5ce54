"""The naive Bayes family. Each variant turns the same two tallies into weights.

`totals` has a row of feature sums for each class, and `sizes` the documents in each class.
Both may be fractional, which is how EM uses them.
"""

from collections.abc import Callable

import numpy as np

from classifier.study.learners.linear import Linear

Variant = Callable[[np.ndarray, np.ndarray, float], Linear]


def majority(totals: np.ndarray, sizes: np.ndarray, smoothing: float) -> Linear:
    """The baseline: the priors alone."""
    return Linear(np.zeros_like(totals), _log_priors(sizes))


def multinomial(totals: np.ndarray, sizes: np.ndarray, smoothing: float) -> Linear:
    return Linear(log_shares(totals, smoothing), _log_priors(sizes))


def bernoulli(totals: np.ndarray, sizes: np.ndarray, smoothing: float) -> Linear:
    """An absent word is evidence too. The bias counts every word as absent."""
    present = np.log(totals + smoothing)
    absent = np.log(np.maximum(sizes[:, None] - totals, 0) + smoothing)
    all_absent = absent.sum(axis=1) - totals.shape[1] * np.log(sizes + 2 * smoothing)
    return Linear(present - absent, _log_priors(sizes) + all_absent)


def complement(totals: np.ndarray, sizes: np.ndarray, smoothing: float) -> Linear:
    """Rennie and others (2003): a class is likely where all the others together are not."""
    return Linear(-log_shares(totals.sum(axis=0) - totals, smoothing), np.zeros(len(sizes)))


def log_shares(totals: np.ndarray, smoothing: float) -> np.ndarray:
    """Each feature's smoothed probability within each class."""
    shares = totals + smoothing
    shares /= shares.sum(axis=1, keepdims=True)
    logs: np.ndarray = np.log(shares, out=shares)
    return logs


def _log_priors(sizes: np.ndarray) -> np.ndarray:
    priors: np.ndarray = np.log(np.maximum(sizes / sizes.sum(), 1e-300))
    return priors


VARIANTS: dict[str, Variant] = {
    variant.__name__: variant for variant in (majority, multinomial, bernoulli, complement)
}
