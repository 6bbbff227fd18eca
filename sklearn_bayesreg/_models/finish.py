"""From a draft to the solved model that an estimator keeps."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._solver.level_posterior import LevelPosterior
from .._solver.penalties import Normal
from .._solver.prior import weak_n0
from .._typing import Array
from ..terms.base import Basis, Fitted
from ..terms.key import KeyBasis
from ..terms.slopes import SlopesBasis
from ..terms.smooth import SmoothBasis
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
            term, coefficients = basis.term, posterior.effects(block)
            if isinstance(basis, SlopesBasis):
                shrunk = coefficients * (n0 > 0)[:, None] if n0.any() else coefficients
                covariances[order.index(term)] = _covariances(draft, basis, shrunk)
            if isinstance(basis, SlopesBasis) and draft.effects[term].penalty is Normal:
                by_coefficient |= dict(
                    zip(basis.names(draft.training.labels), n0.tolist(), strict=True)
                )
                by_coefficient |= {None: fit.n0[-1]} if 0 < fit.n0[-1] < np.inf else {}
                bases[term] = replace(basis, learned=draft.n0[term] is None)
            elif isinstance(basis, SmoothBasis):
                by_coefficient[term] = tuple(n0.tolist())
                covariances[order.index(term)] = found = _covariances(draft, basis, coefficients)
                bases[term] = replace(basis, variance=np.abs((found * coefficients).sum(0)))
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


def _covariances(draft: Draft, basis: Basis, coefficients: Array) -> Array:
    """Return each of a term's columns' covariance with its effect."""
    shares, effects = draft.centred_effects(basis, coefficients)
    return draft.effects[basis.term].block.transpose(effects * shares[:, None])
