"""Sparse matrices that share one pattern of entries."""

from scipy import sparse

from .._typing import Array, Matrix


def with_data(pattern: Matrix, data: Array) -> Matrix:
    """Return a CSR matrix with another's pattern, which the two then share."""
    return sparse.csr_array((data, pattern.indices, pattern.indptr), pattern.shape)
