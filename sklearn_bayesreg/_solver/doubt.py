"""The posterior covariance of one channel, in the form that row variances and draws need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._input.integers import factorize
from .._input.patterns import with_data
from .._input.scaled_columns import ScaledColumns
from .._typing import Array, Matrix
from .covariance import Covariance
from .design import Blocks, Design

#: A level's tie to another is kept if it carries this share of the level's variance.
_STRONG_TIE = 0.0031416


@dataclass
class Doubt:
    """The coefficients' errors as `loadings @ a + ties @ b + √own × c`, for normal a, b and c."""

    #: Of every coefficient but wide slopes.
    loadings: Array
    #: Among all levels, though only large keys' have any.
    ties: Matrix
    #: Of every coefficient.
    own: Array
    #: Corrects a row's variance for the correlations among wide slopes.
    wide_scale: float = 1.0

    @classmethod
    def build(cls, covariance: Covariance, dispersion: float = 1.0) -> Self:
        blocks = covariance.blocks
        own, large = np.zeros(blocks.size), slice(blocks.n_large)
        own[large], own[blocks.intercept + 1 :] = (
            covariance.large_variance,
            covariance.wide_variance,
        )
        ties = None
        if covariance.factor is not None:
            factor, errors = covariance.factor, covariance.pivots**-0.5
            ties = _strong_ties(factor, errors, own[large])
            ties += sparse.diags_array(errors, format="csr")
            ties.resize((blocks.n_levels, blocks.n_levels))
            own[: blocks.n_levels] -= (ties**2).sum(1)
            ties *= np.sqrt(dispersion)
        return cls(covariance.loadings * np.sqrt(dispersion), ties, np.maximum(own, 0) * dispersion)

    def slope_variances(self, blocks: Blocks) -> Array:
        if blocks.wide:
            return self.own[blocks.slopes]
        return np.square(self.loadings[blocks.slopes]).sum(1)

    def row_variances(self, design: Design) -> Array:
        """Return the variance of each row's η."""
        blocks, result = design.blocks, np.zeros(design.n_rows)
        for rows, keys, loaded in self._batches(design):
            result[rows] = np.einsum("ij,ij->i", loaded, loaded)
            if keys is not None:
                result[rows] += abs(keys) @ self.own[: blocks.n_levels]
            if keys is not None and self.ties is not None:
                result[rows] += ((keys @ self.ties) ** 2).sum(1)
        if design.numeric and blocks.wide and self.wide_scale:
            result += self.wide_scale * design.numeric.row_squares(self.own[blocks.slopes])
        return result

    def draw(self, design: Design, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw the rows' errors in η jointly, a column a sample."""
        blocks, keys = design.blocks, design.one_hot
        result = np.empty((design.n_rows, n_samples))
        shared = rng.standard_normal((self.loadings.shape[1], n_samples))
        for rows, _, loaded in self._batches(design):
            result[rows] = loaded @ shared
        if keys is not None:
            own = with_data(keys, keys.data * np.sqrt(self.own[keys.indices]))
            result += _draw_sparse(own, n_samples, rng)
        if keys is not None and self.ties is not None:
            result += _draw_sparse(keys @ self.ties, n_samples, rng)
        if design.numeric and blocks.wide:
            errors = np.sqrt(self.wide_scale * self.own[blocks.slopes, None])
            result += design.numeric.apply(errors * rng.standard_normal((len(errors), n_samples)))
        return result

    def _batches(self, design: Design) -> Iterator[tuple[slice, Matrix, Array]]:
        """Yield some rows at a time, their keys, and their loadings."""
        blocks, loadings = design.blocks, self.loadings
        numeric: ScaledColumns | None = None if blocks.wide else design.numeric
        batches = list(gen_batches(design.n_rows, max(2**17 // loadings.shape[1], 256)))
        for rows in batches:
            keys = design.one_hot
            keys = keys if keys is None or len(batches) == 1 else keys[rows]
            if numeric:
                loaded = numeric.apply(loadings[blocks.slopes], rows)
            else:
                loaded = np.zeros((rows.stop - rows.start, loadings.shape[1]))
            if design.has_intercept:
                loaded += loadings[blocks.intercept]
            if keys is not None:
                loaded += keys @ loadings[: blocks.n_levels]
            yield rows, keys, loaded


def _strong_ties(factor: Matrix, errors: Array, variances: Array) -> Matrix:
    """Return the entries of `factor × errors` that matter to their rows' variances."""
    shares = errors[factor.indices]
    shares *= factor.data
    np.square(shares, out=shares)
    kept = np.flatnonzero(shares > np.repeat(_STRONG_TIE * variances, np.diff(factor.indptr)))
    columns, starts = factor.indices[kept], kept.searchsorted(factor.indptr)
    parts = factor.data[kept] * errors[columns], columns, starts.astype(columns.dtype)
    return sparse.csr_array(parts, factor.shape)


def _draw_sparse(loadings: Matrix, n_samples: int, rng: np.random.Generator) -> Array:
    """Skip empty columns, so that a draw costs what the rows touch, not what the model holds."""
    used, indices = factorize(loadings.indices)
    parts = loadings.data, indices, loadings.indptr
    noise = rng.standard_normal((len(used), n_samples))
    return sparse.csr_array(parts, (loadings.shape[0], len(used))) @ noise
