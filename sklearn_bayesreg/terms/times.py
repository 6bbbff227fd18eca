"""Terms count dates and durations in days. Reports turn those back."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._input.columns import distinct_values, plain_array
from .._input.dates import read_date
from .._input.numbers import holds_times
from .._input.table import Table
from .._typing import Array

DATE, DURATION = "M", "m"


def time_columns(table: Table, positions: Iterable[int]) -> dict[int, str]:
    """Return which of these numeric columns hold dates or durations."""
    kinds = {}
    for at in sorted(set(table.not_plain_numbers()).intersection(positions)):
        array = plain_array(column := table.column(at))
        if array is not None and array.dtype.kind in (DATE, DURATION):
            kinds[at] = array.dtype.kind
        elif holds_times(column):
            kinds[at] = time_kind(distinct_values(column)[0]) or DATE
    return kinds


def time_kind(values: Iterable[Any]) -> str | None:
    """Return what the first value that is a date, in text or not, or a duration, is."""
    for value in values:
        if isinstance(value, dt.timedelta | np.timedelta64):
            return DURATION
        if isinstance(value, dt.date | np.datetime64):
            return DATE
        if isinstance(value, str) and (read_date(value, True) or read_date(value, False)):
            return DATE
    return None


def as_times(days: Array, kind: str | None) -> Array:
    if kind is None:
        return days
    micro = days * 86_400e6
    # Days since 1970 are exact to about a microsecond, which must not show in a whole second.
    seconds = np.rint(micro / 1e6) * 1e6
    spans = np.where(np.abs(micro - seconds) < 2, seconds, np.rint(micro)).astype("m8[us]")
    return spans.view(f"{kind}8[us]")
