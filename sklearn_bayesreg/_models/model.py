"""All that a fitted estimator knows, in one object that is swapped in only when it is whole."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.stateful import check_match
from .._input.dataset import Dataset
from .._input.keys import Vocabulary
from .._input.layout import Layout
from .._input.levels import Levels
from .._input.scaling import Scaling
from .._input.stream import Stream
from .._input.table import Table
from .._input.targets import class_positions, wider_classes
from .._input.totals import Totals
from .._solver.closed_form import fit_levels
from .._solver.mixed import fit_terms
from .._solver.posterior import Posterior, Rows
from .._solver.prior import Prior
from .._typing import Array
from ..families._regression import RegressionFamily
from ..regularizer import ConjugateRegularizer


@dataclass
class Solution:
    """Keys as they were coded, and the posterior. Lists have an entry for each key term."""

    vocabularies: dict[int, Vocabulary]
    levels: list[Levels]
    by_level: list[Totals]
    posterior: Posterior
    #: One a term, even where the slopes had nothing to fit.
    n0: list[float]


@dataclass
class Model:
    family: RegressionFamily
    layout: Layout
    prior: Prior
    regularizer: ConjugateRegularizer | None
    classes: Array | None
    #: The statistics, kept when the model has keys alone.
    stream: Stream | None = None
    solved: Solution | None = None
    verbose: int = 0

    @property
    def solution(self) -> Solution:
        """Solved on first use, so that a stream of batches learns its prior only when asked."""
        if self.solved is None:
            assert self.stream is not None
            self.solve(self.stream.dataset)
        assert self.solved is not None
        return self.solved

    def solve(self, dataset: Dataset) -> None:
        family, prior, totals = self.family, self.prior, dataset.totals
        self.require_data(dataset)
        levels, codes, by_level = [], [], []
        scaling = None
        if dataset.numeric is not None:
            scaling = Scaling.learn(dataset.numeric, totals.rows, totals.size)
            scaling = scaling if scaling.inverse_range.any() else None
        n_keys = len(self.layout.terms)
        closed_form = scaling is None and n_keys <= 1
        for columns in self.layout.terms.values():
            term_levels, term_codes = dataset.levels(columns)
            levels.append(term_levels)
            codes.append(term_codes)
            is_pooled = dataset.numeric is None and len(dataset.codes) == 1
            by_level.append(
                totals if is_pooled else totals.group(term_codes, len(term_levels), closed_form)
            )
        if scaling is None:
            prior = replace(prior, n0=prior.n0[: max(n_keys, 1)])
            self._warn_if_inert(prior, by_level)
        posterior: Posterior
        if closed_form:
            groups = by_level[0] if n_keys else totals.group(np.zeros(len(totals), np.intp), 1)
            posterior = replace(fit_levels(family, groups, prior), keyed=bool(n_keys))
        else:
            report = _progress(self.verbose)
            posterior = fit_terms(
                family, totals, codes, by_level, dataset.numeric, scaling, prior, report
            )
        n0 = posterior.n0.tolist()
        for given in self.prior.n0[len(n0) :]:
            n0.append(family.weak_strength(posterior.prior_mean) if given is None else given)
        self.solved = Solution(dataset.vocabularies, levels, by_level, posterior, n0)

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

    def rows(self, table: Table) -> Rows:
        """Code new rows as the training rows were coded."""
        codes = {
            at: vocabulary.find(table.column(at), table.describe(at))
            for at, vocabulary in self.solution.vocabularies.items()
        }
        return self._rows(table, self._levels(codes, number_unseen=False))

    def numbered_rows(self, tables: Sequence[Table]) -> list[Rows]:
        """Like `rows`, but equal unseen keys get equal negative codes, across all the tables."""
        codes = {
            at: vocabulary.find_numbered([t.column(at) for t in tables], tables[0].describe(at))
            for at, vocabulary in self.solution.vocabularies.items()
        }
        levels, result, start = self._levels(codes, number_unseen=True), [], 0
        for table in tables:
            result.append(self._rows(table, [level[start:][: table.n_rows] for level in levels]))
            start += table.n_rows
        return result

    def _levels(self, codes: dict[int, Array], number_unseen: bool) -> list[Array]:
        terms = zip(self.solution.levels, self.layout.terms.values(), strict=True)
        return [
            levels.find([codes[at] for at in columns], number_unseen) for levels, columns in terms
        ]

    def _rows(self, table: Table, levels: list[Array]) -> Rows:
        numeric = table.numbers(self.layout.numeric) if self.layout.numeric else None
        return Rows(table.n_rows, levels, numeric)

    def _warn_if_inert(self, prior: Prior, by_level: Sequence[Totals]) -> None:
        one_group = all(len(totals) == 1 for totals in by_level)
        if one_group and self.classes is None and prior.mean is None and any(prior.n0):
            warnings.warn(
                "n0 has nothing to act on: the rows form one group, whose own mean is the learned "
                "prior mean. Set prior_mean to shrink toward a value.",
                UserWarning,
                stacklevel=4,
            )


def _progress(verbose: int) -> Callable[[str], None]:
    start = time.perf_counter()

    def report(message: str) -> None:
        if verbose:
            print(f"[{time.perf_counter() - start:6.2f} s] {message}", flush=True)

    return report
