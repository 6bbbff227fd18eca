"""Terms of one column that are worth a closer look, scored from histograms of the residuals."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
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
#: The average of a cell with fewer rows than this is still skewed.
_FEW_ROWS = 20


@dataclass(frozen=True)
class Candidate:
    term: Term
    #: A first score, and the most that a verdict may find.
    gain: float
    hope: float
    judge: Callable[[Residuals, Projection], Verdict]
    #: The log odds against this form, and these columns.
    choices: float = 0.0
    #: Whether it needs the full margin, whatever else was found. Those of many cells are dear.
    stands_alone: bool = False

    @classmethod
    def of_cells(cls, term: Term, cells: Cells, gain: float, choices: float = 0.0) -> Self:
        """`cells` returns each row's cell, and how many there may be."""
        return cls(term, gain, gain, lambda own, _: own.of_cells(*cells()), choices, True)

    @classmethod
    def of_contrasts(
        cls,
        term: Term,
        cells: Cells,
        sides: Callable[[], tuple[Array, Array]],
        gain: float,
        choices: float = 0.0,
        is_hidden: bool = False,
    ) -> Self:
        """The cells form a table whose margins the model has, with contrasts for its `sides`.

        The model hides part of any contrast from a histogram, and a key may hide all of it.
        """
        hope = np.inf if is_hidden else min(3 * gain, gain + 6)

        def judge(residuals: Residuals, unexplained: Projection) -> Verdict:
            verdict = residuals.of_contrasts(cells()[0], *sides(), unexplained)
            return verdict._replace(gain=min(verdict.gain, hope))

        return cls(term, gain, hope, judge, choices, is_hidden)


def curves(
    training: Training, numbers: Sequence[View], residuals: Residuals, hidden: Container[View] = ()
) -> list[Candidate]:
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
        Candidate.of_contrasts(
            Curve(training.labels[view.at]),
            partial(view.cells, None),
            partial(_turned, *own),
            gain,
            is_hidden=view in hidden,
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
    n_rows, capped = training.dataset.totals.rows.sum(), cache(residuals.capped)
    for view in numbers:
        own = training.distinct(view.at)
        if view.at not in training.dataset.codes and 3 < len(own.values) < 0.9 * n_rows:
            cells = own.codes, len(own.values) + 1
            term = Key.of([training.labels[view.at]], [OWN_VALUES])
            plain = Candidate.of_cells(term, partial(_given, *cells), residuals.cell_gain(*cells))
            is_fine = residuals.is_skewed and n_rows < _FEW_ROWS * len(own.values)
            yield _with_capped(plain, capped().of_cells(*cells).gain) if is_fine else plain


def _with_capped(plain: Candidate, gain: float) -> Candidate:
    """In small cells a few large amounts drown what all the others show of a key."""
    if gain <= plain.gain:
        return plain

    def judge(residuals: Residuals, unexplained: Projection) -> Verdict:
        return plain.judge(residuals, unexplained)._replace(gain=gain)

    return replace(plain, gain=gain, hope=gain, judge=judge)


def _given(cells: Array, n_cells: int) -> tuple[Array, int]:
    return cells, n_cells
