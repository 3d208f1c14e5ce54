"""ID3 (Quinlan 1986): each node asks about the word that most reduces the entropy.

A word's value falls in a bin, and a node has a branch for each bin. Bin 0 is absence.
"""

from typing import NamedTuple

import numpy as np

from classifier.training.matrix import Matrix

# The upper ends of all bins but the last, for each kind of value.
EDGES = {
    "presence": (0.0,),
    "counts": (0.0, 1.0),
    "frequency": (0.0, 0.01),
    "tfidf": (0.0, 0.1),
}
_LEAF = -1
_NOTHING = 1e-7  # rounding, in a gain


class Tree(NamedTuple):
    asks: np.ndarray  # each node's column, or -1 at a leaf; node 0 is the root
    branches: np.ndarray  # its first child; the others follow
    shares: np.ndarray  # the log probability of each class there
    sizes: np.ndarray  # the training documents that reached it
    edges: np.ndarray

    def scores(self, rows: Matrix) -> np.ndarray:
        return self.shares.take(self._paths(rows)[-1], axis=0)

    def terms(self, row: Matrix, rival: int, winner: int) -> tuple[float, dict[int, float]]:
        """The winner's lead over the rival: at the root, and how each answer moved it."""
        path = np.concatenate(self._paths(row))
        lead = self.shares[path, winner] - self.shares[path, rival]
        moves = zip(self.asks[path].tolist(), np.diff(lead).tolist(), strict=False)
        return float(lead[0]), dict(moves)

    def _paths(self, rows: Matrix) -> list[np.ndarray]:
        """The node of every row, level by level."""
        starts = np.arange(rows.shape[0]) * rows.width
        cells = starts.repeat(rows.sizes) + rows.indices
        order = cells.argsort()
        # The extra cell gives every search a place to land.
        cells = np.append(cells[order], np.iinfo(np.int64).max)
        bins = np.append(self.edges.searchsorted(rows.data[order]), 0)
        levels = [np.zeros(rows.shape[0], np.intp)]
        while ((asked := self.asks[levels[-1]]) != _LEAF).any():
            at = cells.searchsorted(starts + asked)
            child = self.branches[levels[-1]] + np.where(cells[at] == starts + asked, bins[at], 0)
            levels.append(np.where(asked == _LEAF, levels[-1], child))
        return levels


def fit(rows: Matrix, labels: np.ndarray, classes: int, values: str, depth: int) -> Tree:
    edges = np.array(EDGES[values], np.float32)
    bins = len(edges) + 1
    binned = rows.valued(edges.searchsorted(rows.data).astype(np.int8))
    whole = np.arange(len(labels) + 1)
    n_log_n = whole * np.log(np.maximum(whole, 1))
    overall = np.bincount(labels, minlength=classes) / len(labels)
    at_root = _gains(binned, labels, bins, n_log_n)
    asks, branches, shares, sizes = [], [], [], []
    # Breadth first: the loop appends to what it walks.
    queue = [(np.arange(len(labels)), 0, overall)]
    for members, level, above in queue:
        tally = np.bincount(labels[members], minlength=classes)
        # Half a document's worth of the parent keeps a small leaf from being certain.
        share = (tally + (above + overall) / 4) / (len(members) + 0.5)
        shares.append(np.log(share))
        sizes.append(len(members))
        branches.append(len(queue))
        column = _LEAF
        if np.count_nonzero(tally) > 1 and not 0 < depth <= level:
            own = binned.take(members)
            gains = _gains(own, labels[members], bins, n_log_n)
            if (most := gains.max(initial=0)) > _NOTHING:
                # In a small node many words tie. The one that tells most overall is no accident.
                tied = np.flatnonzero(gains > most - _NOTHING)
                column = int(tied[at_root[tied].argmax()])
        asks.append(column)
        if column != _LEAF:
            at = np.flatnonzero(own.indices == column)
            answers = np.zeros(len(members), int)
            answers[own.indptr.searchsorted(at, "right") - 1] = own.data[at]
            queue += [(members[answers == answer], level + 1, share) for answer in range(bins)]
    return Tree(np.array(asks), np.array(branches), np.array(shares), np.array(sizes), edges)


def _gains(rows: Matrix, labels: np.ndarray, bins: int, n_log_n: np.ndarray) -> np.ndarray:
    """How much each column lessens the entropy, times the number of rows."""
    _, labels, tally = np.unique(labels, return_inverse=True, return_counts=True)
    present = rows.column_sizes()
    columns = np.flatnonzero(present)
    present[columns] = np.arange(len(columns))
    cells = (labels.repeat(rows.sizes) * bins + rows.data) * len(columns) + present[rows.indices]
    table = np.bincount(cells, minlength=len(tally) * bins * len(columns))
    table = table.reshape(len(tally), bins, len(columns))
    table[:, 0] = tally[:, None] - table.sum(axis=1)
    left = n_log_n[table.sum(axis=0)].sum(axis=0) - n_log_n[table].sum(axis=(0, 1))
    gains = np.zeros(rows.width)
    gains[columns] = n_log_n[len(labels)] - n_log_n[tally].sum() - left
    return gains
