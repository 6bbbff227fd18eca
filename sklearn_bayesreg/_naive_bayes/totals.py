"""Sufficient statistics of a column group, with a row for each class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_even_slices

from .._input.keys import Vocabulary, sort_order
from .._input.totals import check_cells, is_constant, sum_by
from .._typing import Array, Matrix
from ..families import Family
from .values import Values, row_chunks, tiled

#: Up to this many classes, a dense product with class indicators beats a sparse one.
_FEW_CLASSES = 24
_ENTRIES_IN_CACHE = 1 << 19


@dataclass(frozen=True)
class Membership:
    """Each row's class and weight. A density has one class."""

    codes: Array
    weight: Array
    n_classes: int

    def sizes(self) -> Array:
        return sum_by(self.codes, self.weight, self.n_classes)

    def indicators(self, rows: slice) -> Matrix:
        """Return the matrix whose product with these rows gives their weighted class sums."""
        codes, weight = self.codes[rows], self.weight[rows]
        if self.n_classes <= _FEW_CLASSES:
            return (codes == np.arange(self.n_classes)[:, None]) * weight
        parts = np.ascontiguousarray(weight), codes, np.arange(len(codes) + 1)
        return sparse.csc_array(parts, shape=(self.n_classes, len(codes)))

    def sums(self, data: Matrix) -> Array:
        """Add up weighted rows by class."""
        width = data.shape[1]
        check_cells(width, "columns or categories", self.n_classes)
        total = np.zeros((self.n_classes, width))
        if not sparse.issparse(data):
            for rows in row_chunks(data):
                total += self.indicators(rows) @ data[rows].astype(float, copy=False)
            return total
        # Chunks outweigh the table that each adds to, and otherwise stay in the cache.
        n_chunks = data.nnz // max(_ENTRIES_IN_CACHE, 2 * total.size) + 1
        for rows in gen_even_slices(data.shape[0], n_chunks):
            total += self._sparse_sums(data, rows).reshape(total.shape)
        return total

    def _sparse_sums(self, data: Matrix, rows: slice) -> Array:
        """Lay the rows out as one, with repeated cells, which SciPy adds up in a single pass."""
        starts = data.indptr[rows.start : rows.stop + 1]
        lengths, entries = np.diff(starts), slice(starts[0], starts[-1])
        size = self.n_classes * data.shape[1]
        index = data.indices.dtype if size < 2**31 else np.int64
        cells = np.repeat((self.codes[rows] * data.shape[1]).astype(index), lengths)
        cells += data.indices[entries]
        stored = data.data[entries]
        if not (is_constant(self.weight) and self.weight[0] == 1):
            stored = stored * np.repeat(self.weight[rows], lengths)
        row = sparse.csr_array((1, size))
        # The constructor would copy a slice of a larger array.
        row.data, row.indices = stored.astype(float, copy=False), cells
        row.indptr = np.array([0, len(cells)], dtype=index)
        return row.toarray()

    def present(self, values: Values) -> Array:
        """Return each class's observations of each column; one column if none is missing."""
        size = self.sizes()[:, None]
        if values.absent is None:
            return size
        present = size - self.sums(values.absent)
        return np.where(present > 1e-12 * size, present, 0.0)


@dataclass(frozen=True)
class ColumnTotals:
    """What the likelihood keeps. Weights are already applied."""

    #: Observations of each column, or trials; a single column where all columns agree.
    size: Array
    #: Σ T(z). For Gaussian columns, the mean, which keeps its precision far from zero.
    total: Array
    #: For Gaussian columns, Σ (z − mean)².
    scatter: Array | None = None
    #: For a categorical column, the category of each column of `total`.
    vocabulary: Vocabulary | None = None

    @classmethod
    def of(
        cls, family: Family, values: Values, members: Membership, vocabulary: Vocabulary | None
    ) -> Self:
        if family.has_variance:
            return cls._of_moments(values, members)
        total = members.sums(values.data)
        size = total.sum(1, keepdims=True) if family.vector else members.present(values)
        return cls(size, total, vocabulary=vocabulary)

    @classmethod
    def _of_moments(cls, values: Values, members: Membership) -> Self:
        """Sum about an origin from a few rows; again about the mean if that lost precision."""
        size, data = members.present(values), values.data
        origin = data[:: len(data) // 64 + 1].mean(0, dtype=float)
        for _ in range(3):
            sums, squares = np.zeros((2, len(size), len(origin)))
            origins = tiled(origin, data)
            for rows in row_chunks(data):
                chunk = data[rows]
                residual = chunk - origins[: len(chunk)]
                if values.absent is not None:
                    residual *= 1 - values.absent[rows]
                indicators = members.indicators(rows)
                sums += indicators @ residual
                squares += indicators @ np.square(residual, out=residual)
            drift = ratio(sums.sum(0), size.sum(0))
            mean = origin + ratio(sums, size)
            if np.all(
                sums.sum(0) * drift <= 0.99 * squares.sum(0) + (1e-15 * origin) ** 2 * size.sum(0)
            ):
                break
            origin = origin + drift
        return cls(size, mean * (size > 0), np.maximum(squares - sums * ratio(sums, size), 0))

    def merged(self, other: Self) -> Self:
        """Add statistics of the same classes and categories."""
        size = self.size + other.size
        if self.scatter is None or other.scatter is None:
            return replace(self, size=size, total=self.total + other.total)
        gap, share = other.total - self.total, ratio(other.size, size)
        scatter = self.scatter + other.scatter + self.size * share * gap**2
        return replace(self, size=size, total=self.total + share * gap, scatter=scatter)

    def scaled(self, factor: float) -> Self:
        if self.scatter is None:
            return replace(self, size=self.size * factor, total=self.total * factor)
        return replace(self, size=self.size * factor, scatter=self.scatter * factor)

    def relabelled(self, positions: Array, n_classes: int) -> Self:
        """Move the classes to new positions among more."""
        return replace(
            self,
            size=placed(self.size, positions, n_classes),
            total=placed(self.total, positions, n_classes),
            scatter=None if self.scatter is None else placed(self.scatter, positions, n_classes),
        )

    def moved(self, positions: Array, vocabulary: Vocabulary) -> Self:
        """Move the categories to new positions in a wider vocabulary."""
        check_cells(len(vocabulary), "categories", len(self.total))
        total = np.ascontiguousarray(placed(self.total.T, positions, len(vocabulary)).T)
        return replace(self, total=total, vocabulary=vocabulary)


def sorted_union(first: Vocabulary, second: Vocabulary) -> tuple[Vocabulary, list[Array]]:
    """Return the sorted categories of both, and the new positions of each one's."""
    joined, moved = Vocabulary.union([first, second])
    order = sort_order(joined.values)
    rank = placed(np.arange(len(order)), order, len(order))
    return Vocabulary(joined.values[order]), [rank[positions] for positions in moved]


def placed(values: Array, positions: Array, length: int) -> Array:
    """Return rows at new positions among rows of zeros."""
    result = np.zeros((length, *values.shape[1:]), dtype=values.dtype)
    result[positions] = values
    return result


def ratio(top: Array, bottom: Array) -> Array:
    """Divide, where 0 / 0 is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)
