"""The dispersion of counts and amounts, from their scatter within levels.

Pearson's χ² divides by fitted means, and a small level's mean follows its own wild counts. Taken
plainly, χ² then understates the dispersion, and noise passes for differences between levels.
"""

from typing import cast

import numpy as np
from scipy.optimize import brentq

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from ..families._shaped import ShapedFamily
from .criterion import replication
from .point import Point

#: The dispersion of amounts rests on at least this many levels, and not on one with a huge row.
_LEVELS_HEARD = 30
#: Levels of few events show little of it. What they show is raised to at most this power.
_MAX_POWER = 3


def within_dispersion(family: RegressionFamily, totals: Totals, least: float) -> float:
    """Return the scatter within groups over its expectation at dispersion 1, or else the `least`.

    Both are divided by the variance at a shrunken mean, which a group's own counts move little.
    """
    degrees = np.maximum(totals.rows - totals.importance(), 0)
    trust = replication(totals)
    if totals.scatter is None or not totals.scatter.any() or not trust:
        return 1.0
    means = totals.means()
    shrunk = _credible_means(family, totals, means, totals.scatter.sum(0), degrees.sum())
    observed = family.pearson(totals.scatter, shrunk)
    if isinstance(family, ShapedFamily):
        found = _given_totals(family, observed, degrees, totals.size, means[:, 0], shrunk[:, 0])
        return 1 + trust * (max(found, least) - 1)
    expected = degrees @ family.pearson(family.variance(means), shrunk)
    if family.has_trials:  # p (1 − p) at a raw share falls short by that share's own variance
        expected += (observed / totals.size) @ totals.importance()
    return (
        1 + trust * (max(float(observed.sum() / expected), least) - 1) if expected > 1e-6 else 1.0
    )


def dispersion_within_key(point: Point, codes: Array, other_df: float) -> float:
    """Like `within_dispersion`, at least 1, for a key beside other terms that use `other_df`.

    Under heavy tails Pearson's χ² about a shrunken fit takes in the key's own effects, and at that
    dispersion the levels look alike. Within levels they cannot count.
    """
    family, totals, mean = cast(ShapedFamily, point.family), point.totals, point.mean[:, 0]
    information, ratio = point.weights[:, 0], totals.means()[:, 0] / mean
    held = np.bincount(codes, information)
    level_ratio = np.bincount(codes, information * ratio) / held
    squares = information * np.square(ratio - level_ratio.take(codes))
    if totals.scatter is not None:
        squares += family.pearson(totals.scatter, point.mean)
    # One event in a row that expects almost none has a χ² without bound.
    weights = information / totals.size
    weights /= (np.bincount(codes, weights * information) / held).take(codes)
    degrees = weights * (totals.rows - totals.importance() * information / held.take(codes))
    degrees = np.bincount(codes, degrees).clip(0) * max(1 - other_df / totals.rows.sum(), 0)
    typical = np.bincount(codes, information * mean) / held
    observed, size = np.bincount(codes, weights * squares), held / family.information(typical)
    return max(_given_totals(family, observed, degrees, size, level_ratio * typical, typical), 1.0)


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
    family: RegressionFamily, totals: Totals, means: Array, scatter: Array, degrees: float
) -> Array:
    """Shrink the groups' means by Bühlmann and Straub's moment estimates, which need no n0.

    `scatter` and its `degrees` of freedom are summed over the groups.
    """
    size, whole = totals.size, totals.size.sum()
    pooled = totals.total.sum(0, keepdims=True) / whole
    gaps = means - pooled
    within, between = (
        family.pearson(squares[None], pooled)[0] for squares in (scatter, size @ gaps**2)
    )
    within /= degrees
    excess = max(between - (len(size) - 1) * within, 0.0)
    signal = excess * size / max(whole - size @ size / whole, 1e-9 * whole)
    credibility = np.divide(signal, signal + within, out=np.zeros(len(size)), where=signal > 0)
    return pooled + credibility[:, None] * gaps
