"""Terms of one column that are worth a closer look, scored from histograms of the residuals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from .._typing import Array
from ..terms import Curve, Key, Term
from ..terms.curve import curve_shapes
from ..terms.key import OWN_VALUES
from ..terms.training import Training
from .evidence import Projection, Residuals, Verdict, centred, contrast_sums, contrasts, rotation
from .views import N_BINS, View

Cells = Callable[[], tuple[Array, int]]
#: The contrast of a side with one bin.
_WHOLE = np.ones((1, 1))


@dataclass(frozen=True)
class Candidate:
    term: Term
    #: A first score, which the search then verifies.
    gain: float
    #: Returns each row's cell, and how many there may be.
    cells: Cells
    #: If the cells form a table whose margins the model has, returns the contrasts of each side.
    contrasts: Callable[[], tuple[Array, Array]] | None = None
    #: The log odds against this form, and these columns.
    choices: float = 0.0
    #: Whether it needs the full margin, whatever else was found. Those of many cells are dear.
    stands_alone: bool = False

    @classmethod
    def of_cells(cls, term: Term, cells: Cells, gain: float, choices: float = 0.0) -> Self:
        return cls(term, gain, cells, None, choices, stands_alone=True)

    @property
    def hope(self) -> float:
        """The most that a verdict may find. The model hides part of a contrast from a histogram."""
        return self.gain if self.contrasts is None else min(3 * self.gain, self.gain + 6)

    def judge(self, residuals: Residuals, unexplained: Projection) -> Verdict:
        cells, n_cells = self.cells()
        if self.contrasts is None:
            return residuals.of_cells(cells, n_cells)
        verdict = residuals.of_contrasts(cells, *self.contrasts(), unexplained)
        return verdict._replace(gain=min(verdict.gain, self.hope))


def curves(training: Training, numbers: Sequence[View], residuals: Residuals) -> list[Candidate]:
    """Score each curve's own basis on the column's bins, less the line that the model has."""
    numbers = [v for v in numbers if v.n_knots > 2 or v.at in training.dataset.codes]
    if not numbers:
        return []
    sums = np.stack([residuals.sums(view.codes, N_BINS) for view in numbers], axis=2)
    sums[..., -1] = 0  # a gap has an effect of its own
    lines, information = np.zeros((len(numbers), N_BINS)), sums[1].mean(0)
    for line, view in zip(lines, numbers, strict=True):
        line[: view.n_knots] = 0 if view.at in training.dataset.codes else view.means
    shapes = centred(np.array([_even_shapes(v.n_knots) for v in numbers]), information, lines)
    shapes[:, -1] = 0
    gains = residuals.gain(*contrast_sums(sums[0, ..., None], sums[1, ..., None], shapes, _WHOLE))
    return [
        Candidate(
            Curve(training.labels[view.at]), gain, partial(view.cells, None), partial(_turned, *own)
        )
        for view, gain, *own in zip(numbers, gains, shapes, information, strict=True)
    ]


@cache
def _even_shapes(n_knots: int) -> Array:
    """Return a curve's shapes, turned to be uncorrelated if the bins hold equal information."""
    shapes, information = np.zeros((N_BINS, N_BINS - 2)), 1.0 * (np.arange(N_BINS) < n_knots)
    own = curve_shapes(n_knots)[0]
    shapes[:n_knots, : own.shape[1]] = own
    return contrasts(shapes, information)


def _turned(shapes: Array, information: Array) -> tuple[Array, Array]:
    return shapes @ rotation(shapes, information), _WHOLE


def own_values(
    training: Training, numbers: Sequence[View], residuals: Residuals
) -> Iterator[Candidate]:
    """How an unnamed ID, a postcode or an hour gets its effects."""
    n_rows = training.dataset.totals.rows.sum()
    for view in numbers:
        own = training.distinct(view.at)
        if view.at not in training.dataset.codes and 3 < len(own.values) < 0.9 * n_rows:
            cells = own.codes, len(own.values) + 1
            term = Key.of([training.labels[view.at]], [OWN_VALUES])
            gain = float(residuals.gain(*residuals.sums(*cells)))
            yield Candidate.of_cells(term, partial(_given, *cells), gain)


def _given(cells: Array, n_cells: int) -> tuple[Array, int]:
    return cells, n_cells
