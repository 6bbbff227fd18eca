"""Moving n0 from its marginal likelihood value toward the least leave-one-out loss.

Marginal likelihood trusts the prior's shape. Real effects are often a few large ones among many
small ones, and then it shrinks too hard. Held-out loss needs no such trust, but is noisier.
"""

from collections.abc import Callable
from functools import cache
from itertools import takewhile

import numpy as np

from .._typing import Array
from .learning import Learner
from .leave_one_out import held_out_losses
from .objective import Objective

#: A normal prior on log n0 about its marginal likelihood value steadies the search where held-out
#: loss is flat: its standard deviation, and the most nats that it charges.
_SPREAD, _MAX_CHARGE = 3.0, 1.0
#: Correlated columns can hide a second, better minimum this far below in log n0.
_FAR_BELOW = (-4, -8)
#: A key's counterpart of `_SPREAD`, and the fewest levels whose shape is worth a test.
_KEY_SPREAD, _MIN_LEVELS = 2.0, 8
#: From this many rows, refits cost more than they usually gain.
_LARGE = 10_000


def slopes_need_refining(learner: Learner) -> bool:
    """Return False for a large fit whose slopes the prior hardly moves."""
    objective, pooled = learner.objective, learner.pooled
    family, point = objective.family, objective.point
    if (pooled.size if family.has_trials else pooled.rows) < _LARGE or _is_shrunk(learner):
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

    @cache
    def criterion(shift: int) -> float:
        loss = float(_losses_at(learner, _shifted(start, -1, shift)).sum())
        if objective.family.quadratic:
            nats = learner.pooled.rows / 2 * float(np.log(max(loss, learner.pooled.floor)))
        else:
            nats = loss / learner.dispersion
        return nats + has_first_guess * min((shift / _SPREAD) ** 2 / 2, _MAX_CHARGE)

    def overfits(shift: int) -> bool:
        """As classes come apart, one Newton step understates what leaving a row out would do."""
        held_out = criterion(shift) * learner.dispersion
        return objective.family.has_trials and held_out > 2 * _training_loss(objective)

    starts = [0]
    if has_first_guess and _is_shrunk(learner):
        starts += takewhile(lambda shift: not overfits(shift), _FAR_BELOW)
    learner.set_n0(_shifted(start, -1, _grid_minimum(criterion, starts)))


def refine_keys(learner: Learner) -> None:
    """Refine the keys of a small fit whose leave-one-out loss is exact."""
    blocks = learner.objective.design.blocks
    is_exact = learner.family.quadratic and len(blocks.large) < 2 and not blocks.wide
    if not is_exact or learner.pooled.rows >= _LARGE:
        return
    for term, block in sorted(enumerate(blocks.keys), key=lambda pair: pair[1].start):
        if learner.terms.learned[term] and block.stop - block.start >= _MIN_LEVELS:
            _refine_key(learner, term)


def _refine_key(learner: Learner, term: int) -> None:
    """Move one key's n0 only as far as held-out loss gains more than its standard error."""
    start, pooled = learner.terms.n0.copy(), learner.pooled
    before, rows = _losses_at(learner, start), np.maximum(learner.objective.totals.rows, 1)

    @cache
    def criterion(shift: int) -> float:
        if not shift:
            return 0.0
        change = _losses_at(learner, _shifted(start, term, shift)) - before
        share = (change.sum() + np.sqrt(change**2 @ (1 / rows))) / max(before.sum(), pooled.floor)
        return float(pooled.rows / 2 * share + (shift / _KEY_SPREAD) ** 2 / 2)

    best = min(0, -1, 1, key=criterion)
    learner.set_n0(_shifted(start, term, best and _grid_minimum(criterion, [best])))


def _shifted(n0: Array, term: int, shift: float) -> Array:
    result = n0.copy()
    result[term] *= np.exp(shift)
    return result


def _losses_at(learner: Learner, n0: Array) -> Array:
    """Refit, and return the leave-one-out losses."""
    learner.set_n0(n0)
    learner.objective.minimize(1e-3 * learner.dispersion)
    learner.objective.factorize()
    losses = held_out_losses(learner)
    learner.report(f"n0 {n0}: leave-one-out loss {losses.sum():.6g}")
    return losses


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
