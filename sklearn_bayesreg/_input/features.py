"""Rows of X as terms read them."""

from dataclasses import dataclass

from .._typing import Array, Matrix


@dataclass(frozen=True)
class Features:
    n_rows: int
    #: By key column's position. A negative code is a key that training did not see.
    codes: dict[int, Array]
    #: The numeric columns, in order.
    numeric: Matrix = None
    #: Unseen keys are numbered -1, -2, ... so that equal ones can be told from others.
    numbered: bool = False
