"""The joint effect of two columns, beyond each one's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from .._input.features import Features
from .._input.integers import IntegerIndex, factorize
from .._input.keys import sort_order
from .._solver.blocks import Expansion
from .._solver.effects import Batch
from .._typing import Array
from .base import Basis, Fitted, Report, Term
from .key import KeyBasis, frame_ready
from .smooth import SmoothBasis, expansion, hats, link_report
from .training import MAX_KNOTS, Training

#: A part sees a key by its levels. It sees a number as a line in its values, through an integer of
#: knots at even steps of rank, or cut at a float.
LEVELS, LINE = None, 1
_FOR_NUMBERS, _BESIDE_A_KEY = (LINE, 2, 4, 9), (LINE, 2, 5)


class Interaction(Term):
    """What two columns do together: a surface, a curve for each level, or a joint key.

    Parameters
    ----------
    a, b : str or int
        Names or positions in X, of numbers, dates or keys.
    """

    def __init__(self, a: str | int, b: str | int) -> None:
        super().__init__(a, b)

    def bind(self, training: Training) -> Basis:
        columns, size = training.positions(self.columns), training.dataset.totals.size
        are_keys = [at in training.dataset.codes for at in columns]
        if all(are_keys) and not self.form:
            return KeyBasis.learn(self, training)
        counts = _BESIDE_A_KEY if any(are_keys) else _FOR_NUMBERS
        parts = self.form or [tuple(LEVELS if key else k for key in are_keys) for k in counts]
        knots = [
            None if view is LEVELS else training.distinct(at).knots
            for view, at in zip(parts[0], columns, strict=True)
        ]
        if any(own is not None and not len(own) for own in knots):
            parts = []
        basis = SurfaceBasis(self, columns, None, list(parts), knots, [], [])
        for part in parts:
            cells, weights = basis.cells_of(training.features, part)
            basis.cells.append(factorize(cells[weights > 0])[0])
            basis.units.append(
                np.einsum("ij,ij,i", weights, weights, size) / size.sum() / len(basis.cells[-1])
            )
        return basis


@dataclass(frozen=True, eq=False)
class SurfaceBasis(SmoothBasis):
    """A sum of parts, each a grid of local effects with an n0. Past the range it stays level."""

    #: How each part sees the two columns.
    parts: list[tuple[Any, ...]]
    #: Of each column; None for a key.
    knots: list[Array | None]
    #: Each part's cells that training reached, and their mean square there.
    cells: list[Array]
    units: list[float]

    @property
    def width(self) -> int:
        return sum(map(len, self.cells))

    @property
    def numbers_read(self) -> Sequence[int]:
        return [at for at, knots in zip(self.columns, self.knots, strict=True) if knots is not None]

    def cells_of(self, features: Features, part: tuple[Any, ...]) -> tuple[Array, Array]:
        """Return the cells that each row touches, and its weight in each."""
        sides = [self._axis(features, side, view) for side, view in enumerate(part)]
        (a, u), (b, v) = sides[::-1] if part[1] is LEVELS else sides  # b is a number's
        cells = np.empty((features.n_rows, a.shape[1] * b.shape[1]), dtype=np.intp)
        weights = np.empty(cells.shape)
        for slot, (i, j) in enumerate(product(range(a.shape[1]), range(b.shape[1]))):
            np.add(a[:, i] * (MAX_KNOTS + 1), b[:, j], out=cells[:, slot])
            np.multiply(u[:, i], v[:, j], out=weights[:, slot])
        return cells, weights

    def block(self, features: Features) -> Expansion:
        indexes, weights, start = [], [], 0
        for part, known in zip(self.parts, self._indexes, strict=True):
            cells, weight = self.cells_of(features, part)
            index = known.find(cells.ravel()).reshape(cells.shape).astype(np.int32)
            weight[index < 0] = 0
            weights.append(weight)
            indexes.append(np.maximum(index, 0) + start)
            start += len(known.distinct)
        return expansion(np.hstack(indexes), np.hstack(weights), self._identity)

    def breaks(self) -> dict[int, Array | None]:
        found = dict(zip(self.columns, self.knots, strict=True))
        for part in self.parts:
            for at, knots, view in zip(self.columns, self.knots, part, strict=True):
                if isinstance(view, float):
                    found[at] = np.r_[found[at], view, np.nextafter(view, np.inf)]
                elif knots is not None:
                    peaks = np.linspace(0, len(knots) - 1, min(view, len(knots)))
                    found[at] = np.r_[found[at], np.interp(peaks, np.arange(len(knots)), knots)]
        return found

    def batches(self, size: float) -> list[Batch]:
        members = np.split(np.arange(self.width), np.cumsum([*map(len, self.cells)])[:-1])
        return [Batch(own, size, unit) for own, unit in zip(members, self.units, strict=True)]

    def unknown(self, features: Features, fitted: Fitted) -> Array | None:
        """The share of a row's weight that is in new cells may hide any of the effect."""
        lost = np.maximum(1 - self.block(features).local.sum(1) / len(self.parts), 0)
        return None if self.variance is None or lost.max() < 1e-9 else np.outer(lost, self.variance)

    def report(self, fitted: Fitted, labels: Array) -> Report:
        axes = [
            sort_order(fitted.vocabularies[at].values)
            if knots is None
            else np.union1d(knots[::2], knots[-1:])
            for at, knots in zip(self.columns, self.knots, strict=True)
        ]
        grid = [values.ravel() for values in np.meshgrid(*axes, indexing="ij")]
        features, columns = Features(len(grid[0]), {}), {}
        for at, knots, values in zip(self.columns, self.knots, grid, strict=True):
            (features.codes if knots is None else features.spelled)[at] = values
            shown = frame_ready(fitted.vocabularies[at].values)[values] if knots is None else values
            columns[f"key_{labels[at]}"] = shown
        return link_report(fitted, columns, {self: self.block(features)} if self.varies else {})

    def _axis(self, features: Features, side: int, view: Any) -> tuple[Array, Array]:
        """Return the positions along one column that each row touches, and their weights."""
        at, knots = self.columns[side], self.knots[side]
        if knots is None:
            codes = features.codes[at][:, None]
            return np.maximum(codes, 0), (codes >= 0).astype(float)
        if isinstance(view, float):
            values = features.number(at)[:, None]
            return (values > view) + 2 * np.isnan(values), np.ones(values.shape)
        if view == LINE:
            ends = np.unique(knots[[0, -1]])
            n_knots, position = len(ends), np.interp(features.number(at), ends, range(len(ends)))
        else:
            n_knots = min(view, len(knots))
            position = features.place(at, knots) * (n_knots - 1) / max(len(knots) - 1, 1)
        index, weight = hats(position, n_knots)
        if (gaps := np.isnan(position)).any():
            index[gaps, 0], weight[gaps, 0] = n_knots, 1.0
        return index, weight

    @cached_property
    def _indexes(self) -> list[IntegerIndex]:
        return [IntegerIndex(cells) for cells in self.cells]

    @cached_property
    def _identity(self) -> Any:
        return sparse.eye_array(self.width, format="csr")
