"""One group-by in a query engine, which returns the distinct rows of X and their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._typing import Array
from .columns import as_floats
from .faults import Fault, fault_codes, number_faults, raise_first
from .layout import Layout
from .named import Roles, listed_names
from .table import Table
from .targets import Observations, read_weights
from .totals import MAX_CELLS, Totals, constant

#: The most values, rows times columns, that may come back from an engine.
MAX_RESULT = MAX_CELLS


def is_lazy(X: Any) -> bool:
    if isinstance(X, np.ndarray | list) or sparse.issparse(X):
        return False
    return isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)


@dataclass(frozen=True)
class Groups:
    """The engine's answer, a row a group. An exposure in X is the group's whole exposure."""

    X: Any
    #: The weight of the group's rows.
    rows: Array
    #: Labels, or else Σ weight × (y − origin), in the form that y would take.
    y: Any
    #: Σ weight × (y − origin)² / size, in the same form; None for labels.
    squares: Any = None
    origin: float = 0.0

    def read(
        self, observe: Callable[[Any, Array], Observations]
    ) -> tuple[Observations, Observations | Totals]:
        """Return y as an estimator's `observe` reads it, and the statistics of the groups."""
        if self.squares is None:
            labels = observe(self.y, read_weights(self.rows, len(self.rows)))
            return labels, labels
        ones = constant(1.0, len(self.rows))
        sums, squares = observe(self.y, ones), observe(self.squares, ones).values
        size = self.rows if sums.size is None else sums.size
        between = Totals(self.rows, size, sums.values).means() * sums.values
        scatter = np.maximum(squares - between, 0.0)
        return sums, Totals(self.rows, size, sums.values, scatter, self.origin)


class LazyTable(Table):
    """A lazy frame's features. It has a `Table`'s names and dtypes, but no values until grouped."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if not listed_names(y) or not isinstance(sample_weight, str | None):
            raise TypeError(
                "A lazy frame has no row order, so y must be a column name or a list of count "
                "columns, and sample_weight a column name or None. Otherwise collect it first."
            )
        frame = nw.from_native(X)
        schema = frame.collect_schema()
        self.names, self.dtypes = schema.names(), schema.dtypes()
        self.roles = Roles.assign(self.names, listed_names(y), sample_weight)
        self.source = _with_plain_names(frame)
        self.n_columns = len(self.roles.features)
        features = [self.names[at] for at in self.roles.features]
        self.labels = features if listed_names(features) else range(self.n_columns)

    def key_positions(self) -> list[int]:
        dtypes = [self.dtypes[at] for at in self.roles.features]
        return [at for at, d in enumerate(dtypes) if not (_is_number(d) or d.is_temporal())]

    def group(self, layout: Layout, has_classes: bool, signed: bool) -> Groups:
        """Run the query. `signed` targets are measurements; the others are labels or counts."""
        targets = self.roles.targets
        if len(targets) > 1 and not has_classes:
            raise ValueError(f"y names {len(targets)} columns, but a regressor takes one.")
        are_labels = has_classes and len(targets) == 1
        exposure = None if layout.exposure is None else self.roles.features[layout.exposure]
        faults = self._faults(layout, exposure, are_labels, signed)
        if are_labels:
            return self._count_labels(faults)
        groups = self._sum_targets(faults, exposure, 0.0)
        if signed:
            # Squares about zero lose the noise if the mean is over 100 standard deviations away.
            weight, total = groups.rows.sum(), groups.y.sum()
            if weight and total / weight * total > (1 - 1e-4) * groups.squares.sum():
                return self._sum_targets(faults, exposure, float(total / weight))
        return groups

    def _count_labels(self, faults: list[Fault]) -> Groups:
        (target,), features = self.roles.targets, self.roles.features
        result = _run(self.source, [*features, target], {"rows": self._weight()}, faults)
        labels = result.get_column(_alias(target)).alias(self.names[target]).to_native()
        return Groups(self._restore(result, features), _floats(result, "rows"), labels)

    def _sum_targets(self, faults: list[Fault], exposure: int | None, origin: float) -> Groups:
        targets, features, weight = self.roles.targets, self.roles.features, self._weight()
        source, size = self.source, None if exposure is None else _number(exposure)
        if len(targets) > 1:
            source, size = source.with_columns(trials=_add_up(targets)), nw.col("trials")

        def weighted(values: nw.Expr) -> nw.Expr:
            return values if weight is None else values * weight

        sums = {"rows": weight if size is None else weighted((size > 0).cast(nw.Float64))}
        if exposure is not None:
            sums[_alias(exposure)] = weighted(_number(exposure))
        for at in targets:
            y = _number(at) - origin if origin else _number(at)
            # A row of size zero has y zero; some engines refuse to divide by zero.
            rate = y if size is None else y / (size + (size == 0).cast(nw.Float64))
            sums[_alias(at)], sums[_alias(at, "square")] = weighted(y), weighted(y) * rate
        result = _run(source, [at for at in features if at != exposure], sums, faults)
        total, squares = (
            self._restore(result, targets, prefix)
            if len(targets) > 1
            else _floats(result, _alias(targets[0], prefix))
            for prefix in ("c", "square")
        )
        X = self._restore(result, features)
        return Groups(X, _floats(result, "rows"), total, squares, origin)

    def _faults(
        self, layout: Layout, exposure: int | None, are_labels: bool, signed: bool
    ) -> list[Fault]:
        roles, faults = self.roles, []
        if roles.weight is not None:
            faults += self._check(roles.weight, f"sample_weight ({self.names[roles.weight]!r})")
        for at in roles.targets:
            name = repr(self.names[at])
            name = f"y ({name})" if len(roles.targets) == 1 else f"Count column {name} of y"
            if are_labels and not self.dtypes[at].is_float():
                missing = nw.col(_alias(at)).is_null()
                faults.append(Fault(missing, f"{name} contains NaN or another missing label"))
            else:
                faults += self._check(at, name, signed or are_labels)
        if exposure is not None and layout.exposure is not None:
            name = f"{self.describe(layout.exposure)}, the exposure,"
            impossible = (_number(exposure) == 0) & (_number(roles.targets[0]) > 0)
            faults += self._check(exposure, name)
            faults.append(Fault(impossible, f"{name} gives zero exposure to a positive count"))
        for at in layout.numeric:
            faults += self._check(roles.features[at], self.describe(at), signed=True)
        return faults

    def _check(self, at: int, name: str, signed: bool = False) -> list[Fault]:
        dtype = self.dtypes[at]
        if not _is_number(dtype):
            what = "text" if dtype == nw.String else f"values of type {dtype}"
            raise ValueError(f"{name} must be numeric but holds {what}.")
        return number_faults(_number(at), name, dtype.is_float(), signed)

    def _weight(self) -> nw.Expr | None:
        return None if self.roles.weight is None else _number(self.roles.weight)

    def _restore(self, result: nw.DataFrame[Any], columns: list[int], prefix: str = "c") -> Any:
        """Return columns of the result as a native frame, under the user's names."""
        names = {_alias(at, prefix): self.names[at] for at in columns}
        return result.select(list(names)).rename(names).to_native()


def _run(
    source: nw.LazyFrame[Any], by: list[int], sums: dict[str, nw.Expr | None], faults: list[Fault]
) -> nw.DataFrame[Any]:
    """Add up each expression by group. Where `sums["rows"]` is None, rows are counted."""
    codes = fault_codes(faults)
    keys = [*map(_alias, by), *codes]
    values = {name: value for name, value in sums.items() if value is not None}
    grouped = (
        source.with_columns(**codes, **values)
        .group_by(keys)
        .agg(nw.len().alias("count"), *(nw.col(name).sum() for name in values))
    )
    limit = MAX_RESULT // (len(keys) + len(values) + 1)
    result = grouped.head(limit + 1).collect()
    if len(result) > limit:
        raise ValueError(
            f"The frame has more than {limit:,} distinct rows, which is over the limit of "
            f"{MAX_RESULT:,} values from a query engine. Every column that y and sample_weight "
            "do not name is a feature: drop row IDs, and round or bin numeric columns."
        )
    raise_first(faults, result, result.get_column("count").to_numpy())
    return result if "rows" in values else result.rename({"count": "rows"})


def _with_plain_names(frame: nw.LazyFrame[Any]) -> nw.LazyFrame[Any]:
    """Rename columns by position: engines parse dots, quotes and patterns within a name."""
    names = frame.collect_schema().names()
    aliases = [_alias(at) for at in range(len(names))]
    if frame.implementation.is_duckdb():
        listed = ", ".join(f"#{at + 1} AS {alias}" for at, alias in enumerate(aliases))
        return nw.from_native(frame.to_native().project(listed))
    if frame.implementation.is_spark_like():
        return nw.from_native(frame.to_native().toDF(*aliases))
    return frame.rename(dict(zip(names, aliases, strict=True)))


def _alias(at: int, prefix: str = "c") -> str:
    return f"{prefix}{at}"


def _number(at: int) -> nw.Expr:
    """As float64 before any arithmetic, which would overflow in a column's own integers."""
    return nw.col(_alias(at)).cast(nw.Float64)


def _add_up(columns: Sequence[int]) -> nw.Expr:
    """In halves, which keeps the expression shallow."""
    half = len(columns) // 2
    return _add_up(columns[:half]) + _add_up(columns[half:]) if half else _number(columns[0])


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _floats(result: nw.DataFrame[Any], name: str) -> Array:
    return as_floats(result.get_column(name), name)
