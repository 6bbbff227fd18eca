"""One column of user data, from any library, as numbers or as distinct values."""

from collections import defaultdict
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, is_pandas_index, is_pandas_series

from .._typing import Array
from .integers import factorize, representatives

#: A NumPy array, a pandas Series, or a narwhals Series around any other library's.
Column: TypeAlias = Any


def as_column(values: Any) -> Column:
    """Wrap a series of any library; make anything else an array, keeping its values' types."""
    if is_pandas_index(values):
        values = values.to_series()
    if is_pandas_series(values):
        return _unwrap(values)
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else as_array(values)


def as_array(values: Any) -> Array:
    """Like `np.asarray`, but a list keeps numbers beside text, and large IDs beside floats."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]
    array = np.asarray(values)
    if isinstance(values, list | tuple) and (
        array.dtype.kind in "US" or (array.dtype.kind == "f" and (np.abs(array) >= 2**53).any())
    ):
        return np.array(values, dtype=object)
    return array


def _unwrap(series: Any) -> Column:
    """A pandas Series that only wraps a NumPy array is read as that array."""
    plain = isinstance(series.dtype, np.dtype) or getattr(series.dtype, "storage", "") == "python"
    return np.asarray(series.array) if plain else series


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, NaT or `pd.NA`."""
    pandas = get_pandas()
    if value is None or (pandas is not None and value is pandas.NA):
        return True
    return np.ndim(unequal := value != value) == 0 and bool(unequal)


def _is_number(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and not issubclass(kind, np.timedelta64)


def holds_keys(column: Column) -> bool:
    """Return whether a column is of strings, categories or objects that are not all numbers."""
    if isinstance(column, nw.Series):
        dtype = column.dtype
        return not (dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean)
    if isinstance(column, np.ndarray) and column.dtype == object:
        if isinstance(column[0], str):
            return True
        present = [value for value in {type(v): v for v in column}.values() if _says_type(value)]
        return not present or not all(_is_number(type(value)) for value in present)
    return column.dtype.kind in "OUST"


def _says_type(value: Any) -> bool:
    return _is_number(type(value)) or not is_missing(value)


def as_floats(column: Column, name: str, advice: str = "") -> Array:
    """Return a column as float64 with NaN for missing; refuse what is not a number."""
    if isinstance(column, nw.Series):
        numeric = column.dtype.is_numeric() or column.dtype == nw.Boolean
        column = (column.cast(nw.Float64) if numeric else column).to_numpy()
    elif is_pandas_series(column):
        numeric = column.dtype.kind in "biuf"
        column = column.to_numpy(float, na_value=np.nan) if numeric else column.to_numpy(object)
    if column.dtype.kind in "biuf":
        return column.astype(float, copy=False)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if column.dtype == object and all(map(_is_number, set(map(type, column)))):
        return column.astype(float)
    for value in column:
        if not _is_number(type(value)) and not is_missing(value):
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise ValueError(f"{name} must be numeric but holds {what}: '{value}'.{advice}")
    return np.array([np.nan if is_missing(value) else value for value in column], dtype=float)


def check_finite(values: Array, name: str, advice: str = "") -> Array:
    """Return the values, unless one is missing or infinite."""
    finite = np.isfinite(values)
    if not finite.all():
        row = int(np.argmin(finite))
        cause = "NaN (a missing value)" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"{name} contains {cause}, first at row {row}.{advice}")
    return values


def as_amounts(column: Column, name: str) -> Array:
    """Return counts, exposures or weights: finite and not negative."""
    values = check_finite(as_floats(column, name), name)
    if len(values) and values.min() < 0:
        raise ValueError(f"{name} contains a negative value, first at row {np.argmax(values < 0)}.")
    return values


def plain_array(column: Column) -> Array | None:
    """Return the column as a NumPy array if that is cheap and loses nothing."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, nw.Series):
        whole = column.dtype.is_integer() and column.dtype not in (nw.Int128, nw.UInt128)
        if (
            (whole and not column.null_count())
            or column.dtype.is_float()
            or column.dtype in (nw.Datetime, nw.Duration)
        ):
            return column.to_numpy()
    elif column.dtype.kind == "f" or (column.dtype.kind in "iu" and not column.hasnans):
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None))
    return None


def distinct_values(column: Column) -> tuple[Array, Array]:
    """Return a column's distinct values in their own types, and each row's position there."""
    array = plain_array(column)
    if array is not None and array.dtype.kind in "biufMm" and array.itemsize <= 8:
        bits = array.view(f"i{array.itemsize}")
        distinct, codes = factorize(bits)
        return distinct.astype(bits.dtype).view(array.dtype), codes
    if array is not None:
        return number_objects(array if array.dtype == object else array.tolist())
    distinct, codes = factorize(_surrogates(column))
    rows = representatives(codes, len(distinct))
    if isinstance(column, nw.Series):
        return object_array(column[rows].to_list()), codes
    return np.asarray(column.array.take(rows).astype(object)), codes


def number_objects(values: Any) -> tuple[Array, Array]:
    """Return the distinct Python objects in order of appearance, and each one's position."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return object_array(positions), codes


def object_array(values: Any) -> Array:
    """Return a 1-D array of objects, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def _surrogates(column: Column) -> Array:
    """Return integers that are equal only where the values are, by the library's own hashing."""
    if is_pandas_series(column):
        return column.array.codes if column.dtype == "category" else column.array.factorize()[0]
    native = column.to_native()
    if column.implementation.is_polars():
        if column.dtype == nw.Object:
            return number_objects(native.to_list())[1]
        if column.dtype == nw.String and len(column) > 1000:
            native = native.cast(get_polars().Categorical)
        elif column.dtype not in (nw.Categorical, nw.Enum):
            native = native.rank("dense")
        return native.to_physical().cast(int).fill_null(-1).to_numpy()
    encoded = column.to_arrow().dictionary_encode()
    return encoded.indices.cast("int64").fill_null(-1).to_numpy()
