"""The inverse Hessian of one channel: preconditioner and posterior covariance in one.

It is `R Rᵀ + F Fᵀ`. The sparse `R` describes the large keys given the core, and the tall `F`
carries the core's doubt to every coefficient. With one large key this is exact. With more, `R`
is an incomplete factor: exact for nested keys, and close for crossed ones. Wide slopes are
treated as independent of the rest.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._input.patterns import with_data
from .._typing import Array, Matrix
from .cg import conjugate_gradient
from .design import Blocks
from .gram import Gram

#: A level hangs on a parent if it passes on more than this share. Never a simple fraction,
#: so that rounding cannot tip a tie.
_DOMINANT = 0.6180339


class Covariance:
    def __init__(self, blocks: Blocks, gram: Gram, precision: Array, start: Array | None) -> None:
        """`precision` is the prior's. An earlier `response` as `start` speeds up the work."""
        self.blocks, self.precision = blocks, precision
        self.wide_variance = 1 / (gram.wide_diagonal + precision[blocks.intercept + 1 :])
        self.pivots, self.factor = _incomplete_factor(blocks, gram, precision[: blocks.n_large])
        core = gram.core + np.diag(precision[blocks.core] + 1e-13 * gram.core.diagonal())
        # How the large keys' levels move when a core coefficient does.
        if self.factor is None:
            self.response, explained = gram.cross / self.pivots[:, None], gram.cross
        else:
            start = np.zeros(gram.cross.shape) if start is None else start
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

    def variances(self, n_known: int = 0) -> Array:
        """Return the coefficients' variances, given the values of the core's last `n_known`."""
        # The core's factor is triangular, so its last columns carry all the doubt about those.
        loadings = self.loadings[:, : self.loadings.shape[1] - n_known]
        result = np.einsum("ij,ij->i", loadings, loadings)
        result[: self.blocks.n_large] += self.large_variance
        return np.concatenate([result, self.wide_variance])

    @cached_property
    def large_variance(self) -> Array:
        if self.factor is None:
            return 1 / self.pivots
        return 1 / self.pivots + with_data(self.factor, self.factor.data**2) @ (1 / self.pivots)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.factor.T

    def _solve_large(self, target: Array) -> Array:
        if self.factor is None:
            return target / self.pivots[:, None]
        result = (target + self._transposed @ target) / self.pivots[:, None]
        result += self.factor @ result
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
            return gram.apply_large(vectors) + precision * vectors

        residual, last = gram.cross - apply(response), np.inf
        while True:
            left = core_diagonal - np.einsum("ij,ij->j", response, gram.cross + residual)
            left = np.maximum(left, 1e-13 * core_diagonal)
            if np.all(left > last / 3):
                return response, residual
            scale, last = np.sqrt(left), left
            change, rest, _ = conjugate_gradient(apply, self._solve_large, residual / scale, 1e-5)
            response, residual = response + change * scale, rest * scale


def _incomplete_factor(blocks: Blocks, gram: Gram, precision: Array) -> tuple[Array, Matrix]:
    """Return pivots d and U above the diagonal, or None: the inverse is `(I + U) / d (I + U)ᵀ`.

    Eliminating a key takes information from the later ones. Each later level keeps the least
    that any one earlier key leaves it, and passes on only that share. Unlike incomplete
    Cholesky, this cannot turn a pivot negative.
    """
    if len(blocks.large) < 2:
        return gram.diagonal + precision, None
    links, lengths = gram.links, np.diff(gram.links.indptr)
    information, shares = gram.diagonal.copy(), []
    for block in blocks.large[:-1]:
        entries = slice(links.indptr[block.start], links.indptr[block.stop])
        own, later = information[block], information[block.stop :]
        held = own / np.maximum(gram.diagonal[block], 1e-300)
        shares.append(np.repeat(-held / (own + precision[block]), lengths[block]))
        shares[-1] *= links.data[entries]
        kept = 1 + shares[-1]
        kept *= links.data[entries]
        starts = links.indptr[block.start : block.stop + 1] - entries.start
        left = held @ sparse.csr_array(
            (kept, links.indices[entries], starts), (len(own), len(lengths))
        )
        np.minimum(later, left[block.stop :], out=later)
    pivots = information + precision
    factor = path = with_data(links, shares[0] if len(shares) == 1 else np.concatenate(shares))
    if len(blocks.large) > 2:
        # Longer paths are followed only up to parents, which keeps the factor as sparse as X.
        is_parent = -path.data > np.repeat(_DOMINANT * information / pivots, lengths)
        is_parent[: links.indptr[blocks.large[0].stop]] = False  # no path leads to the first key
        parents = with_data(links, path.data * is_parent).copy()
        parents.eliminate_zeros()
        while parents.nnz and (path := path @ parents).nnz:
            factor = factor + path
    return pivots, factor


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
