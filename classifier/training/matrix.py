"""A sparse matrix by rows, on numpy alone, so that scoring and naive Bayes start quickly."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

_ROWS = 64  # that are copied at once


class Matrix(NamedTuple):
    """Row i has data[indptr[i]:indptr[i + 1]], in the columns beside them in `indices`."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.width

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.indptr)

    def take(self, rows: np.ndarray) -> "Matrix":
        at, indptr = gather(self.indptr, rows)
        return Matrix(self.data[at], self.indices[at], indptr, self.width)

    def renumbered(self, columns: np.ndarray, width: int) -> "Matrix":
        """Column j becomes columns[j], or is dropped where that is negative."""
        indices = columns.astype(np.int32, copy=False)[self.indices]
        kept = indices >= 0
        return Matrix(self.data[kept], indices[kept], offsets(sums(kept, self.indptr)), width)

    def valued(self, data: np.ndarray) -> "Matrix":
        return self._replace(data=data)

    def row_sums(self) -> np.ndarray:
        return sums(self.data, self.indptr)

    def column_sums(self) -> np.ndarray:
        return np.bincount(self.indices, self.data, self.width)

    def column_sizes(self) -> np.ndarray:
        return np.bincount(self.indices, minlength=self.width)

    def column_sizes_in(self, chosen: np.ndarray) -> np.ndarray:
        """How many of the chosen rows have each column."""
        counts = np.zeros(self.width, np.float32)
        rows = [self.indices[span] for span in self._spans(chosen)]
        for first in range(0, len(rows), _ROWS):
            np.add.at(counts, np.concatenate(rows[first : first + _ROWS]), np.float32(1))
        return counts

    def dots(self, weights: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The product of each chosen row with `weights`, copying none of them."""
        spans = self._spans(chosen)
        return np.array([weights.take(self.indices[s]).dot(self.data[s]) for s in spans], float)

    def class_sums(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """A row of column sums for each class."""
        totals = np.empty((classes, self.width))
        for label in range(classes):
            totals[label] = self.take(np.flatnonzero(labels == label)).column_sums()
        return totals

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The product with each row of `weights`: a column for each."""
        indices = self.indices.astype(np.intp)
        return np.column_stack([sums(w.take(indices) * self.data, self.indptr) for w in weights])

    def sparse(self) -> Any:
        """As scipy's csr_array, for the learners that multiply many times."""
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32) if len(self.data) < 2**31 else self.indptr
        return csr_array((self.data, self.indices, indptr), self.shape)

    def _spans(self, chosen: np.ndarray) -> Iterator[slice]:
        return map(slice, self.indptr[:-1][chosen].tolist(), self.indptr[1:][chosen].tolist())


def stack(parts: Sequence[Matrix]) -> Matrix:
    return Matrix(
        np.concatenate([part.data for part in parts]),
        np.concatenate([part.indices for part in parts]),
        offsets(np.concatenate([part.sizes for part in parts])),
        parts[0].width,
    )


def in_use(parts: Sequence[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that any of `parts` names, and for each of those its place among them."""
    used, numbers = np.zeros(width, bool), np.empty(width, np.uint32)
    for part in parts:
        used[part] = True
    columns = used.nonzero()[0]
    numbers[columns] = np.arange(len(columns))
    return columns, numbers


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where runs of these sizes start, and where the last one ends."""
    return np.concatenate([[0], sizes.cumsum(dtype=np.int64)])


def gather(bounds: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """The positions in the chosen runs, and their bounds once laid end to end."""
    if len(runs) and (np.diff(runs) == 1).all():
        own = bounds[runs[0] : runs[-1] + 2]
        return slice(own[0], own[-1]), own - own[0]
    sizes = bounds[runs + 1] - bounds[runs]
    packed = offsets(sizes)
    at = (bounds[runs] - packed[:-1]).repeat(sizes)
    at += np.arange(len(at))
    return at, packed


def sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The sum of each run, which may be empty."""
    totals = np.zeros(len(bounds) - 1, np.int32 if values.dtype == bool else np.float64)
    filled = np.flatnonzero(np.diff(bounds))
    totals[filled] = np.add.reduceat(values, bounds[filled], dtype=totals.dtype)
    return totals
