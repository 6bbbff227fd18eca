"""Fast grouping and look-up of 64-bit integers, several times quicker than `np.unique`."""

import numpy as np

from .._typing import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: The temporaries of this many values stay in the cache.
_BATCH = 2**15


class IntegerIndex:
    """Finds the positions of values among distinct integers, at a fixed cost a value.

    Integers that lie close together index a table directly; others go through a hash table.
    """

    def __init__(self, distinct: Array) -> None:
        self.distinct = distinct
        self.low, high = (int(distinct.min()), int(distinct.max())) if len(distinct) else (0, 0)
        self.direct = high - self.low < 16 * len(distinct) + 1024
        pending = np.arange(len(distinct))
        if self.direct:
            self.table = np.full(high - self.low + 2, -1)  # the last slot catches the rest
            self.table[distinct - self.low] = pending
            return
        # Collisions are rarer in a roomier table, as long as it fits the cache.
        bits = len(distinct).bit_length()
        self.bits = max(bits + 2, min(bits + 5, 17))
        self.table = np.full(1 << self.bits, -1, dtype=np.int32)
        slots = self._hash(distinct)
        while len(pending):
            free = self.table[slots] < 0
            self.table[slots[free]] = pending[free]
            displaced = self.table[slots] != pending
            pending, slots = pending[displaced], self._next(slots[displaced])

    def find(self, values: Array) -> Array:
        """Return each value's position, or -1."""
        if self.direct:
            # As unsigned, values below the table wrap around to above it.
            offsets = (values - self.low).view(np.uint64)
            np.minimum(offsets, np.uint64(len(self.table) - 1), out=offsets)
            return self.table.take(offsets.view(np.int64))
        found, step = np.empty(len(values), dtype=np.intp), max(_BATCH, len(self.distinct))
        for start in range(0, len(values), step):
            found[start : start + step] = self._probe(values[start : start + step])
        return found

    def _probe(self, values: Array) -> Array:
        slots = self._hash(values)
        found = self.table.take(slots).astype(np.intp)
        pending = np.flatnonzero((self.distinct.take(found) != values) & (found >= 0))
        slots = slots[pending]
        while len(pending):
            slots = self._next(slots)
            found[pending] = candidates = self.table.take(slots)
            wrong = (self.distinct.take(candidates) != values[pending]) & (candidates >= 0)
            pending, slots = pending[wrong], slots[wrong]
        return found

    def _hash(self, values: Array) -> Array:
        mixed = _mix(values.view(np.uint64))
        mixed >>= np.uint64(64 - self.bits)
        return mixed.view(np.int64)

    def _next(self, slots: Array) -> Array:
        return (slots + 1) & (len(self.table) - 1)


def factorize(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values as int64, and each value's position among them."""
    values = values.astype(np.int64, copy=False)
    if not len(values):
        return values, values
    low, high = int(values.min()), int(values.max())
    if high - low > 2 * len(values) + 1024:
        if (high - low).bit_length() + len(values).bit_length() < 64:
            return _factorize_packed(values, low)
        ordered = np.sort(values)
        distinct = ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]
        return distinct, IntegerIndex(distinct).find(values)
    offsets = values - low if low else values
    present = np.zeros(high - low + 1, dtype=bool)
    present[offsets] = True
    distinct = np.flatnonzero(present)
    if len(distinct) == len(present):
        return distinct + low, offsets
    return distinct + low, (np.cumsum(present) - 1).take(offsets)


def _factorize_packed(values: Array, low: int) -> tuple[Array, Array]:
    """Sort the values with their row numbers in the low bits: a quick `argsort`, and no table."""
    bits = len(values).bit_length()
    packed = (values - low) << bits
    packed |= np.arange(len(values))
    packed.sort()
    ordered, codes = packed >> bits, np.empty(len(values), dtype=np.intp)
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    packed &= (1 << bits) - 1
    codes[packed] = np.cumsum(is_first) - 1
    return ordered[is_first] + low, codes


def representatives(codes: Array, n_groups: int) -> Array:
    """Return the position of one row of each group."""
    rows = np.empty(n_groups, dtype=np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def distinct_rows(*columns: Array) -> tuple[Array, Array]:
    """Group equal rows of numeric columns by a 64-bit hash; return one row a group, and codes."""
    digest = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        digest = _mix(digest ^ np.ascontiguousarray(column, dtype=float).view(np.uint64))
        digest ^= digest >> np.uint64(29)
    distinct, codes = factorize(digest.view(np.int64))
    return representatives(codes, len(distinct)), codes


def _mix(values: Array) -> Array:
    mixed = values >> np.uint64(32)
    mixed ^= values
    mixed *= GOLDEN
    return mixed
