"""A group of columns, checked against its family and turned into that family's statistic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
from scipy import sparse

from .._input.batches import IN_CACHE, batches
from .._input.columns import as_floats, check_finite
from .._input.keys import Vocabulary, sort_order
from .._input.patterns import with_data
from .._input.table import Table
from .._input.totals import MAX_CELLS, sum_by
from .._typing import Array, Matrix
from .groups import ColumnGroup

#: Sums of squares of larger values would overflow.
LARGEST = 1e140


@dataclass(frozen=True)
class Values:
    """Rows of a column group. The arrays may be the user's own: never write to them."""

    #: T(z), dense or CSR, and zero where missing. Gaussian columns hold z; categories are one-hot.
    data: Matrix
    #: How far each cell is short of one observation: 1 where missing. None if that is nowhere.
    absent: Matrix = None

    def take(self, rows: Array) -> Self:
        return type(self)(self.data[rows], None if self.absent is None else self.absent[rows])

    def compressed(self) -> Self:
        """Return the rows as CSR floats, with no explicit zeros or repeated cells."""
        data = sparse.csr_array(self.data, dtype=float, copy=True)
        data.sum_duplicates()
        data.eliminate_zeros()
        return type(self)(data, None if self.absent is None else sparse.csr_array(self.absent))

    def moved(self, positions: Array, width: int) -> Self:
        """Return one-hot rows with their categories at new positions."""
        data = self.data
        parts = data.data, positions[data.indices], data.indptr
        return type(self)(sparse.csr_array(parts, shape=(data.shape[0], width)))

    def stacked(self, other: Self) -> Self:
        data, absent = _stack(self.data, other.data), None
        if self.absent is not None or other.absent is not None:
            empty = sparse.csr_array if sparse.issparse(data) else np.zeros
            own, others = (
                empty(part.data.shape) if part.absent is None else part.absent
                for part in (self, other)
            )
            absent = _stack(own, others)
        return type(self)(data, absent)


def row_chunks(data: Matrix) -> list[slice]:
    """Split dense rows so that temporaries stay in the processor's cache."""
    return batches(data.shape[0], max(IN_CACHE // data.shape[1], 32))


def tiled(row: Array, data: Array) -> Array:
    """Repeat a row in the shape and order of a chunk, which is quicker than broadcasting it."""
    result = np.empty_like(data[row_chunks(data)[0]], dtype=float, subok=False)
    result[:] = row
    return result


def learn_categories(table: Table, group: ColumnGroup, weight: Array) -> tuple[Vocabulary, Values]:
    """Return a column's sorted categories, without missing and weightless ones, and its rows."""
    (at,) = group.positions
    found, codes = Vocabulary.learn(table.column(at), table.describe(at))
    kept = np.flatnonzero(sum_by(codes, weight, len(found)) * np.not_equal(found.values, None))  # type: ignore[call-overload]
    kept = kept[sort_order(found.values[kept])]
    positions = np.full(len(found), -1)
    positions[kept] = np.arange(len(kept))
    return Vocabulary(found.values[kept]), _one_hot(positions.take(codes), len(kept))


def find_categories(table: Table, group: ColumnGroup, vocabulary: Vocabulary) -> Values:
    """Return one-hot rows, empty where the category is missing or unseen."""
    (at,) = group.positions
    known = vocabulary if len(vocabulary) else Vocabulary(np.empty(0, dtype=object))
    return _one_hot(known.find(table.column(at), table.describe(at)), len(vocabulary))


def read_numbers(
    table: Table, group: ColumnGroup, binarize: float | None, allow_missing: bool
) -> Values:
    """Read numeric columns, and refuse values that their family cannot produce."""
    family, data = group.family, _block(table, group.positions)
    thresholded = family.binary and binarize is not None
    if sparse.issparse(data) and (thresholded or not _is_own_statistic(group)):
        data = _cells(data, keep_sparse=thresholded and binarize >= 0)  # type: ignore[operator]
    stored = data.data if sparse.issparse(data) else data
    counts = _is_own_statistic(group) and not thresholded
    low, high = (0.0, np.inf) if family.vector else family.bounds
    if counts and _within(stored, min(high, LARGEST)):
        return Values(data)

    missing = _find_missing(table, group, data, allow_missing)
    if thresholded:
        stored = stored > binarize
    elif not family.has_variance:
        with np.errstate(all="ignore"):
            observed = stored.astype(float, copy=False)
            stored = observed if family.vector else np.asarray(family.statistic(observed))
            short = 0.0 if family.vector else 1 - family.size(observed)
        possible = np.isfinite(stored) & (stored >= low) & (stored <= high)
        if not (possible := possible if missing is None else possible | missing).all():
            _refuse(table, group, data, ~possible, f"which is impossible for {family.name} data")
        if np.any(short):
            short = short if missing is None else np.where(missing, 1.0, short)
            return Values(stored if missing is None else np.where(missing, 0.0, stored), short)
    if missing is None:
        return Values(_like(data, stored))
    return Values(_like(data, np.where(missing, 0.0, stored)), _like(data, missing))


def _block(table: Table, positions: Sequence[int]) -> Matrix:
    """Return columns unconverted and unchecked if X is an array of numbers."""
    if table.frame is None and table.array.dtype.kind in "biuf":
        block = table.array if len(positions) == table.n_columns else table.array[:, positions]
        return block if block.dtype.itemsize <= 8 else block.astype(float)
    try:
        return table.numbers(positions, allow_missing=True)
    except ValueError:
        for at in positions:  # the same fault, with the advice that applies here
            advice = " ConjugateNB models such columns with family='categorical'."
            column = table.column(at)
            if any(isinstance(value, dict) for value in column[:1]):
                raise TypeError(
                    f"{table.describe(at)} holds a dict: an argument must be a string or number."
                ) from None
            as_floats(column, table.describe(at), advice)
        raise


def _is_own_statistic(group: ColumnGroup) -> bool:
    """Return whether cells are counts, which are summed as they stand."""
    family, probe = group.family, np.arange(3.0)
    if family.vector:
        return not family.has_variance
    with np.errstate(all="ignore"):
        plain = family.statistic(probe) is probe and (family.size(probe) == 1).all()
    return bool(plain and family.bounds[0] == 0)


def _cells(data: Matrix, keep_sparse: bool) -> Matrix:
    """Return a sparse matrix with each cell stored once, or else dense."""
    if keep_sparse:
        return data if data.has_canonical_format else Values(data).compressed().data
    if data.shape[0] * data.shape[1] > MAX_CELLS:
        raise ValueError(
            f"This family reads sparse X as dense, and {data.shape[0]:,} × {data.shape[1]:,} is "
            f"over the limit of {MAX_CELLS:,} numbers. Use smaller batches or a family of counts."
        )
    return data.toarray()


def _within(stored: Array, highest: float) -> bool:
    """Check 0 ≤ value ≤ highest in one pass: as unsigned bits, negatives and NaN are larger."""
    kind = stored.dtype.kind
    if kind == "b" or not stored.size:
        return True
    if not stored.dtype.isnative:
        return False
    top = (np.finfo if kind == "f" else np.iinfo)(stored.dtype).max
    limit = np.array(top if float(top) < highest else highest, dtype=stored.dtype)
    unsigned = f"u{stored.itemsize}"
    return bool(stored.view(unsigned).max() <= limit.view(unsigned))


def _find_missing(table: Table, group: ColumnGroup, data: Matrix, allowed: bool) -> Array | None:
    """Return where the stored values are NaN, if anywhere; refuse infinite and huge ones."""
    stored = data.data if sparse.issparse(data) else data
    if stored.dtype.kind != "f":
        return None
    flat = stored.ravel(order="K")
    with np.errstate(over="ignore", invalid="ignore"):
        if float(flat @ flat) < LARGEST**2:
            return None
    huge = np.abs(stored) > min(LARGEST, float(np.finfo(stored.dtype).max))
    if huge.any():
        _refuse(table, group, data, huge, "which is too large to square")
    missing = np.isnan(stored)
    if missing.any() and not allowed:
        _refuse(table, group, data, missing, "")
    return missing if missing.any() else None


def _refuse(table: Table, group: ColumnGroup, data: Matrix, faults: Array, why: str) -> NoReturn:
    rows, slots = _like(data, faults).nonzero()
    name = table.describe(group.positions[slots[0]])
    value = float(data[rows[0], slots[0]])
    check_finite(np.append(np.zeros(rows[0]), value), name)
    lead = "Negative values in data: " if value < 0 and group.family.bounds[0] == 0 else ""
    raise ValueError(f"{lead}{name} holds {value:g} at row {rows[0]}, {why}.")


def _like(data: Matrix, stored: Array) -> Matrix:
    return with_data(data, stored) if sparse.issparse(data) else stored


def _one_hot(codes: Array, width: int) -> Values:
    present = codes >= 0
    if present.all():
        indices, starts = codes, np.arange(len(codes) + 1)
    else:
        indices, starts = codes[present], np.concatenate([[0], np.cumsum(present)])
    parts = np.ones(len(indices)), indices, starts
    return Values(sparse.csr_array(parts, shape=(len(codes), width)))


def _stack(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first):
        return sparse.csr_array(sparse.vstack([first, second], format="csr"))
    return np.vstack([first, second])
