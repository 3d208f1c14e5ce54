"""Which terms are kept and what value each gets, fitted on training documents alone."""

from typing import NamedTuple

import numpy as np

from classifier.study.setup import Setup
from classifier.study.terms import Terms
from classifier.training.matrix import Matrix, sums


class Vocabulary(NamedTuple):
    keys: np.ndarray  # ascending; a term's place here is its column
    rarity: np.ndarray  # inverse document frequency
    values: str

    def columns(self, keys: np.ndarray) -> np.ndarray:
        """The column for each key, or -1 for an unknown term."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        order = keys.argsort()  # searching in order stays in cache
        at = np.empty(len(keys), np.intp)
        at[order] = self.keys.searchsorted(keys[order])
        return np.where(self.keys.take(at, mode="clip") == keys, at, -1)

    def rows(self, counts: Matrix, columns: np.ndarray) -> Matrix:
        known = counts.renumbered(columns, len(self.keys))
        if self.values == "presence":
            return known.valued(np.ones_like(known.data))
        if self.values == "frequency":
            return _divided(known, known.row_sums())
        return _tfidf(known, self.rarity) if self.values == "tfidf" else known


def fit(terms: Terms, labels: np.ndarray, setup: Setup) -> tuple[Vocabulary, np.ndarray]:
    """The vocabulary, and its column for each term. A label of -1 is unknown."""
    counts, keys, totals = terms.counts, terms.keys, terms.counts.column_sums()
    # Most pairs and pieces are seen once. They would treble the model and add no accuracy.
    rare = np.full(len(keys), max(setup.drop_rare, 1))
    rare[: terms.words] = setup.drop_rare
    kept = np.flatnonzero(totals > rare)
    # In key order, so that ties fall the same way whatever else was in the corpus.
    kept = kept[keys[kept].argsort()]
    if setup.drop_common:
        kept = _best(kept, -totals, len(kept) - round(setup.drop_common * len(kept)))
    rarity = (np.log((1 + len(labels)) / (1 + counts.column_sizes())) + 1).astype(np.float32)
    if 0 < setup.keep < len(kept):
        by_class = setup.select == "chi2"
        merit = chi_squared(counts, labels) if by_class else _tfidf(counts, rarity).column_sums()
        kept = _best(kept, merit, setup.keep)
    columns = np.full(len(keys), -1, np.int32)
    columns[kept] = np.arange(len(kept))
    return Vocabulary(keys[kept], rarity[kept], setup.values), columns


def chi_squared(counts: Matrix, labels: np.ndarray) -> np.ndarray:
    """Pearson's statistic for each term's table of presence against class."""
    sizes = np.bincount(labels[labels >= 0], minlength=1)
    present = counts.valued(np.ones_like(counts.data)).class_sums(labels, len(sizes))
    rate = present.sum(axis=0) / max(sizes.sum(), 1)
    deviation = np.zeros(counts.width)
    for observed, size in zip(present[sizes > 0], sizes[sizes > 0], strict=True):
        deviation += (observed - size * rate) ** 2 / size
    statistic: np.ndarray = deviation / np.maximum(rate * (1 - rate), 1e-12)
    return statistic


def _best(kept: np.ndarray, merit: np.ndarray, how_many: int) -> np.ndarray:
    return kept[np.sort(np.argsort(-merit[kept], kind="stable")[:how_many])]


def _tfidf(counts: Matrix, rarity: np.ndarray) -> Matrix:
    """Damped counts times rarity, at unit length."""
    weighted = counts.valued((1 + np.log(counts.data)) * rarity[counts.indices])
    return _divided(weighted, np.sqrt(sums(weighted.data**2, weighted.indptr)))


def _divided(rows: Matrix, divisors: np.ndarray) -> Matrix:
    return rows.valued(rows.data / divisors.astype(np.float32).repeat(rows.sizes))
