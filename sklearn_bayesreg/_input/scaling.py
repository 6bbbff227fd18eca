"""The centre and range of numeric columns, without their outliers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .batches import batches
from .patterns import with_data

#: A value is an outlier if it lies this many spans beyond the bulk of its column.
_FENCE = 10.0
#: The bulk leaves out this much data at each end, or a tenth of the data if that is less.
_TAIL = 5.0
#: Nothing is an outlier unless this many tails' worth of rows differ from the commonest value.
_SUPPORT = 4


@dataclass(frozen=True)
class Scaling:
    """Each column's mean and one over its range, both without outliers. Constants get zero."""

    centre: Array
    inverse_range: Array
    #: Where the range starts.
    low: Array
    #: The extremes, outliers included.
    least: Array
    greatest: Array

    @classmethod
    def learn(cls, X: Matrix, rows: Array, size: Array) -> Self:
        """`rows` counts the rows for trimming, and `size` weighs them for the mean."""
        (least, greatest), sums = extremes(X), np.ascontiguousarray(size) @ X
        low, high = least.copy(), greatest.copy()
        all_rows, all_size = rows.sum(), size.sum()
        centre = sums / all_size
        tail = min(_TAIL, all_rows / 10)
        find = _sparse_suspects if sparse.issparse(X) else _dense_suspects
        for at, common, others, values in find(X, rows, low, high, tail):
            counts, sizes = rows[others], size[others]
            if len(others) < len(rows):
                values = np.append(values, common)
                counts = np.append(counts, max(all_rows - counts.sum(), 0))
                sizes = np.append(sizes, max(all_size - sizes.sum(), 0))
            (bottom,), (top,) = _bulk(values[:, None], counts, tail)
            margin = _FENCE * (top - bottom)
            kept = (values >= bottom - margin) & (values <= top + margin)
            if kept.all():
                continue
            commonest = np.bincount(np.unique(values, return_inverse=True)[1], counts).max()
            if all_rows - commonest > _SUPPORT * tail and margin > 0:
                low[at], high[at] = values[kept].min(), values[kept].max()
                centre[at] = sizes[kept] @ values[kept] / sizes[kept].sum()
        span = high - low
        varies = span > 4 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
        inverse = np.divide(1, span, out=np.zeros(span.shape), where=varies)
        return cls(centre, inverse, low, least, greatest)


def extremes(X: Matrix) -> tuple[Array, Array]:
    """Return each column's least and greatest value. The least is NaN if it has a gap."""
    n_rows, width = X.shape
    if sparse.issparse(X):
        has_zeros = np.bincount(X.indices, minlength=width) < n_rows
        low, high = np.where(has_zeros, 0.0, np.inf), np.where(has_zeros, 0.0, -np.inf)
        np.minimum.at(low, X.indices, X.data)
        np.maximum.at(high, X.indices, X.data)
        return low, high
    if n_rows == 1:
        return X[0].copy(), X[0].copy()
    # NumPy reduces long rows much faster than short ones, so lay several rows end to end.
    fold = min(2048 // width, n_rows) if X.flags.c_contiguous and width > 1 else 0
    if fold < 2:
        return X.min(0), X.max(0)
    low, high = X[-fold:].flatten(), X[-fold:].flatten()
    for rows in batches(n_rows // fold * fold, 32 * fold):  # each is read from memory only once
        folded = X[rows].reshape(-1, fold * width)
        np.minimum(low, folded.min(0), out=low)
        np.maximum(high, np.fmax.reduce(folded), out=high)
    return low.reshape(fold, width).min(0), high.reshape(fold, width).max(0)


def _bulk(values: Array, rows: Array, tail: float) -> tuple[Array, Array]:
    """Return each column's extremes once `tail` rows are left out at each end."""
    order = np.argsort(values, axis=0)
    columns = np.arange(values.shape[1])
    ends = (
        ranks[np.argmax(rows[ranks].cumsum(0) > tail * (1 + 1e-9), axis=0), columns]
        for ranks in (order, order[::-1])
    )
    bottom, top = (values[end, columns] for end in ends)
    return bottom, top


def _dense_suspects(
    X: Array, rows: Array, low: Array, high: Array, tail: float
) -> Iterator[tuple[int, float, Array, Array]]:
    """Yield columns that may hold outliers: position, a common value, other rows, their values.

    A sample's bulk lies within the whole's, so it clears most columns.
    """
    suspects = np.arange(X.shape[1])
    for n_sampled in 128, 4096:
        step = max(len(X) // n_sampled, 1)
        if rows[::step].sum() <= 2 * tail:
            step = 1
        bottom, top = _bulk(X[::step, suspects], rows[::step], tail)
        margin = _FENCE * (top - bottom)
        is_suspect = (low[suspects] < bottom - margin) | (high[suspects] > top + margin)
        suspects, commons = suspects[is_suspect], bottom[is_suspect]
        if step == 1 or not len(suspects):
            break
    for at, common in zip(suspects, commons, strict=True):
        others = np.flatnonzero(X[:, at] != common)
        yield int(at), common, others, X[others, at]


def _sparse_suspects(
    X: Matrix, rows: Array, low: Array, high: Array, tail: float
) -> Iterator[tuple[int, float, Array, Array]]:
    """Like `_dense_suspects`. Many zeros and many large values clear a column."""
    rows = np.ascontiguousarray(rows)

    def count(entries: Array) -> Array:
        return rows @ with_data(X, entries.astype(float))

    stored, large = count(X.data != 0), (np.maximum(high, -low) / _FENCE).take(X.indices)
    n_large = count(X.data >= large)
    if low.min() < 0:
        n_large = np.maximum(n_large, count(X.data <= -large))
    cleared = (rows.sum() - stored > tail) & (n_large > tail)
    suspects = np.flatnonzero((stored > _SUPPORT * tail) & ~cleared)
    columns = sparse.csc_array(X[:, suspects])
    for at, (start, stop) in zip(suspects, pairwise(columns.indptr), strict=True):
        yield int(at), 0.0, columns.indices[start:stop], columns.data[start:stop]
