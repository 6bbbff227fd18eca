"""From a draft to the solved model that an estimator keeps."""

from typing import Any

import numpy as np

from .._solver.level_posterior import LevelPosterior
from .._solver.prior import weak_n0
from .._typing import Array
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from .draft import Draft


def finish(draft: Draft) -> Fitted:
    solver, active, bases = draft.solver, draft.active, dict(draft.bases)
    by_coefficient: dict[Any, Any] = {}
    covariances: dict[int, Array] = {}
    order = list(bases)
    if isinstance(solver, LevelPosterior):
        active = [basis for basis in active if isinstance(basis, KeyBasis)]
        posterior: Any = solver
        learned = {active[0].term if active else order[0]: solver.n0}
    else:
        fit = solver.finish()
        posterior = fit.posterior
        learned = {basis.term: n0 for basis, n0 in zip(active, fit.n0, strict=False)}
        for block, (basis, n0) in enumerate(zip(active, fit.coefficient_n0, strict=False)):
            term, prior = basis.term, draft.effects[basis.term]
            bases[term], found, own = basis.settle(
                draft.training, prior, posterior.effects(block), n0
            )
            covariances |= {} if found is None else {order.index(term): found}
            by_coefficient |= own
        if by_coefficient and 0 < fit.n0[-1] < np.inf:  # the intercept's
            by_coefficient[None] = fit.n0[-1]
        for key, shared in draft.shared.items():
            n0, slopes = shared.fitted()
            bases |= {slope.term: slope for slope in slopes}
            learned |= dict(zip([key, *(own.term for own in slopes)], n0.tolist(), strict=True))
    # A term with nothing to learn from reports a weak n0.
    weak = weak_n0(draft.family, posterior.prior_mean)
    strengths = [
        learned.get(term, weak) if given is None else given for term, given in draft.n0.items()
    ]
    positions = [order.index(basis.term) for basis in active]
    numbers = {at for basis in bases.values() for at in basis.numbers_read}
    spelled = {
        at: draft.training.orders.get(at)
        for at in sorted(numbers & draft.training.dataset.codes.keys())
    }
    vocabularies = draft.training.dataset.vocabularies
    return Fitted(
        vocabularies,
        list(bases.values()),
        strengths,
        positions,
        posterior,
        by_coefficient or None,
        spelled=spelled,
        effect_covariances=covariances,
    )
