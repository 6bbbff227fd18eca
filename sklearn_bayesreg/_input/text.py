"""A stream's string keys, left in the frame library that holds them until they are needed.

Turning every batch's keys into Python strings and hashing those costs several whole fits.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from .._typing import Array
from .columns import Column, as_column, surrogates
from .integers import factorize, representatives
from .keys import Vocabulary


class TextVocabulary(Vocabulary):
    """Distinct strings in a native series, for pooling only. It pickles as a `Vocabulary`."""

    def __init__(self, strings: nw.Series[Any]) -> None:
        self.strings = strings

    def __len__(self) -> int:
        return len(self.strings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.values,)

    @cached_property
    def values(self) -> Array:
        vocabulary, codes = Vocabulary.learn(as_column(self.strings.to_native()), "A key")
        return vocabulary.values.take(codes)

    @cached_property
    def types(self) -> frozenset[type]:
        return frozenset([str] if self.strings.null_count() < len(self) else [])


def learn_batch(column: Column, name: str) -> tuple[Vocabulary, Array]:
    """Like `Vocabulary.learn`, for keys that are likely to be pooled with others."""
    if not isinstance(column, np.ndarray):
        series = nw.from_native(column, series_only=True).alias("key")
        if series.implementation.is_polars() and series.dtype == nw.Categorical:
            series = series.cast(nw.String)
        if _has_string_categories(column) or series.dtype == nw.String:
            return _distinct(series)
    return Vocabulary.learn(column, name)


def union(parts: Sequence[Vocabulary]) -> tuple[Vocabulary, list[Array]]:
    """Like `Vocabulary.union`, within the library if one library holds all the keys."""
    held = [part.strings for part in parts if isinstance(part, TextVocabulary)]
    if len(held) < len(parts) or len(set(map(_storage, held))) > 1:
        return Vocabulary.union(parts)
    joined, codes = _distinct(nw.concat([strings.to_frame() for strings in held])["key"])
    return joined, np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def take(vocabulary: Vocabulary, positions: Array) -> Vocabulary:
    if isinstance(vocabulary, TextVocabulary) and len(positions):
        return TextVocabulary(vocabulary.strings[positions])
    return Vocabulary(vocabulary.values[positions])


def _has_string_categories(column: Column) -> bool:
    is_categorical = not isinstance(column, nw.Series) and column.dtype == "category"
    return is_categorical and column.dtype.categories.inferred_type == "string"


def _storage(strings: nw.Series[Any]) -> tuple[Any, ...]:
    native = strings.to_native()
    return type(native), native.type if strings.implementation.is_pyarrow() else native.dtype


def _distinct(strings: nw.Series[Any]) -> tuple[Vocabulary, Array]:
    distinct, codes = factorize(surrogates(as_column(strings.to_native())))
    return TextVocabulary(strings[representatives(codes, len(distinct))]), codes
