"""What a link that is not canonical loses, and how it is restored.

Under a canonical link the mode's predictions add up to the observed total, and a key's levels
average to the prior mean. Under a log link for amounts neither holds: the levels' harmonic mean
takes the place of their average, so that small and unseen levels come out too low.
"""

import numpy as np
from scipy.optimize import brentq

from .._typing import Array
from ..families._regression import bounded_exp


def centred(effects: Array, data: Array, prior: Array) -> tuple[Array, float]:
    """Return a key's effects about the mean of its levels, and the shift in η that makes up for it.

    Each level is Theorem 2 given the other terms, with this precision from `data` and `prior`. The
    prior mean moves to where Bühlmann and Straub put it, as it does for one key alone.
    """
    weight = prior / (data + prior)
    if not (credibility := (1 - weight).sum()) > 1e-9:
        return effects, 0.0
    rise = max(np.expm1(effects).sum() / credibility, 0.0)
    shift = float(np.log1p(rise))
    return np.log(bounded_exp(effects) + weight * rise) - shift, shift


def balancing_step(expected: Array, change: Array, observed: float) -> float:
    """Return the multiple of a `change` in log means that makes their total the observed one."""

    def excess(length: float) -> float:
        return np.vdot(expected, bounded_exp(length * change)) / observed - 1

    reach = -np.sign(excess(0.0)) / np.abs(change).max()
    if excess(0.0) * excess(reach) >= 0:  # no row moves by more than a factor of e
        return reach if abs(excess(reach)) < abs(excess(0.0)) else 0.0
    return brentq(excess, 0.0, reach, xtol=1e-12 * abs(reach))
