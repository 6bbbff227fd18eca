"""How much evidence a candidate needs, and which of those offered have it."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap

import numpy as np

from .._typing import Array
from ..terms import Interaction, Term
from .candidates import Candidate
from .evidence import Projection, Residuals, Verdict

#: The most coefficients of surfaces that the search adds.
MAX_WIDTH = 1500
#: The nats, beyond the log of the number tried, that show a table not to be linear and additive.
#: About one search in a hundred then adds a false term of each kind.
MARGIN = 2.0
#: After that, a curve need only be a little likelier than its line; more so among over this many
#: columns, where chance would favour many.
_LIKELIER, _FEW_CURVES = 0.25, 16
#: A term must also gain this share of what the model has gained over its intercept, and as much
#: again for each hundred coefficients that it costs.
_WORTH = 1e-3
#: New terms must together add this share, to be worth another fit.
_WORTH_A_FIT = 3e-3


@dataclass(frozen=True)
class Found:
    term: Term
    #: Where its n0 may start.
    n0: float | None = None
    gain: float = np.inf


@dataclass(frozen=True)
class Look:
    """What one fit shows."""

    residuals: Residuals
    unexplained: Projection
    #: The log-likelihood that it has gained over its intercept.
    gained: float
    #: Each key's codes and number of levels.
    keys: Sequence[tuple[Array, int]] = ()

    @cached_property
    def unlearned(self) -> float:
        """The most that a key has yet to learn, which also speaks for any cells its rows share."""
        return max([0.0, *starmap(self.residuals.cell_gain, self.keys)])

    def pays_for_a_fit(self, found: Sequence[Found]) -> bool:
        return sum(own.gain for own in found) > _WORTH_A_FIT * self.gained


@dataclass
class Chooser:
    #: How many terms of each kind have joined.
    counts: Counter[str] = field(default_factory=Counter)
    #: Whether a curve or a pair has.
    is_bent: bool = False
    _width: int = 0

    def choose(
        self, kind: str, offered: Sequence[Candidate], look: Look, limit: int, n_tried: int
    ) -> list[Found]:
        """Take the best candidate, and judge the others by what it leaves.

        Verdicts are dear, so a candidate gets one only when its last score could still lead. The
        first curves or pairs may make up the margin together; if they do not, none joins.
        """
        residuals, found, width = look.residuals, dict[Term, Found](), self._width
        unlearned = look.unlearned if any(own.stands_alone for own in offered) else 0.0
        before, doubt = (residuals.score, residuals.squares), 0.0 if self.is_bent else MARGIN
        queue = [(own.choices - own.hope, at) for at, own in enumerate(offered)]
        heapq.heapify(queue)
        verdicts: dict[int, Verdict] = {}
        budget = 5 * limit
        while queue and len(found) < limit:
            cost, at = heapq.heappop(queue)
            candidate, lead = offered[at], -cost
            threshold = _threshold(kind, candidate, n_tried, self.counts[kind] + len(found), doubt)
            threshold += unlearned * candidate.stands_alone
            # What a key hides matters for new levels, whatever the key gains on the known ones.
            is_hidden = candidate.hope == np.inf
            worth = _WORTH * look.gained * (not is_hidden)
            if lead < max(threshold, worth) or candidate.term in found:
                continue
            if at not in verdicts:
                if (budget := budget - 1) >= 0:
                    verdicts[at] = candidate.judge(residuals, look.unexplained)
                    heapq.heappush(queue, (candidate.choices - verdicts[at].gain, at))
                continue
            term, verdict = candidate.term, verdicts[at]
            dense_width = verdict.width * (isinstance(term, Interaction) and bool(term.form))
            price = worth * (1 + min(verdict.width, MAX_WIDTH) / 100)
            if lead < price or width + dense_width > MAX_WIDTH:
                continue
            # Curves and pairs often stand in for each other, and the best may lead by chance.
            # Half stays, so that a cheap rival joins too and the fit weighs the two.
            residuals.remove(verdict.effect * (1.0 if candidate.stands_alone else 0.5))
            verdicts.clear()
            n0 = None if kind == "curves" else verdict.precision * residuals.n0_factor
            found[term] = Found(term, n0, np.inf if is_hidden else verdict.gain)
            width += dense_width
            doubt -= lead - threshold + MARGIN * candidate.stands_alone
        if doubt > 0:
            residuals.score, residuals.squares = before
            return []
        self.counts[kind] += len(found)
        self.is_bent, self._width = self.is_bent or kind != "values", width
        return list(found.values())


def _threshold(kind: str, candidate: Candidate, n_tried: int, n_found: int, doubt: float) -> float:
    """Return the log odds against a candidate. Each term of a kind eases the next."""
    eased = float(np.log(n_tried / (1 + n_found) ** 2))
    if candidate.stands_alone:
        return MARGIN + max(eased, -1)
    if doubt > 0:
        return float(np.log(n_tried / (1 + n_found)))
    if kind == "curves":
        return _LIKELIER + max(float(np.log(n_tried / _FEW_CURVES)), 0)
    return MARGIN / 2 + max(eased, 0)
