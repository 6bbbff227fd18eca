"""Arrow's layouts that its own kernels cannot index or hash, turned into ones they can."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow


def plain_type(held: Any) -> Any:
    """Return the type that holds the same values in a layout that every kernel takes."""
    pyarrow = get_pyarrow()
    types = pyarrow.types
    if types.is_string_view(held):
        return pyarrow.large_string()
    if types.is_binary_view(held):
        return pyarrow.large_binary()
    if types.is_decimal(held) and held.bit_width < 128:
        return pyarrow.decimal128(held.precision, held.scale)
    if types.is_run_end_encoded(held):
        return plain_type(held.value_type)
    if types.is_dictionary(held):
        return pyarrow.dictionary(held.index_type, plain_type(held.value_type), held.ordered)
    return held


def plain(data: Any) -> Any:
    """Return an array or a chunked array in a plain type, and anything else as it is."""
    pyarrow = get_pyarrow()
    if not pyarrow or not isinstance(data, pyarrow.Array | pyarrow.ChunkedArray):
        return data
    wanted = plain_type(data.type)
    if wanted == data.type:
        return data
    if isinstance(data, pyarrow.ChunkedArray):
        return pyarrow.chunked_array(list(map(plain, data.chunks)), wanted)
    if pyarrow.types.is_run_end_encoded(data.type):
        # Arrow's own decoder takes only some types of value.
        rows = np.arange(data.offset, data.offset + len(data))
        return plain(data.values).take(np.searchsorted(data.run_ends, rows, side="right"))
    if pyarrow.types.is_dictionary(data.type):
        values = plain(data.dictionary)
        return pyarrow.DictionaryArray.from_arrays(data.indices, values, ordered=wanted.ordered)
    return data.cast(wanted)


def is_awkward(dtype: Any) -> bool:
    """Return whether a pandas dtype wraps an Arrow type that is not plain."""
    return hasattr(dtype, "pyarrow_dtype") and plain_type(held := dtype.pyarrow_dtype) != held


def indexable(data: Any) -> Any:
    """Return a table or a column in its own library, in types whose rows can be selected."""
    pandas, pyarrow = get_pandas(), get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        return type(data).from_arrays(list(map(plain, data.columns)), names=data.schema.names)
    if pandas and isinstance(data, pandas.Series) and is_awkward(data.dtype):
        values = pandas.arrays.ArrowExtensionArray(plain(pyarrow.array(data.array)))
        return pandas.Series(values, data.index, name=data.name)
    if pandas and isinstance(data, pandas.DataFrame) and any(map(is_awkward, data.dtypes)):
        return pandas.concat([indexable(column) for _, column in data.items()], axis=1)
    return plain(data)
