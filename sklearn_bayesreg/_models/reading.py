"""From the arguments of `fit` to an unsolved model and its data."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from .._base.keyed import needs_rows_message
from .._base.parameters import check_count, resolve_prior, strengths
from .._base.stateful import StatefulEstimator
from .._input.dataset import Dataset
from .._input.engines import LazyTable, is_lazy
from .._input.layout import Layout
from .._input.named import split_named
from .._input.row_sums import RowSums
from .._input.stream import Stream
from .._input.table import Table
from .._input.targets import Observations, read_weights
from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from ..regularizer import ConjugateRegularizer
from .model import Model
from .plan import Plan, term_name


class ReadingMixin(StatefulEstimator[Model]):
    #: For its traits alone. The posterior's family has the fitted shape.
    _family: ClassVar[RegressionFamily]
    n0: Any
    weights: str
    verbose: int

    def _observe(
        self, y: Any, weight: Array, table: Table, layout: Layout, classes: Array | None
    ) -> Observations:
        """Read y as this family's observations."""
        raise NotImplementedError

    def _given_family(self, regularizer: Any) -> RegressionFamily:
        """Return the family, with as much of its shape as the settings give."""
        return self._family

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        regularizer: ConjugateRegularizer | None,
        classes: Array | None = None,
        known: Model | None = None,
        is_batch: bool = False,
    ) -> tuple[Table, Model, Dataset]:
        """Return X's features, an unsolved model, and its data."""
        self._require_y(y)
        read_table, earlier = (super()._table, known.weighting) if known else (Table, None)
        family = self._given_family(regularizer)
        if family.needs_rows and (is_batch or is_lazy(X)):
            raise ValueError(needs_rows_message(family))
        statistics: Observations | Totals
        if is_lazy(X):
            lazy = LazyTable(X, y, sample_weight)
            layout, plan = Plan.resolve(self, lazy, regularizer)
            # A wrong n0 is refused before a long query.
            strengths(self.n0, plan.names(layout), partial(term_name, labels=lazy.labels))
            groups = lazy.group(layout, family)
            table = read_table(groups.X)
            observed, statistics, weighting = groups.read(
                lambda values, weight: self._observe(values, weight, table, layout, classes),
                self.weights,
                earlier,
            )
            sums = RowSums.of(family, groups.sums, weighting.is_relative)
        else:
            n_features = self.n_features_in_ if known else None
            X, y, sample_weight = split_named(X, y, sample_weight, n_features)
            table = read_table(X)
            layout, plan = Plan.resolve(self, table, regularizer)
            weight = read_weights(sample_weight, table.n_rows)
            observed = self._observe(y, weight, table, layout, classes)
            observed, weighting = observed.weighted(self.weights, family.measured, earlier)
            statistics, sums = observed, RowSums.read(family, observed)
        naming = partial(term_name, labels=table.labels)
        prior = resolve_prior(
            self, regularizer, family, plan.names(layout), observed.channels, naming
        )
        if observed.are_labels and prior.dispersion not in (None, 1):
            raise ValueError(
                "dispersion applies to rows of counts, and y holds labels: a single trial cannot "
                "be overdispersed."
            )
        dataset = replace(Dataset.read(table, layout, statistics, is_batch), sums=sums)
        model = Model(
            family=family,
            layout=layout,
            prior=prior,
            regularizer=regularizer,
            classes=observed.classes,
            weighting=weighting,
            plan=plan,
            stream=None if layout.numeric else Stream((dataset,)),
            verbose=check_count(self.verbose, "verbose", 0),
        )
        rows = observed if statistics is observed else None
        return table, model, replace(dataset, observed=rows)
