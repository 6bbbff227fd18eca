"""A fitted encoder: statistics for each term, and the look-up tables that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base.keyed import KeyedState
from .._base.stateful import check_match
from .._input.dataset import Dataset, read_keys
from .._input.keys import Vocabulary
from .._input.layout import Layout
from .._input.levels import Levels
from .._input.stream import Stream
from .._input.table import Table
from .._input.targets import Observations
from .._input.totals import MAX_CELLS, Totals
from .._input.weights import Weighting
from .._solver.distributions import conjugate
from .._solver.level_posterior import LevelPosterior
from .._solver.prior import Prior
from .._solver.shape import ShapeLikelihood
from .._solver.units import Units
from .._typing import Array, TermName
from ..families._regression import RegressionFamily
from ..regularizer import posterior_mean, shrinkage
from .folds import Partition, Splits

#: A term, as the positions of its columns. Without its last column it is the term's parent.
Key = tuple[int, ...]


def with_parents(layout: Layout) -> dict[Key, TermName]:
    """Name every term that has to be fitted, each one after its parent."""
    names: dict[Key, TermName] = {}
    for name, key in layout.terms.items():
        labels = name if isinstance(name, tuple) else (name,)
        for length in range(1, len(key) + 1):
            names[key[:length]] = labels[0] if length == 1 else labels[:length]
    return names


def read_terms(
    table: Table, layout: Layout, observed: Observations
) -> tuple[dict[Key, Dataset], dict[Key, Array]]:
    """Return each term's statistics, and each row's level in it."""
    vocabularies, codes = read_keys(table, layout)
    if observed.size is not None and observed.size.min() == 0:  # such rows are as good as absent
        observed = replace(observed, weight=observed.weight * (observed.size > 0))
    datasets, row_levels = {}, {}
    for key in with_parents(layout):
        own = {at: vocabularies[at] for at in key}
        levels, row_levels[key] = Levels.learn([codes[at] for at in key], [*map(len, own.values())])
        totals = observed.group(row_levels[key], len(levels))
        datasets[key] = Dataset(own, dict(zip(key, levels.components(), strict=True)), totals)
    return datasets, row_levels


def with_row_parameter(
    family: RegressionFamily, dataset: Dataset, weighting: Weighting, prior: Prior
) -> RegressionFamily:
    """Return the family with the parameter that needs the rows learned beside this one term."""
    prior = replace(prior, n0=(None,))
    learned = _fit_term(family, dataset, weighting, prior)[0].family
    name = family.row_parameter
    return type(family)(**vars(family) | {name: getattr(learned, name)})


def _fit_term(
    family: RegressionFamily, dataset: Dataset, weighting: Weighting, prior: Prior
) -> tuple[LevelPosterior, Units]:
    """Return the posterior of the levels that have any data."""
    units = Units.of(family, dataset.totals, weighting)
    dataset = replace(dataset, totals=dataset.totals.take(np.flatnonzero(dataset.totals.size)))
    likelihood = ShapeLikelihood.of(family, dataset, weighting, units, None)
    prior = likelihood.prior(units.prior(prior, family, weighting), family, prior.n0 == (0,))
    return likelihood.fit_levels(prior), units


@dataclass(frozen=True)
class Estimates:
    """A row for each level of a term, then one for an unseen key under each row of its parent."""

    mean: Array
    count: Array
    #: Of the mean; None unless it is asked for.
    std: Array | None


@dataclass(frozen=True)
class FittedTerm:
    """A term's levels and its prior."""

    family: RegressionFamily
    vocabularies: dict[int, Vocabulary]
    levels: Levels
    totals: Totals
    #: Each level's row in the parent's estimates; a single column's parent has one row.
    parent_rows: Array
    n0: float
    #: None for a joint key, whose prior means are its parent's estimates.
    prior_mean: Array | None
    #: For a weight of one.
    dispersion: float
    #: Stands in where there is neither data nor prior strength.
    unseen_strength: float

    def find(self, table: Table) -> Array:
        """Return each row's level, or -1."""
        known = self.vocabularies.items()
        return self.levels.find([v.find(table.column(at), table.describe(at)) for at, v in known])

    def keys(self) -> list[Array]:
        """Return each level's key in each column."""
        parts = zip(self.vocabularies.values(), self.levels.components(), strict=True)
        return [vocabulary.values[codes] for vocabulary, codes in parts]

    def estimate(self, totals: Totals, parent: Estimates | None, with_std: bool) -> Estimates:
        """Apply Theorem 2 to each level of `totals`."""
        if parent is None:
            assert self.prior_mean is not None
            parent = Estimates(self.prior_mean[None], np.zeros(1), np.zeros((1, 1)))
        n_unseen = len(parent.mean)
        above = np.concatenate([self.parent_rows, np.arange(n_unseen)])
        size = np.concatenate([totals.size, np.zeros(n_unseen)])
        mean = parent.mean.take(above, axis=0)
        seen, raw = mean[: len(totals)], totals.means() + totals.origin
        seen[:] = posterior_mean(self.family, seen, self.n0, raw, totals.size[:, None])
        if not with_std:
            return Estimates(mean, size, None)
        assert parent.std is not None
        weight = shrinkage(size, self.n0)[:, None]
        strength = np.minimum(size + self.n0, 1e100) / self.dispersion
        strength[size + self.n0 == 0] = self.unseen_strength
        if self.family.is_canonical:
            law, arguments = conjugate(self.family, mean, strength[:, None])
            std = law.std(*arguments)
        else:  # to first order, since the tail of a small level's posterior can make it infinite
            std = np.sqrt(self.family.variance(mean) / strength[:, None])
        return Estimates(mean, size, np.hypot(std, weight * parent.std[above]))


@dataclass
class Encodings(KeyedState):
    """The fields are all that is kept. The rest is derived on first use."""

    #: Like the prior's n0, one for each term of `with_parents(layout)`.
    streams: dict[Key, Stream]
    extra_columns: tuple[str, ...]

    def merged(self, other: Self) -> Self:
        check_match(extra_columns=(self.extra_columns, other.extra_columns))
        return super().merged(other)

    @cached_property
    def terms(self) -> dict[Key, FittedTerm]:
        terms: dict[Key, FittedTerm] = {}
        estimates: dict[Key, Estimates] = {}
        for key, n0 in zip(with_parents(self.layout), self.prior.n0, strict=True):
            parent = estimates.get(key[:-1])
            terms[key] = term = self._learn(key, n0, terms.get(key[:-1]), parent)
            estimates[key] = term.estimate(term.totals, parent, with_std=False)
        return terms

    @cached_property
    def tables(self) -> dict[Key, Array]:
        """Each term's output columns, in the rows of its `Estimates`."""
        return self._tables({key: term.totals for key, term in self.terms.items()})

    def solved(self) -> Self:
        """Learn now, so that any failure belongs to the call that brought the data."""
        _ = self.tables
        return self

    def means(self, key: Key, rows: Array) -> Array:
        """Return a term's encodings without the extra columns."""
        if self.family.vector and self.classes is not None:
            return self.tables[key][rows, : len(self.classes)]
        return self.tables[key][rows, 0]

    def encode(self, table: Table) -> Array:
        """Return the output columns of new rows."""
        rows: dict[Key, Array] = {}
        for key, term in self.terms.items():
            level = term.find(table)
            rows[key] = np.where(level < 0, len(term.levels) + rows.get(key[:-1], 0), level)
        output = self._output(table)
        self._fill(output, slice(None), self.tables, rows)
        return output

    def cross_fit(
        self,
        table: Table,
        observed: Observations,
        row_levels: dict[Key, Array],
        splits: Partition | Splits,
    ) -> Array:
        """Encode the training rows, each from the totals of rows outside its fold."""
        output = self._output(table)
        most_levels = max(len(term.levels) for term in self.terms.values())
        room = min(table.n_rows, MAX_CELLS // observed.channels)
        if (
            isinstance(splits, Partition)
            and splits.n_folds * max(most_levels, splits.n_folds) <= room
        ):
            self._fill(output, slice(None), *self._tables_by_fold(observed, row_levels, splits))
            return output
        for train, test in splits:
            learned = observed.take(train)
            totals = {
                key: learned.group(row_levels[key].take(train), len(term.levels), False)
                for key, term in self.terms.items()
            }
            held_out = {key: level.take(test) for key, level in row_levels.items()}
            self._fill(output, test, self._tables(totals), held_out)
        return output

    def suffixes(self) -> list[str]:
        """Tell apart the output columns of one term."""
        means = [""]
        if self.family.vector and self.classes is not None:
            means = [f"_{label}" for label in self.classes.tolist()]
        extras = {"std": [f"{mean}_std" for mean in means], "count": ["_count"]}
        return means + [suffix for name in self.extra_columns for suffix in extras[name]]

    @cached_property
    def passed_through(self) -> list[int]:
        exposure = self.layout.exposure
        return sorted([*self.layout.numeric, *([] if exposure is None else [exposure])])

    def _learn(
        self, key: Key, n0: float | None, parent: FittedTerm | None, above: Estimates | None
    ) -> FittedTerm:
        dataset = self.streams[key].dataset
        levels, totals = dataset.levels(key)[0], dataset.totals
        informed = np.flatnonzero(totals.size)
        parent_rows, prior_mean = np.zeros(len(totals), dtype=np.intp), self.prior.mean
        if parent is not None and above is not None:
            codes = [
                known.positions(dataset.vocabularies[at].values).take(dataset.codes[at])
                for at, known in parent.vocabularies.items()
            ]
            parent_rows = parent.levels.find(codes)
            # A parent at n0 = 0 can lie on the edge of the domain, where no prior has its mean.
            prior_mean = above.mean[parent_rows[informed]]
            prior_mean += 1e-9 * (above.mean[-1] - prior_mean)
        prior = replace(self.prior, n0=(n0,), mean=prior_mean)
        posterior, units = _fit_term(self.family, dataset, self.weighting, prior)
        return FittedTerm(
            family=posterior.family,
            vocabularies=dataset.vocabularies,
            levels=levels,
            totals=totals,
            parent_rows=parent_rows,
            n0=posterior.n0 * units.size if n0 is None else n0,
            prior_mean=posterior.prior_mean if parent is None else None,
            dispersion=posterior.dispersion * units.size,
            unseen_strength=posterior.unseen_strength,
        )

    def _tables(self, totals: dict[Key, Totals]) -> dict[Key, Array]:
        estimates: dict[Key, Estimates] = {}
        tables = {}
        for key, term in self.terms.items():
            found = term.estimate(totals[key], estimates.get(key[:-1]), "std" in self.extra_columns)
            estimates[key] = found
            if self.family.vector and self.classes is not None and len(self.classes) == 1:
                certain = np.ones((len(found.mean), 1))  # there is no other class to share with
                found = Estimates(certain, found.count, 0 * certain)
            extras = [getattr(found, name) for name in self.extra_columns]
            tables[key] = np.column_stack([found.mean, *extras])
        return tables

    def _tables_by_fold(
        self, observed: Observations, row_levels: dict[Key, Array], partition: Partition
    ) -> tuple[dict[Key, Array], dict[Key, Array]]:
        """Return tables with a row for each fold and level, and each training row's place there."""
        n_folds, cells = partition.n_folds, {}
        learned: list[dict[Key, Totals]] = [{} for _ in range(n_folds)]
        others = 1 - np.eye(n_folds)
        for key, term in self.terms.items():
            n_levels = len(term.levels)
            cells[key] = np.multiply(partition.fold, n_levels, dtype=np.intp)
            cells[key] += row_levels[key]
            inside = observed.group(cells[key], n_folds * n_levels, with_scatter=False)
            sizes = others @ inside.size.reshape(n_folds, -1)
            totals = others @ inside.total.reshape(n_folds, -1)
            for outside, size, total in zip(learned, sizes, totals, strict=True):
                outside[key] = Totals(size, size, total.reshape(n_levels, -1), None, inside.origin)
        by_fold = [self._tables(outside) for outside in learned]
        stacked = {
            key: np.concatenate([tables[key][: len(term.levels)] for tables in by_fold])
            for key, term in self.terms.items()
        }
        return stacked, cells

    def _output(self, table: Table) -> Array:
        """Return room for the encodings, followed by the columns that are not keys."""
        n_encoded = len(self.layout.terms) * len(self.suffixes())
        output = np.empty((table.n_rows, n_encoded + len(self.passed_through)))
        for slot, at in enumerate(self.passed_through, n_encoded):
            output[:, slot] = table.floats(at)
        return output

    def _fill(
        self, output: Array, where: Array | slice, tables: dict[Key, Array], rows: dict[Key, Array]
    ) -> None:
        for number, key in enumerate(self.layout.terms.values()):
            width = tables[key].shape[1]
            output[where, number * width : (number + 1) * width] = tables[key].take(rows[key], 0)

    def _streams(self) -> list[Stream]:
        return list(self.streams.values())

    def _with_streams(self, streams: Sequence[Stream], **changes: Any) -> Self:
        return replace(self, streams=dict(zip(self.streams, streams, strict=True)), **changes)
