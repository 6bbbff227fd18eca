"""The dispersion that a fit of several terms leaves, from Pearson's χ² of its rows."""

from collections.abc import Mapping

import numpy as np

from .._input.batches import batches
from .._input.totals import Totals
from .._typing import Array
from .clumps import finest_levels
from .criterion import excess_noise, replication
from .dispersion import RARE, within_dispersion
from .newton import Newton
from .point import Point
from .prior import Pooled, Prior

#: n0 is learned as if this share of the variance of y were noise, or rounding would decide it.
LEAST_NOISE = 1e-6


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
) -> tuple[float, Array | None]:
    """Return the dispersion and, if it grows with size, how many times that each row has.

    `keys` has each key's levels by block. `n0` and `credibility` are by coefficient.
    """
    family = newton.family
    shrunk = [term for term in keys if n0[newton.design.slices[term].start] > 0]
    if shrunk and not family.quadratic:
        levels, behind, row_sizes = finest_levels(newton, keys, shrunk, credibility)
        found = within_dispersion(family, levels, 1.0, behind).trusted(trust)
        return found.typical, found.noise(row_sizes) if found.slope else None
    squares, used = newton.squares, credibility.sum()
    if squares is None:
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
        dispersion = 1 + trust * (dispersion - 1)
    elif profile and not prior.ml:
        dispersion = max(dispersion, LEAST_NOISE * pooled.variance)
    return dispersion, None


def chi_square(point: Point, pooled_mean: Array) -> float:
    """Return Pearson's χ² of the rows, which for the Gaussian is their sum of squares.

    Each row's share has the same expectation, so weighting them adds no bias.
    """
    family, totals, summed, counted = point.family, point.totals, 0.0, 0.0
    events = family.outcomes if family.is_canonical else family.information
    rare = RARE * events(family.interior(pooled_mean))
    for rows in batches(len(totals), 2**16):  # spares several arrays as long as the data
        size, mean = totals.size[rows, None], point.mean[rows]
        squares = np.square(size * mean - totals.total[rows]) / size
        if totals.scatter is not None:
            squares += totals.scatter[rows]
        if family.quadratic:
            summed += squares.sum()
            continue
        mean = family.interior(mean)
        weights = (events(mean) / rare).min(1, initial=1.0)
        summed += weights @ family.pearson(squares, mean)
        counted += np.einsum("i,i", weights, totals.rows[rows])
    return float(summed if family.quadratic else summed * totals.rows.sum() / counted)
