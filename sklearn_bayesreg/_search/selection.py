"""Which candidates join the model in one round."""

from collections import Counter
from collections.abc import Sequence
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

#: Pairs are formed among this many columns.
MAX_PAIRED = 16
#: The most pairs that one round adds, and the most coefficients of surfaces that the search adds.
_PAIRS_A_ROUND, MAX_WIDTH = 8, 1500
#: A term must gain this many nats beyond the log of the number tried. About one search in a hundred
#: then adds a false term of each kind.
_MARGIN = 2.0
#: Once a table is known not to be linear, a curve need only be a little likelier than its line;
#: more so in a wide table, where chance would favour many.
_LIKELIER = 0.25
#: A term must also gain this share of what the model has gained over its intercept, and as much
#: again for each hundred coefficients that it costs.
_WORTH = 1e-4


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
    _counts: Counter[str] = field(default_factory=Counter)
    _looks: int = 0
    _width: int = 0
    _gained: float = 0.0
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
        self._gained, is_first = gained, not self._looks
        self._looks += 1
        found = self._level_sizes(known, residuals, prior_weights)
        curves = {
            own.term.columns: own for own in candidates.curves(training, self._numbers, residuals)
        }
        values = list(candidates.own_values(training, self._numbers, residuals))
        # Where a curve explains much of what a column's values would, it goes first.
        values = [
            own
            for own in values
            if (curve := curves[own.term.columns]).term in known
            or curve.gain < _MARGIN / 2
            or own.gain > 3 * (curve.gain + _MARGIN)
        ]
        keys = self._choose("values", values, known, residuals, len(values))
        taken = {own.term.columns for own in keys}
        others = [own for columns, own in curves.items() if columns not in taken]
        found += keys + self._choose("curves", others, known, residuals, len(others))
        if is_first and found:  # pairs would claim what these are about to explain
            return found
        for own in found:
            importances |= dict.fromkeys(training.positions(own.term.columns), np.inf)
        pairs = list(
            candidates.pairs(training, self._paired(bases, importances, residuals), residuals)
        )
        return found + self._choose("pairs", pairs, known, residuals, _PAIRS_A_ROUND)

    def _paired(
        self, bases: Sequence[Basis], importances: dict[int, float], residuals: Residuals
    ) -> list[View]:
        """Return the columns to pair: any whose product stands out, then those of most effect."""
        dataset = self.training.dataset
        views = list(self._numbers)
        for basis in bases:
            if isinstance(basis, KeyBasis) and len(basis.columns) == 1 and basis.width > 1:
                (at,) = basis.columns
                if at in dataset.codes and replication(basis.totals, basis.totals.size):
                    views.append(View(at, dataset.codes[at], basis.width))
        first = candidates.twisted(views, residuals) if len(views) > MAX_PAIRED else ()
        views.sort(key=lambda view: (view.at not in first, -importances.get(view.at, 0.0)))
        return sorted(views[:MAX_PAIRED], key=lambda view: view.at)

    def _choose(
        self,
        kind: str,
        offered: list[Candidate],
        known: dict[Term, Basis],
        residuals: Residuals,
        limit: int,
    ) -> list[Found]:
        """The first term of a kind must stand out among all tried; each one eases the next."""
        found: list[Found] = []
        ranked = sorted(
            (own for own in offered if _is_new(own.term, known)),
            key=lambda own: own.choices - own.gain,
        )
        for candidate in ranked[: 4 * limit]:
            term, gain, n0, width = candidate.term, candidate.gain, None, 0
            threshold = _MARGIN + max(np.log(len(offered) / (1 + self._counts[kind]) ** 2), -1)
            if kind == "curves" and self._counts.total():
                threshold = _LIKELIER + max(np.log(len(offered) / MAX_PAIRED), 0)
            if gain - candidate.choices < threshold or len(found) == limit:
                break
            if any(own.term == term for own in found):
                continue
            if candidate.cells is not None:
                cells, n_cells = candidate.cells()
                gain, precision = residuals.verified(cells, n_cells)
                width, n0 = (
                    int(np.count_nonzero(np.bincount(cells))),
                    precision * residuals.n0_factor,
                )
            dense_width = width * (isinstance(term, Interaction) and bool(term.form))
            cost = _WORTH * self._gained * (1 + min(width, MAX_WIDTH) / 100)
            if (
                gain - candidate.choices > max(threshold, cost)
                and self._width + dense_width <= MAX_WIDTH
            ):
                if candidate.cells is not None:
                    # Pairs often stand in for each other, and the best of them may lead by chance.
                    # Half stays, so that a strong rival joins too and the fit weighs the two.
                    residuals.remove(cells, n_cells, precision, 0.5 if kind == "pairs" else 1.0)
                self._width += dense_width
                self._counts[kind] += 1
                found.append(Found(term, n0))
        return found

    def _level_sizes(
        self, known: dict[Term, Basis], residuals: Residuals, prior_weights: dict[Basis, Array]
    ) -> list[Found]:
        """A key absorbs part of such a trend, and leaves its prior's share of the information."""
        keys = [
            basis
            for basis in prior_weights
            if isinstance(basis.term, Key) and isinstance(basis, KeyBasis)
        ]
        found = []
        for key in keys:
            term = LevelSize(*key.term.columns)
            if term in known or not (self.free_mean and _size_is_settled(key)):
                continue
            if not (trend := log_sizes(key.totals.size)).any():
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


def _size_is_settled(key: KeyBasis) -> bool:
    """Return whether there are enough levels for a trend, each with one size or a count of rows.

    Where levels have several rows of many trials, such as seasons, a small level may be a newcomer
    whose next row is large, and a trend in past sizes then misleads.
    """
    rows, size = key.totals.rows, key.totals.size
    return not key.values and key.width >= 20 and (rows.max() <= 1 or np.allclose(rows, size))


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
        residuals.gains_by_cell(levels, key.width, spread)
        for spread in (np.ones(len(shares)), shares / shares.mean())
    )
    lead = alike - dirichlet  # Vuong's test, as neither prior need be true
    return bool(lead.sum() > 2 * _MARGIN + 3 * lead.std() * np.sqrt(len(lead)))
