"""The training rows, as terms consult them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._input.dataset import Dataset
from .._input.features import Features
from .._input.layout import Layout
from .._input.numbers import numbers_of_keys
from .._input.totals import is_constant
from .._solver.blocks import Block
from .._typing import Array

#: A column has at most this many knots.
MAX_KNOTS = 33


class Distinct:
    """A numeric column's sorted `values` and their `rows`, without the missing."""

    def __init__(self, column: Array, rows: Array) -> None:
        self._column = column
        if is_constant(rows):  # a sort is much quicker than finding each row's place
            values = np.sort(column)
            if not (values[1:] > values[:-1]).all():
                values, counts = np.unique(values, return_counts=True)
                rows = counts * rows[0]
        else:
            values, self.codes = np.unique(column, return_inverse=True)
            rows = np.bincount(self.codes, rows)
        n_present = values.searchsorted(np.nan)
        self.values, self.rows = values[:n_present], rows[:n_present]

    @cached_property
    def codes(self) -> Array:
        """Each row's position among the values; missing is last."""
        return np.unique(self._column, return_inverse=True)[1]

    @cached_property
    def knots(self) -> Array:
        """Values at even steps of rank, which make skew and outliers harmless.

        A value counts by the root of its rows, so that a common one leaves room for others.
        """
        if len(self.values) <= MAX_KNOTS:
            return self.values
        steps = np.arange(MAX_KNOTS) / (MAX_KNOTS - 1)
        if is_constant(self.rows):
            return self.values[np.rint(steps * (len(self.values) - 1) + 1e-6).astype(np.intp)]
        roots = np.sqrt(self.rows)
        rank = np.cumsum(roots) - roots / 2
        steps = np.interp(rank[0] + steps * (rank[-1] - rank[0]), rank, np.arange(len(rank)))
        return self.values[np.unique(np.rint(steps + 1e-6).astype(np.intp))]


@dataclass(frozen=True)
class Training:
    dataset: Dataset
    layout: Layout
    #: The name or position of each column, by position.
    labels: Any
    #: Key columns that may be read as numbers, each with its order if it has one.
    orders: Mapping[int, Array | None]
    ml: bool
    coefficient_n0: Mapping[Any, Any] | None
    #: Whatever terms have worked out about these rows, by a key of their choosing.
    memo: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def features(self) -> Features:
        data = self.dataset
        return Features(len(data.totals), data.codes, data.numeric, self.layout.numeric)

    def positions(self, columns: tuple[Any, ...]) -> tuple[int, ...]:
        return tuple(self._named[c] if isinstance(c, str) else c for c in columns)

    def number(self, at: int) -> Array:
        if at in self.dataset.codes and at not in self.features.spelled:
            numbers = numbers_of_keys(self.dataset.vocabularies[at].values, self.orders.get(at))
            self.features.spelled[at] = numbers.take(self.dataset.codes[at])
        return self.features.number(at)

    def distinct(self, at: int) -> Distinct:
        if ("distinct", at) not in self.memo:
            self.memo["distinct", at] = Distinct(self.number(at), self.dataset.totals.rows)
        return self.memo["distinct", at]

    def centred(self, block: Block, coefficients: Array) -> tuple[Array, Array]:
        """Return each row's share of the data, and its effect less their average."""
        size = self.dataset.totals.size
        shares, effects = size / size.sum(), block.apply(coefficients)
        effects -= shares @ effects
        return shares, effects

    def covariances(self, block: Block, coefficients: Array) -> Array:
        """Return each of a block's columns' covariance with its effect."""
        shares, effects = self.centred(block, coefficients)
        return block.transpose(effects * shares[:, None])

    @cached_property
    def _named(self) -> dict[Any, int]:
        return {self.labels[at]: at for at in [*self.layout.numeric, *self.dataset.codes]}
