"""The Schur complement on the iterated blocks, which is known only by its products."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._input.totals import times
from .._typing import Array, Matrix
from .blocks import Grouped
from .hessian import Hessian, RowProduct
from .krylov import conjugate_gradient, lanczos
from .pivots import Pivots

#: Seeded vectors of random signs: for the traces that learning needs, and for intervals.
_TRACE_PROBES, _COVARIANCE_PROBES = 8, 64


class IteratedSchur:
    def __init__(self, hessian: Hessian, precision: Array, pivots: Pivots, ranks: Array) -> None:
        """`precision` is the prior's, for every coefficient. Probes follow `ranks`."""
        self.hessian, self.precision, self.pivots, self.ranks = hessian, precision, pivots, ranks
        self.partition = hessian.partition
        self.eliminated, self.iterated, _ = self.partition.positions
        self._own_precision = precision[self.iterated, None]

    def log_determinant(self) -> float:
        """By stochastic Lanczos quadrature."""
        scale, signs = self._diagonal**-0.5, _signs(self.ranks[self.iterated], _TRACE_PROBES)
        values, multiply = lanczos(lambda x: scale * self.apply(scale * x), signs, 1e-3)
        sampled = np.vdot(signs, multiply(np.log(values))) / _TRACE_PROBES
        return float(np.log(self._diagonal).sum() + sampled)

    @cached_property
    def probes(self) -> tuple[Array, Array]:
        """Two matrices whose product samples the covariance that the iterated blocks bring.

        Each block has probes to itself, as far as they go round, to keep out the others' noise.
        """
        n_blocks = len(self._slices)
        signs = _signs(self.ranks[self.iterated], min(_TRACE_PROBES, 4 * n_blocks))
        counts, n_sets = np.empty((len(signs), 1)), min(n_blocks, signs.shape[1])
        for number, at in enumerate(self._slices):
            used = np.arange(signs.shape[1]) % n_sets == number % n_sets
            signs[at] *= used
            counts[at] = used.sum()
        scale = np.sqrt(self._diagonal)
        alone = 1 - self.precision[self.iterated] / self._diagonal[:, 0]
        solved = self.solve(signs * scale, 1e-3 * float(alone @ alone))[0]
        signs /= scale * counts
        left, right = np.zeros((2, len(self.precision), signs.shape[1]))
        left[self.iterated], left[self.eliminated] = solved, self.follow(solved)
        right[self.iterated], right[self.eliminated] = signs, self.follow(signs)
        return left, right

    def probe_rows(self, large: Array) -> Array:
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
        return known - variance[:, 0] * row_dots(*sums) / _TRACE_PROBES

    def inverse_root(self) -> tuple[Array, Matrix]:
        """Split the inverse into the largest diagonal that it holds, and samples of the rest."""
        scale = self._diagonal**-0.5
        signs = _signs(self.ranks[self.iterated], _COVARIANCE_PROBES)
        only_keys = sparse.issparse(self.hessian.eliminated_iterated) and all(
            isinstance(self.partition.design.blocks[at], Grouped) for at in self.partition.iterated
        )
        share, sampled = None, []
        for probes in np.hsplit(signs, _COVARIANCE_PROBES // _TRACE_PROBES):
            values, multiply = lanczos(lambda x: scale * self.apply(scale * x), probes, 1e-3)
            share = only_keys / values.max() if share is None else share
            sampled.append(
                multiply(np.sqrt(np.maximum(1 / values - share, 0) / _COVARIANCE_PROBES))
            )
        independent = sparse.diags_array(share**0.5 * scale[:, 0], format="csr") if share else None
        return scale * np.hstack(sampled), independent

    def solve(self, target: Array, tolerance: float) -> tuple[Array, Array]:
        return conjugate_gradient(
            self.apply, self.precondition, target, tolerance * self.partition.slack
        )[:2]

    def apply(self, vectors: Array) -> Array:
        result = self._own_precision * vectors
        if isinstance(product := self.hessian.iterated, RowProduct) and len(self.eliminated):
            levels, weights = (
                self.partition.design.subset(self.partition.eliminated),
                product.weights,
            )
            change = product.right.apply(vectors)
            change -= levels.apply(self.pivots.solve(levels.transpose(times(weights, change))))
            return result + product.left.transpose(times(weights, change))
        result += product @ vectors
        return result + self.links_back @ self.follow(vectors) if len(self.eliminated) else result

    def follow(self, vectors: Matrix) -> Matrix:
        """Return how the eliminated levels follow these moves of the iterated coefficients."""
        return -self.pivots.solve(self.hessian.eliminated_iterated @ vectors)

    def precondition(self, residual: Array) -> Array:
        """Raising one key and lowering another meets only the priors, which a diagonal misses."""
        result = residual / self._diagonal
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
    def _diagonal(self) -> Array:
        links, information = self.hessian.eliminated_iterated, self.hessian.diagonal[self.iterated]
        if sparse.issparse(links):
            information = np.maximum(information - self.pivots.explained(links), 0)
        return (information + self.precision[self.iterated])[:, None]

    @cached_property
    def links_back(self) -> Matrix:
        return self.hessian.eliminated_iterated.T

    @cached_property
    def _slices(self) -> list[slice]:
        return self.partition.design.subset(self.partition.iterated).slices

    @cached_property
    def _key_slices(self) -> list[slice]:
        pairs = zip(self._slices, self.partition.iterated, strict=True)
        return [at for at, block in pairs if self.partition.are_keys([block])]


def row_dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second)


def _signs(ranks: Array, n_probes: int) -> Array:
    """Dealt by rank, so that neither the levels' names nor the rows' order can matter."""
    signs = np.empty((len(ranks), n_probes))
    signs[np.argsort(ranks)] = np.random.default_rng(0).choice([-1.0, 1.0], signs.shape)
    return signs
