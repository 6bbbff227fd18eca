"""Training data as coded keys and statistics, and the same coding for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from .._typing import Array, Matrix
from . import text
from .columns import as_amounts
from .integers import factorize
from .keys import Vocabulary
from .layout import Layout
from .levels import Levels
from .row_sums import RowSums
from .table import Table
from .targets import Observations
from .totals import Totals, is_constant, pool

#: A decayed weight below this can move no prediction, and would soon underflow to zero.
_VANISHED = 1e-100


@dataclass(frozen=True)
class Dataset:
    """Groups of training rows. Without numeric columns, rows with equal keys are one group."""

    #: Both by key column's position.
    vocabularies: dict[int, Vocabulary]
    codes: dict[int, Array]
    totals: Totals
    numeric: Matrix = None
    sums: RowSums = field(default_factory=RowSums)
    #: The rows of y, while `fit` runs.
    observed: Observations | None = None

    @classmethod
    def read(
        cls, table: Table, layout: Layout, observed: Observations | Totals, is_batch: bool = False
    ) -> Self:
        """Read X beside its observations, or beside statistics that an engine has summed."""
        vocabularies, codes = read_keys(table, layout, is_batch)
        numeric = table.term_numbers(layout.numeric)
        kept = _informative_rows(observed)
        if kept is not None:
            observed, numeric = observed.take(kept), None if numeric is None else numeric[kept]
            vocabularies, codes = _keys_of(vocabularies, codes, kept)
        if numeric is None:
            n_rows = table.n_rows if kept is None else len(kept)
            cell_codes, cell, n_cells = _cells(vocabularies, codes, n_rows)
            return cls(vocabularies, cell_codes, observed.group(cell, n_cells))
        totals = observed if isinstance(observed, Totals) else observed.totals()
        return cls(vocabularies, codes, totals, numeric)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the data of all the parts, which have keys alone."""
        if len(parts) == 1:
            return parts[0]
        vocabularies, moved = {}, {}
        for at in parts[0].vocabularies:
            vocabularies[at], moved[at] = text.union([part.vocabularies[at] for part in parts])
        if len(moved) == 1:  # each key is a group, in the vocabulary's order
            n_cells, cells = len(vocabularies[at]), moved[at]
            cell_codes = {at: np.arange(n_cells)}
        else:
            codes = {
                at: np.concatenate([new[p.codes[at]] for new, p in zip(own, parts, strict=True)])
                for at, own in moved.items()
            }
            ends = np.cumsum([len(part.totals) for part in parts])
            cell_codes, cell, n_cells = _cells(vocabularies, codes, ends[-1])
            cells = np.split(cell, ends[:-1])
        totals = pool(lambda: zip((part.totals for part in parts), cells, strict=True), n_cells)
        return cls(vocabularies, cell_codes, totals, sums=reduce(add, (p.sums for p in parts)))

    def scaled(self, factor: float) -> Self:
        """Multiply every weight by `factor`, and drop the groups that have all but vanished."""
        totals, sums = self.totals.scaled(factor), self.sums.scaled(factor)
        kept = np.flatnonzero(np.minimum(totals.rows, totals.size) > _VANISHED)
        if len(kept) == len(totals):
            return replace(self, totals=totals, sums=sums)
        if not len(kept):
            raise ValueError(f"factor={factor!r} would leave no data: every weight has vanished.")
        return replace(replace(self, totals=totals).take(kept), sums=sums)

    def take(self, groups: Array) -> Self:
        numeric = None if self.numeric is None else self.numeric[groups]
        keys = _keys_of(self.vocabularies, self.codes, groups)
        return type(self)(*keys, self.totals.take(groups), numeric)

    def levels(self, columns: Sequence[int]) -> tuple[Levels, Array]:
        """Return the levels of the term on these key columns, and each group's level."""
        widths = [len(self.vocabularies[at]) for at in columns]
        return Levels.learn([self.codes[at] for at in columns], widths)


def _cells(
    vocabularies: dict[int, Vocabulary], codes: dict[int, Array], n_rows: int
) -> tuple[dict[int, Array], Array, int]:
    """Return the codes of each combination of keys, each row's combination, and their number."""
    if not codes:
        return {}, np.zeros(n_rows, dtype=np.intp), 1
    cells, cell = Levels.learn(list(codes.values()), list(map(len, vocabularies.values())))
    return dict(zip(codes, cells.components(), strict=True)), cell, len(cells)


def read_keys(
    table: Table, layout: Layout, is_batch: bool = False
) -> tuple[dict[int, Vocabulary], dict[int, Array]]:
    """Return each key column's vocabulary and codes."""
    learn = text.learn_batch if is_batch else Vocabulary.learn
    vocabularies, codes = {}, {}
    for at in layout.key_columns:
        vocabularies[at], codes[at] = learn(table.column(at), table.describe(at))
    return vocabularies, codes


def read_exposure(table: Table, layout: Layout) -> Array | None:
    if layout.exposure is None:
        return None
    return as_amounts(table.column(layout.exposure), describe_exposure(table, layout))


def describe_exposure(table: Table, layout: Layout) -> str:
    return "" if layout.exposure is None else f"{table.describe(layout.exposure)}, the exposure,"


def _keys_of(
    vocabularies: dict[int, Vocabulary], codes: dict[int, Array], rows: Array
) -> tuple[dict[int, Vocabulary], dict[int, Array]]:
    """Return the vocabularies and codes of these rows alone."""
    kept, recoded = {}, {}
    for at, vocabulary in vocabularies.items():
        used, recoded[at] = factorize(codes[at][rows])
        kept[at] = text.take(vocabulary, used)
    return kept, recoded


def _informative_rows(observed: Observations | Totals) -> Array | None:
    """Rows of zero weight, trials or exposure are as good as absent; None if there are none."""
    amounts = [observed.size] if isinstance(observed, Totals) else [observed.weight, observed.size]
    positive = [a > 0 for a in amounts if a is not None and not is_constant(a) and a.min() <= 0]
    return np.flatnonzero(np.logical_and.reduce(positive)) if positive else None
