"""Leave-one-out loss without refitting: exact for the Gaussian, and otherwise approximate."""

import numpy as np

from .._typing import Array
from .learning import Learner
from .leverage import row_variances

#: Leaving a row out costs at most this many nats. Otherwise one wild value, which is mispredicted
#: by any useful slope, would silence every column.
_MAX_SURPRISE = 10.0


def held_out_losses(learner: Learner) -> Array:
    """Return the loss of each run of equal rows, one Newton step away from leaving one out."""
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
    return np.minimum(outside, inside + _MAX_SURPRISE * noise * rows)[:, 0]
