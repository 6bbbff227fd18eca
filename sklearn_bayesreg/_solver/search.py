"""The search for the best n0, which needs only the criterion's slope in log n0."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.integrate import fixed_quad
from scipy.optimize import brentq

STEP = 1.5


def maximize(
    slope: Callable[[float], float],
    first: float,
    last: float,
    bounds: tuple[float, float],
    tolerance: float = 1e-10,
) -> float:
    """Return the highest maximum, or a bound.

    The search steps from `first` to `last`, and on past either end while the slope leads outward.
    """
    slope, (low, high) = cache(slope), bounds
    points = [first + STEP * step for step in range(int(np.ceil((last - first) / STEP)) + 1)]
    while slope(points[0]) < 0 and points[0] > low:
        points.insert(0, max(points[0] - STEP, low))
    while slope(points[-1]) >= 0 and points[-1] < high:
        points.append(min(points[-1] + STEP, high))
    peaks = [
        brentq(slope, a, b, xtol=tolerance) for a, b in pairwise(points) if slope(a) >= 0 > slope(b)
    ]
    peaks = [low, *peaks] if slope(points[0]) < 0 else peaks
    peaks = [*peaks, high] if slope(points[-1]) >= 0 else peaks
    heights = np.cumsum([0.0, *(rise(slope, a, b) for a, b in pairwise(peaks))])
    return peaks[int(heights.argmax())]


def rise(slope: Callable[[float], float], start: float, stop: float, n_points: int = 20) -> float:
    """Return how much the criterion rises between two points."""
    return fixed_quad(lambda points: list(map(slope, points)), start, stop, n=n_points)[0]
