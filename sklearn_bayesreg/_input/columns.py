"""One column of user data, from any library, as numbers or as distinct values."""

import re
import reprlib
from collections import defaultdict
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from .._typing import Array
from . import arrow
from .integers import equal_rows, factorize, first_rows, representatives

#: A NumPy array, a pandas Series, or a narwhals Series around any other library's.
Column: TypeAlias = Any


#: Squares of anything larger, summed over rows, would overflow.
MAX_MAGNITUDE = 1e150
#: This many rows show what a long column holds.
_SAMPLE = 1000

_WRITTEN_NUMBER = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?%?\s*")


def as_column(values: Any) -> Column:
    """Wrap a series of any library; make anything else an array, keeping its values' types."""
    if isinstance(values, np.ndarray | list):
        return as_array(values)
    if isinstance(values, nw.Series):
        return as_column(values.to_native()) if values.implementation.is_pyarrow() else values
    pandas, pyarrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    if pandas and isinstance(values, pandas.Series):
        return _unwrap(values)
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    series = nw.from_native(arrow.plain(values), series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else as_array(values)


def as_array(values: Any) -> Array:
    """Like `np.asarray`, but a list keeps numbers beside text, and large IDs beside floats."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        objects = _boxed(np.asarray(values.data))
        objects[values.mask] = None
        return objects
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    first = values[0] if values and isinstance(values[0], list | tuple) else values[:1]
    if not any(isinstance(value, str) for value in first):  # else the longest text sets the size
        array = np.asarray(values)
        kind = array.dtype.kind
        if kind not in "USm" and not (kind == "f" and (np.abs(array) >= 2**53).any()):
            return array
    return np.array(values, dtype=object)


def _boxed(array: Array) -> Array:
    """Like `astype(object)`, which widens short floats and turns nanoseconds into integers."""
    if array.dtype.kind in "Mm" or (array.dtype.kind == "f" and array.itemsize < 8):
        return object_array(array.ravel()).reshape(array.shape)
    return array.astype(object)


def _unwrap(series: Any) -> Column:
    """A pandas Series that only wraps an array of NumPy or Arrow is read as that array."""
    dtype = series.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return as_column(get_pyarrow().array(series.array))
    sparse_objects = isinstance(dtype, get_pandas().SparseDtype) and dtype.kind in "OMm"
    plain = (
        isinstance(dtype, np.dtype) or sparse_objects or getattr(dtype, "storage", "") == "python"
    )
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
        if dtype == nw.Object:
            return holds_keys(object_array(column.to_list()))
        if dtype == nw.Unknown and column.implementation.is_pyarrow():
            return not get_pyarrow().types.is_decimal(column.to_native().type)  # of 256 bits
        return not (dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean)
    if isinstance(column, np.ndarray) and column.dtype == object:
        return _objects_are_keys(column)
    return column.dtype.kind in "OUST"


def _objects_are_keys(column: Array) -> bool:
    """Fractions beside text are measurements with a stray "n/a", to be refused as numbers."""
    sample = column[:: len(column) // _SAMPLE + 1]
    if set(map(type, sample)) == {str}:
        return True
    examples = dict(zip(map(type, column), column, strict=True))
    types = {kind for kind, value in examples.items() if _is_number(kind) or not is_missing(value)}
    if types and all(map(_is_number, types)):
        return False
    return str not in types or not any(
        isinstance(value, float | np.floating) and np.isfinite(value) and value % 1 != 0
        for value in sample
    )


def as_floats(column: Column, name: str, advice: str = "") -> Array:
    """Return a column as float64 with NaN for missing; refuse what is not a number."""
    if isinstance(column, nw.Series):
        array = plain_array(column)
        if array is None and column.implementation.is_polars() and column.dtype.is_numeric():
            array = column.cast(nw.Float64).to_numpy()
        elif array is None and (column.dtype.is_integer() or column.dtype == nw.Boolean):
            array = column.to_numpy()  # Arrow refuses to cast integers that floats would round
        column = object_array(column.to_list()) if array is None else array
    elif not isinstance(column, np.ndarray):
        numeric = column.dtype.kind in "biuf"
        column = column.to_numpy(float, na_value=np.nan) if numeric else column.to_numpy(object)
    if column.dtype.kind in "biuf":
        return column.astype(float, copy=False)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if column.dtype != object or not all(map(_is_number, set(map(type, column)))):
        if (row := _stray_row(column)) is not None:
            value = column[row]
            what = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            raise ValueError(
                f"{name} must be numeric but holds {what}: {quoted(str(value))}, at row {row}."
                + advice
            )
        column = object_array([np.nan if is_missing(value) else value for value in column])
    try:
        return column.astype(float)
    except OverflowError:
        row = next(at for at, value in enumerate(column) if abs(value) >= 2**1023)
        raise ValueError(
            f"{name} holds a number too large for a float, at row {row}.{advice}"
        ) from None


def _stray_row(column: Array) -> int | None:
    """Return the row that best shows why these are not numbers, or None if they are.

    One "?" in a file turns its whole column into text, so cells such as "1.5" are blamed last.
    """
    first = None
    for row, value in enumerate(column):
        if not _is_number(type(value)) and not is_missing(value):
            if not is_written_number(value):
                return row
            first = row if first is None else first
    return first


def is_written_number(value: Any) -> bool:
    """Return whether a value is text such as "1.5", "1,200" or "12%"."""
    return isinstance(value, str) and _WRITTEN_NUMBER.fullmatch(value) is not None


def quoted(value: Any) -> str:
    """Show a cell in a message, shortened if it is long."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 60
    return short.repr(value.item() if isinstance(value, np.str_ | np.number | np.bool_) else value)


def check_finite(values: Array, name: str, advice: str = "") -> Array:
    """Return the values, unless one is missing, infinite or too large to compute with."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.einsum("i,i", values, values) < np.float64(MAX_MAGNITUDE**2):  # the quickest pass
            return values
    usable = np.abs(values) <= np.float64(MAX_MAGNITUDE)
    if not usable.all():
        row = int(np.argmin(usable))
        cause = "NaN (a missing value)" if np.isnan(values[row]) else "infinity"
        if np.isfinite(values[row]):
            cause, advice = f"{values[row]:g}, which is too large to compute with", ""
        raise ValueError(f"{name} contains {cause}, first at row {row}.{advice}")
    return values


def as_amounts(column: Column, name: str, advice: str = "") -> Array:
    """Return counts, exposures or weights: finite and not negative."""
    values = check_finite(as_floats(column, name), name)
    if len(values) and values.min() < 0:
        row = np.argmax(values < 0)
        raise ValueError(
            f"{name} contains a negative value, first at row {row}: {values[row]:g}.{advice}"
        )
    return values


def plain_array(column: Column) -> Array | None:
    """Return the column as a NumPy array if that is cheap and loses nothing."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, nw.Series):
        dtype = column.dtype
        whole = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
        if (whole and not column.null_count()) or dtype.is_float():
            return column.to_numpy()
        return column.to_numpy() if dtype in (nw.Datetime, nw.Date, nw.Duration) else None
    if hasattr(column.dtype, "tz"):
        return column.array.tz_convert(None).to_numpy()
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and not column.hasnans):
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None))
    return None


def as_text(column: Column) -> Array | None:
    """Return the column as Python strings, if it holds nothing else and is not coded."""
    if isinstance(column, nw.Series):
        column = object_array(column.to_list()) if column.dtype == nw.String else None
    elif not isinstance(column, np.ndarray):
        is_text = isinstance(column.dtype, get_pandas().StringDtype)
        column = np.asarray(column.array) if is_text else None
    return column if column is not None and set(map(type, column)) == {str} else None


def distinct_values(column: Column) -> tuple[Array, Array]:
    """Return a column's distinct values in their own types, and each row's position there."""
    column = _simplified(column)
    array = plain_array(column)
    if array is not None and array.dtype.kind in "biufMm" and array.itemsize <= 8:
        bits = array.view(f"i{array.itemsize}")
        distinct, codes = factorize(bits)
        return distinct.astype(bits.dtype).view(array.dtype), codes
    if array is not None:
        if (copies := _copies(array)) is None:
            return number_objects(array.tolist())
        first, codes = copies
        order, positions = first.argsort(), np.empty_like(first)
        values, positions[order] = number_objects(array[first[order]].tolist())
        return values, positions.take(codes)
    if not isinstance(column, nw.Series) and column.dtype != "category":
        codes, values = column.array.factorize(use_na_sentinel=False)
        return np.asarray(values.astype(object)), codes
    if isinstance(column, nw.Series) and len(column) <= 1000 and column.dtype == nw.String:
        return number_objects(column.to_list())  # quicker than starting the library's kernels
    distinct, codes = factorize(surrogates(column))
    if isinstance(column, nw.Series):
        return object_array(column[representatives(codes, len(distinct))].to_list()), codes
    # Any conversion of the column itself would convert all its categories, used or not.
    used = distinct[distinct >= 0]
    held = column.dtype.categories
    held = held if len(used) == len(held) else held.take(used)
    if held.dtype.kind == "O" and held.inferred_type == "string":
        values = np.array(held.array, dtype=object)
    else:
        values = np.take(*distinct_values(as_column(held)))
    if len(used) < len(distinct):
        values = np.concatenate([object_array([None]), _boxed(values)])
    return values, codes


def _copies(array: Array) -> tuple[Array, Array] | None:
    """Return the first of each set of rows with equal bytes, and each row's set, if that pays.

    Python then hashes each value once. An object's bytes are its address, which the readers of
    files share among equal strings.
    """
    if len(array) < 2 * _SAMPLE:
        return None
    if array.dtype.kind == "U":
        return equal_rows(np.ascontiguousarray(array).view(np.uint32).reshape(len(array), -1))
    sample = array[:: len(array) // _SAMPLE]
    if array.dtype == object and len(set(map(id, sample))) < len(sample):
        return first_rows(np.frombuffer(array.tobytes(), np.intp))
    return None


def _simplified(column: Column) -> Column:
    """Return Arrow data in narwhals, in a layout that is cheap to group and to index."""
    if not isinstance(column, nw.Series) or not column.implementation.is_pyarrow():
        return column
    native, pyarrow = column.to_native(), get_pyarrow()
    if not pyarrow.types.is_dictionary(native.type):
        return column
    if native.type.value_type not in ("string", "large_string"):
        return as_column(pyarrow.chunked_array([c.dictionary_decode() for c in native.chunks]))
    if sum(len(chunk.dictionary) for chunk in native.chunks) > len(native) * 20:
        return object_array(native.to_pylist())  # any kernel would read the whole dictionary
    coded = native.cast(pyarrow.dictionary("int32", "large_string"))
    # Arrow cannot join dictionaries that hold a null, and a value may be coded twice.
    if all(len(c.dictionary.unique().drop_null()) == len(c.dictionary) for c in coded.chunks):
        return as_column(coded)
    return as_column(coded.cast("large_string"))


def number_objects(values: Any) -> tuple[Array, Array]:
    """Return the distinct Python objects in order of appearance, and each one's position."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return object_array(positions), codes


def object_array(values: Any) -> Array:
    """Return a 1-D array of objects, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def surrogates(column: Column) -> Array:
    """Return integers that are equal only where the values are, by the library's own hashing."""
    if not isinstance(column, nw.Series):
        return column.array.codes if column.dtype == "category" else column.array.factorize()[0]
    native = column.to_native()
    if column.null_count() == len(column):
        return np.zeros(len(column), dtype=np.intp)
    if column.implementation.is_polars():
        native = native.alias("")  # Polars would read a name such as "^a.*$" as a pattern
        if column.dtype == nw.Object:
            return number_objects(native.to_list())[1]
        if column.dtype == nw.String and len(column) > 1000:
            native = native.cast(get_polars().Categorical)
        elif column.dtype not in (nw.Categorical, nw.Enum):
            native = native.rank("dense")
        return native.to_physical().cast(int).fill_null(-1).to_numpy()
    array = column.to_arrow()
    if isinstance(array, get_pyarrow().ExtensionArray):  # such as UUIDs, which Arrow cannot hash
        array = arrow.plain(array.storage)
    encoded = array.dictionary_encode()
    return encoded.indices.cast("int64").fill_null(-1).to_numpy()
