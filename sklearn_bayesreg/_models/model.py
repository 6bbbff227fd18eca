"""All that a fitted estimator knows, in one object that is swapped in only when it is whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy import sparse

from .._base.stateful import check_match
from .._input.dataset import Dataset
from .._input.features import Features
from .._input.layout import Layout
from .._input.stream import Stream
from .._input.table import Table
from .._input.targets import class_positions, wider_classes
from .._solver.blocks import Design
from .._solver.prior import Prior
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily
from ..regularizer import ConjugateRegularizer
from ..terms.base import Fitted
from .fitting import solve


@dataclass
class Model:
    family: RegressionFamily
    layout: Layout
    prior: Prior
    regularizer: ConjugateRegularizer | None
    classes: Array | None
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

    def solve(self, dataset: Dataset, labels: Sequence[str | int] = ()) -> None:
        """`labels` name X's columns, if any is numeric."""
        self.require_data(dataset)
        column_n0 = self.regularizer and self.regularizer.column_n0
        self.solved = solve(
            self.family, self.layout, dataset, self.prior, labels, column_n0, self.verbose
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
        return self.stream

    def merged(self, other: Self) -> Self:
        self.require_stream(), other.require_stream()
        check_match(
            categorical_features=(
                list(self.layout.terms.values()),
                list(other.layout.terms.values()),
            ),
            exposure=(self.layout.exposure, other.layout.exposure),
            **self.prior.differences(other.prior),
        )
        classes = wider_classes(self.classes, other.classes)
        own, others = self._stream_with(classes), other._stream_with(classes)
        own.check_keys_match(others, self.layout.key_names())
        return replace(self, classes=classes, stream=own + others, solved=None)

    def scaled(self, factor: float) -> Self:
        return replace(self, stream=self.require_stream().scaled(factor), solved=None)

    def _stream_with(self, classes: Array | None) -> Stream:
        stream = self.require_stream()
        if classes is None or self.classes is None or np.array_equal(classes, self.classes):
            return stream
        return stream.relabelled(
            class_positions(self.classes, classes), len(classes), self.family.vector
        )

    def features(self, table: Table) -> Features:
        """Code new rows as the training rows were coded."""
        codes = {
            at: vocabulary.find(table.column(at), table.describe(at))
            for at, vocabulary in self.solution.vocabularies.items()
        }
        return Features(table.n_rows, codes, self._numeric(table))

    def rows(self, table: Table) -> Design:
        return self.solution.design(self.features(table))

    def numbered_rows(self, tables: Sequence[Table]) -> list[Design]:
        """Like `rows`, but equal unseen keys get equal negative codes, across all the tables."""
        codes = {
            at: vocabulary.find_numbered([t.column(at) for t in tables], tables[0].describe(at))
            for at, vocabulary in self.solution.vocabularies.items()
        }
        numeric, *others = map(self._numeric, tables)
        if numeric is not None and others:
            parts = [numeric, *others]
            is_sparse = any(map(sparse.issparse, parts))
            numeric = (
                sparse.vstack([*map(sparse.csr_array, parts)], "csr")
                if is_sparse
                else np.vstack(parts)
            )
        edges = [0, *accumulate(table.n_rows for table in tables)]
        design = self.solution.design(Features(edges[-1], codes, numeric, numbered=True))
        return [design.take(slice(start, stop)) for start, stop in pairwise(edges)]

    def _numeric(self, table: Table) -> Matrix:
        return table.numbers(self.layout.numeric) if self.layout.numeric else None
