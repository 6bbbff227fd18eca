"""Columns as the search sees them: each row in one of a few bins, or in one of a key's levels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from .._input.integers import factorize, representatives
from .._typing import Array
from ..terms.interaction import LEVELS
from ..terms.training import MAX_KNOTS, Training

#: A number's bins: one that ends at each knot, and then one for missing.
N_BINS = MAX_KNOTS + 1


@dataclass(frozen=True, eq=False)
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
        knots, column = own.knots, np.ascontiguousarray(training.number(at))
        # Counting the few knots below each value is several times quicker than bisection.
        bins = (column > knots[:, None]).view(np.uint8).sum(0, dtype=np.uint8)
        bins[np.isnan(column)] = MAX_KNOTS
        if len(knots) < 2:
            return cls(at, bins, N_BINS, knots)
        starts = np.append(0, own.values.searchsorted(knots[:-1]) + 1)
        shares = (own.values - knots[0]) / (knots[-1] - knots[0]) * own.rows
        means = np.add.reduceat(shares, starts) / np.add.reduceat(own.rows, starts)
        return cls(at, bins, N_BINS, knots, means)

    @property
    def n_knots(self) -> int:
        return 0 if self.knots is None else len(self.knots)

    @property
    def is_small(self) -> bool:
        return self.width <= N_BINS

    @property
    def is_ordered(self) -> bool:
        return self.knots is not None or self.width == 2

    def shapes(self, n_knots: int) -> Array:
        """Return each bin's weight on each level, or on each of this many knots and on a gap."""
        if self.knots is None:
            return np.eye(N_BINS, self.width)
        count = min(n_knots, self.n_knots)
        position = np.arange(N_BINS)[:, None] * (count - 1) / (self.n_knots - 1)
        shapes = np.maximum(1 - np.abs(position - np.arange(count + 1)), 0)
        shapes[-1] = np.arange(count + 1) == count
        return shapes

    def merging(self, resolution: int) -> Array:
        """Return the matrix that adds the bins up into cells."""
        if self.knots is None:
            return self.shapes(resolution)
        grouping = self.grouping(resolution)
        return np.eye(grouping[-1] + 1)[grouping]

    def waves(self, n_waves: int) -> Array:
        """Return ever shorter cosines of each bin's rank, with a mean of zero over the rows."""
        waves = np.pi * (self._shares.cumsum() - self._shares / 2)
        waves = np.cos(np.arange(1, n_waves + 1)[:, None] * waves)
        return (waves - (waves @ self._shares)[:, None]).astype(np.float32)

    @cached_property
    def _shares(self) -> Array:
        return np.bincount(self.codes) / len(self.codes)

    def grouping(self, resolution: Any) -> Array:
        """Return each bin's cell in a part that sees the column so."""
        assert self.knots is not None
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
        if self.knots is None or resolution is LEVELS:
            return self.codes, self.width
        grouping = self.grouping(resolution)
        return grouping.take(self.codes), int(grouping[-1]) + 1


def constant_within(levels: Array, views: Iterable[View]) -> list[View]:
    """Return the views that describe a key's levels."""
    peers = representatives(levels, levels.max() + 1)[levels]
    return [
        view
        for view in views
        if all(np.array_equal(view.codes[:n], view.codes.take(peers[:n])) for n in (500, None))
    ]


def joint(first: tuple[Array, int], second: tuple[Array, int]) -> tuple[Array, int]:
    """Return each row's pair of cells, and how many such pairs there may be."""
    cells = np.multiply(first[0], second[1], dtype=np.intp) + second[0]
    n_cells = first[1] * second[1]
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
    if all(np.array_equal(own.values, own.values.round()) for own in numbers):
        return None
    n_rows = len(dataset.totals)
    if any(len(own.values) == n_rows for own in numbers):
        return np.arange(n_rows)
    cells = np.zeros(n_rows, np.intp), 1
    for codes in chain((own.codes for own in numbers), dataset.codes.values()):
        cells = joint(cells, (codes, int(codes.max()) + 1))
        if cells[1] == n_rows and np.bincount(cells[0]).max() == 1:
            return np.arange(n_rows)
    first = np.empty(cells[1], np.intp)
    first[cells[0][::-1]] = np.arange(n_rows)[::-1]
    return first[cells[0]]
