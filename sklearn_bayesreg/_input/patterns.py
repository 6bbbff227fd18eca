"""Sparse matrices that share one pattern of entries."""

from scipy import sparse

from .._typing import Array, Matrix


def with_data(pattern: Matrix, data: Array) -> Matrix:
    """Return a CSR matrix with another's pattern, which the two then share."""
    return sparse.csr_array((data, pattern.indices, pattern.indptr), pattern.shape)


def take_rows(X: Matrix, rows: Array | slice) -> Matrix:
    """Like `X[rows]`. SciPy would slice a CSR matrix entry by entry."""
    if not isinstance(rows, slice) or rows.step or getattr(X, "format", None) != "csr":
        return X[rows]
    start, stop, _ = rows.indices(X.shape[0])
    starts = X.indptr[start : stop + 1]
    own = slice(starts[0], starts[-1])
    return sparse.csr_array(
        (X.data[own], X.indices[own], starts - starts[0]), (stop - start, X.shape[1])
    )
