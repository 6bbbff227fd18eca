"""A fit of several terms, restated as its finest key alone, whose scatter shows the dispersion.

Two keys together can fit any one clump of events. The scatter would then show no overdispersion,
and the clumps would pass for differences between levels. So each row is left out of the others.
"""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from .._input.batches import IN_CACHE, batches
from .._input.totals import Totals, sum_by
from .._typing import Array
from ..families._regression import row_sums
from .blocks import Grouped
from .newton import Newton

#: A key's codes, and what each level saw and expected of each outcome, with the prior's part.
Evidence = tuple[Array, Array, Array]


def finest_levels(
    newton: Newton, keys: Mapping[int, Totals], shrunk: Sequence[int], credibility: Array
) -> tuple[Totals, tuple[Array, Array], Array]:
    """Return levels of rows that differ only in size, their `behind_scatter`, and rows' sizes.

    Each row keeps its working residual and its information, but is moved to its level's own mean.
    """
    family, totals, slices = newton.family, newton.totals, newton.design.slices
    finest = min(shrunk, key=lambda term: np.square(keys[term].rows).sum())
    blocks, levels = cast(list[Grouped], newton.design.blocks), keys[finest]
    nested = [term for term in shrunk if _is_nested(blocks[finest], blocks[term])]
    crossed, codes = [term for term in shrunk if term not in nested], blocks[finest].codes

    def by_level(values: Array) -> Array:
        return sum_by(codes, values, len(levels))

    # Each array is as long as the data, so it is reused, and goes as soon as it has served.
    weights, pulls, chi, say = _working_rows(newton, crossed, credibility)
    held, own = by_level(weights), newton.levels(finest)[0]
    shift, size = by_level(pulls) / held, row_sums(held) / row_sums(family.information(own))
    # Within a level, rows have a say by their information, as they do in its estimate.
    for rows in batches(len(totals), IN_CACHE):
        squares = np.square(pulls[rows] - weights[rows] * shift[codes[rows]]) / weights[rows]
        pulls[rows] = say[rows, None] * (chi[rows] + squares)
    scatter = by_level(pulls) * family.variance(own)
    del pulls, chi
    share = row_sums(weights)
    del weights
    share /= row_sums(held).take(codes)
    whole_say, importance = by_level(say * share), levels.importance()
    say /= whole_say.take(codes)
    degrees = np.maximum(by_level(say * totals.rows) - importance, 1e-9)
    row_size = totals.full_size_squares() / totals.size
    row_size *= share / totals.size
    row_size *= size.take(codes)
    share *= row_size
    mean_size = by_level(share)
    shown = size + importance * (mean_size - 2 * by_level(share * say))
    used = credibility.sum() - sum(credibility[slices[term]].sum() for term in nested + crossed)
    left = max(1 - used / levels.rows.sum(), 1e-2)
    restated = Totals(
        rows=levels.rows,
        size=size,
        total=size[:, None] * family.interior(own + family.mean_slope(own) * shift),
        scatter=scatter / whole_say[:, None],
        squares=None if levels.squares is None else size * importance,
        size_squares=size * mean_size,
    )
    return restated, (degrees * left, shown / degrees), row_size


def _is_nested(key: Grouped, other: Grouped) -> bool:
    parents = np.zeros(key.width, other.codes.dtype)
    parents[key.codes] = other.codes
    return np.array_equal(parents.take(key.codes), other.codes)


def _working_rows(
    newton: Newton, crossed: Sequence[int], credibility: Array
) -> tuple[Array, Array, Array, Array]:
    """Return each row's weight, that times its working residual, own χ² and unit information."""
    family, totals, fitted = newton.family, newton.totals, newton.point.mean
    evidence = _level_evidence(newton, crossed, credibility) if crossed else []
    weights, pulls, unit = np.empty(fitted.shape), np.empty(fitted.shape), np.empty(len(fitted))
    chi = np.broadcast_to(0.0, fitted.shape) if totals.scatter is None else totals.scatter.copy()
    for rows in batches(len(totals), IN_CACHE):
        mean, size = family.interior(fitted[rows]), totals.size[rows, None]
        plain, doubt = family.variance(mean), 1.0
        if crossed:
            mean, variance = _left_out(newton, evidence, rows)
        information = family.information(mean)
        if crossed:
            doubt = 1 + size * information * variance / np.maximum(totals.rows[rows, None], 1)
        weights[rows], unit[rows] = size * information / doubt, row_sums(information)
        pulls[rows] = weights[rows] * (totals.total[rows] / size - mean) / family.mean_slope(mean)
        if totals.scatter is not None:
            chi[rows] *= doubt / plain
    return weights, pulls, chi, unit


def _events(newton: Newton, rows: slice) -> tuple[Array, Array, Array]:
    """Return these rows' means, and what they expected and saw of each outcome."""
    family, size = newton.family, newton.totals.size[rows, None]
    mean = family.outcomes(newton.point.mean[rows])
    observed = family.outcomes(newton.totals.total[rows], size)
    return mean, family.gradient(mean, size * mean), family.gradient(mean, observed)


def _level_evidence(newton: Newton, keys: Sequence[int], credibility: Array) -> list[Evidence]:
    family, found = newton.family, []
    _, expected, observed = _events(newton, slice(None))
    for term in keys:
        key, at = cast(Grouped, newton.design.blocks[term]), newton.design.slices[term]
        (own, data, prior), n0 = newton.levels(term), newton.n0[at, None]
        # Keys that share rows share their pull on them.
        others = (data / (data + prior)).mean(1) / np.maximum(credibility[at], 1e-12)
        others = np.maximum(others, 1)[:, None]
        n0 = family.gradient(own, n0)
        seen = key.transpose(observed) + n0 * family.outcomes(newton.prior_mean)
        fitted = key.transpose(expected) + n0 * family.outcomes(own)
        found.append((key.codes, seen * others, fitted * others))
    return found


def _left_out(newton: Newton, evidence: list[Evidence], rows: slice) -> tuple[Array, Array]:
    """Return each row's mean had these keys not seen it, and the variance that leaves in η.

    A level's effect on an outcome is what it saw over what it expected.
    """
    family, (mean, expected, observed) = newton.family, _events(newton, rows)
    variance, one_row = np.zeros(mean.shape), 1 / np.maximum(newton.totals.rows[rows, None], 1)
    expected, observed = expected * one_row, observed * one_row
    for codes, *tables in evidence:
        seen, fitted = (table.take(codes[rows], axis=0) for table in tables)
        mean = mean * (1 - observed / seen) / (1 - expected / fitted)
        variance += 1 / (seen - observed)
    if family.has_trials:
        mean /= row_sums(mean)[:, None]
    if mean.shape[1] > newton.totals.channels:  # the log odds of two outcomes
        mean, variance = mean[:, 1:], row_sums(variance)[:, None]
    return family.interior(mean), variance
