"""Fast grouping and look-up of 64-bit integers, several times quicker than `np.unique`."""

import numpy as np

from .._typing import Array
from .batches import IN_CACHE, batches

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: Odd, with well-mixed bits.
_MULTIPLIERS = GOLDEN, np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class IntegerIndex:
    """Finds the positions of values among distinct integers, at a fixed cost a value.

    Integers that lie close together index a table directly. Others go through a hash table. Those
    that share a slot go on to another, and the last few to a binary search.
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
        self.tables: list[Array] = []
        while len(pending) and len(self.tables) < len(_MULTIPLIERS):
            # Collisions are rarer in a roomier table, as long as it fits the cache.
            bits = len(pending).bit_length()
            self.tables.append(table := np.zeros(1 << max(bits + 2, min(bits + 5, 17)), np.int32))
            slots = self._hash(distinct[pending], len(self.tables) - 1)
            table[slots] = pending
            table[slots[table[slots] != pending]] = -1
            pending = pending[table[slots] < 0]
        self.rest = pending[distinct[pending].argsort()]
        self.rest_values = distinct[self.rest]

    def find(self, values: Array) -> Array:
        """Return each value's position, or -1."""
        if self.direct:
            # As unsigned, values below the table wrap around to above it.
            offsets = (values - self.low).view(np.uint64)
            np.minimum(offsets, np.uint64(len(self.table) - 1), out=offsets)
            return self.table.take(offsets.view(np.int64))
        found = np.empty(len(values), dtype=np.intp)
        for rows in batches(len(values), IN_CACHE):
            own = self.candidates(values[rows])
            found[rows] = np.where(self.distinct.take(own, mode="clip") == values[rows], own, -1)
        return found

    def candidates(self, values: Array, depth: int = 0) -> Array:
        """Return the one position that each value could have. It is right for a known one."""
        if self.direct:
            return self.find(values)
        if depth == len(self.tables):
            return self.rest.take(self.rest_values.searchsorted(values), mode="clip")
        found = self.tables[depth].take(self._hash(values, depth), mode="clip")
        if len(shared := (found < 0).nonzero()[0]):
            found[shared] = self.candidates(values.take(shared), depth + 1)
        return found

    def _hash(self, values: Array, depth: int) -> Array:
        mixed = values.view(np.uint64) * _MULTIPLIERS[depth]
        mixed >>= np.uint64(65 - len(self.tables[depth]).bit_length())
        return mixed.view(np.int64)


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
        distinct = ordered.compress(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
        index, codes = IntegerIndex(distinct), ordered  # memory that is already mapped
        for rows in batches(len(values), IN_CACHE):
            codes[rows] = index.candidates(values[rows])
        return distinct, codes
    offsets = values - low if low else values
    present = np.zeros(high - low + 1, dtype=bool)
    present[offsets[:1000]] = True
    if not present.all():  # a few classes all show in the first rows
        present[offsets[1000:]] = True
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
    """Return the position of the last row of each group."""
    rows = np.empty(n_groups, dtype=np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def first_rows(values: Array) -> tuple[Array, Array]:
    """Group equal integers; return the first row of each group, and codes."""
    distinct, codes = factorize(values)
    return len(codes) - 1 - representatives(codes[::-1], len(distinct)), codes


def equal_rows(table: Array) -> tuple[Array, Array] | None:
    """Like `first_rows`, for rows of unsigned integers; None if unequal ones share a hash."""
    powers = np.cumprod(np.full(table.shape[1], GOLDEN))
    first, codes = first_rows(np.einsum("ij,j", table, powers).view(np.int64))
    kept, parts = table[first], batches(len(table), 1 + IN_CACHE // table.shape[1])
    is_exact = all(np.array_equal(kept.take(codes[rows], axis=0), table[rows]) for rows in parts)
    return (first, codes) if is_exact else None


def distinct_rows(*columns: Array) -> tuple[Array, Array]:
    """Group equal rows of numeric columns by a 64-bit hash; return one row a group, and codes."""
    digest = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        digest ^= np.asarray(column, dtype=float).view(np.uint64)
        digest ^= digest >> np.uint64(32)
        digest *= GOLDEN
        digest ^= digest >> np.uint64(29)
    distinct, codes = factorize(digest.view(np.int64))
    return representatives(codes, len(distinct)), codes
