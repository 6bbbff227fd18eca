"""The same data as each library holds it, and the four estimators on one small problem."""

from decimal import Decimal
from itertools import groupby

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
)

ESTIMATORS = [ConjugateBernoulli, ConjugateMultinomial, ConjugatePoisson, ConjugateGaussian]
CLASSIFIERS, REGRESSORS = ESTIMATORS[:2], ESTIMATORS[2:]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def means(model, X):
    """The predicted mean of y, or the probability of the second class."""
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def with_even_prior(estimator, n0=1, **parameters):
    mean = [0.5, 0.5] if estimator is ConjugateMultinomial else 0.5
    return estimator(n0=n0, prior_mean=mean, **parameters)


def objects(values):
    return np.fromiter(values, object, len(values))


def masked(values):
    present = next((value for value in values if value is not None), 0)
    filled = [present if value is None else value for value in values]
    return np.ma.array(filled, mask=[value is None for value in values])


def arrow(values):
    too_large = any(isinstance(value, int) and value >= 2**63 for value in values)
    return pa.array(values, pa.uint64() if too_large else None)


def chunked(values, convert=lambda array: array):
    whole = arrow(values)
    return pa.chunked_array([convert(whole[:1]), convert(whole[:0]), convert(whole[1:])])


def category(values):
    """Categories in reverse order of appearance."""
    categories = list(dict.fromkeys(value for value in values if value is not None))[::-1]
    codes = [-1 if value is None else categories.index(value) for value in values]
    return pd.Series(pd.Categorical.from_codes(codes, categories))


def pandas_arrow(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def nullable(values):
    unsigned = arrow(values).type == pa.uint64()
    return pd.Series(pd.array(objects(values), dtype="UInt64" if unsigned else None))


def polars_coded(values, ordered):
    series = pl.from_arrow(arrow(values))
    if series.dtype != pl.String:
        return series
    categories = ["unused", *series.drop_nulls().unique().sort(descending=True)]
    return series.cast(pl.Enum(categories) if ordered else pl.Categorical)


def viewed(values):
    """Text and bytes as views, which is how Polars hands them to Arrow."""
    array = arrow(values)
    views = {pa.string(): pa.string_view(), pa.binary(): pa.binary_view()}
    return array.cast(views.get(array.type, array.type))


def run_ends(values, make=arrow):
    """A slice, whose runs begin before its first row."""
    runs = [(value, len(list(run))) for value, run in groupby([values[-1], values[0], *values])]
    ends = pa.array(np.cumsum([length for _, length in runs]), pa.int32())
    encoded = pa.RunEndEncodedArray.from_arrays(ends, make([value for value, _ in runs]))
    return pa.chunked_array([encoded[2:3], encoded[3:]])


def coded_views(values):
    coded = arrow(values).dictionary_encode()
    views = viewed(coded.dictionary.to_pylist())
    return pa.chunked_array([pa.DictionaryArray.from_arrays(coded.indices, views)])


def decimals(width):
    """Floats as decimals of this type, and other values as usual."""

    def make(values):
        if not isinstance(values[0], float):
            return chunked(values)
        return pa.chunked_array([pa.array([Decimal(str(value)) for value in values], width)])

    return make


#: Each turns a list, with None for missing, into a column.
COLUMNS = {
    "list": list,
    "numpy object": objects,
    "numpy masked": masked,
    "pandas object": lambda values: pd.Series(values, dtype=object),
    "pandas nullable": nullable,
    "pandas category": category,
    "pandas sparse": lambda values: pd.Series(pd.arrays.SparseArray(objects(values))),
    "pandas arrow": lambda values: pandas_arrow(chunked(values)),
    "pandas arrow dictionary": lambda values: pandas_arrow(arrow(values).dictionary_encode()),
    "polars": lambda values: pl.from_arrow(chunked(values), rechunk=False),
    "polars categorical": lambda values: polars_coded(values, ordered=False),
    "polars enum": lambda values: polars_coded(values, ordered=True),
    "polars object": lambda values: pl.Series(values, dtype=pl.Object),
    "pyarrow": chunked,
    "pyarrow dictionary": lambda values: chunked(values, pa.Array.dictionary_encode),
    "pyarrow batch": arrow,
    "pyarrow views": lambda values: pa.chunked_array([viewed(values)]),
    "pyarrow view dictionary": coded_views,
    "pyarrow run ends": run_ends,
    "pyarrow run ends of views": lambda values: run_ends(values, viewed),
    "pandas arrow views": lambda values: pandas_arrow(viewed(values)),
    "pandas arrow run ends": lambda values: pandas_arrow(run_ends(values)),
}

DECIMALS = [pa.decimal32(8, 2), pa.decimal64(12, 2), pa.decimal128(30, 2), pa.decimal256(50, 2)]
#: `COLUMNS`, and more ways to hold measurements.
CONTAINERS = COLUMNS | {
    **{f"pyarrow {width}": decimals(width) for width in DECIMALS},
    **{f"pandas {w}": lambda values, w=w: pandas_arrow(decimals(w)(values)) for w in DECIMALS},
}


def table_of(make, columns):
    """A table whose every column, given as a list, is held as `make` holds it."""
    held = {name: make(values) for name, values in columns.items()}
    first = next(iter(held.values()))
    for kind, build in [
        (pd.Series, pd.DataFrame),
        (pl.Series, pl.DataFrame),
        (pa.ChunkedArray, pa.table),
        (pa.Array, pa.record_batch),
    ]:
        if isinstance(first, kind):
            return build(held)
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if isinstance(first, list):
        return rows
    cells = np.array(rows, dtype=object)
    return np.ma.array(cells, mask=np.equal(cells, None)) if np.ma.isMaskedArray(first) else cells


def beside(column, **others):
    """A table of the column's own library: "key", then the other columns, given as lists."""
    if isinstance(column, pd.Series):
        return pd.DataFrame({"key": column, **others})
    if isinstance(column, pl.Series):
        return pl.DataFrame({"key": column, **others})
    if isinstance(column, pa.ChunkedArray):
        return pa.table({"key": column, **others})
    if isinstance(column, pa.Array):
        return pa.record_batch({"key": column, **others})
    if not others and isinstance(column, np.ndarray):
        return column[:, None]
    values = column.tolist() if np.ma.isMaskedArray(column) else column
    rows = [list(row) for row in zip(values, *others.values(), strict=True)]
    return rows if isinstance(column, list) else np.array(rows, dtype=object)
