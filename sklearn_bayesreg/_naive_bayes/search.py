"""The best n0 for a loss that is costly to evaluate and has no derivative."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._solver.search import STEP, maximize

#: How far the search goes either way, in log n0.
_REACH = 15.0


def best_n0(loss: Callable[[float], float], centre: float, start: float, ml: bool = False) -> float:
    """Minimise a loss in nats, under a uniform hyperprior on `n0 / (n0 + centre)` unless `ml`.

    The slope is that of a parabola through three of the search's own steps, which is smooth in the
    data. Plain marginal likelihood takes finer differences, and may be infinite.
    """

    @cache
    def objective(at: float) -> float:
        n0 = start * np.exp(at)
        return loss(n0) + (0.0 if ml else 2 * np.log1p(n0 / centre) - at)

    def parabola_slope(at: float) -> float:
        whole, part = divmod(at / STEP - 0.5, 1)
        fall = objective(whole * STEP) - objective((whole + 1) * STEP)
        if part:
            fall += part * (objective((whole + 1) * STEP) - objective((whole + 2) * STEP) - fall)
        return fall / STEP

    def fine_slope(at: float) -> float:
        fall = objective(at - 0.01) - objective(at + 0.01)
        rounding = 1e-6 * np.exp(max(at - 2 * _REACH / 3, 0))  # far out, it grows with n0
        return 0.0 if abs(fall) < rounding and at > _REACH / 3 else fall / 0.02

    best = maximize(fine_slope if ml else parabola_slope, STEP / 2, STEP / 2, (-_REACH, _REACH))
    return np.inf if ml and best == _REACH else float(start * np.exp(best))
