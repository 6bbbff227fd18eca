"""Alternates rough fits of a draft with the search for more terms."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._search.choice import Look
from .._search.evidence import Residuals
from .._search.keys import prefers_equal_spread
from .._search.selection import Search
from .._search.views import N_BINS
from .._solver.effects import Start
from .._solver.several_terms import Problem
from .._typing import Array
from ..terms import Interaction, Key, Term
from ..terms.interaction import LEVELS, LINE, SurfaceBasis
from ..terms.key import EQUAL_SPREAD, KeyBasis
from .draft import Draft

#: How often the search looks at the residuals, and the rounds of learning between looks.
_LOOKS, _ROUNDS_BETWEEN = 5, 2
_DRAWS = 4
#: With numeric columns, the search reads this many rows, or this share of them if that is more.
_SAMPLE_ROWS, _SAMPLE_SHARE = 20_000, 1 / 8
#: Keys alone are read whole, so that a stream finds what `fit` does, up to this many combinations.
_MAX_COMBINATIONS = 2_000_000


def add_supported_terms(draft: Draft, n0: float | None) -> None:
    """Add the terms that the data support."""
    dataset = draft.training.dataset
    n_rows = len(dataset.totals)
    n_sampled = max(_SAMPLE_ROWS, int(_SAMPLE_SHARE * n_rows))
    if n_rows < (_MAX_COMBINATIONS if dataset.numeric is None else 1.5 * n_sampled):
        return _search(draft, n0)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, n_sampled, replace=False))
    training = replace(draft.training, dataset=dataset.take(rows))
    trial = Draft(draft.family, training, draft.prior, draft.report)
    trial.add([basis.term for basis in draft.bases.values()], draft.n0.values())
    _search(trial, n0)
    new = [
        b.term
        for t, b in trial.bases.items()
        if t not in draft.bases or b.term.form != draft.bases[t].term.form
    ]
    draft.add(new, [n0] * len(new))
    smooth = [
        term for term in new if term in trial.starts and not isinstance(draft.bases[term], KeyBasis)
    ]
    draft.starts |= {
        term: Start(trial.starts[term].shared_n0)
        for term in smooth
        if draft.bases[term].width == trial.bases[term].width
    }


def _search(draft: Draft, n0: float | None) -> None:
    """Terms that would hide others from the search are at first left out.

    A named surface takes up its columns' curves, and a key with a level for each row takes up
    anything.
    """
    family, totals = draft.family, draft.training.dataset.totals
    pooled = np.broadcast_to(
        family.interior(totals.total.sum(0) / totals.size.sum()), totals.total.shape
    )
    _choose_spread(draft, pooled)
    search = Search(draft.training, free_mean=draft.prior.mean is None)
    surfaces = [b.term for b in draft.active if isinstance(b, SurfaceBasis)]
    ids = [b.term for b in draft.active if isinstance(b, KeyBasis) and search.is_saturated_by(b)]
    if 0 < len(surfaces + ids) < len(draft.active):
        with draft.leaving_out(surfaces + ids):
            _grow(draft, n0, search, pooled, with_pairs=not surfaces)
    _grow(draft, n0, search, pooled)


def _grow(
    draft: Draft, n0: float | None, search: Search, pooled: Array, with_pairs: bool = True
) -> None:
    totals = draft.training.dataset.totals
    for n_looks in range(_LOOKS):
        mean, prior_mean, prior_weights, importances = draft.approach(
            _ROUNDS_BETWEEN + (n_looks == 0)
        )
        df = sum((1 - own).sum() for own in prior_weights.values())
        residuals = Residuals.of(
            draft.family, totals, mean, prior_mean, search.first_equal, df, _errors(draft)
        )
        if residuals.df < 1:  # what a saturated fit leaves is its prior's doing
            return
        gained = _gained(draft, pooled, mean, residuals, df)
        look = Look(residuals, partial(_unexplained, draft), gained)
        found = search.propose(draft.bases, look, prior_weights, importances, with_pairs)
        if not look.pays_for_a_fit(found):
            return
        for own in found:
            draft.add([_joined(own.term, draft)], [n0])
            draft.report(f"added {own.term}")
            if own.n0 is not None:
                earlier = draft.starts.get(own.term, Start([]))
                draft.starts[own.term] = replace(earlier, shared_n0=[*earlier.shared_n0, own.n0])


def _choose_spread(draft: Draft, pooled: Array) -> None:
    family, active = draft.family, draft.active
    may_be_slope = len(active) > 1 and draft.prior.mean is None and not draft.prior.ml
    for key in active:
        if not (isinstance(key, KeyBasis) and isinstance(key.term, Key)) or family.quadratic:
            continue
        normal = Key.of(key.term.columns, [EQUAL_SPREAD])
        # Two levels get the prior that would be learned for a column of 0 and 1.
        if key.width == 2 and may_be_slope and draft.n0[key.term] is None:
            draft.add([normal], [None])
        elif pooled.shape[1] > 2 and prefers_equal_spread(family, key.totals, pooled[0]):
            draft.add([normal], [None])
            draft.report(f"gave the classes equal spreads in {key.term}")


def _errors(draft: Draft) -> list[Array]:
    """Return draws of the error in each row's η. Without keys, rows share too little of it."""
    if not (isinstance(draft.solver, Problem) and isinstance(draft.active[0], KeyBasis)):
        return []
    newton = draft.solver.newton
    draws = [newton.design.apply(factor.sample(_DRAWS)) for factor in newton.factors]
    return list(np.transpose(draws))


def _unexplained(draft: Draft, effect: Array) -> tuple[Array, Array]:
    """Return what the model cannot imitate of an effect, and its prior's price for the rest."""
    if not isinstance(draft.solver, Problem):
        return effect, np.zeros(len(effect))
    newton = draft.solver.newton
    weights = np.column_stack([factor.hessian.weights for factor in newton.factors])
    pairs = zip(newton.factors, newton.design.transpose(weights * effect.T).T, strict=True)
    imitation = np.column_stack([factor.precondition(pull) for factor, pull in pairs])
    return effect - newton.design.apply(imitation).T, (newton.precision() * imitation**2).sum(0)


def _gained(draft: Draft, pooled: Array, mean: Array, residuals: Residuals, df: float) -> float:
    """Return the log-likelihood that the fit would gain over the pooled mean on new rows."""
    family, totals = draft.family, draft.training.dataset.totals
    before, after = (
        family.link_loss(family.link(family.interior(m)), totals.size, totals.total)
        for m in (pooled, mean)
    )
    dispersion = (
        residuals.information.sum()
        / (totals.size @ family.information(family.interior(mean))).sum()
    )
    half = totals.rows.sum() / 2  # the pooled mean would be judged by its own, larger dispersion
    gained = half * np.log1p(max(before - after, 0.0) / dispersion / half)
    return max(float(gained - df * family.free_parameters(totals.channels)), 0.0)


def _joined(term: Term, draft: Draft) -> Term:
    """A new part goes after a term's others, and brings the broadest smooth parts with it.

    The search sees steps and ranks, which may win where the truth is a twist or a plain product.
    """
    known = draft.bases[term].term.form if term in draft.bases else ()
    form = known + term.form
    if isinstance(term, Interaction) and term.form:
        (part,), training = term.form, draft.training
        sides = list(zip(training.positions(term.columns), part, strict=True))
        broad = [2] * any(isinstance(view, float) for view in part)
        widths = [len(training.dataset.vocabularies[at]) for at, view in sides if view is LEVELS]
        knots = [len(training.distinct(at).knots) for at, view in sides if view is not LEVELS]
        broad += [LINE] * (max(knots) > 2 and sum(widths) <= N_BINS)
        for count in broad:
            own = tuple(LEVELS if view is LEVELS else count for view in part)
            form += (own,) * (own not in form)
    return type(term).of(term.columns, form)
