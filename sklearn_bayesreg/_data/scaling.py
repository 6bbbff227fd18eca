"""Numeric columns, centred and divided by their range without being rewritten."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .patterns import with_data
from .totals import is_constant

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

    @classmethod
    def learn(cls, X: Matrix, rows: Array, size: Array) -> Self:
        """`rows` counts the rows for trimming, and `size` weighs them for the mean."""
        low, high = _extremes(X)
        all_rows, all_size = rows.sum(), size.sum()
        centre = np.ascontiguousarray(size) @ X / all_size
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
        return cls(centre, np.divide(1, span, out=np.zeros(span.shape), where=varies))


def _extremes(X: Matrix) -> tuple[Array, Array]:
    n_rows, width = X.shape
    if sparse.issparse(X):
        has_zeros = np.bincount(X.indices, minlength=width) < n_rows
        low, high = np.where(has_zeros, 0.0, np.inf), np.where(has_zeros, 0.0, -np.inf)
        np.minimum.at(low, X.indices, X.data)
        np.maximum.at(high, X.indices, X.data)
        return low, high
    # NumPy reduces long rows much faster than short ones, so lay several rows end to end.
    fold = min(2048 // width, n_rows) if X.flags.c_contiguous else 0
    if fold < 2:
        return X.min(0), X.max(0)
    body, rest = X[: n_rows // fold * fold].reshape(-1, fold * width), X[-fold:].ravel()
    low, high = rest.copy(), rest.copy()
    for rows in gen_batches(len(body), 32):  # each batch is still in the cache for its maxima
        np.minimum(low, body[rows].min(0), out=low)
        np.maximum(high, body[rows].max(0), out=high)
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
    step = max(len(X) // 128, 1)
    if rows[::step].sum() <= 2 * tail:
        step = 1
    bottom, top = _bulk(X[::step], rows[::step], tail)
    margin = _FENCE * (top - bottom)
    for at in np.flatnonzero((low < bottom - margin) | (high > top + margin)):
        others = np.flatnonzero(X[:, at] != bottom[at])
        yield int(at), bottom[at], others, X[others, at]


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


class ScaledColumns:
    """The matrix `(X − centre) / range`, as the products that a fit needs."""

    def __init__(self, X: Matrix, scaling: Scaling) -> None:
        self.scale, self.centre = scaling.inverse_range, scaling.centre
        # Centring by algebra would cancel for columns far from zero: move those for real.
        far = np.abs(self.centre) * self.scale > 20
        if far.any() and not sparse.issparse(X):
            shift = np.where(far, self.centre, 0.0)
            X, self.centre = X - shift, self.centre - shift
        elif far.any():
            far &= np.bincount(X.indices, minlength=len(far)) == X.shape[0]
            shift = np.where(far, self.centre, 0.0)
            X = with_data(X, X.data - shift[X.indices])
            self.centre = self.centre - shift
        self.X = X
        self.n_rows, self.width = X.shape

    @cached_property
    def is_filled(self) -> bool:
        """Whether rows differ in so many columns that those may be strongly correlated."""
        if self.X.size < 0.1 * self.n_rows * self.width:  # a sparse matrix's size is what it stores
            return False
        sample = self.X[:: max(self.n_rows // 63, 1)]
        sample = sample.toarray() if sparse.issparse(sample) else sample
        return bool(np.mean(sample != np.median(sample, axis=0)) >= 0.1)

    @cached_property
    def sparse_squares(self) -> Matrix:
        """The squared entries, with columns centred on their medians so that zeros stay zeros."""
        X = sparse.csr_array(self.X)
        full = np.flatnonzero(np.bincount(X.indices, minlength=self.width) > self.n_rows / 2)
        if len(full):
            medians = np.zeros((1, self.width))
            medians[0, full] = np.median(X[:, full].toarray(), axis=0)
            X = X - sparse.csr_array(medians)[np.zeros(self.n_rows, dtype=int)]
        squares = np.square(X.data * self.scale.take(X.indices))
        return with_data(X, squares)

    def apply(self, slopes: Array, rows: slice | None = None) -> Array:
        scaled = slopes * self.scale[:, None]
        result = (self.X if rows is None else self.X[rows]) @ scaled
        result -= self.centre @ scaled
        return result

    def transpose(self, left: Matrix) -> Array:
        """Return the matrix's transpose times `left`."""
        product = self.X.T @ left
        product = product.toarray() if sparse.issparse(product) else product
        return (product - np.outer(self.centre, np.ones(self.n_rows) @ left)) * self.scale[:, None]

    def gram(self, weights: Array, weighted_sums: Array) -> Array:
        """Return the weighted Gram matrix, given `transpose(weights)`."""
        if sparse.issparse(self.X):
            raw = (self.X.T @ (self.X * weights[:, None]).tocsr()).toarray()
        elif is_constant(weights):
            raw = self.X.T @ self.X * weights[0]
        else:
            raw, roots = np.zeros((self.width, self.width)), np.sqrt(weights)
            for rows in gen_batches(self.n_rows, max(2**17 // self.width, 512)):
                part = self.X[rows] * roots[rows, None]
                raw += part.T @ part
        centre = self.centre * self.scale
        shift = np.outer(weighted_sums + weights.sum() * centre / 2, centre)
        return raw * np.outer(self.scale, self.scale) - shift - shift.T

    def kernel(self, variances: Array) -> Array:
        """Return the rows' covariances when the slopes are independent with these variances."""
        weights = variances * self.scale**2
        raw = (self.X * weights) @ self.X.T
        shift = self.X @ (weights * self.centre) - weights @ self.centre**2 / 2
        return (raw.toarray() if sparse.issparse(raw) else raw) - shift - shift[:, None]

    def column_squares(self, weights: Array) -> Array:
        """Return the diagonal of `gram`."""
        weights = np.ascontiguousarray(weights)
        raw = weights @ self._squares - self.centre * (2 * (weights @ self.X))
        return np.maximum(raw + weights.sum() * self.centre**2, 0) * self.scale**2

    def row_squares(self, variances: Array) -> Array:
        """Return the diagonal of `kernel`."""
        weights = variances * self.scale**2
        raw = self._squares @ weights - 2 * (self.X @ (weights * self.centre))
        return np.maximum(raw + weights @ self.centre**2, 0)

    @cached_property
    def _squares(self) -> Matrix:
        return self.X**2
