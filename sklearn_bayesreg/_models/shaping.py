"""Alternates fits of a draft with steps in its family's shape."""

import numpy as np

from .._solver.several_terms import Problem
from .._solver.shape import CLOSE, MAX_ROUNDS, ShapeLikelihood
from .._typing import Array
from ..terms.base import Basis
from ..terms.key import KeyBasis
from .draft import Draft


def settle_shape(draft: Draft, likelihood: ShapeLikelihood, tolerance: float) -> None:
    """Refit until the family's log variance moves by less than `tolerance`."""
    for _ in range(0 if likelihood.is_known else MAX_ROUNDS):
        mean, _, prior_weights, _ = draft.approach(3)
        if tolerance < CLOSE and isinstance(draft.solver, Problem):
            newton = draft.solver.newton
            newton.minimize(1e-12, 1e-10 * draft.solver.learner.pooled.information)
            mean = newton.point.mean
        mean = draft.family.interior(mean[:, 0])
        variance = _link_variance(draft, mean, prior_weights)
        family = likelihood.best(draft.family, mean, variance, isinstance(draft.solver, Problem))
        if likelihood.distance(family, draft.family) < tolerance:
            return
        draft.report(f"took {family!r}")
        draft.family = family
        draft.add([], [])
        # A term that plain likelihood switched off under the last shape gets another hearing.
        draft.starts = {t: s for t, s in draft.starts.items() if np.isfinite(s.shared_n0).all()}


def _link_variance(draft: Draft, mean: Array, prior_weights: dict[Basis, Array]) -> Array:
    """Return roughly each group's variance in η: its terms' df over their information.

    Unpenalised ones are maximised over, as in plain likelihood.
    """
    information = draft.training.dataset.totals.size * draft.family.information(mean)
    variance = np.zeros(len(mean))
    for basis, weights in prior_weights.items():
        if draft.n0[basis.term] == 0:
            continue
        if isinstance(basis, KeyBasis):
            levels = draft.training.memo["level", basis.name]
            variance += ((1 - weights) / np.bincount(levels, information)).take(levels)
        else:
            variance += (1 - weights).sum() / information.sum()
    return variance
