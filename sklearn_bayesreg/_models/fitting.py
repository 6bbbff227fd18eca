"""From training data and what is given about the prior, to a solved model."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._base.keyed import KeyedState
from .._input.dataset import Dataset
from .._input.features import Features
from .._input.layout import SLOPES, Layout
from .._input.levels import find_parents
from .._input.scaling import Scaling
from .._solver.blocks import Columns, Intercept
from .._solver.closed_form import fit_levels
from .._solver.effects import Batch, Effects
from .._solver.penalties import Conjugate, Normal
from .._solver.prior import Pooled, Prior, weak_n0
from .._solver.several_terms import fit_effects
from .._solver.threads import blas_threads
from .._solver.units import Units
from ..families._regression import RegressionFamily
from ..terms.base import Basis, Fitted, Training
from ..terms.key import KeyBasis
from ..terms.slopes import Slopes


def solve(state: KeyedState, dataset: Dataset, labels: Sequence[str | int], verbose: int) -> Fitted:
    family, layout, X = state.family, state.layout, dataset.numeric
    units = Units.of(family, dataset.totals, state.weighting)
    prior = units.prior(state.prior, family, state.weighting)
    dataset = replace(dataset, totals=units.totals(dataset.totals))
    column_n0 = _times(state.regularizer.column_n0 if state.regularizer else None, 1 / units.size)
    is_large_dense = isinstance(X, np.ndarray) and X.size >= 2e6 and X.shape[1] >= 16
    with blas_threads(useful=is_large_dense and not layout.terms):
        terms = _learn_terms(layout, dataset)
        active = _active(terms, prior)
        kinds = [type(terms[at]) for at in active]
        if Slopes not in kinds:
            _warn_if_inert(family, prior, [terms[at].width for at in active])
        if kinds in ([], [KeyBasis]):
            fitted = _closed_form(family, dataset, prior, terms, active)
        else:
            features = Features(len(dataset.totals), dataset.codes, X)
            training = Training(features, dataset.totals, labels, terms, [], prior.ml, column_n0)
            fitted = _several_terms(
                family, dataset, prior, terms, active, training, _progress(verbose)
            )
    pairs = zip(state.prior.n0, fitted.n0, strict=True)
    n0 = [learned * units.size if given is None else given for given, learned in pairs]
    return replace(fitted, n0=n0, column_n0=_times(fitted.column_n0, units.size), units=units)


def _times(strengths: Mapping[Any, float] | None, factor: float) -> dict[Any, float] | None:
    return None if strengths is None else {name: n0 * factor for name, n0 in strengths.items()}


def _learn_terms(layout: Layout, dataset: Dataset) -> list[Basis]:
    learned = [KeyBasis.learn(name, columns, dataset) for name, columns in layout.terms.items()]
    keys = [key for key, _ in learned]
    parents = find_parents([codes for _, codes in learned], [key.width for key in keys])
    terms: list[Basis] = [
        replace(key, parents={keys[at].name: codes for at, codes in found.items()})
        for key, found in zip(keys, parents, strict=True)
    ]
    if SLOPES in layout.term_names[len(keys) :]:
        variances, totals = np.zeros(0), dataset.totals
        scaling = Scaling(variances, variances)
        if dataset.numeric is not None:
            scaling = Scaling.learn(dataset.numeric, totals.rows, totals.size)
            block = Columns(dataset.numeric, scaling.centre, scaling.inverse_range)
            variances = block.column_squares(totals.size) / totals.size.sum()
        terms.append(Slopes(SLOPES, layout.numeric, scaling, variances))
    return terms


def _active(terms: Sequence[Basis], prior: Prior) -> list[int]:
    """A term that is switched off is left out, so that it cannot sway the others."""
    varied = [
        at
        for at, term in enumerate(terms)
        if not isinstance(term, Slopes) or term.scaling.inverse_range.any()
    ]
    return [at for at in varied if prior.n0[at] != np.inf] or varied[:1]


def _closed_form(
    family: RegressionFamily, dataset: Dataset, prior: Prior, terms: list[Basis], active: list[int]
) -> Fitted:
    """With no key the rows are one level, whose n0 is the slopes'."""
    (at,) = active or [0]
    term, totals = terms[at], dataset.totals
    levels = (
        term.totals
        if isinstance(term, KeyBasis)
        else totals.group(np.zeros(len(totals), np.intp), 1)
    )
    posterior = replace(
        fit_levels(family, levels, replace(prior, n0=(prior.n0[at],))), keyed=bool(active)
    )
    n0 = _strengths(family, prior, posterior.prior_mean, {at: posterior.n0})
    return Fitted(dataset.vocabularies, terms, n0, active, posterior)


def _several_terms(
    family: RegressionFamily,
    dataset: Dataset,
    prior: Prior,
    terms: list[Basis],
    active: list[int],
    training: Training,
    report: Callable[[str], None],
) -> Fitted:
    effects: list[Effects] = []
    for at in active:
        keys = [own for own in effects if own.levels is not None]
        effects.append(terms[at].effects(replace(training, keys=keys), prior.n0[at]))
    one_group = all(own.levels is not None and own.block.width == 1 for own in effects)
    pooled = Pooled(family, dataset.totals, prior, one_group)
    has_keys = isinstance(terms[0], KeyBasis)
    intercept = _intercept(training, prior, pooled, has_keys)
    fit = fit_effects(family, dataset.totals, [*effects, intercept], prior, pooled, report)

    column_n0, slopes = None, terms[active[-1]]
    if isinstance(slopes, Slopes) and effects[-1].penalty is Normal:
        names: list[Any] = [training.labels[at] for at in slopes.columns]
        column_n0 = dict(zip(names, fit.coefficient_n0[-2].tolist(), strict=True))
        column_n0 |= {None: fit.n0[-1]} if intercept.penalty is Conjugate else {}
        terms = [*terms[:-1], replace(slopes, learned=effects[-1].n0 is None)]
    n0 = _strengths(
        family, prior, fit.posterior.prior_mean, dict(zip(active, fit.n0, strict=False))
    )
    return Fitted(dataset.vocabularies, terms, n0, active, fit.posterior, column_n0)


def _intercept(training: Training, prior: Prior, pooled: Pooled, has_keys: bool) -> Effects:
    """A given mean fixes the intercept; with no key, it is the prior of the rows' one level."""
    block = Intercept(training.features.n_rows)
    if pooled.fixed_mean is None or (prior.free_intercept and pooled.has_every_outcome):
        return Effects(block, Normal, 0.0)
    if has_keys:
        return Effects(block, Normal, np.inf)
    n0 = prior.n0[-1]
    if n0 is not None and training.column_n0:
        n0 = training.column_n0.get(None, n0)
    return Effects(block, Conjugate, n0, [Batch(np.zeros(1, dtype=np.intp))])


def _strengths(
    family: RegressionFamily, prior: Prior, prior_mean: Any, learned: dict[int, float]
) -> list[float]:
    """Return each term's n0. A term with nothing to learn from reports a weak one."""
    weak = weak_n0(family, prior_mean)
    return [learned.get(at, weak) if given is None else given for at, given in enumerate(prior.n0)]


def _warn_if_inert(family: RegressionFamily, prior: Prior, n_levels: Sequence[int]) -> None:
    one_group = max(n_levels, default=1) == 1
    if (
        one_group
        and not family.has_trials
        and prior.mean is None
        and any(prior.n0[: len(n_levels) or 1])
    ):
        warnings.warn(
            "n0 has nothing to act on: the rows form one group, whose own mean is the learned "
            "prior mean. Set prior_mean to shrink toward a value.",
            UserWarning,
            stacklevel=5,
        )


def _progress(verbose: int) -> Callable[[str], None]:
    start = time.perf_counter()

    def report(message: str) -> None:
        if verbose:
            print(f"[{time.perf_counter() - start:6.2f} s] {message}", flush=True)

    return report
