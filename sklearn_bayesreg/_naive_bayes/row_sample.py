"""A bounded sample of training rows, for what statistics cannot give: leave-one-out scores.

Each row has a pseudo-random priority, and each class keeps its rows of lowest priority. The
lowest of a union are among the lowest of its parts, so samples merge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from .._input.integers import GOLDEN, distinct_rows
from .._input.patterns import with_data
from .._typing import Array
from .totals import Membership
from .values import Values, row_chunks

#: The classes share this many rows equally.
SAMPLE_ROWS = 10_000


def rows_per_class(n_classes: int) -> int:
    return max(SAMPLE_ROWS // n_classes, 5)


@dataclass(frozen=True)
class RowSample:
    """Rows with their classes, weights and priorities. Unless `by_content`, in order of class."""

    #: One a column group.
    values: tuple[Values, ...]
    codes: Array
    weight: Array
    #: The weight of one observation, which is what leaving a row out removes.
    single: Array
    priority: Array
    #: Priorities are hashes of the rows, and equal rows are kept once, with their total weight.
    #: Otherwise they are hashes of the rows' positions in the stream.
    by_content: bool

    @classmethod
    def draw(
        cls,
        values: Sequence[Values],
        members: Membership,
        by_content: bool,
        first_row: int,
        relative: bool,
    ) -> Self:
        if by_content:
            digest = np.zeros(len(members.codes), dtype=np.uint64)
            for part in values:
                digest = _scramble(digest + _digest(part))
        else:
            digest = np.arange(first_row, first_row + len(members.codes), dtype=np.uint64)
        priority = (_scramble(digest + np.uint64(1)) >> np.uint64(11)).astype(float)
        single = members.weight if relative else np.minimum(members.weight, 1)
        every = cls(tuple(values), members.codes, members.weight, single, priority, by_content)
        return every._thinned(members.n_classes)

    def merged(self, other: Self, n_classes: int) -> Self:
        return replace(
            self,
            values=tuple(a.stacked(b) for a, b in zip(self.values, other.values, strict=True)),
            codes=np.concatenate([self.codes, other.codes]),
            weight=np.concatenate([self.weight, other.weight]),
            single=np.concatenate([self.single, other.single]),
            priority=np.concatenate([self.priority, other.priority]),
        )._thinned(n_classes)

    def scaled(self, factor: float) -> Self:
        return replace(self, weight=self.weight * factor, single=self.single * factor)

    def _thinned(self, n_classes: int) -> Self:
        limit = rows_per_class(n_classes)
        codes = np.where(self.weight > 0, self.codes, n_classes)
        order = np.argsort(codes.astype(np.min_scalar_type(n_classes)), kind="stable")
        ends = np.cumsum(np.bincount(codes, minlength=n_classes))[:n_classes]
        highest = np.append(np.full(n_classes, np.inf), -1.0)
        for code, own in enumerate(np.split(self.priority[order], ends)[:n_classes]):
            own = np.unique(own) if self.by_content else own
            if len(own) > limit:
                highest[code] = np.partition(own, limit - 1)[limit - 1]
        rows = order[(self.priority <= highest[codes])[order]]
        weight, single = self.weight[rows], self.single[rows]
        if self.by_content and len(rows):
            first, repeats = distinct_rows(self.priority[rows], codes[rows])
            rows, merged = rows[first], np.bincount(repeats, weight)
            single, weight = np.bincount(repeats, weight * single) / merged, merged
        values = tuple(part.take(rows) for part in self.values)
        return type(self)(values, codes[rows], weight, single, self.priority[rows], self.by_content)


def _digest(values: Values) -> Array:
    """Hash rows alike whether they are dense or sparse, and whatever their dtype."""
    digest = np.zeros(values.data.shape[0], dtype=np.uint64)
    salts = _scramble(np.arange(1, values.data.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    for matrix in (values.absent, values.data):
        digest *= GOLDEN
        if sparse.issparse(matrix):
            digest += with_data(matrix, _bits(matrix.data)) @ salts
        elif matrix is not None:
            for rows in row_chunks(matrix):
                digest[rows] += _bits(matrix[rows]) @ salts
    return digest


def _bits(stored: Array) -> Array:
    """Return each number's bits, with the high ones folded into the low. Zero stays zero."""
    bits = np.add(stored, 0.0, dtype=float).view(np.uint64)
    bits ^= bits >> np.uint64(37)
    return bits


def _scramble(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
