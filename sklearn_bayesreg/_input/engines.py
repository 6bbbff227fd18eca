"""One group-by in a query engine, which returns the distinct rows of X and their sums."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse

from .._typing import Array
from ..families import Gamma
from ..families._regression import RegressionFamily
from .columns import as_floats
from .faults import Fault, fault_codes, number_faults, raise_first
from .layout import Layout
from .named import Roles, listed_names
from .row_sums import Functions, add_up, summands
from .table import Table
from .targets import SIGNED, ZEROS, BinomialColumns, Grouped, Observations, read_weights
from .totals import MAX_CELLS, Totals
from .weights import DECIMALS, FEW_VALUES, Weighting, quantum

_REMAINDER = (
    (0.4610450407, 1.893969868),
    (0.03290614726, 0.9323180015),
    (0.08333343973, 1.000040303),
)

#: The names that Spark takes for a zone whose clocks always show UTC.
_UTC = re.compile(r"(Etc/)?(UTC?|UCT|GMT|Z|Zulu|Universal|Greenwich)?([-+]?0+(:00)*)?")


def is_lazy(X: Any) -> bool:
    if isinstance(X, np.ndarray | list) or sparse.issparse(X) or is_pandas_dataframe(X):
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
    #: What `Weighting` asks of the rows, by group.
    facts: dict[str, Array] = field(default_factory=dict)
    #: The totals of `summands`.
    sums: dict[str, float] = field(default_factory=dict)

    def read(
        self, observe: Callable[[Any, Array], Observations], setting: Any, known: Weighting | None
    ) -> tuple[Observations, Totals, Weighting]:
        """Return y as an estimator's `observe` reads it, the groups' totals and weighting."""
        if self.squares is None:
            observed = observe(self.y, read_weights(self.rows, len(self.rows)))
            totals = observed.totals()
        else:
            present = np.sign(self.rows)
            observed, squares = observe(self.y, present), observe(self.squares, present).values
            size = self.rows if observed.size is None else observed.size
            between = Totals(self.rows, size, observed.values).means() * observed.values
            scatter = np.maximum(squares - between, 0.0)
            totals = Totals(self.rows, size, observed.values, scatter, self.origin)
            totals = replace(totals, size_squares=self.facts.get("sizes"))
        weighting = self._weighting(setting, totals).after(known)
        if weighting.is_relative and observed.classes is None:
            totals = replace(
                totals, rows=self.facts["present"], size_squares=self.facts["weighted_sizes"]
            )
        elif weighting.is_relative:
            totals = replace(totals, squares=self.facts["importance"])
        return observed, totals, weighting

    def _weighting(self, setting: Any, totals: Totals) -> Weighting:
        facts, total = self.facts, float(self.rows.sum())
        count = float(facts.get("present", self.rows).sum())
        whole, few, rounded = (not np.any(facts.get(n, 0)) for n in ("parts", "many", "unrounded"))
        unit = None
        if "least" in facts and totals.total.any():
            unit = 1.0 if whole and few else quantum(np.append(totals.total, facts["least"].min()))
        return Weighting(
            setting, whole and total == count, whole and few, total, count, unit, rounded
        )


class LazyTable(Table):
    """A lazy frame's features. It has a `Table`'s names and dtypes, but no values until grouped."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        if not listed_names(y) or not isinstance(sample_weight, str | None):
            raise TypeError(
                "A lazy frame has no row order, so y must be a column name, a list of count "
                "columns or binomial_counts of names, and sample_weight a column name or None. "
                "Otherwise collect it first."
            )
        frame = nw.from_native(X)
        schema = frame.collect_schema()
        self.names, self.dtypes = schema.names(), schema.dtypes()
        self.roles = Roles.assign(self.names, listed_names(y), sample_weight)
        self.binomial = y if isinstance(y, BinomialColumns) else None
        self.source = _with_plain_columns(frame)
        self.n_columns, self.is_sparse = len(self.roles.features), False
        features = [self.names[at] for at in self.roles.features]
        self.labels = features if listed_names(features) else range(self.n_columns)
        if frame.implementation.is_spark_like():
            # narwhals remembers a session's first zone, so its dtypes may be out of date.
            session = frame.to_native().sparkSession
            self._refuse_local_times(session.conf.get("spark.sql.session.timeZone"))

    def key_positions(self, times: bool = False) -> list[int]:
        dtypes = [self.dtypes[at] for at in self.roles.features]
        return [at for at, d in enumerate(dtypes) if not (_is_number(d) or d.is_temporal())]

    def order(self, position: int) -> None:
        return None

    def group(self, layout: Layout, family: RegressionFamily) -> Groups:
        """Run the query."""
        targets, has_classes, signed = self.roles.targets, family.has_trials, family.quadratic
        if self.binomial and not has_classes:
            raise ValueError(f"y is {self.binomial}, but a regressor takes one column.")
        if len(targets) > 1 and not has_classes:
            raise ValueError(f"y names {len(targets)} columns, but a regressor takes one.")
        are_labels = has_classes and len(targets) == 1 and not self.binomial
        exposure = None if layout.exposure is None else self.roles.features[layout.exposure]
        faults = self._faults(layout, exposure, are_labels, family)
        if are_labels:
            return self._count_labels(faults)
        groups = self._sum_targets(faults, exposure, family, 0.0)
        if signed:
            # Squares about zero lose the noise if the mean is over 100 standard deviations away.
            weight, total = groups.rows.sum(), groups.y.sum()
            if weight and total / weight * total > (1 - 1e-4) * groups.squares.sum():
                return self._sum_targets(faults, exposure, family, float(total / weight))
        return groups

    def _refuse_local_times(self, zone: str) -> None:
        """No reading of these suits both of the ways in which Spark hands rows to `predict`."""
        for position, at in enumerate(self.roles.features):
            if getattr(self.dtypes[at], "time_zone", None) and not _UTC.fullmatch(zone):
                raise ValueError(
                    f"{self.describe(position)} holds timestamps in a Spark session whose time "
                    f"zone is {zone}. toPandas() gives them as local times without the zone, "
                    "which would not match the instants seen in training. Cast the column to "
                    "timestamp_ntz or date, or set spark.sql.session.timeZone to UTC."
                )

    def _count_labels(self, faults: list[Fault]) -> Groups:
        (target,), features = self.roles.targets, self.roles.features
        facts = self._weight_facts(None, None, False)
        result = _run(self.source, [*features, target], {"rows": self._weight(), **facts}, faults)
        labels = result.get_column(_alias(target)).alias(self.names[target]).to_native()
        found = {name: _floats(result, name) for name in facts}
        X = self._restore(result, features)
        return Groups(X, _floats(result, "rows"), Grouped(labels), facts=found)

    def _sum_targets(
        self, faults: list[Fault], exposure: int | None, family: RegressionFamily, origin: float
    ) -> Groups:
        channels, features, weight = self._channels(), self.roles.features, self._weight()
        source, size = self.source, None if exposure is None else _number(exposure)
        if len(channels) > 1:
            source, size = source.with_columns(trials=add_up(channels)), nw.col("trials")

        def weighted(values: nw.Expr) -> nw.Expr:
            return values if weight is None else values * weight

        sums = {"rows": weight if size is None else weighted(_as_number(size > 0))}
        if exposure is not None:
            sums[_alias(exposure)] = weighted(_number(exposure))
        if len(channels) == 2 and not self.binomial:  # the groups' sums would hide such rows
            sums["below"] = _as_number(channels[1] < channels[0])
        for at, channel in enumerate(channels):
            y = channel - origin if origin else channel
            # A row of size zero has y zero; some engines refuse to divide by zero.
            rate = y if size is None else y / (size + _as_number(size == 0))
            sums[f"total{at}"], sums[f"square{at}"] = weighted(y), weighted(y) * rate
        facts = self._weight_facts(
            channels[0] if len(channels) == 1 else None, size, family.measured
        )
        if size is not None:
            facts["sizes"] = weighted(size * size)
        parts = summands(family, weight, size, channels, _EXPRESSIONS)
        by = [at for at in features if at != exposure]
        result = _run(source, by, sums | facts | parts, faults)
        total, squares = (self._as_y(result, prefix) for prefix in ("total", "square"))
        X = self._restore(result, features)
        found = {name: _floats(result, name) for name in facts}
        added = {name: _floats(result, name).sum() for name in parts}
        return Groups(X, _floats(result, "rows"), total, squares, origin, found, added)

    def _weight_facts(
        self, y: nw.Expr | None, size: nw.Expr | None, signed: bool
    ) -> dict[str, nw.Expr]:
        """Return what `Weighting.read` would look at, for a regressor's `y` or else for classes."""
        weight = self._weight()
        if weight is None:
            return {}
        weight = weight if size is None else weight * _as_number(size > 0)
        facts = {"present": _as_number(weight > 0), "parts": _as_number(_off_whole(weight) > 0)}
        if y is None:
            return facts | {"importance": weight * weight * (1.0 if size is None else size)}
        many = _off_whole(y * 2) + _as_number(y.abs() > FEW_VALUES) if signed else _off_whole(y)
        facts["many"] = many * weight
        facts["weighted_sizes"] = (weight if size is None else weight * size) ** 2
        if not signed:
            facts["unrounded"] = _as_number(_off_whole(y * DECIMALS) > 1e-6) * weight
            facts["least"] = y * weight + _as_number(y * weight == 0) * np.finfo(float).max
        return facts

    def _channels(self) -> list[nw.Expr]:
        """Return y's columns; for `binomial_counts`, the failures and the successes."""
        columns = [_number(at) for at in self.roles.targets]
        if not self.binomial:
            return columns
        trials = columns[1] if isinstance(self.binomial.trials, str) else self.binomial.trials
        return [columns[0] * -1 + trials, columns[0]]

    def _as_y(self, result: nw.DataFrame[Any], prefix: str) -> Any:
        """Return the channels' sums in the form that y would take."""
        if self.binomial:
            return np.column_stack([_floats(result, f"{prefix}{at}") for at in (0, 1)])
        names = {f"{prefix}{n}": self.names[at] for n, at in enumerate(self.roles.targets)}
        if len(names) == 1:
            return _floats(result, *names)
        ever_below = bool(_floats(result, "below").any()) if len(names) == 2 else None
        return Grouped(result.select(list(names)).rename(names).to_native(), ever_below)

    def _faults(
        self, layout: Layout, exposure: int | None, are_labels: bool, family: RegressionFamily
    ) -> list[Fault]:
        roles, faults = self.roles, []
        if roles.weight is not None:
            faults += self._check(roles.weight, f"sample_weight ({self.names[roles.weight]!r})")
        if self.binomial:
            names = self.binomial.describe()
            for at, name in zip(roles.targets, names, strict=False):
                faults += self._check(at, name)
            faults.append(Fault(self._channels()[0] < 0, " exceed ".join(names)))
        for at in [] if self.binomial else roles.targets:
            name = repr(self.names[at])
            name = f"y ({name})" if len(roles.targets) == 1 else f"Count column {name} of y"
            if are_labels and not self.dtypes[at].is_float():
                missing = nw.col(_alias(at)).is_null()
                faults.append(Fault(missing, f"{name} contains NaN or another missing label"))
            else:
                faults += self._check(at, name, signed=True)
                if not (family.quadratic or are_labels):
                    negative = f"{name} contains a negative value"
                    faults.append(
                        Fault(_number(at) < 0, negative, "" if family.has_trials else SIGNED)
                    )
                if isinstance(family, Gamma):
                    zeros, weight = _number(at) == 0, self._weight()
                    zeros = zeros if weight is None else zeros & (weight > 0)
                    faults.append(Fault(zeros, f"{name} contains zero", ZEROS))
        if exposure is not None and layout.exposure is not None:
            name = f"{self.describe(layout.exposure)}, the exposure,"
            impossible = (_number(exposure) == 0) & (_number(roles.targets[0]) > 0)
            faults += self._check(exposure, name)
            faults.append(Fault(impossible, f"{name} gives zero exposure to a positive count"))
        for at in layout.numeric:
            if not self.dtypes[roles.features[at]].is_temporal():
                _missing, *others = self._check(roles.features[at], self.describe(at), signed=True)
                faults += others
        return faults

    def _check(self, at: int, name: str, signed: bool = False) -> list[Fault]:
        dtype = self.dtypes[at]
        if not _is_number(dtype):
            what = "text" if dtype == nw.String else f"values of type {dtype}"
            raise ValueError(f"{name} must be numeric but holds {what}.")
        return number_faults(_number(at), name, dtype.is_float(), signed)

    def _weight(self) -> nw.Expr | None:
        return None if self.roles.weight is None else _number(self.roles.weight)

    def _restore(self, result: nw.DataFrame[Any], columns: list[int]) -> Any:
        """Return columns of the result as a native frame, under the user's names."""
        names = {_alias(at): self.names[at] for at in columns}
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
        .agg(
            nw.len().alias("count"),
            *(nw.col(name).min() if name == "least" else nw.col(name).sum() for name in values),
        )
    )
    limit = MAX_CELLS // (len(keys) + len(values) + 1)
    result = grouped.head(limit + 1).collect()
    if len(result) > limit:
        raise ValueError(
            f"The frame has more than {limit:,} distinct rows, which is over the limit of "
            f"{MAX_CELLS:,} values from a query engine. Every column that y and sample_weight "
            "do not name is a feature: drop row IDs, and round or bin numeric columns."
        )
    raise_first(faults, result, result.get_column("count").to_numpy())
    return result if "rows" in values else result.rename({"count": "rows"})


def _with_plain_columns(frame: nw.LazyFrame[Any]) -> nw.LazyFrame[Any]:
    """Rename columns by position, and drop their collations.

    Engines parse dots, quotes and patterns within a name. A collation would pool "a" with "A",
    and return only one of the spellings.
    """
    schema = frame.collect_schema()
    aliases = [_alias(at) for at in range(len(schema))]
    text = {_alias(at) for at, dtype in enumerate(schema.dtypes()) if dtype == nw.String}
    if frame.implementation.is_duckdb():
        listed = ", ".join(
            f"#{at + 1}{' COLLATE C' * (alias in text)} AS {alias}"
            for at, alias in enumerate(aliases)
        )
        return nw.from_native(frame.to_native().project(listed))
    if frame.implementation.is_spark_like():
        renamed = frame.to_native().toDF(*aliases)
        columns = [renamed[a].cast("string").alias(a) if a in text else a for a in aliases]
        return nw.from_native(renamed.select(*columns))
    return frame.rename(dict(zip(schema.names(), aliases, strict=True)))


def _as_number(condition: nw.Expr) -> nw.Expr:
    return condition.cast(nw.Float64)


def _off_whole(values: nw.Expr) -> nw.Expr:
    return (values - values.round()).abs()


def _alias(at: int) -> str:
    return f"c{at}"


def _number(at: int) -> nw.Expr:
    """As float64 before any arithmetic, which would overflow in a column's own integers."""
    return nw.col(_alias(at)).cast(nw.Float64)


def _log_factorial(values: nw.Expr) -> nw.Expr:
    """Engines share no gamma function, and their logarithms are slow.

    This is Stirling's formula, with a continued fraction fitted to its remainder within 2e-9.
    """
    values = values.abs()  # a negative value is refused later
    rest: Any = 0.0
    for above, shift in _REMAINDER:
        rest = above / (values + shift + rest)
    return (values + 0.5) * (values + 1).log() - values + (np.log(2 * np.pi) / 2 - 1) + rest


def _log(values: nw.Expr) -> nw.Expr:
    """Some engines raise on the log of a faulty value, before its row can be reported."""
    return (values.abs() + 1e-300).log()  # `clip` is several times slower


_EXPRESSIONS = Functions(_log, _log_factorial, lambda values: values + _as_number(values == 0))


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _floats(result: nw.DataFrame[Any], name: str) -> Array:
    return as_floats(result.get_column(name), name)
