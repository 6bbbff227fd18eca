"""A search over n0 whose result is smooth in the data, so rounding cannot move it."""

from collections.abc import Callable
from functools import cache

import numpy as np

_STEP = 1.5
_REACH = 10


def best_n0(loss: Callable[[float], float], centre: float, start: float, ml: bool = False) -> float:
    """Minimise a loss in nats, under a uniform hyperprior on `n0 / (n0 + centre)` unless `ml`.

    The search walks downhill in log n0 at a fixed step and takes the vertex of a parabola.
    Plain marginal likelihood is refined with finer steps, and may be infinite.
    """

    @cache
    def objective(at: float) -> float:
        n0 = start * np.exp(at)
        return loss(n0) + (0.0 if ml else 2 * np.log1p(n0 / centre) - at)

    here = 0
    direction = 1 if objective(_STEP) < objective(0.0) else -1
    while objective((here + direction) * _STEP) < objective(here * _STEP):
        here += direction
        if abs(here) == _REACH:
            return np.inf if ml and here > 0 else float(start * np.exp(here * _STEP))
        if ml and objective((here - 1) * _STEP) - objective(here * _STEP) < 1e-4 and here > 3:
            return np.inf  # from here on, the differences are rounding
    points = [(here + offset) * _STEP for offset in (-1, 0, 1)]
    for step in (0.3, 0.02, 0.0) if ml else (0.0,):
        low, middle, high = map(objective, points)
        curvature = low - 2 * middle + high
        shift = np.clip((low - high) / (2 * curvature), -2, 2) if curvature > 0 else 0.0
        best = points[1] + shift * (points[2] - points[1])
        points = [best - step, best, best + step]
    return float(start * np.exp(best))
