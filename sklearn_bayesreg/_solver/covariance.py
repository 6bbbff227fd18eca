"""The posterior covariance of one channel, in the form that row variances and draws need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .._input.batches import batches
from .._input.integers import factorize
from .._typing import Array, Matrix
from .blocks import Block, Columns, Design, Grouped, Intercept


@dataclass(frozen=True)
class Covariance:
    """`loadings loadingsᵀ + ties tiesᵀ + diag(own)`, with a row for each coefficient."""

    loadings: Array
    #: Sparse, and only between levels of keys.
    ties: Matrix
    own: Array
    #: The diagonal.
    variances: Array

    @classmethod
    def of(cls, loadings: Array, ties: Matrix, own: Array) -> Self:
        loadings += 0.0  # a negative zero would take room in a saved file
        variances = own + np.einsum("ij,ij->i", loadings, loadings)
        return cls(loadings, ties, own, variances + (0 if ties is None else ties.power(2).sum(1)))

    def apply(self, vector: Array) -> Array:
        result = self.loadings @ (vector @ self.loadings) + self.own * vector
        return result if self.ties is None else result + self.ties @ (vector @ self.ties)

    def row_variances(self, design: Design, minus: Design | None = None) -> Array:
        """Return the variance of each row's η, or of its difference from another design's."""
        result = np.empty(design.n_rows)
        load = self._loader(design)
        for rows, part in self._batches(design):
            other = minus and minus.take(rows)
            loaded = load(part) - load(other) if other else load(part)
            result[rows] = np.einsum("ij,ij->i", loaded, loaded)
            if self.ties is not None:
                tied = (_indicators(part) - (_indicators(other) if other else 0)) @ self.ties
                result[rows] += tied.power(2).sum(1)
        for number, at in self._independent(design):
            block, own = design.blocks[number], self.own[at]
            result += (
                block.row_squares(own)
                if minus is None
                else (block.squared_distances(minus.blocks[number], own))
            )
        return result

    def sparse_variances(self, rows: Matrix, shared: Array) -> Array:
        """Return the variance of each sparse row, plus a `shared` one, times the coefficients."""
        result, common = np.empty(rows.shape[0]), shared @ self.loadings
        for batch in self._slices(len(result)):
            loaded = rows[batch] @ self.loadings + common
            result[batch] = np.einsum("ij,ij->i", loaded, loaded)
        result += rows.power(2) @ self.own + 2 * (rows @ (shared * self.own)) + shared**2 @ self.own
        if self.ties is not None:
            tied, common = rows @ self.ties, shared @ self.ties
            result += tied.power(2).sum(1) + 2 * (tied @ common) + common @ common
        return result

    def draw(self, design: Design, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw the rows' errors in η jointly, a column a sample."""
        result = np.empty((design.n_rows, n_samples))
        shared = rng.standard_normal((self.loadings.shape[1], n_samples))
        for rows, part in self._batches(design):
            result[rows] = part.apply(self.loadings) @ shared
        for number, at in self._independent(design):
            result += _draw_independent(design.blocks[number], self.own[at], n_samples, rng)
        if self.ties is not None:
            result += _draw_sparse(_indicators(design) @ self.ties, n_samples, rng)
        return result

    def _loader(self, design: Design) -> Callable[[Design], Array]:
        """Return what multiplies rows by the loadings, skipping the zeros of a triangular root."""
        parts = [self.loadings[at] for at in design.slices]
        for number, at in enumerate(design.slices):
            if design.n_rows > len(parts[number]):  # so that the copy pays
                start = self._first_loadings[at].min()
                parts[number] = np.ascontiguousarray(parts[number][:, start:])
        if isinstance(first := design.blocks[0], Columns) and isinstance(first.X, np.ndarray):
            parts[0] = np.asfortranarray(parts[0]) if len(parts) == 2 else parts[0]
        order = sorted(range(len(parts)), key=lambda at: -parts[at].shape[1])

        def load(rows: Design) -> Array:
            result = rows.blocks[order[0]].apply(parts[order[0]])
            for at in order[1:]:
                block, own = rows.blocks[at], parts[at]
                result[:, -own.shape[1] :] += (
                    own if isinstance(block, Intercept) else block.apply(own)
                )
            return result

        return load

    @cached_property
    def _first_loadings(self) -> Array:
        return (self.loadings != 0).argmax(1)

    def _independent(self, design: Design) -> list[tuple[int, slice]]:
        return [(number, at) for number, at in enumerate(design.slices) if self.own[at].any()]

    def _batches(self, design: Design) -> Iterator[tuple[slice, Design]]:
        return ((rows, design.take(rows)) for rows in self._slices(design.n_rows))

    def _slices(self, n_rows: int) -> list[slice]:
        return batches(n_rows, max(2**17 // self.loadings.shape[1], 256))


def _indicators(design: Design) -> Matrix:
    """Return the design's keys as a sparse matrix, with zeros for its other blocks."""
    ones = np.ones(design.n_rows)
    parts = [
        b.indicators(ones) if isinstance(b, Grouped) else sparse.csr_array((b.n_rows, b.width))
        for b in design.blocks
    ]
    return sparse.hstack(parts, format="csr")


def _draw_independent(
    block: Block, variances: Array, n_samples: int, rng: np.random.Generator
) -> Array:
    if not isinstance(block, Grouped):
        return block.apply(
            variances[:, None] ** 0.5 * rng.standard_normal((block.width, n_samples))
        )
    return _draw_sparse(block.indicators(block.apply(variances) ** 0.5), n_samples, rng)


def _draw_sparse(loadings: Matrix, n_samples: int, rng: np.random.Generator) -> Array:
    """Skip empty columns, so that a draw costs what the rows touch, not what the model holds."""
    used, indices = factorize(loadings.indices)
    parts = loadings.data, indices, loadings.indptr
    noise = rng.standard_normal((len(used), n_samples))
    return sparse.csr_array(parts, (loadings.shape[0], len(used))) @ noise
