"""The fitted state of a density or of naive Bayes: settings and statistics. The rest is derived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._base.stateful import check_match
from .._input.keys import check_same_kind
from .._input.labels import class_positions
from .._input.table import Table
from .._input.targets import wider_classes
from .._input.totals import check_cells
from .._input.weights import Weighting
from .._typing import Array
from ..regularizer import ConjugateRegularizer
from .classifier import Classifier, columns_of, fit_classifier, learns_from_rows
from .density_prior import fit_density
from .groups import ColumnGroup
from .likelihood import ColumnPrior, Columns
from .row_sample import RowSample, rows_per_class
from .totals import ColumnTotals, Membership, placed, sorted_union
from .values import Values, find_categories, learn_categories, read_numbers


@dataclass(frozen=True)
class ColumnSettings:
    """An estimator's parameters, resolved against its columns."""

    groups: tuple[ColumnGroup, ...]
    #: One a group.
    priors: tuple[ColumnPrior, ...]
    binarize: float | None
    calibrate: bool
    #: As passed to `fit`, for later batches.
    regularizer: ConjugateRegularizer | None

    @property
    def needs_rows(self) -> bool:
        pairs = zip(self.priors, self.groups, strict=True)
        return self.calibrate or any(learns_from_rows(p, group.categorical) for p, group in pairs)

    def check_match(self, other: Self) -> None:
        check_match(
            family=(self.groups, other.groups),
            binarize=(self.binarize, other.binarize),
            calibrate=(self.calibrate, other.calibrate),
        )
        for own, others in zip(self.priors, other.priors, strict=True):
            check_match(
                n0=("ml" if own.ml else own.n0, "ml" if others.ml else others.n0),
                prior_mean=(own.mean, others.mean),
                variance=(own.variance, others.variance),
            )


@dataclass(frozen=True)
class ColumnModel:
    """Immutable, so a batch that fails leaves no trace. Learning waits until it is needed."""

    settings: ColumnSettings
    #: None for a density.
    classes: Array | None
    class_size: Array
    #: One a group.
    totals: tuple[ColumnTotals, ...]
    sample: RowSample | None
    #: Rows read so far, whatever their weight.
    n_rows: int
    weighting: Weighting
    #: As in `Totals.squares`, for all the rows.
    squares: float

    @classmethod
    def read(
        cls,
        table: Table,
        settings: ColumnSettings,
        members: Membership,
        weights: Any,
        known: Self | None,
        classes: Array | None = None,
    ) -> Self:
        """Reduce rows to statistics. They follow the `known` ones in a stream."""
        weight, first_row = members.weight, known.n_rows if known else 0
        weighting = Weighting.read(weights, weight).after(known.weighting if known else None)
        relative = weighting.is_relative
        sampled = classes is not None and settings.needs_rows
        if sampled:
            most = members.n_classes * rows_per_class(members.n_classes)
            check_cells(min(table.n_rows, most), "rows", members.n_classes)
        totals, values = [], []
        for group in settings.groups:
            vocabulary = None
            if group.categorical:
                vocabulary, part = learn_categories(table, group, members.weight)
            else:
                part = read_numbers(table, group, settings.binarize, classes is not None)
            totals.append(ColumnTotals.of(group.family, part, members, vocabulary))
            values += [part] if sampled else []
        sample = _sample(settings.groups, values, members, first_row, relative) if sampled else None
        sizes, squares = members.sizes(), float(weight @ weight) if relative else weighting.total
        return cls(
            settings, classes, sizes, tuple(totals), sample, table.n_rows, weighting, squares
        )

    @property
    def regularizer(self) -> ConjugateRegularizer | None:
        return self.settings.regularizer

    @property
    def unit(self) -> float:
        """The weight of one effective row. What is learned counts in these."""
        return self.squares / self.weighting.total

    def reported(self, n0: Sequence[float]) -> list[float]:
        """Return each group's n0 in the units of the weights."""
        pairs = zip(self.settings.priors, n0, strict=True)
        return [learned * self.unit if prior.n0 is None else prior.n0 for prior, learned in pairs]

    def values(self, table: Table) -> Iterator[Values]:
        """Read new rows, one column group at a time."""
        for group, totals in zip(self.settings.groups, self.totals, strict=True):
            if totals.vocabulary is not None:
                yield find_categories(table, group, totals.vocabulary)
            else:
                yield read_numbers(table, group, self.settings.binarize, self.classes is not None)

    def merged(self, other: Self) -> Self:
        self.settings.check_match(other.settings)
        classes = wider_classes(self.classes, other.classes)
        first, second = self._with_classes(classes), other._with_classes(classes)
        first, second = _with_same_categories(first, second)
        sample = None
        if first.sample is not None and second.sample is not None:
            sample = first.sample.merged(second.sample, len(first.class_size))
        return replace(
            first,
            class_size=first.class_size + second.class_size,
            totals=tuple(a.merged(b) for a, b in zip(first.totals, second.totals, strict=True)),
            sample=sample,
            n_rows=self.n_rows + other.n_rows,
            weighting=self.weighting.merged(other.weighting),
            squares=self.squares + other.squares,
        )

    continued = merged

    def scaled(self, factor: float) -> Self:
        if not self.class_size.sum() * factor > 1e-100:
            raise ValueError(f"A decay by {factor} would leave no data. Fit afresh instead.")
        return replace(
            self,
            class_size=self.class_size * factor,
            totals=tuple(totals.scaled(factor) for totals in self.totals),
            sample=self.sample and self.sample.scaled(factor),
            weighting=self.weighting.scaled(factor),
            squares=self.squares * factor**2,
        )

    @cached_property
    def classifier(self) -> Classifier:
        own = self._in_units()
        groups = zip(own.settings.groups, own.totals, own.settings.priors, strict=True)
        parts = [columns_of(group.family, totals, prior) for group, totals, prior in groups]
        return fit_classifier(parts, own.class_size, own.sample, own.settings.calibrate)

    @cached_property
    def density(self) -> tuple[Columns, float]:
        own = self._in_units()
        return fit_density(own.settings.groups[0].family, own.totals[0], own.settings.priors[0])

    def _in_units(self) -> Self:
        if self.unit == 1:
            return self
        priors = tuple(replace(p, n0=p.n0 and p.n0 / self.unit) for p in self.settings.priors)
        return replace(self.scaled(1 / self.unit), settings=replace(self.settings, priors=priors))

    def __post_init__(self) -> None:
        for group, totals, prior in zip(
            self.settings.groups, self.totals, self.settings.priors, strict=True
        ):
            width = totals.total.shape[1]
            if group.categorical and prior.mean is not None and len(prior.mean) not in (1, width):
                raise ValueError(
                    f"prior_mean gives {len(prior.mean)} shares for column {group.term!r}, which "
                    f"has {width} categories. 'uniform' suits any number of them."
                )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _with_classes(self, classes: Array | None) -> Self:
        if classes is None or self.classes is None or np.array_equal(classes, self.classes):
            return self
        positions = class_positions(self.classes, classes)
        return replace(
            self,
            classes=classes,
            class_size=placed(self.class_size, positions, len(classes)),
            totals=tuple(totals.relabelled(positions, len(classes)) for totals in self.totals),
            sample=self.sample and replace(self.sample, codes=positions[self.sample.codes]),
        )


def _sample(
    groups: tuple[ColumnGroup, ...],
    values: list[Values],
    members: Membership,
    first_row: int,
    relative: bool,
) -> RowSample:
    # A hash of a row would change with a Gaussian column's units and with a batch's categories.
    by_content = not any(group.family.has_variance or group.categorical for group in groups)
    sample = RowSample.draw(values, members, by_content, first_row, relative)
    kept = (
        part if group.family.has_variance or group.categorical else part.compressed()
        for group, part in zip(groups, sample.values, strict=True)
    )
    return replace(sample, values=tuple(kept))


def _with_same_categories(*models: ColumnModel) -> list[Any]:
    """Return two models with each categorical column on the union of their categories."""
    totals = [list(model.totals) for model in models]
    values = [list(model.sample.values) if model.sample else [] for model in models]
    for at, group in enumerate(models[0].settings.groups):
        own, others = (side[at].vocabulary for side in totals)
        if own is None or others is None:
            continue
        if len(own) and len(others):
            check_same_kind(own.kinds, others.kinds, f"Column {group.term!r} of X")
        vocabulary, moved = sorted_union(own, others)
        for side, positions in enumerate(moved):
            totals[side][at] = totals[side][at].moved(positions, vocabulary)
            if values[side]:
                values[side][at] = values[side][at].moved(positions, len(vocabulary))
    return [
        replace(
            model,
            totals=tuple(totals[side]),
            sample=model.sample and replace(model.sample, values=tuple(values[side])),
        )
        for side, model in enumerate(models)
    ]
