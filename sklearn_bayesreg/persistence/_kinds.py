"""Values that JSON lacks, each as a tag and a list of simpler parts."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse

from .._typing import Array


class UnstorableError(TypeError):
    """The format has no place for a value."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.value = value


class Kind(NamedTuple):
    #: Takes a value apart, and puts its parts together again.
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def tag_of(value: Any) -> str:
    """Return the value's entry in `KINDS`. Subclasses would lose their behaviour, so few match."""
    if type(value) in _TAGS:
        return _TAGS[type(value)]
    if isinstance(value, dict):
        return "dict"
    if isinstance(value, np.generic) and _NUMBER_DTYPE.fullmatch(value.dtype.str):
        return "numpy_number"
    if pandas := get_pandas():
        for tag, cls in [
            ("pandas_interval", pandas.Interval),
            ("pandas_period", pandas.Period),
            ("pandas_timestamp", pandas.Timestamp),
            ("pandas_timedelta", pandas.Timedelta),
            ("pandas_index", pandas.Index),
            ("pandas_series", pandas.Series),
        ]:
            if isinstance(value, cls):
                return tag
    raise UnstorableError(value)


def _pandas() -> Any:
    import pandas

    return pandas


def _offset(moment: Any) -> dt.timedelta | None:
    """A named zone is refused, because to look it up is to open a file by a saved name."""
    if moment.tzinfo is not None and type(moment.tzinfo) is not dt.timezone:
        raise UnstorableError(moment.tzinfo)
    return moment.utcoffset()


def _iso(moment: dt.datetime | dt.time) -> tuple[str, int]:
    _offset(moment)
    return moment.isoformat(), moment.fold


def _timestamp(instant: np.datetime64, offset: dt.timedelta | None) -> Any:
    naive = _pandas().Timestamp(instant)
    return naive if offset is None else naive.tz_localize(dt.UTC).tz_convert(dt.timezone(offset))


def _split_number(number: np.generic) -> tuple[str, Any]:
    plain = number.astype(np.int64) if number.dtype.kind in "Mm" else number
    return number.dtype.str, plain.item()


def _number(dtype: str, value: Any) -> Any:
    if not _NUMBER_DTYPE.fullmatch(dtype) or not isinstance(value, int | float):
        raise ValueError(f"a NumPy number has the dtype {dtype!r} or a value that is no number")
    return np.array(value).astype(dtype)[()]


def _range(elements: Array) -> range:
    """It is stored in full, so that a few bytes cannot stand for a huge sequence."""
    start = int(elements[0]) if len(elements) else 0
    step = int(elements[1]) - start if len(elements) > 1 else 1
    return range(start, start + step * len(elements), step)


def _csr(data: Array, indices: Array, indptr: Array, *shape: int) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape=shape)
    matrix.check_format()  # SciPy's routines trust the indices
    return matrix


def is_mostly_zero(array: Array) -> bool:
    """The roots of covariances are triangular or sparser, and they are most of a large file."""
    if array.size < 2**12 or array.dtype != float or not array.flags.c_contiguous:
        return False
    return int(np.count_nonzero(array.view(np.int64))) < 0.6 * array.size


def _split_masked(array: Array) -> tuple[Any, ...]:
    present = array.view(np.int64) != 0
    return np.packbits(present), array[present], *array.shape


def _masked(bits: Array, values: Array, *shape: int) -> Array:
    """A bit for every element means that a few bytes cannot stand for a huge array."""
    present = np.unpackbits(bits).view(bool)[: math.prod(shape)].reshape(shape)
    array = np.zeros(shape)
    array[present] = values
    return array


def _split_generator(generator: np.random.RandomState) -> tuple[Any, ...]:
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise UnstorableError(generator)
    return state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]


def _generator(key: Array, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    if not 0 <= position <= 624:
        raise ValueError("a random state's position is outside its key")
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", key, position, has_gauss, gauss))
    return generator


_NUMBER_DTYPE = re.compile(r"[<>|]([biuf][1248]|[Mm]8(\[\w+\])?)")

KINDS = {
    "int": Kind(lambda number: [hex(number)], lambda text: int(text, 16)),
    "float": Kind(lambda number: [repr(number)], float),
    "decimal": Kind(lambda number: [str(number)], Decimal),
    "fraction": Kind(Fraction.as_integer_ratio, lambda above, below: Fraction(above, below)),
    "bytes": Kind(lambda data: [data.hex()], bytes.fromhex),
    "uuid": Kind(lambda uuid: [str(uuid)], UUID),
    "date": Kind(lambda day: [day.isoformat()], dt.date.fromisoformat),
    "time": Kind(_iso, lambda text, fold: dt.time.fromisoformat(text).replace(fold=fold)),
    "datetime": Kind(_iso, lambda text, fold: dt.datetime.fromisoformat(text).replace(fold=fold)),
    "timedelta": Kind(lambda span: [span.days, span.seconds, span.microseconds], dt.timedelta),
    "tuple": Kind(iter, lambda *items: items),
    "set": Kind(iter, lambda *items: set(items)),
    "frozenset": Kind(iter, lambda *items: frozenset(items)),
    "dict": Kind(
        lambda mapping: chain.from_iterable(mapping.items()),
        lambda *flat: dict(zip(flat[::2], flat[1::2], strict=True)),
    ),
    "range": Kind(lambda run: [np.arange(run.start, run.stop, run.step)], _range),
    "slice": Kind(lambda part: [part.start, part.stop, part.step], slice),
    "numpy_number": Kind(_split_number, _number),
    "numpy_str": Kind(lambda text: [str(text)], np.str_),
    "numpy_bytes": Kind(lambda data: [data.hex()], lambda text: np.bytes_(bytes.fromhex(text))),
    "csr": Kind(lambda matrix: [matrix.data, matrix.indices, matrix.indptr, *matrix.shape], _csr),
    "masked": Kind(_split_masked, _masked),
    "random_state": Kind(_split_generator, _generator),
    "pandas_interval": Kind(
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
    "pandas_period": Kind(
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    "pandas_timestamp": Kind(lambda moment: [moment.to_numpy(), _offset(moment)], _timestamp),
    "pandas_timedelta": Kind(
        lambda span: [span.to_numpy()], lambda span: _pandas().Timedelta(span)
    ),
    "pandas_index": Kind(
        lambda index: [index.to_numpy(), index.name],
        lambda values, name: _pandas().Index(values, name=name, tupleize_cols=False),
    ),
    "pandas_series": Kind(
        lambda series: [series.to_numpy(), series.index, series.name],
        lambda values, index, name: _pandas().Series(values, index, name=name),
    ),
}

_TAGS: dict[type, str] = {
    int: "int",
    float: "float",
    Decimal: "decimal",
    Fraction: "fraction",
    bytes: "bytes",
    UUID: "uuid",
    dt.date: "date",
    dt.time: "time",
    dt.datetime: "datetime",
    dt.timedelta: "timedelta",
    tuple: "tuple",
    set: "set",
    frozenset: "frozenset",
    range: "range",
    slice: "slice",
    np.str_: "numpy_str",
    np.bytes_: "numpy_bytes",
    sparse.csr_array: "csr",
    np.random.RandomState: "random_state",
}
