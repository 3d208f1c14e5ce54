"""Splitting documents so that each part keeps the classes' proportions."""

from typing import NamedTuple

import numpy as np

from classifier.errors import UsageError


class Split(NamedTuple):
    train: np.ndarray  # row numbers, ascending
    test: np.ndarray


def stratified(labels: np.ndarray, folds: int, seed: int = 0) -> list[Split]:
    """Each row is tested once. Fold sizes differ by at most one, in all and in each class."""
    if folds < 2:
        raise UsageError("cross-validation needs at least 2 folds")
    if folds > len(labels):
        raise UsageError(f"{folds} folds are more than the {len(labels)} documents", "use fewer")
    fold = np.empty(len(labels), int)
    fold[_shuffled_by_class(labels, seed)] = np.arange(len(labels)) % folds
    return [Split(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def held_out(labels: np.ndarray, share: float, seed: int = 0) -> Split:
    train = sample(labels, 1 - share, seed)
    if train.all():
        raise UsageError(f"a share of {share:g} holds out none of {len(labels)} documents")
    return Split(np.flatnonzero(train), np.flatnonzero(~train))


def sample(labels: np.ndarray, share: float, seed: int = 0) -> np.ndarray:
    """Marks that share of each class, and at least one of each unless the share is 0.

    With the same seed a larger share holds all of a smaller one, which steadies a curve.
    """
    order, sizes = _shuffled_by_class(labels, seed), np.bincount(labels)
    wanted = np.maximum(np.rint(sizes * share), share > 0)
    rank = np.arange(len(labels)) - (sizes.cumsum() - sizes).repeat(sizes)
    chosen = np.zeros(len(labels), bool)
    chosen[order] = rank < wanted.repeat(sizes)
    return chosen


def _shuffled_by_class(labels: np.ndarray, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    return order[labels[order].argsort(kind="stable")]
