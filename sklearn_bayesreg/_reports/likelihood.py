"""The marginal likelihood of the training rows, and how many parameters were fitted to raise it."""

from collections.abc import Sequence

import numpy as np

from .._input.totals import Totals
from .._solver.level_posterior import LevelPosterior
from .._solver.prior import Pooled, Prior
from ..regularizer import posterior_mean, shrinkage
from ..terms.base import Fitted
from ..terms.fixed import FixedSlope
from ..terms.key import KeyBasis
from ..terms.random_slope import RandomSlopeBasis
from ..terms.slopes import SlopesBasis
from ..terms.smooth import SmoothBasis


def one_key_evidence(posterior: LevelPosterior, levels: Totals, learns_noise: bool) -> float:
    """Return the exact log marginal likelihood, less the rows' base measure."""
    family, n0, size = posterior.family, posterior.n0, levels.size[:, None]
    prior_mean = np.broadcast_to(posterior.seen_priors - levels.origin, levels.total.shape)
    if family.quadratic:
        rows, weight = levels.rows.sum(), shrinkage(size, n0)
        squares = (
            levels.full_scatter().sum() + (size * weight * (levels.means() - prior_mean) ** 2).sum()
        )
        likeliest = Pooled(family, levels, Prior(()), False).dispersion(squares, rows)
        noise = likeliest if learns_noise else posterior.dispersion
        determinant = -np.log(weight).sum() if n0 > 0 else 0.0
        return float(-(squares / noise + rows * np.log(2 * np.pi * noise) + determinant) / 2)
    mean = family.interior(posterior_mean(family, prior_mean, n0, levels.means(), size))
    if 0 < n0 < 1e7 * size.max():  # beyond it the normalisers cancel, and levels are as one
        gained = family.log_normalizer(n0 + size, mean) - family.log_normalizer(n0, prior_mean)
        return float(gained.sum())
    return -family.link_loss(family.link(mean), levels.size, levels.total)


def count_parameters(fitted: Fitted, learned: Sequence[bool]) -> int:
    """Count the unpenalised coefficients but the intercept, and the `learned` terms' variances."""
    posterior, n_fixed, n_variances = fitted.posterior, 0, 0
    terms = list(zip(fitted.terms, fitted.n0, learned, strict=True))
    fixed_keys = [basis for basis, n0, _ in terms if isinstance(basis, KeyBasis) and n0 == 0]
    for basis, n0, is_learned in terms:
        if isinstance(basis, FixedSlope):
            slopes, strength = next((b, n) for b, n, _ in terms if isinstance(b, SlopesBasis))
            n_fixed += bool(strength and slopes.variances[slopes.columns.index(basis.columns[0])])
        elif not basis.varies:
            continue
        elif n0 > 0:
            n_variances += is_learned * (
                len(basis.batches(1.0)) if isinstance(basis, SmoothBasis) else 1
            )
            if isinstance(basis, RandomSlopeBasis) and basis.errors is not None:
                n_variances += sum(isinstance(own, float) for own in basis.term.form)
        elif isinstance(basis, KeyBasis):
            is_implied = any(basis.name in k.parents and k.width > basis.width for k in fixed_keys)
            n_fixed += (basis.width - 1) * (not is_implied)
        else:
            n_fixed += (
                int(np.count_nonzero(basis.variances))
                if isinstance(basis, SlopesBasis)
                else basis.width
            )
    return int(n_fixed * posterior.family.free_parameters(len(posterior.prior_mean)) + n_variances)
