"""The model matrix of several terms, kept in parts and never written out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._input.scaled_columns import ScaledColumns
from .._typing import Array, Matrix

#: Small keys join the dense core while it has no more coefficients than this.
_SMALL_CORE = 40
#: The most numbers that the coefficients-by-core table of all channels may hold.
_MAX_LOADINGS = 5e7
#: The largest square matrix that is factorised for numeric columns.
MAX_DENSE_SIDE = 4096
#: The stored entries, in all and in an average row, from which a Gram matrix is worth avoiding.
_LARGE_NUMERIC, _LONG_ROW = 200_000, 8


@dataclass(frozen=True)
class Blocks:
    """Where each term's coefficients lie: large keys, then the dense core, then wide slopes.

    The core holds small keys, slopes unless they are wide, and last the intercept.
    """

    #: In the order of the terms.
    keys: list[slice]
    #: In order of position, which is from the most levels to the fewest.
    large: list[slice]
    slopes: slice
    intercept: int
    wide: bool

    @property
    def n_levels(self) -> int:
        return max((block.stop for block in self.keys), default=0)

    @property
    def n_large(self) -> int:
        return self.large[-1].stop if self.large else 0

    @property
    def size(self) -> int:
        return max(self.slopes.stop, self.intercept + 1)

    @property
    def core(self) -> slice:
        return slice(self.n_large, self.intercept + 1)

    def one_hot(self, levels: Sequence[Array], n_rows: int) -> Matrix:
        """Return the keys' indicator matrix. Unseen levels have no entry."""
        if not levels:
            return None
        index = np.int32 if n_rows * len(levels) < 2**31 else np.int64
        columns = np.empty((n_rows, len(levels)), dtype=index)
        for slot, (level, block) in enumerate(zip(levels, self.keys, strict=True)):
            columns[:, slot] = np.where(level < 0, -1, level + block.start)
        seen = columns.ravel() >= 0
        starts = np.arange(n_rows + 1, dtype=index) * len(levels)
        parts = seen.astype(float), np.maximum(columns.ravel(), 0), starts
        return sparse.csr_array(parts, shape=(n_rows, self.n_levels))


def arrange(
    widths: Sequence[int],
    order: Sequence[int],
    numeric: ScaledColumns | None,
    channels: int,
    budget: float,
) -> Blocks:
    """Lay keys out in `order`. All but the first join the core if `budget` flops allow it."""
    edges = np.cumsum([0, *(widths[key] for key in order)]).tolist()
    placed = [slice(start, stop) for start, stop in pairwise(edges)]
    n_levels, n_slopes = edges[-1], numeric.width if numeric else 0
    wide = numeric is not None and _is_wide(numeric, n_levels, channels)
    n_dense = 1 + (0 if wide else n_slopes)

    def affordable(n_large_keys: int) -> bool:
        core, length = n_levels - edges[n_large_keys] + n_dense, (n_levels + n_dense) * channels
        cheap = core - n_dense <= _SMALL_CORE or length * core**2 <= budget
        return cheap and length * core <= _MAX_LOADINGS

    n_large_keys = next((k for k in range(1, len(order)) if affordable(k)), len(order))
    first_slope = n_levels + wide
    return Blocks(
        keys=[placed[list(order).index(key)] for key in range(len(order))],
        large=placed[:n_large_keys],
        slopes=slice(first_slope, first_slope + n_slopes),
        intercept=n_levels + n_dense - 1,
        wide=wide,
    )


def _is_wide(numeric: ScaledColumns, n_levels: int, channels: int) -> bool:
    """Return whether there are too many numeric columns to factorise their Gram matrix."""
    X, width = numeric.X, numeric.width
    if width > 40 and n_levels * width * channels > max(_MAX_LOADINGS, 2 * X.size):
        return True
    if channels * width**3 <= 3e8:
        return False
    if width > min(MAX_DENSE_SIDE, numeric.n_rows) or channels * width**2 > _MAX_LOADINGS:
        return True
    return not numeric.is_filled


class Design:
    """Products with the model matrix. A fixed intercept is a column of zeros."""

    def __init__(
        self,
        blocks: Blocks,
        n_rows: int,
        one_hot: Matrix,
        numeric: ScaledColumns | None,
        has_intercept: bool,
    ) -> None:
        self.blocks, self.n_rows, self.numeric = blocks, n_rows, numeric
        self.has_intercept = has_intercept
        self.one_hot = one_hot

    @property
    def is_large_numeric(self) -> bool:
        """Whether this is numeric columns alone, whose Gram matrix costs several passes."""
        if self.numeric is None or self.one_hot is not None or self.blocks.wide:
            return False
        return bool(self.numeric.X.size >= max(_LARGE_NUMERIC, _LONG_ROW * self.n_rows))

    def apply(self, coefficients: Array) -> Array:
        """Return η for each row, given a column of coefficients a channel."""
        blocks = self.blocks
        if self.one_hot is None:
            assert self.numeric is not None
            eta = self.numeric.apply(coefficients[blocks.slopes])
        else:
            eta = self.one_hot @ coefficients[: blocks.n_levels]
            if self.numeric:
                eta += self.numeric.apply(coefficients[blocks.slopes])
        eta += coefficients[blocks.intercept] * self.has_intercept
        return eta

    def transpose(self, residuals: Array) -> Array:
        blocks = self.blocks
        result = np.empty((blocks.size, residuals.shape[1]))
        result[blocks.intercept] = np.einsum("ik->k", residuals) * self.has_intercept
        if self.one_hot is not None:
            result[: blocks.n_levels] = self._transposed @ residuals
        if self.numeric:
            result[blocks.slopes] = self.numeric.transpose(residuals)
        return result

    @cached_property
    def _transposed(self) -> Matrix:
        return self.one_hot.T
