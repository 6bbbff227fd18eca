"""Means of counts that do not follow a row's own clump of events.

Two keys together can fit any one clump. Pearson's χ² then sees no overdispersion, and at a
dispersion of 1 the clumps pass for differences between levels.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import row_sums
from .blocks import Grouped
from .newton import Newton


def left_out(newton: Newton, keys: Mapping[int, Totals], credibility: Array) -> tuple[Array, Array]:
    """Return each row's mean had these keys not seen it, and the variance that leaves in η.

    A level's effect on an outcome is what it saw over what it expected, with the prior's part.
    """
    family, totals = newton.family, newton.totals
    mean, size = family.outcomes(newton.point.mean).copy(), totals.size[:, None]
    expected, observed = size * mean, family.outcomes(totals.total, size)
    variance = np.zeros(mean.shape)
    for term, levels in keys.items():
        key, at = cast(Grouped, newton.design.blocks[term]), newton.design.slices[term]
        (own, data, prior), n0 = newton.levels(term), newton.n0[at, None]
        # Keys that share rows share their pull on them.
        others = (data / (data + prior)).mean(1) / np.maximum(credibility[at], 1e-12)
        others = np.maximum(others, 1)[:, None]
        seen = family.outcomes(levels.total, levels.size[:, None])
        seen = key.apply((seen + n0 * family.outcomes(newton.prior_mean)) * others)
        mean /= 1 - expected / key.apply(
            (key.transpose(expected) + n0 * family.outcomes(own)) * others
        )
        mean *= 1 - observed / seen
        seen -= observed
        variance += np.reciprocal(seen, out=seen)
    if family.has_trials:
        mean /= row_sums(mean)[:, None]
    if mean.shape[1] > totals.channels:  # the log odds of two outcomes
        return mean[:, 1:], row_sums(variance)[:, None]
    return mean, variance
