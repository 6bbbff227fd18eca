"""A local step from a small Gaussian process, for when the linear program stalls."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from .._typing import Array

# Standard deviations of the shrinking clouds of points on which the surrogate is minimised.
_CLOUDS = (0.2, 0.06, 0.02, 0.005, 0.001, 0.0002)
# Standard errors of optimism. Few fits are left by now, so it mostly exploits.
_OPTIMISM = 0.5


def surrogate_minimum(points: Array, losses: Array, rng: np.random.Generator) -> Array:
    """The most promising point of the unit cube near the best one. `losses` must not all tie."""
    excess = losses - losses.min()
    # The log keeps a few very bad fits from hiding the differences among the good ones.
    heights = np.log1p(excess / np.median(excess[excess > 0]))
    heights -= heights.mean()
    scales = _length_scales(points, heights)
    factor, white = _whiten(points / scales, heights)

    best = points[losses.argmin()]
    for spread in _CLOUDS:
        cloud = np.vstack([best, np.clip(rng.normal(best, spread, (200, len(best))), 0, 1)])
        cross = solve_triangular(factor, _kernel(points / scales, cloud / scales), lower=True)
        variance = np.mean(white**2) * np.maximum(2 - np.sum(cross**2, axis=0), 0)
        best = cloud[np.argmin(white @ cross - _OPTIMISM * np.sqrt(variance))]
    return best


def _length_scales(points: Array, heights: Array) -> Array:
    """One length scale an axis, by marginal likelihood with a log-normal prior."""
    n_points, n_axes = points.shape
    prior = np.full(n_axes, np.log(0.4 * np.sqrt(n_axes)))

    def cost(log_scales: Array) -> float:
        factor, white = _whiten(points / np.exp(log_scales), heights)
        misfit = n_points / 2 * np.log(white @ white) + np.log(np.diag(factor)).sum()
        return float(misfit + np.sum((log_scales - prior) ** 2) / 2)

    found = minimize(cost, prior, bounds=[(-7, 7)] * n_axes, options={"maxiter": 6})
    return np.exp(found.x)


def _whiten(points: Array, heights: Array) -> tuple[Array, Array]:
    factor = cholesky(_kernel(points, points) + 1e-9 * np.eye(len(points)), lower=True)
    return factor, solve_triangular(factor, heights, lower=True)


def _kernel(left: Array, right: Array) -> Array:
    """Matérn 5/2, plus a constant for the unknown mean."""
    distance = np.sqrt(5) * cdist(left, right)
    return (1 + distance + distance**2 / 3) * np.exp(-distance) + 1
