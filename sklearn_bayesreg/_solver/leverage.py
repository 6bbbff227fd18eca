"""How far each training row's η is set by that row itself."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._input.patterns import with_data
from .._input.scaled_columns import ScaledColumns
from .._typing import Array
from .design import MAX_DENSE_SIDE
from .doubt import Doubt
from .objective import Objective

_FEW_ROWS = 500


def row_variances(objective: Objective, sweeps: int = 4) -> Array:
    """Return the posterior variance of each training row's η, at dispersion 1."""
    design, columns = objective.design, []
    for channel, covariance in enumerate(objective.covariances):
        variance = replace(Doubt.build(covariance), wide_scale=0.0).row_variances(design)
        if design.numeric and design.blocks.wide:
            # Wide slopes are independent of the other terms only once this row is left out.
            weights = objective.point.weights(channel)
            precision = covariance.precision[design.blocks.slopes]
            cavity = variance / np.maximum(1 - weights * variance, 1e-9)
            cavity += cavity_variances(design.numeric, weights, precision, sweeps)
            variance = cavity / (1 + weights * cavity)
        columns.append(variance)
    return np.column_stack(columns)


def wide_scale(objective: Objective, channel: int) -> float:
    """Return the factor that makes independent slopes give new rows the right mean variance."""
    numeric, covariance = objective.design.numeric, objective.covariances[channel]
    assert numeric is not None
    weights, precision = objective.point.weights(channel), covariance.precision
    left_out = cavity_variances(numeric, weights, precision[objective.design.blocks.slopes], 2)
    return float(weights @ left_out / (weights @ numeric.row_squares(covariance.wide_variance)))


def cavity_variances(
    numeric: ScaledColumns, weights: Array, precision: Array, sweeps: int
) -> Array:
    """Return the variance of each row's η from the slopes, given all the other rows."""
    limit = MAX_DENSE_SIDE if numeric.is_filled else _FEW_ROWS
    if numeric.n_rows <= limit:
        return _from_kernel(numeric, weights, precision)
    return _from_messages(numeric, weights, precision, sweeps)


def _from_kernel(numeric: ScaledColumns, weights: Array, precision: Array) -> Array:
    """Exactly, from the rows-by-rows matrix."""
    kernel = numeric.kernel(1 / precision)
    # Without a free intercept, centring would let the other rows give this one away.
    kernel += 10 * kernel.diagonal().mean()
    weights = np.maximum(weights, 1e-8 * weights.max())
    kernel[np.diag_indices_from(kernel)] += 1 / weights + 1e-12 * kernel.diagonal()
    inverse_root = lapack.dtrtri(lapack.dpotrf(kernel, overwrite_a=True)[0], overwrite_c=True)[0]
    return np.maximum(1 / np.einsum("ij,ij->i", inverse_root, inverse_root) - 1 / weights, 0)


def _from_messages(numeric: ScaledColumns, weights: Array, precision: Array, sweeps: int) -> Array:
    """By belief propagation, which is close when columns are sparse and weakly correlated."""
    X = numeric.sparse_squares
    lengths, columns, ones = np.diff(X.indptr), X.indices.astype(np.intp), np.ones(X.shape[1])
    squares = X.data
    noise = 1 / np.maximum(weights, 1e-100)
    # A message is the precision that one row gives one slope.
    messages = squares * np.repeat(weights / 2, lengths)
    for sweep in range(sweeps):
        shares = (precision + np.bincount(columns, messages, len(ones))).take(columns)
        shares -= messages
        np.divide(squares, np.maximum(shares, precision.min(), out=shares), out=shares)
        cavity = with_data(X, shares) @ ones
        if sweep < sweeps - 1:
            rest = np.repeat(noise + cavity * (1 + 1e-12), lengths)
            rest -= shares
            np.divide(squares, rest, out=messages)
    return cavity
