"""A fit of several terms, restated as its finest key alone, whose scatter shows the dispersion.

Two keys together can fit any one clump of events. The scatter would then show no overdispersion,
and the clumps would pass for differences between levels. So each row is left out of the others.
"""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from .._input.totals import Totals, sum_by, times
from .._typing import Array
from ..families._regression import row_sums
from .blocks import Grouped
from .newton import Newton


def finest_levels(
    newton: Newton, keys: Mapping[int, Totals], shrunk: Sequence[int], credibility: Array
) -> tuple[Totals, tuple[Array, Array], Array]:
    """Return levels of rows that differ only in size, their `behind_scatter`, and rows' sizes.

    Each row keeps its working residual and its information, but is moved to its level's own mean.
    """
    family, totals, slices = newton.family, newton.totals, newton.design.slices
    finest = min(shrunk, key=lambda term: np.square(keys[term].rows).sum())
    blocks, levels = cast(list[Grouped], newton.design.blocks), keys[finest]
    codes, mean = blocks[finest].codes, family.interior(newton.point.mean)
    chi = 0.0 if totals.scatter is None else totals.scatter / family.variance(mean)
    nested = [term for term in shrunk if _is_nested(blocks[finest], blocks[term])]
    crossed = [term for term in shrunk if term not in nested]
    if crossed:
        mean, variance = _left_out(newton, crossed, credibility)
    unit = family.information(mean)
    weights = times(totals.size, unit)
    if crossed:
        doubt = 1 + weights * variance / np.maximum(totals.rows, 1)[:, None]
        weights, chi = weights / doubt, chi * doubt

    def by_level(values: Array) -> Array:
        return sum_by(codes, values, len(levels))

    residuals, held = (totals.means() - mean) / family.mean_slope(mean), by_level(weights)
    shift = by_level(weights * residuals) / held
    residuals -= shift.take(codes, axis=0)
    chi = chi + weights * np.square(residuals, out=residuals)
    own = newton.levels(finest)[0]
    size = row_sums(held) / row_sums(family.information(own))
    # Within a level, rows have a say by their information, as they do in its estimate.
    say, share = row_sums(unit), row_sums(weights) / row_sums(held).take(codes)
    say /= by_level(say * share).take(codes)
    own_size, importance = share * size.take(codes), levels.importance()
    row_size = own_size * totals.full_size_squares() / totals.size**2
    degrees = np.maximum(by_level(say * totals.rows) - importance, 1e-9)
    shown = by_level(say * own_size) + importance * by_level(share * (1 - 2 * say) * row_size)
    used = credibility.sum() - sum(credibility[slices[term]].sum() for term in nested + crossed)
    left = max(1 - used / levels.rows.sum(), 1e-2)
    restated = Totals(
        rows=levels.rows,
        size=size,
        total=size[:, None] * family.interior(own + family.mean_slope(own) * shift),
        scatter=by_level(say[:, None] * chi) * family.variance(own),
        squares=None if levels.squares is None else size * importance,
        size_squares=by_level(own_size * row_size),
    )
    return restated, (degrees * left, shown / degrees), row_size


def _is_nested(key: Grouped, other: Grouped) -> bool:
    parents = np.zeros(key.width, other.codes.dtype)
    parents[key.codes] = other.codes
    return np.array_equal(parents.take(key.codes), other.codes)


def _left_out(newton: Newton, keys: Sequence[int], credibility: Array) -> tuple[Array, Array]:
    """Return each row's mean had these keys not seen it, and the variance that leaves in η.

    A level's effect on an outcome is what it saw over what it expected, with the prior's part.
    """
    family, totals = newton.family, newton.totals
    mean, size = family.outcomes(newton.point.mean).copy(), totals.size[:, None]
    expected = family.gradient(mean, size * mean)
    observed = family.gradient(mean, family.outcomes(totals.total, size))
    variance, one_row = np.zeros(mean.shape), 1 / np.maximum(totals.rows, 1)[:, None]
    own_expected, own_observed = expected * one_row, observed * one_row
    for term in keys:
        key, at = cast(Grouped, newton.design.blocks[term]), newton.design.slices[term]
        (own, data, prior), n0 = newton.levels(term), newton.n0[at, None]
        # Keys that share rows share their pull on them.
        others = (data / (data + prior)).mean(1) / np.maximum(credibility[at], 1e-12)
        others = np.maximum(others, 1)[:, None]
        n0 = family.gradient(own, n0)
        seen = key.transpose(observed) + n0 * family.outcomes(newton.prior_mean)
        fitted = key.transpose(expected) + n0 * family.outcomes(own)
        seen, fitted = key.apply(seen * others), key.apply(fitted * others)
        mean *= (1 - own_observed / seen) / (1 - own_expected / fitted)
        seen -= own_observed
        variance += np.reciprocal(seen, out=seen)
    if family.has_trials:
        mean /= row_sums(mean)[:, None]
    if mean.shape[1] > totals.channels:  # the log odds of two outcomes
        mean, variance = mean[:, 1:], row_sums(variance)[:, None]
    return family.interior(mean), variance
