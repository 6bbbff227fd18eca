"""The Schur complement on the iterated blocks, which is known only by its products."""

from functools import cached_property
from typing import Any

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
    def __init__(
        self,
        hessian: Hessian,
        precision: Array,
        pivots: Pivots,
        ranks: Array,
        solved: dict[str, Array],
    ) -> None:
        """`precision` is the prior's, for every coefficient. Probes follow `ranks`.

        `solved` holds the last solution for each set of probes, from which the next starts.
        """
        self.solved = solved
        self.hessian, self.precision, self.pivots, self.ranks = hessian, precision, pivots, ranks
        self.partition = hessian.partition
        self.eliminated, self.iterated, _ = self.partition.positions
        self._own_precision = precision[self.iterated, None]

    def log_determinant(self) -> float:
        """By stochastic Lanczos quadrature."""
        scale, signs = self._diagonal**-0.5, dealt_signs(self.ranks[self.iterated], _TRACE_PROBES)
        values, multiply = lanczos(lambda x: scale * self.apply(scale * x), signs, 1e-3)
        sampled = np.vdot(signs, multiply(np.log(values))) / _TRACE_PROBES
        return float(np.log(self._diagonal).sum() + sampled)

    @cached_property
    def probes(self) -> tuple[Array, Array]:
        """Two matrices whose product samples the covariance that the iterated blocks bring.

        Each block has probes to itself, as far as they go round, to keep out the others' noise.
        """
        n_blocks = len(self._slices)
        signs = dealt_signs(self.ranks[self.iterated], min(_TRACE_PROBES, 4 * n_blocks))
        counts, n_sets = np.empty((len(signs), 1)), min(n_blocks, signs.shape[1])
        for number, at in enumerate(self._slices):
            used = np.arange(signs.shape[1]) % n_sets == number % n_sets
            signs[at] *= used
            counts[at] = used.sum()
        return self._probed(signs, counts, np.sqrt(self._diagonal))

    def _probed(self, signs: Array, counts: Array, scale: Array) -> tuple[Array, Array]:
        alone = 1 - self.precision[self.iterated] / self._diagonal[:, 0]
        solved = self._solve_again("own", signs * scale, 1e-3 * float(alone @ alone), scale)
        return self.spread(solved), self.spread(signs / (scale * counts))

    def spread(self, vectors: Array) -> Array:
        """Return how every coefficient moves with these moves of the iterated ones."""
        result = np.zeros((len(self.precision), vectors.shape[1]))
        result[self.iterated], result[self.eliminated] = vectors, self.follow(vectors)
        return result

    def probe_rows(self, large: Array) -> Array:
        """Return the credibility lost to the iterated blocks' variance, solved among the rows."""
        partition, variance = self.partition, 1 / self.precision[large, None]
        design = partition.design.subset(partition.eliminated + partition.iterated)
        roots = np.sqrt(self.hessian.weights)[:, None]
        signs = dealt_signs(design.apply(self.ranks[large, None])[:, 0], _TRACE_PROBES)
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
        signs = dealt_signs(self.ranks[self.iterated], _COVARIANCE_PROBES)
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

    def sample(self, signs: Array) -> Array:
        """Turn these into moves of every coefficient, with the covariance that the blocks bring."""
        scale = self._diagonal**-0.5
        values, multiply = lanczos(lambda x: scale * self.apply(scale * x), signs, 0.1)
        return self.spread(scale * multiply(values**-0.5))

    def solve(self, target: Array, tolerance: float) -> tuple[Array, Array]:
        return conjugate_gradient(
            self.apply, self.precondition, target, tolerance * self.partition.slack
        )[:2]

    def _solve_again(self, name: str, target: Array, tolerance: float, scale: Any = 1.0) -> Array:
        """The last solution serves as a start in units of 1 / `scale`, which follow the priors."""
        start = self.solved[name] / scale if name in self.solved else np.zeros(target.shape)
        change, residual = self.solve(
            target - self.apply(start) if start.any() else target, tolerance
        )
        self.solved[name] = (start + change) * scale
        # A weak key's df are a small difference, and one Jacobi step leaves it almost exact.
        return start + change + residual / self._diagonal

    def _within(self, change: Array) -> Array:
        """Return the rows' pull after a change in their η, once the eliminated levels follow."""
        weights, levels = (
            self.hessian.weights,
            self.partition.design.subset(self.partition.eliminated or [0]),
        )
        if len(self.eliminated):
            change -= levels.apply(self.pivots.solve(levels.transpose(times(weights, change))))
        return times(weights, change)

    def apply(self, vectors: Array) -> Array:
        result = self._own_precision * vectors
        if isinstance(product := self.hessian.iterated, RowProduct):
            return result + product.left.transpose(self._within(product.right.apply(vectors)))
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
        if self.partition.core_first:  # the intercept follows each key
            return np.diag(variance)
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


class SchurAfterCore(IteratedSchur):
    """What is left of the iterated blocks when the core follows them too."""

    def __init__(self, *arguments: Any, response: Array, root: Array) -> None:
        """`response` is the eliminated levels' to the core, and `root` that of its inverse."""
        super().__init__(*arguments)
        self._response, self._root, self.core = response, root, self.partition.positions[2]
        subset, links = self.partition.design.subset, self.hessian.iterated_core
        self._own_rows, self._core_rows = (
            subset(self.partition.iterated),
            subset(self.partition.core),
        )
        self._links = None if links is None else links - self.links_back @ response

    def apply(self, vectors: Array) -> Array:
        if self._links is not None:
            return super().apply(vectors) + self.push(self.core_moves(vectors))
        pull = self._within(self._own_rows.apply(vectors))
        pull -= self._within(self._core_rows.apply(self._invert(self._core_rows.transpose(pull))))
        return self._own_precision * vectors + self._own_rows.transpose(pull)

    def _probed(self, signs: Array, counts: Array, scale: Array) -> tuple[Array, Array]:
        """What the core can imitate keeps its prior's variance, so the prior sets the scale.

        The intercept imitates each key's mean, which therefore needs no probing.
        """
        means = np.zeros((len(self.precision), 1))
        for at in self._key_slices:
            signs[at] = np.abs(signs[at]) * _contrasts(
                self.ranks[self.iterated[at]], signs.shape[1]
            )
            means[self.iterated[at]] = self._own_precision[at].sum() ** -0.5
        left, right = super()._probed(signs, counts, np.sqrt(self._own_precision))
        return np.hstack([left, means]), np.hstack([right, means])

    def push(self, moves: Array) -> Array:
        """Return what these moves of the core add to the iterated blocks' gradient."""
        if self._links is not None:
            return self._links @ moves
        return self._own_rows.transpose(self._within(self._core_rows.apply(moves)))

    def core_moves(self, vectors: Array) -> Array:
        if self._links is not None:
            return -self._invert(self._links.T @ vectors)
        return -self._invert(self._core_rows.transpose(self._within(self._own_rows.apply(vectors))))

    def _invert(self, gradient: Array) -> Array:
        return self._root @ (self._root.T @ gradient)

    def spread(self, vectors: Array) -> Array:
        result = super().spread(vectors)
        result[self.core] = moves = self.core_moves(vectors)
        result[self.eliminated] -= self._response @ moves
        return result

    def core_shrinkage(self) -> Array:
        """Return the share of each core coefficient's prior variance that these blocks bring back.

        As a matrix its eigenvalues lie in [0, 1], which bounds the probes' noise.
        """
        signs = dealt_signs(self.ranks[self.core], _TRACE_PROBES)
        signs *= np.sqrt(self.precision[self.core, None])
        target = -self.push(self._invert(signs))
        solved = self._solve_again(
            "core", target, 1e-4 * float(np.vdot(target, self.precondition(target)))
        )
        return row_dots(signs, self.core_moves(solved)) / _TRACE_PROBES


def row_dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->i", first, second)


def dealt_signs(ranks: Array, n_probes: int) -> Array:
    """Dealt by rank, so that neither the levels' names nor the rows' order can matter."""
    signs = np.empty((len(ranks), n_probes))
    signs[np.argsort(ranks)] = np.random.default_rng(0).choice([-1.0, 1.0], signs.shape)
    return signs


def _contrasts(ranks: Array, n_probes: int) -> Array:
    """Return as many signs of each kind, so that they sample all directions but the mean's."""
    halves = np.arange(len(ranks)) % 2 - len(ranks) // 2 / len(ranks)
    halves *= np.sqrt((len(ranks) - 1) / (halves @ halves + 1e-300))
    dealt = np.random.default_rng(0).permuted(np.tile(halves[:, None], n_probes), axis=0)
    return dealt[np.argsort(np.argsort(ranks))]
