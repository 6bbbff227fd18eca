"""What a key's prior may need: a trend in its levels' sizes, or the same spread in each class."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms.key import KeyBasis
from ..terms.level_size import log_sizes
from .choice import MARGIN
from .evidence import Residuals

#: The most levels that a choice of spread reads.
_MAX_LEVELS = 8192


def has_size_trend(
    key: KeyBasis, residuals: Residuals, levels: Array, prior_weights: Array, n_keys: int
) -> bool:
    """A key absorbs part of such a trend, and leaves its prior's share of the information."""
    if not _size_is_settled(key) or not (trend := log_sizes(key.totals.size)).any():
        return False
    score, information = residuals.sums(levels, key.width)
    information *= prior_weights
    trend = trend - (information @ trend / (information.sum(1) + 1e-300))[:, None]
    variance = np.maximum((information * trend**2).sum(1), (score**2 * trend**2).sum(1))
    squares = residuals.share * np.square((score * trend).sum(1)) @ (1 / (variance + 1e-300))
    return bool(chdtrc(residuals.share * len(score), squares) < np.exp(-3 * MARGIN) / n_keys)


def _size_is_settled(key: KeyBasis) -> bool:
    """Return whether there are enough levels for a trend, each with one size or a count of rows.

    Where levels have several rows of many trials, such as seasons, a small level may be a newcomer
    whose next row is large, and a trend in past sizes then misleads.
    """
    rows, size = key.totals.rows, key.totals.size
    return not key.values and key.width >= 20 and (rows.max() <= 1 or np.allclose(rows, size))


def prefers_equal_spread(family: RegressionFamily, levels: Totals, shares: Array) -> bool:
    """Return whether a multinomial's levels vary alike in every class, and not as a Dirichlet's do.

    `shares` are the pooled ones.
    """
    # Sampled in an order of their counts, so that neither their names nor the rows' order matter.
    order = np.argsort(levels.total @ np.sqrt(2 + np.arange(len(shares))))[::-1]
    order = order[: max(np.count_nonzero(levels.size > 1), 1)]
    levels = levels.take(order[:: 1 + len(order) // _MAX_LEVELS])
    residuals = Residuals.of(family, levels, np.broadcast_to(shares, levels.total.shape), shares)
    information = residuals.information
    products = residuals.score**2 - residuals.squares + information

    def by_level(spread: Array) -> Array:
        def gains(log_multiple: float) -> Array:
            precision = np.exp(log_multiple) * information.mean() * spread[:, None] + 1e-300
            return residuals.gains(products, information, precision).sum(0)

        return gains(
            minimize_scalar(lambda at: -gains(at).sum(), bounds=(-12, 6), options={"xatol": 0.03}).x
        )

    alike, dirichlet = by_level(np.ones(len(shares))), by_level(shares / shares.mean())
    lead = alike - dirichlet  # Vuong's test, as neither prior need be true
    return bool(lead.sum() > 2 * MARGIN + 3 * lead.std() * np.sqrt(len(lead)))
