"""Rows as a service receives them: a list of dicts, or a frame of one row."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np

from .._typing import Array, Matrix
from .columns import Column, is_missing, object_array
from .numbers import TIMES, days_of
from .table import Table

_PLAIN = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_, type(None)}


def read_records(records: Sequence[Any], names: list[str]) -> Table:
    """Return dicts as a table of these columns. As in a frame, a key that some lack is missing."""
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError("X is a list of dicts and of other things. Every row must be a dict.")
    if (keys := set().union(*records)) != set(names):
        raise ValueError(
            f"The dicts' keys should be the feature names. Unexpected: {[*keys - set(names)]}. "
            f"In no dict: {[name for name in names if name not in keys]}; None is a missing value."
        )
    cells = object_array([record.get(name) for record in records for name in names])
    table = Table(cells.reshape(len(records), len(names)))
    table.labels = names
    return table


class OneRow(Table):
    """Reading a row at once is quicker than taking out each column. Times count in days."""

    def __init__(self, table: Table) -> None:
        vars(self).update(vars(table))
        if isinstance(table.frame, nw.DataFrame):
            self._cells = table.frame.row(0)
        else:
            self._cells = (table.array if table.frame is None else table.frame.iloc)[0].tolist()

    @staticmethod
    def suits(table: Table) -> bool:
        """Arrow cannot take a row out of every layout."""
        if table.n_rows > 1:
            return False
        if table.frame is None:
            return table.array.dtype == object
        if isinstance(table.frame, nw.DataFrame):
            return table.frame.implementation.is_polars()
        return not any(hasattr(dtype, "pyarrow_dtype") for dtype in table.frame.dtypes.tolist())

    def column(self, position: int) -> Column:
        cell = self._cells[position]
        if type(cell) is str:
            return object_array([cell])
        if type(cell) in (int, np.int64) and -(2**63) <= cell < 2**63:
            return np.array([cell], dtype=np.int64)
        return object_array([None]) if is_missing(cell) else super().column(position)

    def floats(self, position: int, times: bool = False) -> Array:
        block = self._block([position])
        return super().floats(position, times) if block is None else block[0]

    def _block(self, positions: Sequence[int]) -> Matrix:
        cells = [self._cells[at] for at in positions]
        cells = [days_of(cell) if isinstance(cell, TIMES) else cell for cell in cells]
        if _PLAIN.issuperset(map(type, cells)):
            with suppress(OverflowError):  # which reading by column explains
                return np.array([cells], dtype=float)
        return None
