"""Columns as the search sees them: each row in one of a few bins, or in one of a key's levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.integers import factorize
from .._typing import Array
from ..terms.interaction import LEVELS
from ..terms.training import MAX_KNOTS, Training

#: A number's bins: one that ends at each knot, and then one for missing.
N_BINS = MAX_KNOTS + 1


@dataclass(frozen=True)
class View:
    """A column, by its position, as a number if it has `knots` and otherwise as a key."""

    at: int
    codes: Array
    width: int
    knots: Array | None = None
    #: The mean of each of a number's bins, as a share of its range.
    means: Array | None = None

    @classmethod
    def of_number(cls, training: Training, at: int) -> "View":
        own = training.distinct(at)
        bins = np.append(own.knots.searchsorted(own.values), MAX_KNOTS)
        shares = (own.values - own.values[:1]) / (
            np.ptp(own.values) if len(own.values) > 1 else 1.0
        )
        means = np.bincount(bins[:-1], shares * own.rows) / np.bincount(bins[:-1], own.rows)
        return cls(at, bins.take(own.codes), N_BINS, own.knots, means)

    @property
    def n_knots(self) -> int:
        return 0 if self.knots is None else len(self.knots)

    @property
    def is_small(self) -> bool:
        return self.width <= N_BINS

    def grouping(self, resolution: Any) -> Array:
        """Return each bin's cell in a part that sees the column so."""
        if self.knots is None or resolution is LEVELS:
            return np.arange(self.width)
        if isinstance(resolution, float):
            cells, missing = (
                (np.arange(N_BINS) > self.knots.searchsorted(resolution)).astype(np.intp),
                2,
            )
        else:
            missing = min(resolution, len(self.knots))
            cells = np.minimum(np.arange(N_BINS) * missing // len(self.knots), missing - 1)
        cells[-1] = missing
        return cells

    def cells(self, resolution: Any) -> tuple[Array, int]:
        if self.knots is None:
            return self.codes, self.width
        grouping = self.grouping(resolution)
        return grouping.take(self.codes), int(grouping[-1]) + 1


def joint(first: tuple[Array, int], second: tuple[Array, int]) -> tuple[Array, int]:
    """Return each row's pair of cells, and how many such pairs there may be."""
    cells, n_cells = first[0] * second[1] + second[0], first[1] * second[1]
    if n_cells <= 4 * len(cells):
        return cells, n_cells
    used, cells = factorize(cells)
    return cells, len(used)


def first_equal_rows(training: Training) -> Array | None:
    """Return for each row the first that equals it in X, or None where equal rows are the evidence.

    Keys and whole numbers repeat by their nature. Rows that also agree in a measurement are copies,
    or share a cause that X lacks, so their agreement speaks for no column or pair in particular.
    """
    dataset, numeric = training.dataset, training.layout.numeric
    numbers = [training.distinct(at) for at in numeric]
    if not any((own.values % 1).any() for own in numbers):
        return None
    n_rows = len(dataset.totals)
    cells = np.zeros(n_rows, np.intp), 1
    for codes in [*(own.codes for own in numbers), *dataset.codes.values()]:
        cells = joint(cells, (codes, int(codes.max()) + 1))
        if cells[1] == n_rows and np.bincount(cells[0]).max() == 1:
            return np.arange(n_rows)
    first = np.empty(cells[1], np.intp)
    first[cells[0][::-1]] = np.arange(n_rows)[::-1]
    return first[cells[0]]
