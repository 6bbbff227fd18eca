"""The penalised Hessian of one channel, inverted block by block.

The largest key is eliminated, which leaves a Schur complement on the iterated blocks. Solving that
for each column of the core leaves a second, dense one, which gets a Cholesky factor. With nothing
to iterate, every result is exact.
"""

import copy
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._input.totals import times
from .._typing import Array, Matrix
from .blocks import Grouped
from .covariance import Covariance
from .hessian import Hessian, RowProduct
from .krylov import conjugate_gradient, lanczos
from .mixing import Mixing, mixed
from .pivots import Pivots

#: Seeded vectors of random signs: for the traces that learning needs, and for intervals.
_TRACE_PROBES, _COVARIANCE_PROBES = 8, 64


class Factorization:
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
        explained = hessian.eliminated_core.T @ self._response
        schur = hessian.core + np.diag(self.precision[self.core])
        schur -= explained.toarray() if sparse.issparse(explained) else explained
        #: The same for the iterated coefficients.
        self._moves: Array = (
            np.zeros((len(self.iterated), len(self.core))) if last is None else last._moves
        )
        self._iterated_precision = self.precision[self.iterated, None]
        if len(self.iterated):
            schur = self._eliminate_iterated(schur)
        self._cholesky = _cholesky(schur)

    @property
    def is_exact(self) -> bool:
        return not len(self.iterated)

    def holding(self, fixed: Array) -> "Factorization":
        """Return it with the coefficients of this mask held where they are."""
        slots = self.partition.core_slots[fixed]
        if slots.min(initial=0) < 0:
            return Factorization(self.hessian, held(self.precision, fixed), self.ranks)
        result, directions = copy.copy(self), np.linalg.qr(self._root[slots].T)[0]
        result._root = self._root - (self._root @ directions) @ directions.T
        vars(result).pop("_eliminated_loadings", None)
        return result

    def precondition(self, gradient: Array) -> Array:
        """Multiply a vector by the inverse, taking the iterated blocks' part as diagonal."""
        result, own = np.zeros(len(gradient)), gradient[self.eliminated]
        core = gradient[self.core] - own @ self._response
        if not self.is_exact:
            core -= gradient[self.iterated] @ self._moves
        result[self.core] = core = self._root @ (core @ self._root)
        own = self.pivots.solve(own)
        result[self.eliminated] = own - self._response @ core
        if not self.is_exact:
            rest = gradient[self.iterated, None] - self._links_back @ own[:, None]
            rest = self._jacobi(rest)
            result[self.iterated] = rest[:, 0] - self._moves @ core
            result[self.eliminated] += self._follow(rest)[:, 0]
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
        variance[self.iterated] = _row_squares(self._moves @ self._root)
        large = np.r_[self.eliminated, self.iterated]
        # Hutchinson's estimator is the less noisy, the nearer to diagonal its matrix is.
        credibility = 1 - self.precision * variance
        if self.partition.design.n_rows < len(large) and len(self.pivots.inverse) == 1:
            credibility[large] -= self._probe_rows(large)
        else:
            credibility -= self.precision * _row_dots(*self._probes)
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
            sums = np.einsum("alk,blk->ab", *(p[at].reshape(*shape, -1) for p in self._probes))
            if blocks[0] not in self.partition.eliminated:
                covariance[:] = covariance.mean(-1, keepdims=True)
            covariance += (sums + sums.T)[..., None] / (2 * shape[1])
        root = np.sqrt(self.precision[at]).reshape(shape)
        return np.eye(len(blocks))[..., None] - covariance * root * root[:, None]

    def log_determinant(self) -> float:
        result = self.pivots.log_determinant() + 2 * np.log(self._cholesky.diagonal()).sum()
        if self.is_exact:
            return float(result)
        scale, signs = self._schur_diagonal**-0.5, _signs(self.ranks[self.iterated], _TRACE_PROBES)
        values, multiply = lanczos(lambda x: scale * self._schur(scale * x), signs, 1e-3)
        sampled = np.vdot(signs, multiply(np.log(values))) / _TRACE_PROBES
        return float(result + np.log(self._schur_diagonal).sum() + sampled)

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        """Two matrices whose product samples the covariance that the iterated blocks bring.

        Each block has probes to itself, as far as they go round, to keep out the others' noise.
        """
        n_blocks = len(self._iterated_slices)
        signs = _signs(self.ranks[self.iterated], min(_TRACE_PROBES, 4 * n_blocks))
        counts, n_sets = np.empty((len(signs), 1)), min(n_blocks, signs.shape[1])
        for number, at in enumerate(self._iterated_slices):
            used = np.arange(signs.shape[1]) % n_sets == number % n_sets
            signs[at] *= used
            counts[at] = used.sum()
        scale = np.sqrt(self._schur_diagonal)
        alone = 1 - self.precision[self.iterated] / self._schur_diagonal[:, 0]
        solved = self._solve(signs * scale, 1e-3 * float(alone @ alone))[0]
        signs /= scale * counts
        left, right = np.zeros((2, len(self.precision), signs.shape[1]))
        left[self.iterated], left[self.eliminated] = solved, self._follow(solved)
        right[self.iterated], right[self.eliminated] = signs, self._follow(signs)
        return left, right

    def _probe_rows(self, large: Array) -> Array:
        """Return the credibility lost to the iterated blocks' variance, solved among the rows."""
        partition, variance = self.partition, 1 / self.precision[large, None]
        design = partition.design.subset(partition.eliminated + partition.iterated)
        roots = np.sqrt(self.hessian.weights)[:, None]
        signs = _signs(design.apply(self.ranks[large, None])[:, 0], _TRACE_PROBES)
        parts = zip(design.blocks, design.slices, strict=True)
        diagonal = (
            1 + roots**2 * np.sum([b.row_squares(variance[at, 0]) for b, at in parts], 0)[:, None]
        )
        solved = conjugate_gradient(
            lambda x: x + roots * design.apply(variance * design.transpose(roots * x)),
            lambda x: x / diagonal,
            signs,
            1e-5 * partition.slack * np.sum((1 - 1 / diagonal) ** 2 / diagonal) * _TRACE_PROBES,
        )[0]
        sums = design.transpose(roots * signs), design.transpose(roots * solved)
        known = np.ones(len(large))
        known[: len(self.eliminated)] = self.pivots.solve(self.hessian.diagonal[self.eliminated])
        return known - variance[:, 0] * _row_dots(*sums) / _TRACE_PROBES

    def shrinkage_matrix(self, members: Array) -> Array | None:
        """Return these coefficients' covariance over their prior's, if they lie in the core."""
        slots = self.partition.core_slots[members]
        if slots.min() < 0:
            return None
        root = self._root[slots] * np.sqrt(self.precision[members, None])
        return root @ root.T

    def covariance(self, dispersion: float, mixing: Mixing = ()) -> Covariance:
        """Return the inverse times the dispersion, for the coefficients times any `mixing`."""
        loadings, own, ties = self._loadings(), np.zeros(len(self.precision)), []
        if len(self.pivots.inverse) > 1 or not self._are_keys(self.partition.eliminated):
            ties.append(self._placed(self.pivots.root(), self.eliminated))
        else:
            own[self.eliminated] = self.pivots.variances()
        if not self.is_exact:
            sampled, independent = self._inverse_schur_root(_COVARIANCE_PROBES)
            loadings = np.pad(loadings, [(0, 0), (0, _COVARIANCE_PROBES)])
            loadings[self.iterated, len(self.core) :] = sampled
            loadings[self.eliminated, len(self.core) :] = self._follow(sampled)
            if independent is not None:
                stacked = sparse.vstack([self._follow(independent), independent])
                ties.append(self._placed(stacked, np.r_[self.eliminated, self.iterated]))
        loadings *= np.sqrt(dispersion)
        tied = sparse.hstack(ties, format="csr") * np.sqrt(dispersion) if ties else None
        tied = None if tied is None else mixed(mixing, tied)
        return Covariance.of(mixed(mixing, loadings), tied, own * dispersion)

    def _loadings(self) -> Array:
        """Return the root of the covariance that the core brings to every coefficient."""
        loadings = np.empty((len(self.precision), len(self.core)))
        loadings[self.core], loadings[self.eliminated] = self._root, self._eliminated_loadings
        loadings[self.iterated] = self._moves @ -self._root
        return loadings

    def _placed(self, matrix: Matrix, rows: Array) -> Matrix:
        entries = matrix.tocoo()
        shape = len(self.precision), matrix.shape[1]
        return sparse.csr_array((entries.data, (rows[entries.row], entries.col)), shape)

    def _are_keys(self, blocks: list[int]) -> bool:
        found = (self.partition.design.blocks[at] for at in blocks)
        return all(isinstance(block, Grouped) and block.values is None for block in found)

    def _eliminate_iterated(self, schur: Array) -> Array:
        """Return the core's Schur complement, accurately against the little that may be left."""
        target = self.hessian.iterated_core - self._links_back @ self._response
        diagonal = schur.diagonal()
        left, last = diagonal, np.full(len(diagonal), np.inf)
        residual = target - self._schur(self._moves) if self._moves.any() else target
        while np.any(left < last / 3):
            scale, last = np.sqrt(left), left
            change, residual = self._solve(residual / scale, 1e-5)
            self._moves, residual = self._moves + change * scale, residual * scale
            explained = target + residual
            left = diagonal - np.einsum("ij,ij->j", self._moves, explained)
            left = np.maximum(left, 1e-13 * diagonal)
        self._response = self._response + self._follow(self._moves)
        return schur - self._moves.T @ explained  # this form is off by the error squared

    def _inverse_schur_root(self, n_probes: int) -> tuple[Array, Matrix]:
        """Split the inverse into the largest diagonal that it holds, and samples of the rest."""
        scale = self._schur_diagonal**-0.5
        signs = _signs(self.ranks[self.iterated], n_probes)
        only_keys = sparse.issparse(self.hessian.eliminated_iterated) and all(
            isinstance(self.partition.design.blocks[at], Grouped) for at in self.partition.iterated
        )
        share, sampled = None, []
        for probes in np.hsplit(signs, n_probes // _TRACE_PROBES):
            values, multiply = lanczos(lambda x: scale * self._schur(scale * x), probes, 1e-3)
            share = only_keys / values.max() if share is None else share
            sampled.append(multiply(np.sqrt(np.maximum(1 / values - share, 0) / n_probes)))
        independent = sparse.diags_array(share**0.5 * scale[:, 0], format="csr") if share else None
        return scale * np.hstack(sampled), independent

    def _solve(self, target: Array, tolerance: float) -> tuple[Array, Array]:
        return conjugate_gradient(
            self._schur, self._jacobi, target, tolerance * self.partition.slack
        )[:2]

    def _schur(self, vectors: Array) -> Array:
        result = self._iterated_precision * vectors
        if isinstance(product := self.hessian.iterated, RowProduct) and len(self.eliminated):
            levels, weights = (
                self.partition.design.subset(self.partition.eliminated),
                product.weights,
            )
            change = product.right.apply(vectors)
            change -= levels.apply(self.pivots.solve(levels.transpose(times(weights, change))))
            return result + product.left.transpose(times(weights, change))
        result += product @ vectors
        return result + self._links_back @ self._follow(vectors) if len(self.eliminated) else result

    def _follow(self, vectors: Matrix) -> Matrix:
        """Return how the eliminated levels follow these moves of the iterated coefficients."""
        return -self.pivots.solve(self.hessian.eliminated_iterated @ vectors)

    def _jacobi(self, residual: Array) -> Array:
        """Raising one key and lowering another meets only the priors, which a diagonal misses."""
        result = residual / self._schur_diagonal
        if self._key_slices:
            shifts = self._shift_covariance @ [
                np.einsum("ij->j", residual[at]) for at in self._key_slices
            ]
            for at, shift in zip(self._key_slices, shifts, strict=True):
                result[at] += shift
        return result

    @cached_property
    def _shift_covariance(self) -> Array:
        precision, information = self.precision[self.iterated], self.hessian.diagonal
        variance = 1 / np.array([precision[at].sum() for at in self._key_slices])
        shared = (information * self.precision)[self.eliminated] @ self.pivots.variances()
        return np.diag(variance) - np.outer(variance, variance) / (variance.sum() + 1 / shared)

    @cached_property
    def _schur_diagonal(self) -> Array:
        links, information = self.hessian.eliminated_iterated, self.hessian.diagonal[self.iterated]
        if sparse.issparse(links):
            information = np.maximum(information - (links * self.pivots.solve(links)).sum(0), 0)
        return (information + self.precision[self.iterated])[:, None]

    @cached_property
    def _root(self) -> Array:
        """Upper triangular F, with `F Fᵀ` the inverse of the core's Schur complement."""
        return lapack.dtrtri(self._cholesky)[0] if len(self.core) else self._cholesky

    @cached_property
    def _eliminated_loadings(self) -> Array:
        return self._response @ -self._root

    @cached_property
    def _links_back(self) -> Matrix:
        return self.hessian.eliminated_iterated.T

    @cached_property
    def _iterated_slices(self) -> list[slice]:
        return self.partition.design.subset(self.partition.iterated).slices

    @cached_property
    def _key_slices(self) -> list[slice]:
        pairs = zip(self._iterated_slices, self.partition.iterated, strict=True)
        return [at for at, block in pairs if self._are_keys([block])]


def held(precision: Array, fixed: Array) -> Array:
    """Turn the all but flat priors of some coefficients into all but rigid ones."""
    return (precision.T * np.where(fixed, 1e22, 1)).T


def _signs(ranks: Array, n_probes: int) -> Array:
    """Dealt by rank, so that neither the levels' names nor the rows' order can matter."""
    signs = np.empty((len(ranks), n_probes))
    signs[np.argsort(ranks)] = np.random.default_rng(0).choice([-1.0, 1.0], signs.shape)
    return signs


def _row_dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second)


def _row_squares(matrix: Array) -> Array:
    return _row_dots(matrix, matrix)


def _cholesky(matrix: Array) -> Array:
    """Return the upper triangular factor, lifting what rounding made singular."""
    if not len(matrix):
        return matrix
    lift = 1e-12 * np.abs(matrix.diagonal()) + 1e-300
    while True:
        root, failed = lapack.dpotrf(matrix)
        if not failed:
            return root
        if not np.isfinite(matrix).all():
            raise ValueError("The fit overflowed: rescale y, the weights or the exposure.")
        matrix, lift = matrix + np.diag(lift), lift * 100
