"""Numeric columns, centred and divided by their range without being rewritten."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .patterns import with_data
from .scaling import Scaling
from .totals import constant, is_constant

#: Single precision serves where no mix of columns keeps less than this share of their raw squares.
#: Its rounding, of about 1e-7, then moves no variance by more than about 1e-5.
_LEAST_SHARE = 0.01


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

    def gram(self, weights: Array, try_single: bool) -> tuple[Array, Array]:
        """Return the weighted Gram matrix and `transpose(weights)`.

        Single precision halves the time. Its result is kept only if rounding cannot matter.
        """
        if try_single and self._may_suit_single:
            with np.errstate(all="ignore"):
                gram, sums, squares = self._moments(self.X, weights, np.float32)
            if self._survives_rounding(gram, squares):
                return gram, sums
        return self._moments(self.X, weights, np.float64)[:2]

    def rough_squares(self, size: Array) -> Array:
        """Return `column_squares` in one pass, by taking the centres for the weighted means."""
        X = self.X
        if sparse.issparse(X):
            raw = np.array(size) @ X**2
        elif is_constant(size):
            raw = size[0] * np.einsum("ij,ij->j", X, X)
        else:
            raw = np.einsum("i,ij,ij->j", size, X, X)
        return np.abs(raw - size.sum() * self.centre**2) * self.scale**2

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

    def _moments(self, X: Matrix, weights: Array, dtype: type) -> tuple[Array, Array, Array]:
        """Return these rows' Gram matrix and sums, and their sums of squares before centring."""
        raw, raw_sums = _raw_moments(X, weights, dtype)
        raw *= np.outer(self.scale, self.scale)
        centre, weight = self.centre * self.scale, weights.sum()
        sums = raw_sums * self.scale - weight * centre
        shift = np.outer(sums + weight * centre / 2, centre)
        return raw - shift - shift.T, sums, raw.diagonal()

    @cached_property
    def _may_suit_single(self) -> bool:
        """A sample's verdict, which spares correlated columns a wasted attempt."""
        if sparse.issparse(self.X):
            return False
        sample = self.X[:: max(self.n_rows // (8 * self.width), 16)]
        gram, _, squares = self._moments(sample, constant(1.0, len(sample)), np.float64)
        return self._survives_rounding(gram, squares)

    def _survives_rounding(self, gram: Array, squares: Array) -> bool:
        if not np.isfinite(gram).all():
            return False
        underflow = 1e-30 * self.n_rows * self.scale**2
        spare = gram - np.diag(_LEAST_SHARE * squares + underflow)
        return not lapack.dpotrf(spare[np.ix_(self.scale > 0, self.scale > 0)])[1]

    @cached_property
    def _squares(self) -> Matrix:
        return self.X**2


def _raw_moments(X: Matrix, weights: Array, dtype: type) -> tuple[Array, Array]:
    """Return `Xᵀ diag(weights) X` and `weights @ X`."""
    if sparse.issparse(X):
        return (X.T @ (X * weights[:, None]).tocsr()).toarray(), np.array(weights) @ X
    n_rows, width = X.shape
    raw, sums = np.zeros((width, width)), np.zeros(width)
    common = weights[0] if is_constant(weights) else 1.0
    roots: Array = np.sqrt(weights / common).astype(dtype, copy=False)
    for rows in gen_batches(n_rows, max(2**18 // width, 2048)):
        part = X[rows].astype(dtype, copy=not is_constant(weights))
        if not is_constant(weights):
            part *= roots[rows, None]
        raw += part.T @ part
        sums += roots[rows] @ part
    return common * raw, common * sums
