"""A smooth function of a number or a date."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._input.features import Features
from .._solver.blocks import Columns, Expansion
from .._solver.effects import Batch
from .._typing import Array, Matrix
from .base import Fitted, Report, Term
from .slopes import SlopesBasis
from .smooth import SmoothBasis, expansion, hats, link_report
from .training import Training

#: How many halvings of the range count as broad shapes.
_BROAD_LEVELS = 3
#: The slope alone may be right. So without evidence a curve is shrunk this much more than a slope.
_RESTRAINT = 10.0


class Curve(Term):
    """A smooth function of a number or a date, on top of its slope.

    Past the training range it goes on as a straight line for one more span, and then stays level.

    Parameters
    ----------
    column : str or int
        A name or position in X. Text that spells numbers or dates, and an ordered categorical,
        also serve.
    """

    def __init__(self, column: str | int) -> None:
        super().__init__(column)

    def bind(self, training: Training) -> "CurveBasis":
        (at,) = training.positions(self.columns)
        knots, has_slope = training.distinct(at).knots, at not in training.dataset.codes
        if not has_slope and not len(knots):
            raise ValueError(f"{self} needs numbers or dates, and that column is a key of neither.")
        if len(knots) < 2 + has_slope:
            return CurveBasis(self, (at,), None, knots, np.zeros((len(knots), 0)), 0, np.zeros(0))
        (shapes, n_coarse), size = curve_shapes(len(knots)), training.dataset.totals.size
        line = (knots - knots[0]) / (knots[-1] - knots[0])
        index, weight = hats(training.features.place(at, knots), len(knots))
        squares = weight * weight * size[:, None]
        beside = np.bincount(index[:, 0], weight[:, 0] * weight[:, 1] * size, len(knots))[:-1]
        gram = np.diag(np.bincount(index.ravel(), squares.ravel(), len(knots)))
        gram += np.diag(beside, 1) + np.diag(beside, -1)
        # Without its mean and slope, the curve leaves the column's own slope as the average one.
        base = np.column_stack([np.ones(len(knots)), line][: 1 + has_slope])
        shapes = shapes if has_slope else np.column_stack([line, shapes])
        shapes = (
            shapes - base @ np.linalg.lstsq(base.T @ gram @ base, base.T @ gram @ shapes, None)[0]
        )
        units = np.einsum("ij,ij->j", shapes, gram @ shapes) / size.sum()
        return CurveBasis(self, (at,), None, knots, shapes, n_coarse + (not has_slope), units)


@dataclass(frozen=True, eq=False)
class CurveBasis(SmoothBasis):
    """Straight between knots. Broad shapes and narrow ones each have an n0."""

    knots: Array
    #: Each basis function's value at each knot.
    shapes: Array
    n_coarse: int
    #: Their variances over the training rows.
    units: Array

    @property
    def width(self) -> int:
        return self.shapes.shape[1]

    @property
    def numbers_read(self) -> Sequence[int]:
        return self.columns

    def block(self, features: Features) -> Expansion:
        position, n_knots = features.place(self.columns[0], self.knots) + 1, len(self.knots) + 2
        if (beyond := self._beyond(features)) is not None:
            position += beyond
        return expansion(*hats(position, n_knots), self._extended)

    def breaks(self) -> dict[int, Array | None]:
        low, high = self.knots[[0, -1]]
        return {self.columns[0]: np.r_[2 * low - high, self.knots, 2 * high - low]}

    def batches(self, size: float) -> list[Batch]:
        parts = np.arange(self.n_coarse), np.arange(self.n_coarse, self.width)
        size *= _RESTRAINT
        return [Batch(part, size, self.units[part].mean(), True) for part in parts if len(part)]

    def unknown(self, features: Features, fitted: Fitted) -> Array | None:
        """Past its range a curve may bend as much as within it, and a gap may hide any of it."""
        gaps, beyond = np.isnan(features.number(self.columns[0])), self._beyond(features)
        for term in fitted.terms:
            if isinstance(term, SlopesBasis) and self.columns[0] in np.take(
                term.columns, term.gaps
            ):
                gaps[:] = False
        if self.variance is None or (beyond is None and not gaps.any()):
            return None
        return np.outer(gaps + (0.0 if beyond is None else (4 * beyond) ** 2), self.variance)

    def report(self, fitted: Fitted, labels: Array) -> Report:
        (at,), knots = self.columns, self.knots
        steps = np.arange(3 * len(knots) - 2) / 3
        grid = np.interp(steps, np.arange(len(knots)), knots) if len(knots) else knots
        features = Features(len(grid), {}, spelled={at: grid})
        blocks: dict[Any, Any] = {self: self.block(features)} if self.varies else {}
        for term in fitted.terms:
            if isinstance(term, SlopesBasis) and at in term.columns:
                slot, scaling = term.columns.index(at), term.scaling
                cells = np.arange(len(grid)), np.full(len(grid), slot)
                X = sparse.csr_array((grid - scaling.centre[slot], cells), (len(grid), term.width))
                blocks[term] = Columns(X, np.zeros(term.width), scaling.inverse_range)
        return link_report(fitted, {"key": grid}, blocks)

    @cached_property
    def _extended(self) -> Matrix:
        """The shapes, with a knot one span past each end.

        An end's slope is measured from the middle knot, as that of its last step is mostly noise.
        """
        knots, shapes, span = self.knots, self.shapes, self.knots[-1] - self.knots[0]
        low, high = (
            shapes[end] + (shapes[end] - shapes[middle]) * span / abs(knots[end] - knots[middle])
            for end, middle in ((0, len(knots) // 2), (-1, (len(knots) - 1) // 2))
        )
        return sparse.csr_array(np.vstack([low, shapes, high]))

    def _beyond(self, features: Features) -> Array | None:
        """Return how many spans each row lies past the range, from -1 to 1; None if none does."""
        values, low, high = features.number(self.columns[0]), self.knots[0], self.knots[-1]
        if not (np.fmin.reduce(values) < low or np.fmax.reduce(values) > high):
            return None
        return np.nan_to_num((values - values.clip(low, high)) / (high - low)).clip(-1, 1)


@cache
def curve_shapes(n_knots: int) -> tuple[Array, int]:
    """Return a line in rank, then ever narrower and lower hats; and how many of these are broad."""
    rank = np.linspace(0, 1, n_knots)[:, None]
    levels = [rank]
    for level in range(int(np.ceil(np.log2(n_knots - 1)))):
        peaks = np.arange(1, 2 ** (level + 1), 2)
        levels.append(np.maximum(1 - np.abs(rank * 2 ** (level + 1) - peaks), 0) * 2.0**-level)
    return np.hstack(levels), sum(part.shape[1] for part in levels[: 1 + _BROAD_LEVELS])
