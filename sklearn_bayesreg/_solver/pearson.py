"""The dispersion that a fit of several terms leaves, from Pearson's χ² of its rows."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from sklearn.utils import gen_batches

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from .blocks import Grouped
from .clumps import left_out
from .criterion import excess_noise, replication
from .dispersion import dispersion_within_key
from .newton import Newton
from .point import Point
from .prior import Pooled, Prior

#: n0 is learned as if this share of the variance of y were noise, or rounding would decide it.
_LEAST_NOISE = 1e-6
#: Rows that expect less than this share of an outcome's pooled rate count less toward the
#: dispersion. One event where almost none is expected has a χ² without bound.
_RARE = 0.05
#: The most that allowing for small levels may multiply the dispersion by.
_MAX_CORRECTION = 10.0


def trust_in_dispersion(newton: Newton, keys: Mapping[int, Totals], prior: Prior) -> float:
    """Overdispersed counts look like differences between levels, unless those repeat."""
    family, totals = newton.family, newton.totals
    if prior.dispersion is not None or family.quadratic:
        return float(prior.dispersion is None)
    if (prior.ml and not prior.free_scale) or totals.single_trials:
        return 0.0
    if family.has_trials and not (totals.size > totals.rows * (1 + 1e-9)).any():
        return 0.0
    return min((replication(levels) for levels in keys.values()), default=1.0)


def fitted_dispersion(
    newton: Newton,
    keys: Mapping[int, Totals],
    prior: Prior,
    pooled: Pooled,
    n0: Array,
    credibility: Array,
    trust: float,
    profile: bool,
) -> float:
    """`keys` has each key's levels by block. `n0` and `credibility` are by coefficient."""
    family = newton.family
    finest = sorted(keys, key=lambda term: np.square(keys[term].rows).sum())[:1]
    dfs = {term: credibility[newton.design.slices[term]].sum() for term in keys}
    squares, used = newton.squares, credibility.sum()
    if finest and not (family.is_canonical or prior.free_scale):
        codes = cast(Grouped, newton.design.blocks[finest[0]]).codes
        within = dispersion_within_key(newton.point, codes, used - dfs[finest[0]])
        return 1 + trust * (within - 1)
    shrunk = [term for term in keys if n0[newton.design.slices[term].start] > 0]
    others = {term: keys[term] for term in shrunk if [term] != finest}
    if others and family.is_canonical and not family.quadratic:
        squares = chi_square(newton.point, pooled.mean, left_out(newton, others, credibility))
        used -= sum(dfs[term] for term in others)
    elif squares is None:
        squares = chi_square(newton.point, pooled.mean)
        newton.squares = squares if family.quadratic else None
    if profile and family.quadratic:
        squares += 2 * float(newton.n0 @ newton.penalty.values)
        used = 0.0 if prior.ml else credibility[n0 == 0].sum()
    for term, levels in keys.items():
        own = credibility[newton.design.slices[term]]
        used += excess_noise(levels, own) @ (1 + (1 - own) * (not (profile and family.quadratic)))
    degrees = family.free_parameters(newton.totals.channels) * (pooled.rows - used)
    dispersion = pooled.dispersion(squares, degrees)
    if not family.quadratic:
        shown = [(levels.rows, *newton.levels(term)) for term, levels in keys.items()]
        return 1 + trust * (_allow_for_small_levels(family, dispersion, shown) - 1)
    return (
        max(dispersion, _LEAST_NOISE * pooled.variance) if profile and not prior.ml else dispersion
    )


def chi_square(
    point: Point, pooled_mean: Array, left_out: tuple[Array, Array] | None = None
) -> float:
    """Return Pearson's χ² of the rows, which for the Gaussian is their sum of squares.

    Each row's share has the same expectation, so weighting them adds no bias. Other means
    than the point's, with their variances in η, may come from `left_out`.
    """
    family, totals, summed, counted = point.family, point.totals, 0.0, 0.0
    events = family.outcomes if family.is_canonical else family.information
    rare = _RARE * events(family.interior(pooled_mean))
    for rows in gen_batches(len(totals), 2**16):  # spares several arrays as long as the data
        size = totals.size[rows, None]
        mean = (point.mean if left_out is None else left_out[0])[rows]
        squares = np.square(size * mean - totals.total[rows]) / size
        if left_out is not None:
            squares /= 1 + size * family.variance(mean) * left_out[1][rows]
        if totals.scatter is not None and left_out is None:
            squares += totals.scatter[rows]
        elif totals.scatter is not None:  # that within a group is still relative to its own mean
            fitted = family.variance(family.interior(point.mean[rows]))
            squares += totals.scatter[rows] * family.variance(mean) / fitted
        if family.quadratic:
            summed += squares.sum()
            continue
        mean = family.interior(mean)
        weights = (events(mean) / rare).min(1, initial=1.0)
        summed += weights @ family.pearson(squares, mean)
        counted += np.einsum("i,i", weights, totals.rows[rows])
    return float(summed if family.quadratic else summed * totals.rows.sum() / counted)


def _allow_for_small_levels(
    family: RegressionFamily, plain: float, keys: Sequence[tuple[Array, Array, Array, Array]]
) -> float:
    """Return the dispersion φ at which χ² over its degrees of freedom is expected to be `plain`.

    Each key gives its levels' rows, own means, information and prior precision. To first order a
    level shows `φ / (1 + (φ − 1) × blur)`. Blur is its effect's variance, times the squared slope
    in η of the log variance, times one plus the prior's weight in the level. The key that hides
    most decides.
    """
    blurs = []
    for rows, mean, information, prior in keys:
        precision = information + prior
        skew = np.square(family.gradient(mean, family.variance_slope(mean)))
        blurs.append((rows / rows.sum(), (skew / precision * (1 + prior / precision)).mean(1)))
    dispersion, last = plain, 1.0
    while dispersion > last * (1 + 1e-4):
        shown = min((shares @ (1 / (1 + (dispersion - 1) * b)) for shares, b in blurs), default=1)
        dispersion, last = plain * min(1 / float(shown), _MAX_CORRECTION), dispersion
    return dispersion
