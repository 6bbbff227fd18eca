"""The levels of a term: one key column's values, or the combinations seen in a joint key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Self

import numpy as np

from .._typing import Array
from .integers import IntegerIndex, factorize


def find_parents(levels: Sequence[Array], widths: Sequence[int]) -> list[dict[int, Array]]:
    """For each term, return the other terms that it is nested in, with each level's parent."""
    parents: list[dict[int, Array]] = [{} for _ in levels]
    for child, parent in permutations(range(len(levels)), 2):
        if widths[child] < widths[parent]:
            continue
        mapping = np.empty(widths[child], dtype=np.intp)
        for rows in slice(500), slice(20_000), slice(None):  # the first rows rule out most pairs
            mapping[levels[child][rows]] = levels[parent][rows]
            if not np.array_equal(mapping[levels[child][rows]], levels[parent][rows]):
                break
        else:
            parents[child][parent] = mapping
    return parents


@dataclass(frozen=True)
class Levels:
    """Numbers combinations of codes, folding in one column at a time so that none overflows."""

    #: How many codes each column has.
    widths: tuple[int, ...]
    #: For each column after the first, the values of `level so far × width + code` seen.
    stages: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.stages[-1]) if self.stages else self.widths[0]

    @classmethod
    def learn(cls, codes: Sequence[Array], widths: Sequence[int]) -> tuple[Self, Array]:
        """Return the levels, and each row's level."""
        level, stages = codes[0], []
        for column, width in zip(codes[1:], widths[1:], strict=True):
            seen, level = factorize(level * width + column)
            stages.append(seen)
        return cls(tuple(widths), tuple(stages)), level

    def find(self, codes: Sequence[Array], number_unseen: bool = False) -> Array:
        """Return each row's level; unseen ones get -1, or else -1, -2, ... one a combination."""
        level = codes[0]
        for column, width, index in zip(codes[1:], self.widths[1:], self._indexes, strict=True):
            level = index.find(np.where((level < 0) | (column < 0), -1, level * width + column))
        if number_unseen and self.stages and (unseen := level < 0).any():
            new = np.column_stack([column[unseen] for column in codes])
            level[unseen] = -1 - np.unique(new, axis=0, return_inverse=True)[1].ravel()
        return level

    def components(self) -> list[Array]:
        """Return each level's code in each column."""
        level, columns = np.arange(len(self)), []
        for width, seen in zip(self.widths[:0:-1], self.stages[::-1], strict=True):
            level, column = np.divmod(seen[level], width)
            columns.append(column)
        return [level, *columns[::-1]]

    @cached_property
    def _indexes(self) -> list[IntegerIndex]:
        return [IntegerIndex(seen) for seen in self.stages]
