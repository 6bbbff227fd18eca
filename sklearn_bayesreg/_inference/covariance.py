"""The inverse Hessian of one channel: preconditioner and posterior covariance in one.

It is `R Rᵀ + F Fᵀ`. The sparse `R` describes the large keys given the core, and the tall `F`
carries the core's doubt to every coefficient. With one large key this is exact. With more, `R`
is an incomplete factor: exact for nested keys, and close for crossed ones. Wide slopes are
treated as independent of the rest.
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._typing import Array, Matrix
from .cg import conjugate_gradient
from .design import Blocks, Gram

#: A level hangs on a parent if it passes on more than this share. Never a simple fraction,
#: so that rounding cannot tip a tie.
_DOMINANT = 0.6180339


class Covariance:
    def __init__(
        self,
        blocks: Blocks,
        gram: Gram,
        precision: Array,
        wide_diagonal: Array,
        previous: Self | None,
    ) -> None:
        """`precision` is the prior's, and `wide_diagonal` the data's for any wide slopes."""
        self.blocks, self.precision = blocks, precision
        self.wide_variance = 1 / (wide_diagonal + precision[blocks.intercept + 1 :])
        self.pivots, self.factor = _incomplete_factor(blocks, gram.large, precision)
        core = gram.core + np.diag(precision[blocks.core] + 1e-13 * gram.core.diagonal())
        # How the large keys' levels move when a core coefficient does.
        if self.factor is None:
            self.response, explained = gram.cross / self.pivots[:, None], gram.cross
        else:
            start = np.zeros(gram.cross.shape) if previous is None else previous.response
            self.response, residual = self._respond(gram, core.diagonal(), start)
            explained = gram.cross + residual  # this form is off by the error squared
        inverse_root = _inverse_root(core - self.response.T @ explained)
        self.loadings = np.vstack([self.response @ -inverse_root, inverse_root])

    def apply(self, gradient: Array) -> Array:
        """Multiply a vector by the approximate inverse Hessian."""
        n_large, end = self.blocks.n_large, self.blocks.intercept + 1
        result = np.empty(len(gradient))
        result[:end] = self.loadings @ (gradient[:end] @ self.loadings)
        result[:n_large] += self._solve_large(gradient[:n_large, None])[:, 0]
        result[end:] = gradient[end:] * self.wide_variance
        return result

    def variances(self, given_intercept: bool = False) -> Array:
        # The intercept is last in a triangular factor, so the last column is all its doubt.
        loadings = self.loadings[:, :-1] if given_intercept else self.loadings
        result = np.einsum("ij,ij->i", loadings, loadings)
        result[: self.blocks.n_large] += self.large_variance
        return np.concatenate([result, self.wide_variance])

    @cached_property
    def large_variance(self) -> Array:
        if self.factor is None:
            return 1 / self.pivots
        factor = self.factor
        squares = sparse.csr_array((factor.data**2, factor.indices, factor.indptr), factor.shape)
        return squares @ (1 / self.pivots)

    def _solve_large(self, target: Array) -> Array:
        if self.factor is None:
            return target / self.pivots[:, None]
        result = self.factor @ (self.factor.T @ target / self.pivots[:, None])
        # Raising one key and lowering another meets only the priors, which the factor misses.
        starts = [block.start for block in self.blocks.large]
        variance = 1 / np.add.reduceat(self.precision[: len(target)], starts)[:, None]
        shifts = np.add.reduceat(target, starts) * variance
        shifts -= variance * shifts.sum(0) / variance.sum()
        for block, shift in zip(self.blocks.large, shifts, strict=True):
            result[block] += shift
        return result

    def _respond(self, gram: Gram, core_diagonal: Array, response: Array) -> tuple[Array, Array]:
        """Solve the large keys' block, accurately against the little that is left of the core."""
        precision = self.precision[: self.blocks.n_large, None]

        def apply(vectors: Array) -> Array:
            return gram.large @ vectors + precision * vectors

        residual, last = gram.cross - apply(response), np.inf
        while True:
            left = core_diagonal - np.einsum("ij,ij->j", response, gram.cross + residual)
            left = np.maximum(left, 1e-13 * core_diagonal)
            if np.all(left > last / 3):
                return response, residual
            scale, last = np.sqrt(left), left
            change, rest, _ = conjugate_gradient(apply, self._solve_large, residual / scale, 1e-5)
            response, residual = response + change * scale, rest * scale


def _incomplete_factor(blocks: Blocks, gram: Matrix, precision: Array) -> tuple[Array, Matrix]:
    """Return pivots d and a unit triangle U with inverse ≈ `U diag(1 / d) Uᵀ`; U is None if I.

    Eliminating a key takes information from the later ones. Each later level keeps the least
    that any one earlier key leaves it, and passes on only that share. Unlike incomplete
    Cholesky, this cannot turn a pivot negative.
    """
    n_large, data = blocks.n_large, gram.diagonal()
    information, passed_on = data.copy(), []
    for block in blocks.large[:-1]:
        links = gram[block, block.stop :]
        row = np.repeat(np.arange(block.start, block.stop), np.diff(links.indptr))
        kept = links.data * (information / np.maximum(data, 1e-300))[row]
        share = kept / (information + precision[:n_large])[row]
        left = np.bincount(links.indices, kept * (1 - share), n_large - block.stop)
        np.minimum(information[block.stop :], left, out=information[block.stop :])
        parts = -share, links.indices + block.stop, links.indptr
        passed_on.append(sparse.csr_array(parts, (links.shape[0], n_large)))
    pivots = information + precision[:n_large]
    if not passed_on:
        return pivots, None
    last = sparse.csr_array((n_large - blocks.large[-1].start, n_large))
    path = sparse.vstack([*passed_on, last], format="csr")
    factor = sparse.eye_array(n_large, format="csr") + path
    if len(blocks.large) > 2:
        # Longer paths are followed only up to parents, which keeps the factor as sparse as X.
        parents = _parent_links(path, information / pivots)
        for _ in blocks.large[2:]:
            path = path @ parents
            if not path.nnz:
                break
            factor = factor + path
    return pivots, factor


def _parent_links(links: Matrix, credibility: Array) -> Matrix:
    parents = links.copy()
    parents.data *= -parents.data > _DOMINANT * np.repeat(credibility, np.diff(links.indptr))
    parents.eliminate_zeros()
    return parents


def _inverse_root(matrix: Array) -> Array:
    """Return upper triangular F with `F Fᵀ` the inverse, lifting what rounding made singular."""
    lift = 1e-12 * np.abs(matrix.diagonal()) + 1e-300
    while True:
        root, failed = lapack.dpotrf(matrix)
        if not failed:
            return lapack.dtrtri(root)[0]
        if not np.isfinite(matrix).all():
            raise ValueError("The fit overflowed: rescale y, the weights or the exposure.")
        matrix, lift = matrix + np.diag(lift), lift * 100
