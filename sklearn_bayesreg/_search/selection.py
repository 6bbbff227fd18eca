"""Which candidates join the model in one round."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtrc

from .._solver.criterion import replication
from .._typing import Array
from ..terms import Curve, Interaction, Key, LevelSize, Term
from ..terms.base import Basis
from ..terms.key import KeyBasis
from ..terms.level_size import log_sizes
from ..terms.training import Training
from . import candidates
from .candidates import Candidate
from .evidence import Residuals
from .views import View

E = lambda n, d: eval(os.environ.get(n, repr(d)))
#: Pairs are formed among this many columns, those of most effect.
MAX_PAIRED = E("MP", 16)
#: The most pairs that one round adds, and the most coefficients of terms that the search adds.
_PAIRS_A_ROUND, MAX_WIDTH = E("PR", 8), E("MW", 1500)
#: A term must gain this many nats beyond the log of the number tried. About one search in a hundred
#: then adds a false term of each kind.
_MARGIN = 2.0
#: It must also gain this share of what the model has gained over its intercept, for each hundred
#: coefficients that it costs.
_WORTH = E("W", 2e-4)


@dataclass(frozen=True)
class Found:
    term: Term
    #: Where its n0 may start.
    n0: float | None


@dataclass
class Search:
    training: Training
    #: Whether the prior mean is learned, and so may follow the levels' sizes.
    free_mean: bool
    _n_pairs: int = 0
    _width: int = 0
    _numbers: list[View] = field(default_factory=list)

    def __post_init__(self) -> None:
        training = self.training
        views = (
            View.of_number(training, at) for at in [*training.layout.numeric, *training.orders]
        )
        self._numbers = [view for view in views if view.knots is not None and len(view.knots) > 1]

    def propose(
        self,
        bases: Sequence[Basis],
        residuals: Residuals,
        prior_weights: dict[Basis, Array],
        importances: dict[int, float],
        gained: float,
    ) -> list[Found]:
        """Return new terms, and new parts of known ones. `gained` is the model's gain so far."""
        training, known = self.training, {basis.term: basis for basis in bases}
        self._gained = gained
        found = self._level_sizes(known, residuals, prior_weights)
        singles = [
            *candidates.curves(training, self._numbers, residuals),
            *candidates.own_values(training, self._numbers, residuals),
        ]
        found += self._choose(singles, known, residuals, len(singles), len(singles))
        for own in found:
            importances |= dict.fromkeys(training.positions(own.term.columns), np.inf)
        views = self._paired(bases, importances)
        pairs = list(candidates.pairs(training, views, residuals))
        # Real pairs make more pairs likely, as in the control of false discoveries.
        chosen = self._choose(
            pairs, known, residuals, len(pairs) / (1 + self._n_pairs) ** E("FD", 1), _PAIRS_A_ROUND
        )
        self._n_pairs += len(chosen)
        return found + chosen

    def _paired(self, bases: Sequence[Basis], importances: dict[int, float]) -> list[View]:
        """A numeric column that has a key of many values is paired as that, too."""
        dataset = self.training.dataset
        views = list(self._numbers)
        for basis in bases:
            if isinstance(basis, KeyBasis) and len(basis.columns) == 1 and basis.width > 1:
                (at,) = basis.columns
                if at in dataset.codes and replication(basis.totals, basis.totals.size):
                    views.append(View(at, dataset.codes[at], basis.width))
        views.sort(key=lambda view: -importances.get(view.at, 0.0))
        return sorted(views[:MAX_PAIRED], key=lambda view: view.at)

    def _choose(
        self,
        offered: Iterable[Candidate],
        known: dict[Term, Basis],
        residuals: Residuals,
        n_tried: float,
        limit: int,
    ) -> list[Found]:
        threshold, found = np.log(max(n_tried, 1.0)) + _MARGIN, []
        ranked = sorted(offered, key=lambda candidate: candidate.choices - candidate.gain)
        for candidate in ranked[: 4 * limit]:
            term = candidate.term
            if candidate.gain - candidate.choices < threshold or len(found) == limit:
                break
            if any(own.term == term for own in found) or not _is_new(term, known):
                continue
            cells, n_cells = candidate.cells()
            gain, precision = residuals.verified(cells, n_cells)
            width = 0 if isinstance(term, Curve) else np.count_nonzero(np.bincount(cells))
            is_dense = isinstance(term, Interaction) and bool(term.form)
            if is_dense and self._width + width > MAX_WIDTH:
                continue
            cost = _WORTH * self._gained * (1 + min(width, MAX_WIDTH) / 100)
            if gain - candidate.choices > max(threshold, cost):
                residuals.remove(cells, n_cells, precision)
                self._width += width * is_dense
                found.append(
                    Found(
                        term, None if isinstance(term, Curve) else precision * residuals.n0_factor
                    )
                )
        return found

    def _level_sizes(
        self, known: dict[Term, Basis], residuals: Residuals, prior_weights: dict[Basis, Array]
    ) -> list[Found]:
        """A key has absorbed part of such a trend, so only its prior's share of information is left."""
        keys = [
            basis
            for basis in prior_weights
            if isinstance(basis.term, Key) and isinstance(basis, KeyBasis)
        ]
        found = []
        for key in keys:
            term, trend = LevelSize(*key.term.columns), log_sizes(key.totals.size)
            if (
                term in known
                or key.values
                or key.width < 20
                or not self.free_mean
                or not trend.any()
            ):
                continue
            score, information = residuals.sums(self.training.memo["level", key.name], key.width)
            information *= prior_weights[key]
            trend = trend - (information @ trend / information.sum(1))[:, None]
            variance = np.maximum((information * trend**2).sum(1), (score**2 * trend**2).sum(1))
            squares = (
                residuals.share * np.square((score * trend).sum(1)) @ (1 / (variance + 1e-300))
            )
            if chdtrc(residuals.share * len(score), squares) < np.exp(-3 * _MARGIN) / len(keys):
                found.append(Found(term, None))
        return found


def _is_new(term: Term, known: dict[Term, Basis]) -> bool:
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


def prefers_equal_spread(key: KeyBasis, residuals: Residuals, levels: Array, shares: Array) -> bool:
    """Return whether a multinomial's levels vary alike in every class, and not as a Dirichlet's do.

    The residuals are those of the pooled `shares`.
    """
    alike, dirichlet = (
        residuals.verified(levels, key.width, s)[0] for s in (1.0, shares / shares.mean())
    )
    return alike - dirichlet > 2 * _MARGIN
