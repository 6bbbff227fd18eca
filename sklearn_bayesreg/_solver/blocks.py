"""The model matrix, kept in blocks and never written out. Coefficients have a column a channel."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy import sparse

from .._input.batches import batches
from .._input.integers import factorize, representatives
from .._input.levels import Levels
from .._input.patterns import take_rows, with_data
from .._input.totals import is_constant, sum_by, times
from .._typing import Array, Matrix


class Block(ABC):
    """Some columns of the model matrix."""

    n_rows: int
    width: int

    @abstractmethod
    def apply(self, coefficients: Array) -> Array:
        """Return each row's effect, in a new array."""

    @abstractmethod
    def transpose(self, values: Array) -> Array:
        """Multiply by the transpose."""

    @abstractmethod
    def column_squares(self, weights: Array) -> Array:
        """Return each column's weighted sum of squares."""

    @abstractmethod
    def row_squares(self, weights: Array) -> Array:
        """Return each row's weighted sum of squares."""

    def squared_distances(self, other: Self, weights: Array) -> Array:
        """Return `row_squares` of the difference from another block."""
        raise NotImplementedError

    @abstractmethod
    def take(self, rows: Array | slice) -> Self:
        """Return some of the rows."""


class Grouped(Block):
    """A column for each level, which holds the rows' `values`: by default, ones.

    A negative code is a level that training did not see.
    """

    def __init__(self, codes: Array, width: int, values: Array | None = None) -> None:
        self.codes, self.n_rows, self.width, self.values = codes, len(codes), width, values

    def apply(self, coefficients: Array) -> Array:
        return self.weigh(self._take(coefficients))

    def transpose(self, values: Matrix) -> Array:
        if values.shape[1] == 1 and isinstance(values, np.ndarray):
            return np.bincount(self.codes, self.weigh(values[:, 0]), self.width)[:, None]
        return self._transposed @ values

    def column_squares(self, weights: Array) -> Array:
        return sum_by(self.codes, self.weigh(self.weigh(weights)), self.width)

    def row_squares(self, weights: Array) -> Array:
        return self.weigh(self.apply(weights))

    def squared_distances(self, other: Self, weights: Array) -> Array:
        shared = other.weigh(self.apply(weights)) * (self.codes == other.codes)
        return np.maximum(self.row_squares(weights) + other.row_squares(weights) - 2 * shared, 0)

    def take(self, rows: Array | slice) -> Self:
        values = None if self.values is None else self.values[rows]
        return type(self)(self.codes[rows], self.width, values)

    def weigh(self, array: Array) -> Array:
        """Multiply each row by its value."""
        return array if self.values is None else times(self.values, array)

    def indicators(self, weights: Array) -> Matrix:
        """Return the block as a sparse matrix, with each row multiplied by its weight."""
        weights = self.weigh(weights)
        data = weights * (self.codes >= 0) if self.has_unseen else np.ascontiguousarray(weights)
        codes = np.maximum(self.codes, 0) if self.has_unseen else self.codes
        return sparse.csr_array(
            (data, codes, np.arange(self.n_rows + 1)), (self.n_rows, self.width)
        )

    def _take(self, coefficients: Array) -> Array:
        if not self.has_unseen:
            return coefficients.take(self.codes, axis=0)
        effects = coefficients.take(self.codes, axis=0, mode="clip")
        effects[self.codes < 0] = 0
        return effects

    @cached_property
    def has_unseen(self) -> bool:
        return bool(self.codes.min(initial=0) < 0)

    @cached_property
    def _transposed(self) -> Matrix:
        return self.indicators(np.ones(self.n_rows)).T


class Intercept(Block):
    """A column of ones."""

    width = 1

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def apply(self, coefficients: Array) -> Array:
        return np.repeat(coefficients, self.n_rows, axis=0)

    def transpose(self, values: Array) -> Array:
        return np.einsum("ik->k", values)[None]

    def column_squares(self, weights: Array) -> Array:
        return weights.sum(keepdims=True)

    def row_squares(self, weights: Array) -> Array:
        return self.apply(weights)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows))


class Columns(Block):
    """The matrix `(X − centre) × scale`, dense or sparse, without rewriting X."""

    def __init__(self, X: Matrix, centre: Array, scale: Array) -> None:
        # Centring by algebra would cancel for columns far from zero: move those for real.
        far = np.abs(centre) * scale > 20
        if far.any() and sparse.issparse(X):
            far &= np.bincount(X.indices, minlength=len(far)) == X.shape[0]
            X = with_data(X, X.data - (centre * far)[X.indices])
        elif far.any():
            X = X - centre * far
        self.X, self.centre, self.scale = X, centre * ~far, scale
        self.n_rows, self.width = X.shape

    def apply(self, coefficients: Array) -> Array:
        scaled = coefficients * self.scale[:, None]
        # Laid out as the coefficients are: NumPy is slow along short rows.
        result = (scaled.T @ self.X.T).T if np.isfortran(scaled) else self.X @ scaled
        result -= self.centre @ scaled
        return result

    def transpose(self, values: Matrix) -> Array:
        product = self.X.T @ values
        product = product if isinstance(product, np.ndarray) else product.toarray()
        sums = np.einsum("ik->k", values) if isinstance(values, np.ndarray) else values.sum(0)
        return (product - self.centre[:, None] * sums) * self.scale[:, None]

    def column_squares(self, weights: Array) -> Array:
        weights, X = np.ascontiguousarray(weights), self.X
        raw = weights @ X**2 if sparse.issparse(X) else np.einsum("i,ij,ij->j", weights, X, X)
        raw += self.centre * (weights.sum() * self.centre - 2 * (weights @ X))
        return np.maximum(raw, 0) * self.scale**2

    def row_squares(self, weights: Array) -> Array:
        weights = weights * self.scale**2
        raw = self.X**2 @ weights - 2 * (self.X @ (weights * self.centre))
        return np.maximum(raw + weights @ self.centre**2, 0)

    def squared_distances(self, other: Self, weights: Array) -> Array:
        return Columns(self.X - other.X, self.centre - other.centre, self.scale).row_squares(
            weights
        )

    def take(self, rows: Array | slice) -> Self:
        return type(self)(take_rows(self.X, rows), self.centre, self.scale)

    def gram(self, weights: Array) -> Array:
        """Return the weighted products of the columns."""
        raw, sums = self._raw_moments(weights)
        shift = np.outer(sums - weights.sum() * self.centre / 2, self.centre)
        return (raw - shift - shift.T) * np.outer(self.scale, self.scale)

    def _raw_moments(self, weights: Array) -> tuple[Array, Array]:
        X = self.X
        if sparse.issparse(X):
            return (X.T @ (X * weights[:, None]).tocsr()).toarray(), np.array(weights) @ X
        if is_constant(weights):
            return weights[0] * (X.T @ X), weights[0] * (np.ones(len(X)) @ X)
        raw, sums, roots = np.zeros((self.width, self.width)), np.zeros(self.width), weights**0.5
        for rows in batches(len(X), max(2**16 // self.width, 2048)):  # stays in the cache
            part = X[rows] * roots[rows, None]
            raw += part.T @ part
            sums += roots[rows] @ part
        return raw, sums


class Expansion(Block):
    """The matrix `local @ transform`: a few local basis functions a row, then mixed."""

    def __init__(self, local: Matrix, transform: Matrix) -> None:
        self.local, self.transform = local, transform
        self.n_rows, self.width = local.shape[0], transform.shape[1]

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """Many small blocks cost much less as one."""
        local = sparse.hstack([block.local for block in blocks], format="csr")
        return cls(local, sparse.csr_array(sparse.block_diag([b.transform for b in blocks])))

    def apply(self, coefficients: Array) -> Array:
        return self.local @ (self.transform @ coefficients)

    def transpose(self, values: Matrix) -> Array:
        if sparse.issparse(values):
            return ((values.T.tocsr() @ self.local) @ self.transform).toarray().T
        return self._transposed[1] @ (self._transposed[0] @ values)

    def column_squares(self, weights: Array) -> Array:
        return np.ascontiguousarray(weights) @ self._squares

    def row_squares(self, weights: Array) -> Array:
        return self._squares @ weights

    def squared_distances(self, other: Self, weights: Array) -> Array:
        return Expansion(self.local - other.local, self.transform).row_squares(weights)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(take_rows(self.local, rows), self.transform)

    def gram(self, weights: Array) -> Array:
        """Return the weighted products of the columns."""
        local = np.zeros((self.local.shape[1],) * 2)
        for rows in batches(self.n_rows, 2**14):  # the rows of a batch stay in the cache
            part = self.local if self.n_rows <= 2**14 else self.local[rows]
            weighted = with_data(part, part.data * np.repeat(weights[rows], np.diff(part.indptr)))
            local += (part.T.tocsr() @ weighted).toarray()
        mixed = self._transposed[1] @ local
        return self._transposed[1] @ np.ascontiguousarray(mixed.T)

    @cached_property
    def _transposed(self) -> tuple[Matrix, Matrix]:
        return self.local.T, self.transform.T

    @cached_property
    def _squares(self) -> Matrix:
        return (self.local @ self.transform).power(2)


class Design:
    """Blocks side by side."""

    def __init__(self, blocks: Sequence[Block], unknown: Array | None = None) -> None:
        """`unknown` is each row's variance in η from effects that no coefficient describes."""
        self.blocks, self.n_rows, self.unknown = list(blocks), blocks[0].n_rows, unknown
        edges = [0, *accumulate(block.width for block in blocks)]
        self.slices = [slice(start, stop) for start, stop in pairwise(edges)]
        self.width = edges[-1]

    def apply(self, coefficients: Array) -> Array:
        effects = (
            b.apply(coefficients[at]) for b, at in zip(self.blocks, self.slices, strict=True)
        )
        result = next(effects)
        for effect in effects:
            result += effect
        return result

    def transpose(self, values: Array) -> Array:
        return np.concatenate([block.transpose(values) for block in self.blocks])

    def take(self, rows: Array | slice) -> "Design":
        if isinstance(rows, slice) and rows == slice(0, self.n_rows):
            return self
        unknown = None if self.unknown is None else self.unknown[rows]
        return Design([block.take(rows) for block in self.blocks], unknown)

    def subset(self, blocks: Sequence[int]) -> "Design":
        return Design([self.blocks[at] for at in blocks])

    def positions(self, blocks: Sequence[int]) -> Array:
        """Return where these blocks' coefficients are."""
        every = np.arange(self.width)
        return np.concatenate([every[:0], *(every[self.slices[at]] for at in blocks)])

    def distinct(self) -> tuple["Design", Array]:
        """Return one row for each combination of levels, and each row's position among them."""
        keys = [b.codes for b in self.blocks if isinstance(b, Grouped) and b.values is None]
        if not keys or len(keys) < sum(not isinstance(block, Intercept) for block in self.blocks):
            return self, np.arange(self.n_rows)
        used, codes = zip(*map(factorize, keys), strict=True)
        combinations, inverse = Levels.learn(codes, list(map(len, used)))
        return self.take(representatives(inverse, len(combinations))), inverse
