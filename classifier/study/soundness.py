"""Checking a text model as it loads, so that one which loads can score and explain anything.

A fault raises ValueError, which `classifier.models.model.load` reports with the file's name.
"""

import numpy as np

from classifier.study.learners.linear import Linear
from classifier.study.learners.tree import Tree
from classifier.study.training import Fitted
from classifier.training.calibration import Isotonic, Platt

_LARGEST = 1e15  # far above any fitted number, and far below what could overflow a score


def check(fitted: Fitted, trained_on: object, names: np.ndarray, tallies: np.ndarray) -> None:
    if not isinstance(trained_on, dict) or {type(size) for size in trained_on.values()} != {int}:
        raise ValueError("another form of classes")
    vocabulary, predictor, calibration = fitted
    classes, width = len(trained_on), vocabulary.keys.size
    _need(classes > 1 and vocabulary.keys.dtype == np.uint64 and vocabulary.keys.ndim == 1, "keys")
    _within(vocabulary.rarity, "f", (width,), 1, 100)
    _need(names.dtype == np.uint8 and names.tobytes().decode().count("\n") == width, "words")
    _within(tallies, "u", (3, tallies.size // 3), 0, 2**32)
    _need(bool((tallies[0] < classes).all() and (tallies[1] < width).all()), "counts")
    if isinstance(predictor, Linear):
        _within(predictor.weights, "f", (classes, width))
        _within(predictor.bias, "f", (classes,))
    else:
        _check_tree(predictor, classes, width)
    if isinstance(calibration, Platt):
        _within(calibration.slope, "f", (1,))
        _within(calibration.shifts, "f", (classes,))
    else:
        _check_curves(calibration, classes)


def _check_tree(tree: Tree, classes: int, width: int) -> None:
    nodes, bins = tree.asks.size, tree.edges.size + 1
    _within(tree.asks, "i", (nodes,), -1, width - 1)
    _within(tree.branches, "i", (nodes,), 0, nodes)
    _within(tree.sizes, "i", (nodes,))
    _within(tree.shares, "f", (nodes, classes))
    _within(tree.edges, "f", (bins - 1,))
    # Children come after their parent, so every path ends.
    inner = np.flatnonzero(tree.asks >= 0)
    first = tree.branches[inner]
    _need(
        nodes > 0 and bins > 1 and bool(((inner < first) & (first <= nodes - bins)).all()), "tree"
    )


def _check_curves(curves: Isotonic, classes: int) -> None:
    _within(curves.knots, "f", (curves.knots.size,))
    _within(curves.heights, "f", curves.knots.shape, 1e-12, 1)
    _within(curves.bounds, "i", (classes + 1,), 0, curves.knots.size)
    _need(bool((curves.bounds[:-1] < curves.bounds[1:]).all()), "calibration")


def _within(
    array: np.ndarray,
    kind: str,
    shape: tuple[int, ...],
    least: float = -_LARGEST,
    most: float = _LARGEST,
) -> None:
    _need(array.dtype.kind == kind and array.itemsize in (4, 8) and array.shape == shape, "arrays")
    _need(not array.size or least <= float(array.min()) <= float(array.max()) <= most, "numbers")


def _need(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"another form of {what}")
