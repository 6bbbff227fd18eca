"""Refining the slopes' n0 by approximate leave-one-out loss.

Marginal likelihood trusts the prior's shape. Real slopes are often a few large ones among many
small ones, and then it shrinks too hard. Held-out loss needs no such trust.
"""

from collections.abc import Callable
from functools import cache
from itertools import takewhile

import numpy as np

from .learning import Learner
from .leverage import row_variances
from .objective import Objective

#: A normal prior on log n0 about its marginal likelihood value steadies the search where held-out
#: loss is flat: its standard deviation, and the most nats that it charges.
_SPREAD, _MAX_CHARGE = 3.0, 1.0
#: Correlated columns can hide a second, better minimum this far below in log n0.
_FAR_BELOW = (-4, -8)
#: Leaving a row out costs at most this many nats. Otherwise one wild value, which is mispredicted
#: by any useful slope, would silence every column.
_MAX_SURPRISE = 10.0


def slopes_need_refining(learner: Learner) -> bool:
    """Return False for a large fit whose slopes the prior hardly moves."""
    objective, pooled = learner.objective, learner.pooled
    family, point = objective.family, objective.point
    if (pooled.size if family.has_trials else pooled.rows) < 10_000 or _is_shrunk(learner):
        return True
    paid = learner.terms.n0[-1] * learner.terms.sums(point.divergences())[-1]
    null = family.linear_loss(family.interior(pooled.mean), pooled.size, pooled.mean * pooled.size)
    return bool(paid > 0.02 * (null.sum() - _training_loss(objective)))


def _training_loss(objective: Objective) -> float:
    family, totals = objective.family, objective.totals
    mean = family.interior(objective.point.mean)
    return float(family.linear_loss(mean, totals.size[:, None], totals.total).sum())


def _is_shrunk(learner: Learner) -> bool:
    """Return whether the prior has a real say in any slope of a column that varies."""
    design = learner.objective.design
    assert design.numeric is not None
    credibility = learner.credibilities(learner.variances())[design.blocks.slopes]
    return bool(credibility[design.numeric.scale > 0].min() < 0.9)


def refine_slopes(learner: Learner) -> None:
    """Move the last term's n0 to where held-out loss is least."""
    objective, start = learner.objective, learner.terms.n0.copy()
    has_first_guess = not objective.design.blocks.wide

    def move_to(shift: float) -> None:
        learner.set_n0(np.append(start[:-1], start[-1] * np.exp(shift)))

    @cache
    def criterion(shift: int) -> float:
        move_to(shift)
        objective.minimize(1e-3 * learner.dispersion)
        objective.factorize()
        loss = held_out_loss(learner)
        if objective.family.quadratic:
            nats = learner.pooled.rows / 2 * float(np.log(max(loss, learner.pooled.floor)))
        else:
            nats = loss / learner.dispersion
        learner.report(f"n0 {learner.terms.n0}: leave-one-out loss {nats:.2f}")
        return nats + has_first_guess * min((shift / _SPREAD) ** 2 / 2, _MAX_CHARGE)

    def overfits(shift: int) -> bool:
        """As classes come apart, one Newton step understates what leaving a row out would do."""
        held_out = criterion(shift) * learner.dispersion
        return objective.family.has_trials and held_out > 2 * _training_loss(objective)

    starts = [0]
    if has_first_guess and _is_shrunk(learner):
        starts += takewhile(lambda shift: not overfits(shift), _FAR_BELOW)
    move_to(_grid_minimum(criterion, starts))


def held_out_loss(learner: Learner) -> float:
    """Return the summed loss of the rows, each one Newton step away from having been left out."""
    objective = learner.objective
    family, point, totals = objective.family, objective.point, objective.totals
    noise = learner.pooled.variance if family.quadratic else learner.dispersion
    at, rows, size, total = family.split(totals.rows, totals.size, totals.total, noise)
    variance, mean, size = row_variances(objective)[at], point.mean[at], size[:, None]
    # A row of weight 3 is three rows, of which one is left out.
    rows = np.maximum(rows, 1)[:, None]
    kept = np.maximum(1 - size / rows * family.variance(mean) * variance, 1e-9)
    residuals = size * mean - total
    if family.quadratic:
        inside = (residuals**2 / size + totals.full_scatter()) / 2
        outside = inside / kept**2
    else:
        step = variance / kept * family.own_share(point.slope_mean) * residuals / rows
        inside, outside = (
            family.linear_loss(family.interior(predicted), size, total).reshape(-1, 1)
            for predicted in (mean, family.inverse_link(point.eta[at] + step))
        )
    return float(np.minimum(outside, inside + _MAX_SURPRISE * noise * rows).sum())


def _grid_minimum(criterion: Callable[[int], float], starts: list[int], limit: int = 16) -> float:
    """Walk downhill from the best start in whole steps, then take the vertex of a parabola."""
    here = min(starts, key=criterion)
    direction = -1 if criterion(here) > criterion(here - 1) else 1
    # Gains too small to matter end the walk, so that a plateau cannot lead it to extremes.
    while abs(here) < limit and criterion(here + direction) < criterion(here) - 0.01:
        here += direction
    if abs(here) == limit:
        return here
    left, middle, right = (criterion(here + offset) for offset in (-1, 0, 1))
    return here + np.clip((left - right) / max(2 * (left - 2 * middle + right), 0.01), -1, 1)
