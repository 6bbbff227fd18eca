"""`Xᵀ diag(weights) X` for the model matrix, in the parts that the covariance needs."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from .._input.integers import factorize
from .._input.patterns import with_data
from .._typing import Array, Matrix
from .design import Design


@dataclass(frozen=True)
class Gram:
    #: The large keys' block: its diagonal, and the sparse part above it.
    diagonal: Array
    links: Matrix
    #: Large keys by core, and the core's own block.
    cross: Array
    core: Array
    wide_diagonal: Array

    def apply(self, vectors: Array) -> Array:
        """Multiply by the whole matrix, if there are no wide slopes."""
        large, core = vectors[: len(self.diagonal)], vectors[len(self.diagonal) :]
        top = self.apply_large(large) + self.cross @ core
        return np.vstack([top, self.cross.T @ large + self.core @ core])

    def apply_large(self, vectors: Array) -> Array:
        result = self.diagonal[:, None] * vectors
        if self.links.nnz:
            result += self.links @ vectors + self.links.T @ vectors
        return result

    def scaled(self, factor: float) -> "Gram":
        return Gram(**{name: part * factor for name, part in vars(self).items()})


class GramBuilder:
    """Works out once which pairs of levels meet, so that each new set of weights is one pass."""

    def __init__(self, design: Design) -> None:
        self.design, blocks = design, design.blocks
        n_large = blocks.n_large
        self.pairs: list[tuple[Array | None, int]] = []
        self.pattern = sparse.csr_array((n_large, n_large), dtype=np.intp)
        self.small: Matrix = None
        if design.one_hot is None:
            return
        levels = design.one_hot.indices.reshape(design.n_rows, -1)
        columns = [(levels[:, blocks.keys.index(block)], block) for block in blocks.large]
        for (first, _), (second, block) in combinations(columns, 2):
            met, slots = _meetings(first, second, block, n_large)
            self.pairs.append((slots, met.nnz))
            if len(columns) == 2:
                self.pattern = met
            else:  # each entry holds its place, from 1, in the pairs' sums laid end to end
                self.pattern += with_data(met, np.arange(met.nnz) + self.pattern.nnz + 1)
        if blocks.n_levels > n_large:
            self.small = design.one_hot[:, n_large:].T.tocsr()

    def build(self, weights: Array) -> Gram:
        design, blocks, numeric = self.design, self.design.blocks, self.design.numeric
        n_large, n_levels, end = blocks.n_large, blocks.n_levels, blocks.intercept + 1
        n_small, stored = n_levels - n_large, np.ascontiguousarray(weights)
        sums, columns = np.full(end, stored.sum()), np.zeros((end, end - n_large))
        if n_levels:
            sums[:n_levels] = stored @ design.one_hot
        if n_small:
            weighted = with_data(self.small, stored.take(self.small.indices))
            columns[:n_levels, :n_small] = (weighted @ design.one_hot).toarray().T
        if numeric and not blocks.wide:
            columns[blocks.slopes, n_small:-1], sums[blocks.slopes] = numeric.gram(
                weights, try_single=design.is_large_numeric
            )
        if numeric and not blocks.wide and n_levels:
            weighted = with_data(design.one_hot, np.repeat(stored, len(blocks.keys)))
            columns[:n_levels, n_small:-1] = numeric.transpose(weighted).T
        columns[:, -1] = sums * design.has_intercept
        core = np.triu(columns[n_large:])
        return Gram(
            diagonal=sums[:n_large],
            links=with_data(self.pattern, self._links(stored)),
            cross=columns[:n_large],
            core=core + np.triu(core, 1).T,
            wide_diagonal=numeric.column_squares(stored)
            if numeric and blocks.wide
            else np.empty(0),
        )

    def _links(self, weights: Array) -> Array:
        sums = [
            weights if slots is None else np.bincount(slots, weights, n_met)
            for slots, n_met in self.pairs
        ]
        return sums[0] if len(sums) == 1 else np.concatenate([[0.0], *sums])[self.pattern.data]


def _meetings(first: Array, second: Array, block: slice, side: int) -> tuple[Matrix, Array | None]:
    """Return which pairs of levels share a row, and each row's place among those pairs.

    The second key's levels lie in `block`. Places are None if the rows are those pairs, in order.
    """
    width = np.int64(block.stop - block.start)
    distinct, slots = first * width + second - block.start, None
    if not (distinct[1:] > distinct[:-1]).all():
        distinct, slots = factorize(distinct)
        slots = slots.astype(np.uint16) if len(distinct) <= 2**16 else slots
    starts = distinct.searchsorted(np.arange(side + 1) * width).astype(first.dtype)
    distinct %= width
    columns = np.add(distinct, block.start, dtype=first.dtype)
    met = sparse.csr_array((np.ones(len(columns), dtype=bool), columns, starts), (side, side))
    return met, slots
