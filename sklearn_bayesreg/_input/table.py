"""X, from any library, read column by column so that no dtype is forced on another."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow
from scipy import sparse

from .._typing import Array, Matrix
from .columns import MAX_MAGNITUDE, Column, as_array, as_column, as_floats, check_finite, holds_keys
from .numbers import as_numbers, category_order, holds_times

_KEY_ADVICE = " If it is a key, name it in categorical_features."


def as_frame(values: Any) -> Any:
    """Return a pandas frame as it is, any other eager frame in narwhals, or else None."""
    if isinstance(values, np.ndarray | list) or sparse.issparse(values):
        return None
    pandas, polars, pyarrow = get_pandas(), get_polars(), get_pyarrow()
    if pandas and isinstance(values, pandas.DataFrame | pandas.Series):
        return values if values.ndim == 2 else None
    if polars and isinstance(values, polars.DataFrame):
        # Each look at an Enum's dtype copies all its categories.
        values = values.with_columns(polars.col(polars.Enum).cast(polars.String))
    if pyarrow and isinstance(values, pyarrow.RecordBatch):
        values = pyarrow.Table.from_batches([values])
    frame = nw.from_native(values, pass_through=True)
    if isinstance(frame, nw.LazyFrame) or (
        isinstance(frame, nw.DataFrame) and frame.implementation.is_duckdb()
    ):
        raise TypeError(
            "A lazy frame works only in fit and partial_fit of ConjugateBernoulli, "
            "ConjugateMultinomial and the regressors. Collect it first."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def is_records(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)


def column_names(frame: Any) -> list[str]:
    """Return a frame's column names if all are strings; otherwise, or for no frame, none."""
    names = [] if frame is None else frame.columns
    names = names if isinstance(names, list) else names.tolist()
    return names if all(isinstance(name, str) for name in names) else []


class Table:
    """Columns by position. `labels` are their names if all are strings, or else positions."""

    def __init__(self, X: Any) -> None:
        if is_records(X):
            raise ValueError(
                "X is a list of dicts, which only a model fitted to a frame with named columns can "
                "read, and only to predict. Build a frame from it."
            )
        self.given, self.frame = X, as_frame(X)
        self._columns: dict[int, Column] = {}
        self.array: Matrix = None
        if self.frame is None:
            self.array = X if sparse.issparse(X) else as_array(X)
        shape = (self.array if self.frame is None else self.frame).shape
        if len(shape) == 1 and isinstance(X, list) and X and isinstance(X[0], list | tuple):
            raise ValueError("The rows of X differ in length.")
        if self.frame is None and (not shape or self.array.dtype.names):
            what = "a structured array" if shape else f"of type {type(X).__name__}"
            raise ValueError(f"Expected a 2D table for X, but it is {what}. Build a frame from it.")
        if len(shape) != 2:
            raise ValueError(
                f"Expected a 2D table for X, got {len(shape)}D input instead. Reshape your data: "
                "for a single column, use frame[['name']] or array.reshape(-1, 1)."
            )
        self.n_rows, self.n_columns = shape
        for count, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
            if count == 0:
                raise ValueError(
                    f"Found X with 0 {what} (shape={shape}) while a minimum of 1 is required."
                )
        self.is_sparse = sparse.issparse(self.array)
        if self.is_sparse:
            rows = self.array.tocsr()
            self.array = sparse.csr_array(rows)
            self.array.has_canonical_format = rows.has_canonical_format  # cached on X, so free

    @cached_property
    def labels(self) -> Sequence[str | int]:
        names = column_names(self.frame)
        if not names:
            return range(self.n_columns)
        if len(set(names)) < len(names):
            raise ValueError(f"X has duplicate column names: {names}.")
        return names

    def describe(self, position: int) -> str:
        """Name a column in a message."""
        return f"Column {self.labels[position]!r} of X"

    def column(self, position: int) -> Column:
        if self.frame is not None:
            if position not in self._columns:
                self._columns[position] = as_column(self._series(position))
            return self._columns[position]
        if self.is_sparse:
            return self.array[:, [position]].toarray()[:, 0]
        return self.array[:, position]

    def floats(self, position: int, times: bool = False) -> Array:
        """Return one numeric column as float64, with NaN for missing. `times` count in days."""
        read = as_numbers if times else as_floats
        return read(self.column(position), self.describe(position), _KEY_ADVICE)

    def key_positions(self, times: bool = False) -> list[int]:
        """Return the columns whose dtype makes them keys. With `times`, date objects do not."""
        columns = {at: self.column(at) for at in self.not_plain_numbers()}
        return [at for at, c in columns.items() if holds_keys(c) and not (times and holds_times(c))]

    def order(self, position: int) -> Array | None:
        """Return the categories of a column that is an ordered categorical."""
        return category_order(self.column(position))

    def term_numbers(self, positions: Sequence[int]) -> Matrix:
        """Return numeric columns as terms read them: with dates, and gaps unless X is sparse."""
        return self.numbers(positions, not self.is_sparse, times=True) if positions else None

    def numbers(
        self, positions: Sequence[int], allow_missing: bool = False, times: bool = False
    ) -> Matrix:
        """Return columns as float64, sparse if X is. The result may be X itself: never write."""
        block = self._block(positions)
        if block is None:
            block = np.empty((self.n_rows, len(positions)), order="F")
            for slot, at in enumerate(positions):
                block[:, slot] = self.floats(at, times)
        stored = block.data if sparse.issparse(block) else block.ravel(order="K")
        with np.errstate(over="ignore", invalid="ignore"):
            suspect = not stored @ stored < MAX_MAGNITUDE**2  # the quickest pass there is
        if suspect:
            self._find_fault(block, positions, allow_missing)
        return block

    def not_plain_numbers(self) -> Sequence[int]:
        """Return the columns whose dtype is not one of NumPy's numbers."""
        if self.frame is None:
            return [] if self.array.dtype.kind in "biuf" else range(self.n_columns)
        return self._other_frame_columns

    def _series(self, position: int) -> Any:
        label = self.labels[position]
        if isinstance(self.frame, nw.DataFrame):
            return self.frame.get_column(str(label))
        return self.frame[label] if isinstance(label, str) else self.frame.iloc[:, position]

    @cached_property
    def _other_frame_columns(self) -> list[int]:
        if isinstance(self.frame, nw.DataFrame):
            dtypes = self.frame.schema.dtypes()
            wide = (nw.Int128, nw.UInt128)  # NumPy has no such type
            plain = [(d.is_integer() and d not in wide) or d.is_float() for d in dtypes]
        else:
            plain = [dtype.kind in "biuf" for dtype in self.frame.dtypes.tolist()]
        return [at for at, is_plain in enumerate(plain) if not is_plain]

    def _block(self, positions: Sequence[int]) -> Matrix:
        """Convert columns in one call, if they are all plain numbers."""
        if self.is_sparse and self.array.dtype.kind == "c":
            raise ValueError("Complex data not supported, as in X.")
        if self.frame is not None and len(positions) < 4:
            return None  # selecting from a frame costs more than reading a few columns
        others = set(self.not_plain_numbers())
        if others and not others.isdisjoint(positions):
            return None
        every = len(positions) == self.n_columns
        if self.frame is None:
            block = (self.array if every else self.array[:, positions]).astype(float, copy=False)
            if self.is_sparse and not block.has_canonical_format:
                block = block.copy()
                block.sum_duplicates()
            return block
        if isinstance(self.frame, nw.DataFrame):
            chosen = self.frame if every else self.frame[:, list(positions)]
            return chosen.to_numpy().astype(float, copy=False)
        chosen = self.frame if every else self.frame.iloc[:, list(positions)]
        dtypes = set(chosen.dtypes)
        if all(isinstance(d, get_pandas().SparseDtype) and d.fill_value == 0 for d in dtypes):
            return sparse.csr_array(chosen.sparse.to_coo(), dtype=float)
        return chosen.to_numpy(float) if all(isinstance(d, np.dtype) for d in dtypes) else None

    def _find_fault(self, block: Matrix, positions: Sequence[int], allow_missing: bool) -> None:
        def is_fault(values: Array) -> Array:
            sizes = np.abs(values)
            return sizes > MAX_MAGNITUDE if allow_missing else ~(sizes <= MAX_MAGNITUDE)

        if sparse.issparse(block):
            slots = block.indices[is_fault(block.data)]
        else:
            slots = np.flatnonzero(is_fault(block).any(axis=0))
        if len(slots):
            values = block[:, [slots[0]]]
            values = (values.toarray() if sparse.issparse(values) else values)[:, 0]
            values = np.where(is_fault(values), values, 0.0)
            advice = (
                " Numeric columns must be finite, and in sparse X present: replace such values."
            )
            check_finite(values, self.describe(positions[slots[0]]), advice)
