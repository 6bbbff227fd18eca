"""From training data and what is given about the prior, to a solved model."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._base.keyed import KeyedState
from .._input.dataset import Dataset
from .._input.numbers import spells_numbers
from .._input.totals import sum_by
from .._reports.survey import with_population
from .._solver.shape import CLOSE, EXACT, ROUGH, ShapeLikelihood
from .._solver.threads import blas_threads
from .._solver.units import Units
from .._typing import Array
from ..terms import Key
from ..terms.base import Fitted
from ..terms.training import Training
from .draft import Draft
from .growth import add_supported_terms
from .plan import Plan
from .shaping import ShapedDraft


def solve(state: KeyedState, plan: Plan, dataset: Dataset, labels: Any, verbose: int) -> Fitted:
    family, layout, X = state.family, state.layout, dataset.numeric
    units = Units.of(family, dataset.totals, state.weighting)
    likelihood = ShapeLikelihood.of(family, dataset, state.weighting, units, state.prior.dispersion)
    terms, prior = plan.terms(layout), units.prior(state.prior, family, state.weighting)
    keys = [n0 for term, n0 in zip(terms, prior.n0, strict=True) if isinstance(term, Key)]
    prior = likelihood.prior(prior, family, is_plain=not plan.search and set(keys) <= {0})
    dataset = replace(dataset, totals=likelihood.totals, observed=None)
    given = _times(state.regularizer.coefficient_n0 if state.regularizer else None, 1 / units.size)
    training = Training(dataset, layout, labels, _orders(plan, dataset, state), prior.ml, given)
    is_large_dense = isinstance(X, np.ndarray) and X.size >= 2e6 and X.shape[1] >= 16
    with blas_threads(useful=is_large_dense and not layout.terms):
        draft = ShapedDraft(likelihood, training, prior, _progress(verbose))
        idle = _hardly_keys(training) if plan.search else []
        pairs = zip(terms, prior.n0, strict=True)
        draft.add(terms, [np.inf if n0 is None and term in idle else n0 for term, n0 in pairs])
        draft.switch_off_ids()
        _warn_if_inert(draft)
        if plan.search:
            draft.settle(ROUGH)
            add_supported_terms(draft, plan.found_n0 and plan.found_n0 / units.size)
        is_learned = not prior.ml and any(draft.n0[basis.term] is None for basis in draft.active)
        fitted = with_population(draft.finish(CLOSE if is_learned else EXACT), training)
        fitted = replace(fitted, log_base=likelihood.log_base(draft.family))
    asked = plan.asked_n0(state.prior.n0, len(fitted.n0))
    n0 = [
        found * units.size if own is None or not found else own
        for own, found in zip(asked, fitted.n0, strict=True)
    ]
    return replace(
        fitted, n0=n0, coefficient_n0=_times(fitted.coefficient_n0, units.size), units=units
    )


def _orders(plan: Plan, dataset: Dataset, state: KeyedState) -> dict[int, Array | None]:
    """Return the key columns that may also be numbers, each with its order if it has one."""
    names, found = state.layout.key_names(), {}
    for at, order in plan.unnamed.items():
        keys = dataset.vocabularies[at].values
        if order is not None or (
            plan.search
            and keys.dtype == object
            and spells_numbers(
                keys, sum_by(dataset.codes[at], dataset.totals.rows, len(keys)), names[at]
            )
        ):
            found[at] = order
    return found


def _hardly_keys(training: Training) -> list[Key]:
    """Text such as timestamps serves as numbers alone if it seldom repeats, as numbers do."""
    dataset = training.dataset
    return [
        Key(training.labels[at])
        for at, order in training.orders.items()
        if order is None and len(dataset.vocabularies[at]) >= 0.9 * dataset.totals.rows.sum()
    ]


def _times(strengths: Mapping[Any, Any] | None, factor: float) -> dict[Any, Any] | None:
    if strengths is None:
        return None
    if factor == 1:
        return dict(strengths)
    return {name: np.multiply(n0, factor).tolist() for name, n0 in strengths.items()}


def _warn_if_inert(draft: Draft) -> None:
    acting = [draft.n0[basis.term] for basis in draft.active] or [*draft.n0.values()][:1]
    if (
        draft.is_one_group
        and not draft.family.has_trials
        and draft.prior.mean is None
        and any(acting)
    ):
        warnings.warn(
            "n0 has nothing to act on: the rows form one group, whose own mean is the learned "
            "prior mean. Set prior_mean to shrink toward a value.",
            UserWarning,
            stacklevel=6,
        )


def _progress(verbose: int) -> Callable[[str], None]:
    start = time.perf_counter()

    def report(message: str) -> None:
        if verbose:
            print(f"[{time.perf_counter() - start:6.2f} s] {message}", flush=True)

    return report
