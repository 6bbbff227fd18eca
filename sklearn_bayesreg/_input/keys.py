"""Keys in one spelling, so that equal keys match whatever library or dtype holds them."""

import datetime as dt
from collections.abc import Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, Self

import numpy as np

from .._typing import Array
from .columns import (
    Column,
    as_text,
    distinct_values,
    is_missing,
    number_objects,
    plain_array,
)
from .integers import IntegerIndex, factorize

_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Vocabulary:
    """Distinct keys: int64 if all are such integers, else objects with None for missing."""

    values: Array

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values,)  # the indexes are rebuilt on demand

    @classmethod
    def learn(cls, column: Column, name: str) -> tuple[Self, Array]:
        """Return the keys of a column, and each row's position among them."""
        integers = _integers(column)
        if integers is not None:
            values, codes = factorize(integers)
            return cls(values), codes
        try:
            values, codes = distinct_values(column)
            if (integers := _integers(values)) is not None:
                return cls(integers), codes
            objects = _as_objects(values)
            if set(map(type, objects)) == {str}:
                return cls(values.astype(object, copy=False)), codes
            objects = [key if type(key) is str else _canonical(key, name) for key in objects]
            values, merged = number_objects(objects)
            values, merged = _merge_decimals(values, merged, set(map(type, values)))
        except (TypeError, NotImplementedError) as error:  # Arrow cannot hash nested values
            raise TypeError(
                f"{name} holds a value that cannot be a key ({error}): "
                "each key argument must be a string or a number, or else a date or missing."
            ) from error
        if all(type(key) is int and key in _INT64 for key in values):
            values = values.astype(np.int64)
        return cls(values), merged.take(codes)

    @classmethod
    def union(cls, parts: Sequence[Self]) -> tuple[Self, list[Array]]:
        """Return the keys of all parts, and the new positions of each part's keys."""
        joined = np.concatenate([part.values for part in parts])
        values, codes = number_objects(joined) if joined.dtype == object else factorize(joined)
        if joined.dtype == object:
            types = frozenset().union(*(part.types for part in parts))
            values, codes = _merge_decimals(values, codes, types)
        return cls(values), np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))

    def find(self, column: Column, name: str) -> Array:
        """Return each row's position, or -1 for an unseen key."""
        integers = None if self.values.dtype == object else _integers(column)
        if integers is not None:
            return self._integer_index.find(integers)
        if len(column) < 100 and str in self.types and (text := as_text(column)) is not None:
            return self.positions(text)
        other, codes = self.learn(column, name)
        check_same_kind(self.kinds, other.kinds, name)
        return self.positions(other.values).take(codes)

    def find_numbered(self, columns: Sequence[Column], name: str) -> Array:
        """Like `find` on the columns end to end, but unseen keys get -1, -2, ... one a key."""
        parts, codes = zip(*(self.learn(column, name) for column in columns), strict=True)
        for part in parts:
            check_same_kind(self.kinds, part.kinds, name)
        joined, moved = self.union(parts)
        positions = self.positions(joined.values)
        positions[positions < 0] = -1 - np.arange(np.count_nonzero(positions < 0))
        return np.concatenate([positions[new][old] for new, old in zip(moved, codes, strict=True)])

    def positions(self, keys: Array) -> Array:
        """Return the positions of keys that are already in their one spelling, or -1."""
        if self.values.dtype == object:
            found = map(self._object_index.get, keys.tolist(), repeat(-1))
            positions = np.fromiter(found, np.intp, len(keys))
            if keys.dtype == object and not self.types.isdisjoint({float, Decimal, tuple}):
                unseen = np.flatnonzero(positions < 0)
                positions[unseen] = [self._position_as_rounded(key) for key in keys[unseen]]
            return positions
        if keys.dtype != object:
            return self._integer_index.find(keys)
        whole = np.array([isinstance(key, int) and key in _INT64 for key in keys], dtype=bool)
        positions = np.full(len(keys), -1)
        positions[whole] = self._integer_index.find(keys[whole].astype(np.int64))
        return positions

    @cached_property
    def types(self) -> frozenset[type]:
        return frozenset(map(type, self.values) if self.values.dtype == object else [int])

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The sorts of key present, missing aside."""
        return frozenset(_kind(found) for found in self.types - {type(None)})

    def _position_as_rounded(self, key: Any) -> int:
        """Match a Decimal with the float that it rounds to, whichever of them is the known key."""
        if _holds(key, Decimal):
            position = self._object_index.get(_rounded(key), -1)
            return position if position >= 0 and _is_rounded(self.values[position]) else -1
        matches = self._decimal_index.get(key, [-1]) if _holds(key, float) else [-1]
        if len(matches) > 1:
            first, second = self.values[matches[:2]]
            raise ValueError(
                f"The float key {key} could be {first!r} or {second!r}, which were distinct in "
                "training. Keep such keys as decimals."
            )
        return matches[0]

    @cached_property
    def _decimal_index(self) -> dict[Any, list[int]]:
        index: dict[Any, list[int]] = {}
        for position, key in enumerate(self.values):
            if _holds(key, Decimal):
                index.setdefault(_rounded(key), []).append(position)
        return index

    @cached_property
    def _integer_index(self) -> IntegerIndex:
        return IntegerIndex(self.values)

    @cached_property
    def _object_index(self) -> dict[Any, int]:
        return dict(zip(self.values.tolist(), range(len(self)), strict=True))


def _merge_decimals(values: Array, codes: Array, types: Set[type]) -> tuple[Array, Array]:
    """Let each float key take in the Decimals that round to it.

    Only Decimals can be told apart by their last digits. Release 0.1.0 saved them as floats.
    """
    if not (types >= {float, Decimal} or tuple in types):
        return values, codes
    floats = set(filter(_is_rounded, values))
    values, merged = number_objects([r if (r := _rounded(k)) in floats else k for k in values])
    return values, merged.take(codes)


def _rounded(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_rounded, key))
    return float(key) if isinstance(key, Decimal) else key


def _is_rounded(key: Any) -> bool:
    return _holds(key, float) and not _holds(key, Decimal)


def _holds(key: Any, kind: type) -> bool:
    return any(_holds(part, kind) for part in key) if type(key) is tuple else type(key) is kind


def check_same_kind(known: frozenset[str], new: frozenset[str], name: str) -> None:
    """Refuse keys that could never match the known ones, such as "1" against 1."""
    if known and new and known.isdisjoint(new):
        raise ValueError(
            f"{name} held {' and '.join(sorted(known))} in training but now holds "
            f"{' and '.join(sorted(new))}, so no key could match. Convert it to the training type."
        )


def _kind(found: type) -> str:
    for label, types in [
        ("strings", str),
        ("dates", dt.date | np.datetime64),
        ("durations", dt.timedelta | np.timedelta64),
        ("numbers", Real | Decimal),
    ]:
        if issubclass(found, types):
            return label
    return f"{found.__name__} objects"


def _integers(column: Column) -> Array | None:
    """Return the column as int64 if every value is exactly such an integer."""
    array = plain_array(column)
    if array is None or array.dtype.kind not in "iuf":
        return None
    if array.dtype.kind == "f":
        limit = _exact_limit(array.dtype)
        if not (-limit < array.min() and array.max() < limit):  # also false for NaN
            return None
        integers = array.astype(np.int64)
        return integers if (integers == array).all() else None
    if array.dtype == np.uint64 and int(array.max()) not in _INT64:
        return None
    return array.astype(np.int64, copy=False)


def _exact_limit(dtype: Any) -> float:
    return 2.0 ** (np.finfo(dtype).nmant + 1)


def _as_objects(values: Array) -> list[Any]:
    if values.dtype.kind in "Mm":
        coarse = values.astype(f"{values.dtype.kind}8[us]")
        return coarse.tolist() if ((coarse == values) | np.isnat(values)).all() else list(values)
    return list(values) if values.dtype in (np.float16, np.float32) else values.tolist()


def _canonical(key: Any, name: str) -> Any:
    if type(key) in (int, bool):
        return key
    if is_missing(key):
        return None
    if isinstance(key, float | np.floating):
        limit = _exact_limit(type(key) if isinstance(key, np.floating) else float)
        if limit <= abs(float(key)) < np.inf:
            raise ValueError(
                f"{name} holds the float {key}, which is too large to tell neighbouring IDs "
                "apart. Keep such keys as integers (Int64 allows missing values) or strings."
            )
        # Going through the shortest decimal makes float32 0.1 the same key as float64 0.1.
        return int(key) if float(key).is_integer() else float(str(key))
    if isinstance(key, Decimal):
        if not key.is_finite():
            return float(key)
        return int(key) if key == key.to_integral_value() else key
    if isinstance(key, dt.date | dt.timedelta | np.datetime64 | np.timedelta64):
        return canonical_time(key)
    if isinstance(key, complex):
        raise ValueError(f"Complex data not supported, as in {name}.")
    if isinstance(key, tuple):
        return tuple(_canonical(part, name) for part in key)
    return key.item() if isinstance(key, np.generic) else key


def canonical_time(key: Any) -> Any:
    """A naive `datetime` in UTC or a `timedelta`; a NumPy scalar only if nanoseconds matter."""
    if hasattr(key, "to_numpy"):  # pandas' Timestamp and Timedelta
        key = key.to_numpy()
    if isinstance(key, np.datetime64 | np.timedelta64):
        coarse = key.astype(f"{key.dtype.kind}8[us]")
        return coarse.item() if coarse == key else key
    if isinstance(key, dt.datetime):
        return key.astimezone(dt.UTC).replace(tzinfo=None) if key.tzinfo else key
    return dt.datetime.combine(key, dt.time()) if isinstance(key, dt.date) else key


def sort_order(keys: Array) -> Array:
    """Return the order that sorts keys: by sort of key, then by value, with missing last."""
    if keys.dtype != object:
        return np.argsort(keys, kind="stable")
    values = keys.tolist()
    if set(map(type, values)) != {str}:
        values = [_sort_key(key) for key in values]
    return np.array(sorted(range(len(values)), key=values.__getitem__), dtype=np.intp)


def _sort_key(key: Any) -> tuple[bool, str, Any]:
    kind = _kind(type(key))
    if kind in ("dates", "durations"):  # Python's own do not compare with nanoseconds
        key = np.datetime64(key) if kind == "dates" else np.timedelta64(key)
    return key is None, kind, repr(key) if kind.endswith("objects") else key
