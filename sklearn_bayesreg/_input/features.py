"""Rows of X as terms read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .scaling import extremes


@dataclass(frozen=True)
class Features:
    n_rows: int
    #: By key column's position. A negative code is a key that training did not see.
    codes: dict[int, Array]
    #: The numeric columns, with NaN for missing, and their positions in X.
    numeric: Matrix = None
    positions: Sequence[int] = ()
    #: The numbers that some key columns stand for.
    spelled: dict[int, Array] = field(default_factory=dict)
    #: Unseen keys are numbered -1, -2, ... so that equal ones can be told from others.
    numbered: bool = False
    _placed: dict[int, Array] = field(default_factory=dict, init=False)

    def take(self, rows: slice) -> "Features":
        if rows == slice(0, self.n_rows):
            return self
        codes, spelled = (
            {at: own[rows] for at, own in d.items()} for d in (self.codes, self.spelled)
        )
        numeric = None if self.numeric is None else self.numeric[rows]
        return Features(rows.stop - rows.start, codes, numeric, self.positions, spelled)

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        return extremes(self.numeric)

    @cached_property
    def gaps(self) -> Array:
        """The numeric columns that have a missing value. Sparse ones cannot."""
        if sparse.issparse(self.numeric):
            return np.zeros(0, dtype=np.intp)
        return np.isnan(self.extremes[0]).nonzero()[0]

    def number(self, at: int) -> Array:
        if at in self.spelled:
            return self.spelled[at]
        slot = self.positions.index(at)
        if sparse.issparse(self.numeric):
            return self.numeric[:, [slot]].toarray()[:, 0]
        return self.numeric[:, slot]

    def place(self, at: int, knots: Array) -> Array:
        """Return each row's fractional position among a column's knots, which all terms share."""
        if at not in self._placed:
            values, steps = self.number(at), np.arange(len(knots), dtype=float)
            self._placed[at] = np.interp(values, knots, steps) if len(knots) > 1 else 0 * values
        return self._placed[at]
