"""The eliminated key's part of the Hessian: a small block for each level."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix


class Pivots:
    """Arrays of blocks have the levels last. Coefficients run through the levels, term by term."""

    def __init__(self, blocks: Array) -> None:
        """Gauss–Jordan elimination of all levels at once; LAPACK would be called for each."""
        self.inverse, self._pivots = blocks.copy(), []
        for at, row in enumerate(self.inverse):
            self._pivots.append(row[at].copy())
            row[at] = 1
            row /= self._pivots[-1]
            for other in (*self.inverse[:at], *self.inverse[at + 1 :]):
                factor, other[at] = other[at].copy(), 0
                other -= factor * row

    def solve(self, matrix: Matrix) -> Matrix:
        if sparse.issparse(matrix):
            return self._sparse_inverse @ matrix
        if len(self.inverse) == 1:
            return (matrix.T * self.inverse[0, 0]).T
        stacked = matrix.reshape(*self.inverse.shape[1:], *matrix.shape[1:])
        return np.einsum("abl,bl...->al...", self.inverse, stacked).reshape(matrix.shape)

    def gram(self, links: Matrix, solved: Matrix) -> Array:
        """Return `linksᵀ inverse links`, given the last two's product."""
        if sparse.issparse(links):
            return (links.T @ solved).toarray()
        if len(self.inverse) == 1:  # a matrix times its own transpose takes half the work
            links = solved = links * np.sqrt(self.inverse[0, 0])[:, None]
        return links.T @ solved

    def explained(self, links: Matrix) -> Array:
        """Return the diagonal of `linksᵀ inverse links`, for sparse links."""
        if len(self.inverse) == 1:  # spares two copies of them
            return self.inverse[0, 0] @ links.power(2)
        return (links * self.solve(links)).sum(0)

    def variances(self) -> Array:
        """Return the inverse's diagonal."""
        return self.inverse.diagonal().T.ravel()

    def root(self) -> Matrix:
        """Return a sparse F with `F Fᵀ` the inverse."""
        return _spread(np.linalg.cholesky(self.inverse.T).transpose(1, 2, 0))

    def log_determinant(self) -> float:
        return float(np.log(self._pivots).sum())

    @cached_property
    def _sparse_inverse(self) -> Matrix:
        return _spread(self.inverse)


def _spread(blocks: Array) -> Matrix:
    n_terms, _, n_levels = blocks.shape
    width = n_terms * n_levels
    indices = np.tile(np.arange(width).reshape(n_terms, n_levels).T.ravel(), n_terms)
    parts = blocks.swapaxes(1, 2).ravel(), indices, np.arange(width + 1) * n_terms
    return sparse.csr_array(parts, (width, width))
