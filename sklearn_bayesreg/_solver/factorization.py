"""The penalised Hessian of one channel, inverted block by block.

The largest key is eliminated, which leaves a Schur complement on the iterated blocks. Solving that
for each column of the core leaves a second, dense one, which gets a Cholesky factor. With nothing
to iterate, every result is exact. A wide core is factorised before the iterated blocks instead.
"""

import copy
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from .._typing import Array, Matrix
from .covariance import Covariance
from .hessian import Hessian
from .mixing import Mixing, mixed
from .pivots import Pivots
from .schur import IteratedSchur, SchurAfterCore, dealt_signs, row_dots
from .threads import factoring_threads


class Factorization:
    _schur: IteratedSchur

    def __init__(
        self, hessian: Hessian, precision: Array, ranks: Array, last: "Factorization | None" = None
    ) -> None:
        """`precision` is the prior's. Probes follow `ranks`, and solves start from the `last`'s."""
        self.hessian, self.partition, self.ranks = hessian, hessian.partition, ranks
        self.eliminated, self.iterated, self.core = self.partition.positions
        # A prior that rounding would swallow must still keep the matrix invertible.
        self.precision = precision + 1e-13 * hessian.diagonal
        own = self.precision[self.eliminated].reshape(hessian.levels.shape[1:])
        self.pivots = Pivots(hessian.levels + np.eye(len(own))[..., None] * own)
        #: How far the eliminated levels fall when a core coefficient rises.
        self._response = self.pivots.solve(hessian.eliminated_core)
        schur = hessian.core - self.pivots.gram(hessian.eliminated_core, self._response)
        schur[np.diag_indices_from(schur)] += self.precision[self.core]
        #: The same for the iterated coefficients, if they go first.
        self._moves: Array | None = None
        solved = {} if last is None or last.is_exact else last._schur.solved
        arguments = hessian, self.precision, self.pivots, ranks, solved
        if not (self.is_exact or self.partition.core_first):
            self._schur = IteratedSchur(*arguments)
            schur = self._eliminate_iterated(schur, None if last is None else last._moves)
        self._cholesky = _cholesky(schur)
        if self.partition.core_first:
            self._schur = SchurAfterCore(*arguments, response=self._response, root=self._root)

    @property
    def is_exact(self) -> bool:
        return not len(self.iterated)

    def holding(self, fixed: Array) -> "Factorization":
        """Return it with the coefficients of this mask held where they are."""
        slots = self.partition.core_slots[fixed]
        if slots.min(initial=0) < 0 or self.partition.core_first:
            return Factorization(self.hessian, held(self.precision, fixed), self.ranks)
        result, directions = copy.copy(self), np.linalg.qr(self._root[slots].T)[0]
        result._root = self._root - (self._root @ directions) @ directions.T
        vars(result).pop("_eliminated_loadings", None)
        return result

    def precondition(self, gradient: Array) -> Array:
        """Multiply a vector by the inverse, taking the iterated blocks' part as diagonal."""
        result, own = np.zeros(len(gradient)), gradient[self.eliminated]
        core = gradient[self.core] - own @ self._response
        if self._moves is not None:
            core -= gradient[self.iterated] @ self._moves
        result[self.core] = core = self._root @ (core @ self._root)
        result[self.eliminated] = own = self.pivots.solve(own)
        if not self.is_exact:
            rest = gradient[self.iterated, None] - self._schur.links_back @ own[:, None]
            if isinstance(self._schur, SchurAfterCore):
                rest -= self._schur.push(core[:, None])
            result += self._schur.spread(self._schur.precondition(rest))[:, 0]
        if self._moves is not None:
            result[self.iterated] -= self._moves @ core
        result[self.eliminated] -= self._response @ core
        return result

    def credibility(self) -> Array:
        """Return how far the data, rather than the prior, set each coefficient: its share of df."""
        variance = 1 / self.precision
        variance[self.core] = _row_squares(self._root)
        variance[self.eliminated] = self.pivots.variances() + _row_squares(
            self._eliminated_loadings
        )
        if self.is_exact:
            return 1 - self.precision * variance
        variance[self.iterated] = (
            0 if self._moves is None else _row_squares(self._moves @ self._root)
        )
        large = np.r_[self.eliminated, self.iterated]
        # Hutchinson's estimator is the less noisy, the nearer to diagonal its matrix is.
        credibility = 1 - self.precision * variance
        if isinstance(self._schur, SchurAfterCore):
            credibility[self.core] -= self._schur.core_shrinkage()
        if (
            self.partition.design.n_rows < len(large)
            and len(self.pivots.inverse) == 1
            and self._moves is not None
        ):
            credibility[large] -= self._schur.probe_rows(large)
        else:
            credibility[large] -= (self.precision * row_dots(*self._schur.probes))[large]
        # Only sums are accurate, so each block's is shared out by what its diagonal suggests.
        alone = self.hessian.diagonal / (self.hessian.diagonal + self.precision)
        for block in self.partition.eliminated + self.partition.iterated:
            at = self.partition.design.slices[block]
            credibility[at] = alone[at] * (credibility[at].sum() / alone[at].sum())
        return credibility

    def level_credibility(self, blocks: list[int]) -> Array:
        """Return a matrix for each level of blocks that share a key; the diagonal is as above."""
        design = self.partition.design
        at, shape = design.positions(blocks), (len(blocks), design.blocks[blocks[0]].width)
        is_whole = blocks == self.partition.eliminated
        loadings = self._eliminated_loadings if is_whole else self._loadings()[at]
        loadings = np.ascontiguousarray(loadings.T).reshape(-1, *shape)
        covariance = np.einsum("kal,kbl->abl", loadings, loadings)
        if blocks[0] in self.partition.eliminated:
            slots = np.searchsorted(self.partition.eliminated, blocks)
            covariance += self.pivots.inverse[np.ix_(slots, slots)]
        if not self.is_exact:  # only sums are accurate
            sums = np.einsum(
                "alk,blk->ab", *(p[at].reshape(*shape, -1) for p in self._schur.probes)
            )
            if blocks[0] not in self.partition.eliminated:
                covariance[:] = covariance.mean(-1, keepdims=True)
            covariance += (sums + sums.T)[..., None] / (2 * shape[1])
        root = np.sqrt(self.precision[at]).reshape(shape)
        return np.eye(len(blocks))[..., None] - covariance * root * root[:, None]

    def log_determinant(self) -> float:
        result = self.pivots.log_determinant() + 2 * np.log(self._cholesky.diagonal()).sum()
        return float(result + (0.0 if self.is_exact else self._schur.log_determinant()))

    def shrinkage_matrix(self, members: Array) -> Array | None:
        """Return these coefficients' covariance over their prior's, if they lie in the core."""
        slots = self.partition.core_slots[members]
        if slots.min() < 0 or self.partition.core_first:
            return None
        root = self._root[slots] * np.sqrt(self.precision[members, None])
        return root @ root.T

    def covariance(self, dispersion: float, mixing: Mixing = ()) -> Covariance:
        """Return the inverse times the dispersion, for the coefficients times any `mixing`."""
        loadings, own, ties = self._loadings(), np.zeros(len(self.precision)), []
        if len(self.pivots.inverse) > 1 or not self.partition.are_keys(self.partition.eliminated):
            ties.append(self._placed(self.pivots.root(), self.eliminated))
        else:
            own[self.eliminated] = self.pivots.variances()
        if not self.is_exact:
            sampled, independent = self._schur.inverse_root()
            loadings = np.pad(loadings, [(0, 0), (0, sampled.shape[1])])
            loadings[self.iterated, len(self.core) :] = sampled
            loadings[self.eliminated, len(self.core) :] = self._schur.follow(sampled)
            if independent is not None:
                stacked = sparse.vstack([self._schur.follow(independent), independent])
                ties.append(self._placed(stacked, np.r_[self.eliminated, self.iterated]))
        loadings *= np.sqrt(dispersion)
        tied = sparse.hstack(ties, format="csr") * np.sqrt(dispersion) if ties else None
        tied = None if tied is None else mixed(mixing, tied)
        return Covariance.of(mixed(mixing, loadings), tied, own * dispersion)

    def sample(self, n_draws: int) -> Array:
        """Return seeded columns whose covariance is the inverse."""
        result, signs = np.zeros((len(self.precision), n_draws)), dealt_signs(self.ranks, n_draws)
        result[self.core] = core = self._root @ signs[self.core]
        if len(self.eliminated):
            result[self.eliminated] = (
                self.pivots.root() @ signs[self.eliminated] - self._response @ core
            )
        if self._moves is not None:
            result[self.iterated] = -self._moves @ core
        return result if self.is_exact else result + self._schur.sample(signs[self.iterated])

    def _loadings(self) -> Array:
        """Return the root of the covariance that the core brings to every coefficient."""
        loadings = np.empty((len(self.precision), len(self.core)))
        loadings[self.core], loadings[self.eliminated] = self._root, self._eliminated_loadings
        loadings[self.iterated] = 0 if self._moves is None else self._moves @ -self._root
        return loadings

    def _placed(self, matrix: Matrix, rows: Array) -> Matrix:
        entries = matrix.tocoo()
        shape = len(self.precision), matrix.shape[1]
        return sparse.csr_array((entries.data, (rows[entries.row], entries.col)), shape)

    def _eliminate_iterated(self, schur: Array, moves: Array | None) -> Array:
        """Return the core's Schur complement, accurately against the little that may be left."""
        target = self.hessian.iterated_core - self._schur.links_back @ self._response
        diagonal = schur.diagonal()
        left, last = diagonal, np.full(len(diagonal), np.inf)
        residual = target if moves is None else target - self._schur.apply(moves)
        self._moves = np.zeros(target.shape) if moves is None else moves
        while np.any(left < last / 3):
            scale, last = np.sqrt(left), left
            change, residual = self._schur.solve(residual / scale, 1e-5)
            self._moves, residual = self._moves + change * scale, residual * scale
            explained = target + residual
            left = diagonal - np.einsum("ij,ij->j", self._moves, explained)
            left = np.maximum(left, 1e-13 * diagonal)
        self._response = self._response + self._schur.follow(self._moves)
        return schur - self._moves.T @ explained  # this form is off by the error squared

    @cached_property
    def _root(self) -> Array:
        """Upper triangular F, with `F Fᵀ` the inverse of the core's Schur complement."""
        with factoring_threads(len(self.core)):
            return lapack.dtrtri(self._cholesky)[0] if len(self.core) else self._cholesky

    @cached_property
    def _eliminated_loadings(self) -> Array:
        if sparse.issparse(self._response) or not self._response.size:
            return self._response @ -self._root
        return blas.dtrmm(-1.0, self._root, self._response.T, trans_a=1).T


def held(precision: Array, fixed: Array) -> Array:
    """Turn the all but flat priors of some coefficients into all but rigid ones."""
    return (precision.T * np.where(fixed, 1e22, 1)).T


def _row_squares(matrix: Array) -> Array:
    return row_dots(matrix, matrix)


def _cholesky(matrix: Array) -> Array:
    """Return the upper triangular factor, lifting what rounding made singular."""
    if not len(matrix):
        return matrix
    lift = 1e-12 * np.abs(matrix.diagonal()) + 1e-300
    while True:
        with factoring_threads(len(matrix)):
            root, failed = lapack.dpotrf(matrix.T)  # in LAPACK's order, as it is symmetric
        if not failed:
            return root
        if not np.isfinite(matrix).all():
            raise ValueError("The fit overflowed: rescale y, the weights or the exposure.")
        matrix, lift = matrix + np.diag(lift), lift * 100
