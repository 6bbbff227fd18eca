"""Columns that stand for numbers without being held as numbers: dates, text and ranks."""

import datetime as dt
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .._typing import Array
from .columns import Column, as_floats, distinct_values, is_missing, plain_array, quoted
from .dates import is_day_first, is_open, read_date
from .keys import Vocabulary, canonical_time

_PLAIN = re.compile(r"\s*([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?)( ?%)?\s*", re.ASCII)
_GROUPED = r"\d{1,3}([,. '\u00a0]\d{3})+([.,]\d+)?|\d+,\d+"
_AMOUNT = re.compile(rf"\s*-?({_GROUPED}|[$€£¥₹] ?-?[\d.,]+|[\d., ]*\d ?[$€£¥₹])\s*")
TIMES = dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64
#: Text is judged by this many of its rows, so that a million IDs are not all parsed.
_SAMPLE = 200


def as_numbers(column: Column, name: str, advice: str = "") -> Array:
    """Like `as_floats`, but a duration is a number of days, and a date is the days since 1970."""
    array = plain_array(column)
    if array is not None and array.dtype.kind in "Mm":
        return _days(array)
    if (array is None or array.dtype == object) and holds_times(column):
        return spelled_numbers(column, name)
    return as_floats(column, name, advice)


def holds_times(column: Column) -> bool:
    """Return whether every value present is a date or a duration."""
    if getattr(column.dtype, "kind", "O") not in "MmO":
        return False
    if not isinstance(column, np.ndarray) and str(column.dtype)[:3].lower() in ("cat", "str"):
        return False
    rows: Any = getattr(column, "iloc", column)
    for some in rows[:8], column:  # the first few usually settle it
        values = some if isinstance(some, np.ndarray) else distinct_values(some)[0]
        if not all(_is_time(value) or is_missing(value) for value in values):
            return False
    return not all(map(is_missing, values))


def spelled_numbers(
    column: Column, name: str, order: Array | None = None, day_first: bool | None = None
) -> Array:
    """Return `numbers_of_keys` for each row."""
    vocabulary, codes = Vocabulary.learn(column, name)
    return numbers_of_keys(vocabulary.values, order, day_first).take(codes)


def as_spelled(column: Column, keys: Array, name: str) -> Array:
    """Return numbers or dates as the text among `keys` that spells each, if any does."""
    spellings = dict(zip(numbers_of_keys(keys).tolist(), keys, strict=True))
    numbers, codes = np.unique(spelled_numbers(column, name), return_inverse=True)
    text = [None if np.isnan(x) else spellings.get(x, repr(x)) for x in numbers.tolist()]
    return np.array(text, dtype=object).take(codes)


def numbers_of_keys(
    keys: Array, order: Array | None = None, day_first: bool | None = None
) -> Array:
    """Return each key's rank in an `order`, or else the number that it spells; NaN for neither.

    Whether dates have the `day_first` is told from these keys unless it is given.
    """
    if order is not None:
        ranks = Vocabulary(order).positions(keys)
        return np.where(ranks < 0, np.nan, ranks)
    if keys.dtype != object:
        return keys.astype(float)
    day_first = is_day_first(keys) if day_first is None else day_first
    return np.array([_number(key, day_first) for key in keys], float)


def spells_numbers(keys: Array, rows: Array, name: str) -> bool:
    """Return whether these keys, with these many rows each, are mostly numbers or dates as text."""
    sample = keys
    if len(keys) > _SAMPLE:
        sample = keys[
            np.cumsum(rows).searchsorted((np.arange(_SAMPLE) + 0.5) / _SAMPLE * rows.sum())
        ]
        rows = np.ones(_SAMPLE)
    rows = rows * [key is not None for key in sample]
    text = [key if isinstance(key, str) else "" for key in sample]
    either, day_first = np.array([*map(is_open, text)]), None
    if rows @ either > rows.sum() / 2 and (day_first := is_day_first(keys)) is None:
        raise ValueError(
            f"{name} is text that looks like dates, such as {quoted(text[either.argmax()])}, but "
            "none shows which number is the day. Convert it, as with pandas.to_datetime and a "
            "format, or, if it is a key, name it in categorical_features or as a Key term."
        )
    parsed = ~np.isnan([_number(key, day_first) for key in text])
    amounts = ~parsed & [_AMOUNT.fullmatch(key) is not None for key in text]
    if rows @ (parsed | amounts) > rows.sum() / 2 and rows @ amounts > rows.sum() / 20:
        raise ValueError(
            f"{name} is text that looks like formatted amounts, such as "
            f"{quoted(text[amounts.argmax()])}, which could be read in more than one way. Convert "
            "it to numbers or, if it is a key, name it in categorical_features or as a Key term."
        )
    # Text that is all digits was made text on purpose.
    return rows @ parsed > rows.sum() / 2 and not all(k is None or str(k).isdigit() for k in keys)


def category_order(column: Column) -> Array | None:
    """Return the categories of an ordered pandas categorical, as keys."""
    if not getattr(column.dtype, "ordered", False):
        return None
    vocabulary, codes = Vocabulary.learn(np.asarray(column.dtype.categories, object), "A category")
    return vocabulary.values.take(codes)


def _number(key: Any, day_first: bool | None) -> float:
    if isinstance(key, str):
        if found := _PLAIN.fullmatch(key.replace("\N{MINUS SIGN}", "-")):
            return float(found[1])
        key = read_date(key, day_first)
    if _is_time(key):
        return days_of(key)
    return float(key) if isinstance(key, Real | Decimal) else np.nan


def _is_time(value: Any) -> bool:
    return isinstance(value, TIMES) or hasattr(value, "start_time")  # pandas' Period


def days_of(time: Any) -> float:
    """A period counts from its start, and a time of day from midnight."""
    if isinstance(time, dt.time):
        time = dt.datetime.combine(dt.date(1970, 1, 1), time)
    time = canonical_time(getattr(time, "start_time", time))
    is_date = isinstance(time, dt.date | np.datetime64)
    return float(_days(np.datetime64(time) if is_date else np.timedelta64(time)))


def _days(times: Any) -> Array:
    spans = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return spans / np.timedelta64(1, "D")
