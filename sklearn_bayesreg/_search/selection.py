"""Which terms join the model in one round."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np

from .._solver.criterion import replication
from .._typing import Array
from ..terms import Curve, Fixed, Interaction, Key, LevelSize, RandomSlope, Term
from ..terms.base import Basis
from ..terms.key import KeyBasis
from ..terms.training import MAX_KNOTS, Training
from . import candidates, pairs
from .candidates import Candidate
from .choice import MARGIN, Chooser, Found, Look
from .evidence import Residuals
from .keys import has_size_trend
from .views import View, constant_within, first_equal_rows

#: Pairs are formed among this many columns, and one round adds at most half as many.
MAX_PAIRED = 16
#: Until a table shows that it is not linear, pairs of numbers need this p-value at a first glance.
_GLANCE = 0.02


class Search:
    def __init__(self, training: Training, free_mean: bool) -> None:
        """With `free_mean` the prior mean is learned, and so may follow the levels' sizes."""
        self.training, self.free_mean = training, free_mean
        self._chooser, self._is_first = Chooser(), True
        self.first_equal = first_equal_rows(training)
        views = (
            View.of_number(training, at) for at in [*training.layout.numeric, *training.orders]
        )
        self._numbers = [view for view in views if view.n_knots > 1]

    def is_saturated_by(self, key: KeyBasis) -> bool:
        """Return whether hardly any rows that differ share a level."""
        rows = None
        if self.first_equal is not None:
            is_first = self.first_equal == np.arange(len(self.first_equal))
            rows = np.bincount(self.training.memo["level", key.name], is_first)
        return replication(key.totals, rows) < 1

    def propose(
        self,
        known: Mapping[Term, Basis],
        look: Look,
        prior_weights: dict[Basis, Array],
        importances: dict[int, float],
        with_pairs: bool,
    ) -> list[Found]:
        """Return new terms, and new parts of known ones."""
        is_first, self._is_first = self._is_first, False
        levels = [(self.training.memo["level", key.name], key.width) for key in _keys(known)]
        look = replace(look, keys=levels)
        found = self._level_sizes(known, look.residuals, prior_weights) + self._singles(known, look)
        # At first, pairs would claim what these are about to explain.
        if (is_first and look.pays_for_a_fit(found)) or not with_pairs:
            return found
        return found + self._pairs(known, look, importances)

    def _level_sizes(
        self, known: Mapping[Term, Basis], residuals: Residuals, prior_weights: dict[Basis, Array]
    ) -> list[Found]:
        keys = [b for b in prior_weights if isinstance(b.term, Key) and isinstance(b, KeyBasis)]
        memo = self.training.memo
        return [
            Found(term)
            for key in keys
            if self.free_mean
            and (term := LevelSize(*key.term.columns)) not in known
            and has_size_trend(
                key, residuals, memo["level", key.name], prior_weights[key], len(keys)
            )
        ]

    def _singles(self, known: Mapping[Term, Basis], look: Look) -> list[Found]:
        """Return curves, and keys of a column's own values."""
        training, choose = self.training, self._chooser.choose
        hidden = {
            view
            for key in _keys(known)
            if not self.is_saturated_by(key)
            for view in constant_within(training.memo["level", key.name], self._numbers)
            if view.at not in key.columns
        }
        offered = candidates.curves(training, self._numbers, look.residuals, hidden)
        curves = {own.term.columns: own for own in offered}
        values = [
            own
            for own in candidates.own_values(training, self._numbers, look.residuals)
            if Fixed(*own.term.columns) not in known
            and (
                (curve := curves[own.term.columns]).term in known
                or self._goes_before(own, curve, look.residuals)
            )
        ]
        keys = choose("values", _new(values, known), look, len(values), len(values))
        for own in keys:
            del curves[own.term.columns]
        # A column with a key of its values may be an ID, whose order means nothing.
        offered = [
            replace(own, stands_alone=True) if Key(*columns) in known else own
            for columns, own in curves.items()
        ]
        return keys + choose("curves", _new(offered, known), look, len(curves), len(curves))

    def _goes_before(self, values: Candidate, curve: Candidate, residuals: Residuals) -> bool:
        """A curve with a knot at every value can explain all that a key can, and the likelier wins.

        Any other also goes first if the values' order matters beside their key, which may follow.
        """
        (at,) = self.training.positions(curve.term.columns)
        own = self.training.distinct(at)
        if curve.gain < MARGIN / 2:
            return True
        if values.gain <= curve.gain + MARGIN / 2:
            return False
        if len(own.values) <= MAX_KNOTS:
            return True
        views = [view for view in self._numbers if view.at == at]
        beside = residuals.beside(own.codes, len(own.values) + 1)
        return candidates.curves(self.training, views, beside)[0].gain < MARGIN

    def _pairs(
        self, known: Mapping[Term, Basis], look: Look, importances: dict[int, float]
    ) -> list[Found]:
        training, residuals = self.training, look.residuals
        ranked = self._ranked(known.values(), importances, residuals)
        views = sorted(ranked, key=lambda view: view.at)
        every = [(a, b) for a, b in combinations(views, 2) if a.at != b.at]
        if not (n_tried := len(every)):
            return []
        ordered = {view: at for at, view in enumerate(v for v in views if v.is_ordered)}
        if not self._chooser.counts.total() and len(ordered) > 1:
            dull = pairs.twists(list(ordered), residuals, 3, _GLANCE) < 1
            every = [
                (a, b)
                for a, b in every
                if not (a in ordered and b in ordered and dull[ordered[a], ordered[b]])
            ]
        offered = [
            *pairs.surfaces(training, every, residuals),
            *pairs.joint_values(training, views, residuals, known),
        ]
        slopes = [term for term in known if isinstance(term, RandomSlope)]
        hidden = [own for term in slopes for own in pairs.hidden(training, term, views)]
        if arms := {own.term for own, are_arms in hidden if are_arms and own.term not in known}:
            return [Found(term) for term in sorted(arms, key=repr)]
        offered += [own for own, _ in hidden]
        # Columns that matter alone are likelier to matter together: their odds fall with rank.
        odds = 1 / (2 + np.arange(len(ranked)))
        penalties = dict(
            zip((training.labels[v.at] for v in ranked), np.log(odds.mean() / odds), strict=True)
        )
        offered = [
            replace(own, choices=own.choices + sum(map(penalties.__getitem__, own.term.columns)))
            for own in offered
            if own.gain > 0 and _is_new(own.term, known)
        ]
        return self._chooser.choose("pairs", offered, look, MAX_PAIRED // 2, n_tried)

    def _ranked(
        self, bases: Iterable[Basis], importances: dict[int, float], residuals: Residuals
    ) -> list[View]:
        """Return the columns to pair: any whose product stands out, then those of most effect."""
        dataset = self.training.dataset
        views = list(self._numbers)
        for basis in bases:
            if isinstance(basis, KeyBasis) and len(basis.columns) == 1 and basis.width > 1:
                (at,) = basis.columns
                if at in dataset.codes and replication(basis.totals, basis.totals.size):
                    views.append(View(at, dataset.codes[at], basis.width))
        ordered, first = [view for view in views if view.is_ordered], set()
        if len(views) > MAX_PAIRED and len(ordered) > 1:
            chance = np.exp(-MARGIN) / comb(len(ordered), 2)
            twists = pairs.twists(ordered, residuals, 1, chance)
            best = np.argwhere(twists > 1)[np.argsort(-twists[twists > 1])[: MAX_PAIRED // 4]]
            first = {ordered[at].at for at in best.ravel()}
        views.sort(key=lambda view: (view.at not in first, -importances.get(view.at, 0.0)))
        return views[:MAX_PAIRED]


def _keys(known: Mapping[Term, Basis]) -> list[KeyBasis]:
    return [basis for basis in known.values() if isinstance(basis, KeyBasis)]


def _new(offered: Sequence[Candidate], known: Mapping[Term, Basis]) -> list[Candidate]:
    return [own for own in offered if _is_new(own.term, known)]


def _is_new(term: Term, known: Mapping[Term, Basis]) -> bool:
    """A known surface may still gain a part."""
    if (
        Key(*term.columns) in known
        and not isinstance(term, Curve)
        and not (isinstance(term, Interaction) and term.form)
    ):
        return False
    if term not in known:
        return True
    earlier = known[term].term
    if not (
        isinstance(term, Interaction)
        and term.form
        and earlier.form
        and earlier.columns == term.columns
    ):
        return False
    same_kinds = [view is None for view in term.form[0]] == [
        view is None for view in earlier.form[0]
    ]
    return same_kinds and term.form[0] not in earlier.form
