"""All that a fitted estimator knows, in one object that is swapped in only when it is whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._base.keyed import KeyedState, needs_rows_message
from .._base.stateful import check_match
from .._input.batches import IN_CACHE, batches
from .._input.columns import Column, holds_keys
from .._input.dataset import Dataset
from .._input.dates import is_day_first
from .._input.features import Features
from .._input.numbers import as_spelled, spelled_numbers, spells_numbers
from .._input.records import OneRow
from .._input.stream import Stream
from .._input.table import Table
from .._solver.blocks import Design
from .._typing import Array, Matrix
from ..terms.base import Fitted
from ..terms.lookup import Lookup
from ..terms.smooth import SmoothBasis
from .fitting import solve
from .plan import Plan

#: Up to here, looking effects up is quicker than building the blocks.
_FEW_ROWS = 256


@dataclass
class Model(KeyedState):
    plan: Plan
    #: The statistics, kept when the model has keys alone.
    stream: Stream | None = None
    solved: Fitted | None = None
    verbose: int = 0

    @property
    def solution(self) -> Fitted:
        """Solved on first use, so that a stream of batches learns its prior only when asked."""
        if self.solved is None:
            assert self.stream is not None
            self.solve(self.stream.dataset)
        assert self.solved is not None
        return self.solved

    @property
    def n_learned_shapes(self) -> int:
        """How many of the family's own parameters are learned. A given dispersion sets a scale."""
        unknown = getattr(self.family, "unknown", ())
        return len(unknown) if self.prior.dispersion is None else int(self.family.needs_rows)

    @cached_property
    def day_first(self) -> dict[int, bool | None]:
        """How training read the dates of each text column: new rows alone may not show it."""
        fitted = self.solution
        return {at: is_day_first(fitted.vocabularies[at].values) for at in fitted.spelled}

    def solve(self, dataset: Dataset, labels: Sequence[str | int] = ()) -> None:
        """`labels` name X's columns, if any is numeric."""
        self.require_data(dataset)
        self.solved = solve(
            self, self.plan, dataset, labels or self.layout.key_labels(), self.verbose
        )

    def require_data(self, dataset: Dataset) -> None:
        if not len(dataset.totals):
            raise ValueError("Nothing to fit: every row has zero weight, trials or exposure.")

    def require_stream(self) -> Stream:
        if self.stream is None:
            raise ValueError(
                "partial_fit, merge and decay need every column but the exposure to be a key, "
                "because slopes depend on the rows themselves and not on totals. The columns at "
                f"{list(self.layout.numeric[:20])} are numeric: bin or drop them, or use fit."
            )
        if self.family.needs_rows:
            raise ValueError(needs_rows_message(self.family))
        return self.stream

    def merged(self, other: Self) -> Self:
        check_match(terms=(self.plan.more, other.plan.more))
        return super().merged(other)

    def continued(self, batch: Self) -> Self:
        return KeyedState.continued(
            replace(self, plan=replace(self.plan, search=batch.plan.search)), batch
        )

    def _streams(self) -> list[Stream]:
        return [self.require_stream()]

    def _with_streams(self, streams: Sequence[Stream], **changes: Any) -> Self:
        return replace(self, stream=streams[0], solved=None, **changes)

    def features(self, table: Table, absent: float = np.inf) -> Features:
        """Code new rows as the training rows were coded. They lack the column at `absent`."""
        table = OneRow(table) if OneRow.suits(table) else table
        codes = {
            at: vocabulary.find(self._keys(table, at, absent), table.describe(at - (at > absent)))
            for at, vocabulary in self.solution.vocabularies.items()
        }
        numeric, spelled = self._numbers(table, absent)
        return Features(table.n_rows, codes, numeric, self.layout.numeric, spelled)

    def rows(self, table: Table) -> Design:
        return self.solution.design(self.features(table))

    def mean(self, table: Table, absent: float = np.inf, link: bool = False) -> Array:
        """Return the rows' predictions, or else η, with a column a channel."""
        first, *rest = self.means(table, table.n_rows, absent, link)
        return np.vstack([first, *rest]) if rest else first

    def means(
        self, table: Table, size: int, absent: float = np.inf, link: bool = False
    ) -> Iterator[Array]:
        """Yield `mean` for batches of at most this many rows."""
        fitted, features = self.solution, self.features(table, absent)
        if self._is_smooth and table.n_rows <= _FEW_ROWS:
            eta = self._lookup.link(features)
            yield eta if link else fitted.posterior.mean_at(eta)
            return
        for rows in batches(table.n_rows, min(size, IN_CACHE) if self._is_smooth else size):
            design = fitted.design(features.take(rows), with_unknown=False)
            yield fitted.posterior.link(design) if link else fitted.posterior.mean(design)

    def numbered_rows(self, tables: Sequence[Table]) -> list[Design]:
        """Like `rows`, but equal unseen keys get equal negative codes, across all the tables."""
        codes = {
            at: vocabulary.find_numbered(
                [self._keys(t, at) for t in tables], tables[0].describe(at)
            )
            for at, vocabulary in self.solution.vocabularies.items()
        }
        parts, spelled = zip(*map(self._numbers, tables), strict=True)
        numeric = parts[0]
        if numeric is not None and len(parts) > 1:
            is_sparse = any(map(sparse.issparse, parts))
            numeric = (
                sparse.vstack([*map(sparse.csr_array, parts)], "csr")
                if is_sparse
                else np.vstack(parts)
            )
        numbers = {at: np.concatenate([own[at] for own in spelled]) for at in spelled[0]}
        edges = [0, *accumulate(table.n_rows for table in tables)]
        design = self.solution.design(
            Features(edges[-1], codes, numeric, self.layout.numeric, numbers, True)
        )
        return [design.take(slice(start, stop)) for start, stop in pairwise(edges)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lookup"}

    @cached_property
    def _is_smooth(self) -> bool:
        return any(isinstance(self.solution.terms[at], SmoothBasis) for at in self.solution.active)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.solution)

    def _keys(self, table: Table, at: int, absent: float = np.inf) -> Column:
        """One stray word makes text of a file's numbers, and the next file may have none."""
        place, known = at - (at > absent), self.solution.vocabularies[at]
        column = table.column(place)
        if known.kinds != {"strings"} or holds_keys(column):
            return column
        name, was_searched = table.describe(place), self.plan.search and at in self.plan.unnamed
        if at in self.solution.spelled or (
            was_searched and spells_numbers(known.values, np.ones(len(known)), name)
        ):
            return as_spelled(column, known.values, name)
        return column

    def _numbers(self, table: Table, absent: float = np.inf) -> tuple[Matrix, dict[int, Array]]:
        positions = self.layout.numeric
        if absent < np.inf:
            positions = [at - (at > absent) for at in positions]
        spelled = {
            at: spelled_numbers(
                table.column(at - (at > absent)),
                table.describe(at - (at > absent)),
                order,
                self.day_first[at],
            )
            for at, order in self.solution.spelled.items()
        }
        return table.term_numbers(positions), spelled
