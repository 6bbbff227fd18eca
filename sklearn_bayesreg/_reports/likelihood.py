"""The marginal likelihood of the training rows, and how many parameters were fitted to raise it."""

from collections.abc import Sequence

import numpy as np

from .._input.totals import Totals
from .._solver.level_posterior import LevelPosterior
from .._solver.prior import Pooled, Prior
from ..regularizer import posterior_mean, shrinkage
from ..terms.base import Fitted


def one_key_evidence(posterior: LevelPosterior, levels: Totals, learns_noise: bool) -> float:
    """Return the exact log marginal likelihood, less the rows' base measure."""
    family, n0, size = posterior.family, posterior.n0, levels.size[:, None]
    prior_mean = np.broadcast_to(posterior.seen_priors - levels.origin, levels.total.shape)
    if family.quadratic:
        weight = shrinkage(size, n0)
        squares = (
            levels.full_scatter().sum() + (size * weight * (levels.means() - prior_mean) ** 2).sum()
        )
        noise = None if learns_noise else posterior.dispersion
        determinant = -np.log(weight).sum() if n0 > 0 else 0.0
        return (
            -Pooled(family, levels, Prior(()), False).normal_loss(squares, noise) - determinant / 2
        )
    mean = family.interior(posterior_mean(family, prior_mean, n0, levels.means(), size))
    if 0 < n0 < 1e7 * size.max():  # beyond it the normalisers cancel, and levels are as one
        gained = family.log_normalizer(n0 + size, mean) - family.log_normalizer(n0, prior_mean)
        return float(gained.sum())
    return -family.link_loss(family.link(mean), levels.size, levels.total)


def count_parameters(fitted: Fitted, learned: Sequence[bool]) -> int:
    """Count the unpenalised coefficients but the intercept, and the `learned` terms' variances."""
    posterior = fitted.posterior
    free = posterior.family.free_parameters(len(posterior.prior_mean))
    return sum(
        is_learned * basis.varies * basis.n_variances if n0 > 0 else free * basis.n_unshrunk(fitted)
        for basis, n0, is_learned in zip(fitted.terms, fitted.n0, learned, strict=True)
    )
