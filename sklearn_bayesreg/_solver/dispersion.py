"""The dispersion of counts and amounts, from their scatter within levels.

Pearson's χ² divides by fitted means, and a small level's mean follows its own wild counts. Taken
plainly, χ² then understates the dispersion, and noise passes for differences between levels.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from ..families._shaped import ShapedFamily

#: Rows that expect less than this share of the average count less toward the dispersion. One
#: event where almost none is expected has a χ² without bound.
RARE = 0.05
#: The dispersion of amounts rests on at least this many levels, and not on one with a huge row.
_LEVELS_HEARD = 30
#: Levels of few events show little of it. What they show is raised to at most this power.
_MAX_POWER = 3


class Dispersion(NamedTuple):
    """That of a row of some size, and how it grows with size.

    Clumps of events give all rows one dispersion. If each row has a rate of its own, it rises from
    1 in step with size. Large rows then make most of a level's noise, though not of its χ².
    """

    typical: float = 1.0
    slope: float = 0.0
    size: float = 0.0

    @classmethod
    def fit(cls, observed: Array, expected: Array, sizes: Array) -> Self:
        """Regress the levels' `observed` χ² over the `expected` on the sizes of their rows."""
        if not (whole := expected.sum()) > 1e-6:
            return cls()
        plain, centre = observed.sum() / whole, expected @ sizes / whole
        squares = expected @ np.square(gaps := sizes - centre)
        slope = observed @ gaps / squares if squares > 1e-12 * whole * centre**2 else 0.0
        return cls(plain, min(max(slope, 0.0), max(plain - 1, 0.0) / centre), centre)

    def at(self, size: float, least: float) -> Self:
        typical = max(self.typical + self.slope * (size - self.size), least)
        return self._replace(typical=float(typical), size=size)

    def noise(self, row_size: Array) -> Array:
        """Return how many times the typical dispersion rows of these sizes have."""
        return 1 + self.slope / self.typical * (row_size - self.size)

    def trusted(self, trust: float) -> Self:
        return self._replace(typical=1 + trust * (self.typical - 1), slope=trust * self.slope)


def within_dispersion(
    family: RegressionFamily,
    levels: Totals,
    least: float,
    behind_scatter: tuple[Array, Array] | None = None,
) -> Dispersion:
    """Return the scatter within levels over its expectation at dispersion 1, or else the `least`.

    Both are divided by the variance at a shrunken mean, which a level's own counts move little.
    The typical row is the one behind the levels' estimates. Where rows count unequally in a level's
    scatter, `behind_scatter` has its degrees of freedom and the size of its average row.
    """
    degrees = np.maximum(levels.rows - levels.importance(), 0)
    if levels.scatter is None or not levels.scatter.any() or not degrees.any():
        return Dispersion()
    means, size, scatter = levels.means(), levels.size, levels.scatter
    felt = levels.full_size_squares() / size
    shown = (size - felt * levels.importance()) / np.maximum(degrees, 1e-9)
    degrees, shown = behind_scatter or (degrees, shown)
    heard = np.minimum(felt * levels.rows.sum() / (RARE * size.sum()), 1)
    scatter, degrees = scatter * heard[:, None], degrees * heard
    pooled = levels.total.sum(0, keepdims=True) / size.sum()
    within = family.pearson(scatter.sum(0, keepdims=True), pooled)[0] / degrees.sum()
    if isinstance(family, ShapedFamily):
        shrunk = _credible_means(family, size, heard, means, pooled, within)[0]
        observed = family.pearson(scatter, shrunk)
        found = _given_totals(family, observed, degrees, size, means[:, 0], shrunk[:, 0])
        return Dispersion(max(found, least))

    def line_about(centres: Array) -> Dispersion:
        observed = family.pearson(scatter, centres)
        expected = degrees * family.pearson(family.variance(means), centres)
        if family.has_trials:  # p (1 − p) at a raw share falls short by that share's own variance
            expected += observed / size * levels.importance()
        return Dispersion.fit(observed, expected, shown)

    # The noise of large rows must not pass for differences that the shrunken means then follow.
    line = line_about(np.broadcast_to(pooled, means.shape))
    within *= line.at(felt.mean(), least).typical / max(line.typical, least)
    shrunk, weights = _credible_means(family, size, heard, means, pooled, within)
    return line_about(shrunk).at(weights @ felt / weights.sum(), least)


def _given_totals(
    family: ShapedFamily, observed: Array, degrees: Array, size: Array, raw: Array, shrunk: Array
) -> float:
    """Return the dispersion at which the levels' `observed` χ² is as their totals lead to expect.

    Scatter is at its most when one row holds a level's whole total. The dispersion multiplies the
    odds of the share of that which is expected. A level of one event can show nothing.
    """
    raw = family.interior(raw)
    share = family.concentration(raw, size)
    room = np.maximum(1 - share, 0)
    shown = degrees * size * raw**2 / family.variance(shrunk) * share
    if not (shown @ room > 1e-6 and observed @ room > 0):
        return 1.0
    # Weights may follow the totals, so no level need count for more than a small part.
    limit = np.inf
    for _ in range(6):
        limit = np.minimum(shown * room, limit).sum() / min(_LEVELS_HEARD, len(raw) / 2)
    weights = room * limit / np.maximum(shown * room, limit)
    shown, seen = weights * shown, weights @ observed

    def excess(log_dispersion: float) -> float:
        return (shown / (share + room * np.exp(-log_dispersion))).sum() - seen

    plain = np.log(seen / shown.sum())
    low, high = sorted([plain, _MAX_POWER * plain])
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp(low if excess(low) >= 0 else high))
    return float(np.exp(brentq(excess, low, high, xtol=1e-10)))


def _credible_means(
    family: RegressionFamily, size: Array, heard: Array, means: Array, pooled: Array, within: float
) -> tuple[Array, Array]:
    """Return Bühlmann and Straub's shrunken means and their weights, which need no n0."""
    gaps, whole = means - pooled, size.sum()
    between = family.pearson(((heard * size) @ gaps**2)[None], pooled)[0]
    excess = max(between - (heard.sum() - 1) * within, 0.0)
    signal = excess * size / max(whole - size @ size / whole, 1e-9 * whole)
    variance = signal + max(within, 1e-100)
    return pooled + (signal / variance)[:, None] * gaps, size / variance
