"""How the determinant in Laplace's approximation follows η.

It falls as a fit grows sure of its labels. Without that derivative, columns that nearly separate
the classes would be shrunk too far.
"""

import numpy as np

from .._typing import Array
from .blocks import Grouped
from .factorization import Factorization
from .newton import Newton


def is_skewed(newton: Newton) -> bool:
    """The formulas here are for canonical links."""
    return not newton.family.quadratic and newton.family.is_canonical


def determinant_slope(newton: Newton, credibility: Array, dispersion: float, plain: bool) -> Array:
    """Return the log determinant's derivative in each row's η.

    The rows' variances are approximate: a key's df are spread over its levels' rows, and the other
    df evenly over all.
    """
    design, point = newton.design, newton.point
    keys = [at for at, b in enumerate(design.blocks) if isinstance(b, Grouped) and b.width > 2]
    others = credibility.sum() - credibility[design.positions(keys)].sum()
    scale = free_share(newton) * dispersion
    shared = scale * max(others, 0) / np.einsum("ik->k", point.weights)
    variance = np.zeros(point.weights.shape)
    own = credibility[:, None] / (np.array([h.diagonal for h in newton.hessians]).T + 1e-300)
    for key in keys:
        variance += design.blocks[key].row_squares(own[design.slices[key]])
    variance = np.maximum(variance, 0) * scale
    if not plain:  # where η is very uncertain its weight flattens out, on MacKay's scale
        variance /= np.hypot(1, np.pi / 8 * variance)
        # Columns bend sooner, or many that are noise would pass for signal.
        shared /= (1 + (np.pi / 8 * shared) ** 1.25) ** 0.8
    variance += shared
    return point.apply_information(variance * newton.family.variance_slope(point.mean))


def mean_shift(newton: Newton, factors: list[Factorization], slope: Array) -> Array:
    """Return twice the way from the coefficients' mode to their mean."""
    pairs = zip(factors, newton.design.transpose(slope).T, strict=True)
    return free_share(newton) * np.column_stack([f.precondition(-own) for f, own in pairs])


def free_share(newton: Newton) -> float:
    return newton.family.free_parameters(newton.totals.channels) / newton.totals.channels
