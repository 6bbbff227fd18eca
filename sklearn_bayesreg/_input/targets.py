"""y and sample_weight, checked and turned into observations."""

import reprlib
import warnings
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from .._typing import Array
from .columns import (
    MAX_MAGNITUDE,
    Column,
    as_amounts,
    as_column,
    as_floats,
    check_finite,
    distinct_values,
    is_missing,
    plain_array,
)
from .table import Table, as_frame
from .totals import Totals, check_cells, constant, is_constant, sum_by, times

_TOTALS = {"trials", "total", "attempts", "impressions"}


@dataclass(frozen=True)
class Observations:
    """Rows of y with their weights. Labels stay positions until a table of them is needed."""

    weight: Array
    #: Trials or exposure of each row; None where it is one.
    size: Array | None
    #: A column a channel, or 1-D class positions.
    values: Array
    classes: Array | None = None
    channels: int = 1
    origin: float = 0.0

    @property
    def are_labels(self) -> bool:
        return self.values.ndim == 1

    def sizes(self) -> Array:
        return constant(1.0, len(self.weight)) if self.size is None else self.size

    def table(self) -> Array:
        """Return the values with a column a channel; one channel is the second of two classes."""
        if not self.are_labels:
            return self.values.astype(float, copy=False)
        if self.channels == 1:
            return self.values[:, None].astype(float)
        check_cells(len(self.values), "rows", self.channels)
        table = np.zeros((len(self.values), self.channels))
        table[np.arange(len(table)), self.values] = 1
        return table

    def totals(self) -> Totals:
        """Return statistics with each row as its own group."""
        size = self.weight if self.size is None else times(self.weight, self.size)
        total = times(self.weight, self.table() - self.origin if self.origin else self.table())
        return Totals(self.weight, size, total, None, self.origin, self.are_labels)

    def group(self, codes: Array, n_groups: int, with_scatter: bool = True) -> Totals:
        if not self.are_labels:
            return self._group_values(codes, n_groups, with_scatter)
        width = max(self.channels, 2)
        check_cells(n_groups, "levels", width)
        cells = codes * width
        cells += self.values
        counts = sum_by(cells, self.weight, n_groups * width).reshape(n_groups, width)
        size = counts @ np.ones(width)
        return Totals(size, size, counts[:, -self.channels :].copy(), single_trials=True)

    def _group_values(self, codes: Array, n_groups: int, with_scatter: bool) -> Totals:
        """In batches, so that no full-length copy of y is ever made."""
        step = max(2**17, 2 * n_groups)
        batches = [slice(start, start + step) for start in range(0, len(codes) or 1, step)]
        sums = (self.take(rows).totals().group(codes[rows], n_groups, False) for rows in batches)
        pooled = reduce(Totals.plus, sums)
        if not with_scatter:
            return pooled
        means = pooled.means()
        scatters = (self.take(rows).totals().scatter_about(means, codes[rows]) for rows in batches)
        return replace(pooled, scatter=reduce(np.add, scatters))

    def take(self, rows: Array | slice) -> Self:
        weight, values = self.weight, self.values[rows]
        return replace(
            self,
            weight=constant(weight[0], len(values)) if is_constant(weight) else weight[rows],
            size=None if self.size is None else self.size[rows],
            values=values,
        )


def binomial_counts(successes: ArrayLike, trials: ArrayLike) -> Array:
    """Build the table of counts that :class:`ConjugateBernoulli` takes as ``y``.

    Parameters
    ----------
    successes : array-like of shape (n_samples,)
        Successes in each row.
    trials : array-like of shape (n_samples,) or number
        Trials in each row.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        Failures, then successes, as floats.

    Examples
    --------
    >>> from sklearn_bayesreg import binomial_counts
    >>> binomial_counts([3, 0], [10, 4])
    array([[7., 3.],
           [4., 0.]])
    """
    hits = as_amounts(_one_column(successes, "successes"), "successes")
    tries = _amounts_per_row(trials, len(hits), "trials", "successes")
    if (hits > tries).any():
        row = np.argmax(hits > tries)
        raise ValueError(
            f"successes exceed trials, first at row {row}: {hits[row]:g} of {tries[row]:g}."
        )
    return np.column_stack([tries - hits, hits])


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one frequency weight a row."""
    if sample_weight is None:
        return constant(1.0, n_rows)
    weight = _amounts_per_row(sample_weight, n_rows, "sample_weight", "X")
    if not weight.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return weight


def read_measurements(y: Any, weight: Array) -> Observations:
    """Read real-valued targets."""
    column, name = _target_column(y, len(weight))
    values = check_finite(as_floats(column, name), name)
    # Rows of no weight may hold any placeholder, so they must not set the origin.
    first = values[:63] if weight[:63].all() else values[np.flatnonzero(weight)[:63]]
    return Observations(weight, None, values[:, None], origin=float(np.median(first)))


def read_counts(y: Any, weight: Array, exposure: Array | None, exposure_name: str) -> Observations:
    """Read event counts, each seen over its exposure."""
    column, name = _target_column(y, len(weight))
    counts = as_amounts(column, name)
    if exposure is not None and exposure.min() == 0:
        impossible = (exposure == 0) & (counts > 0)
        if impossible.any():
            raise ValueError(
                f"{exposure_name} gives zero exposure where {name} has a positive count, "
                f"first at row {np.argmax(impossible)}."
            )
    if (held := plain_array(column)) is not None and held.dtype.kind in "iu":
        counts = held  # let go of the copy as floats
    return Observations(weight, exposure, counts[:, None])


def read_classes(y: Any, weight: Array, binary: bool, classes: Array | None = None) -> Observations:
    """Read labels or a table of counts, against known `classes` if there are any."""
    if sparse.issparse(y):
        raise ValueError("y is sparse. Pass labels, or a dense table of counts.")
    frame = as_frame(y)
    target = as_column(y) if frame is None else frame
    if len(target.shape) == 2 and target.shape[1] > 1:
        _check_length(target.shape[0], len(weight), "y", "X")
        values, classes = _read_count_table(
            y if np.ma.isMaskedArray(y) else target, frame is not None, classes
        )
        size = values @ np.ones(len(classes))
    else:
        column, name = _target_column(y, len(weight), target)
        found, values = read_labels(column, name)
        if classes is None:
            classes = complete_classes(found) if binary else found
        if classes is not found:
            positions = class_positions(found, classes)
            if not np.array_equal(positions, np.arange(len(found))):
                values = positions.take(values)
        size = None
    if binary and len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes: "
            "use ConjugateMultinomial."
        )
    channels = 1 if binary else max(len(classes), 2)
    values = values if size is None else values[:, -channels:]
    return Observations(weight, size, values, classes, channels)


def read_labels(column: Column, name: str = "y") -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    found, codes = distinct_values(column)
    if found.dtype.kind in "OMm" and any(map(is_missing, found)):
        raise ValueError(f"{name} contains NaN or another missing label.")
    if found.dtype == object:
        is_text = [isinstance(label, str) for label in found]
        if any(is_text) and not all(is_text):
            raise ValueError(f"Unknown label type: {name} mixes strings with other labels.")
        if not any(is_text) or getattr(column.dtype, "kind", "") == "U":
            found = np.array([float(x) if isinstance(x, Decimal) else x for x in found])
    if found.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if found.dtype.kind == "f":
        if not (np.abs(found) <= np.float64(MAX_MAGNITUDE)).all():
            check_finite(found[codes], name)
        if (found != np.round(found)).any():
            raise ValueError(
                f"Unknown label type: {name} is continuous. A classifier takes labels or counts; "
                "for rates, pass binomial_counts(successes, trials)."
            )
    classes, order = np.unique(found, return_inverse=True)
    return classes, codes if np.array_equal(order, np.arange(len(order))) else order.take(codes)


def complete_classes(found: Array) -> Array:
    """A lone 0, 1, False or True implies the other."""
    if len(found) == 1 and found.dtype.kind in "biuf" and found[0] in (0, 1):
        return np.array([0, 1], dtype=found.dtype)
    return found


def declared_classes(declared: Any, known: Array | None) -> Array | None:
    """Return the classes for a batch: those known from earlier ones, or else those declared."""
    if declared is None:
        return known
    classes = read_labels(_one_column(declared, "classes"), "classes")[0]
    if known is not None and set(classes.tolist()) != set(known.tolist()):
        raise ValueError(f"classes={classes.tolist()} differs from the earlier {known.tolist()}.")
    return classes if known is None else known


def wider_classes(first: Array | None, second: Array | None) -> Array | None:
    """Return the classes of two merged models, one of which may have missed some."""
    if first is None or second is None:
        return first
    a, b = set(first.tolist()), set(second.tolist())
    if a > b or np.array_equal(first, second):
        return first
    if a < b:
        return second
    raise ValueError(
        f"Cannot combine models that differ in classes: {first.tolist()} and {second.tolist()}. "
        "Give each the full list, with partial_fit(X, y, classes=...)."
    )


class UnknownLabels(ValueError):
    def __init__(self, labels: list[Any], classes: list[Any], all_unknown: bool) -> None:
        super().__init__(labels, classes, all_unknown)
        self.labels, self.classes, self.all_unknown = labels, classes, all_unknown

    def __str__(self) -> str:
        return (
            f"y has {reprlib.repr(self.labels)}, which the classes {reprlib.repr(self.classes)} do "
            "not have. With partial_fit, declare every label as classes in the first call."
        )


def class_positions(labels: Array, classes: Array) -> Array:
    """Return where each label stands among the classes."""
    known = {label: at for at, label in enumerate(classes.tolist())}
    unknown = [label for label in labels.tolist() if label not in known]
    if unknown:
        raise UnknownLabels(unknown, list(known), all_unknown=len(unknown) == len(labels))
    return np.array([known[label] for label in labels.tolist()], dtype=np.intp)


def _read_count_table(target: Any, named: bool, classes: Array | None) -> tuple[Array, Array]:
    if not named and target.dtype.kind != "f":
        raise ValueError(
            f"y is a 2-D array of {target.dtype}, which scikit-learn reads as multi-output labels. "
            "For a table of counts pass a data frame, a float array (y.astype(float)) or "
            "binomial_counts(successes, trials). cross_val_predict(method='predict_proba') turns "
            "a table into integer ranks, so loop over the folds yourself."
        )
    table = Table(target)
    names = np.array(list(target.columns)) if named else np.arange(table.n_columns)
    names = names.astype(object) if names.dtype.kind == "U" else names
    if len(set(names.tolist())) < len(names):
        raise ValueError(f"The count columns of y have duplicate names: {names.tolist()}.")
    if classes is None:
        classes = names
    elif len(names) != len(classes):
        raise ValueError(f"y has {len(names)} count columns for {len(classes)} classes.")
    positions = class_positions(names, classes) if named else names
    counts = np.empty((table.n_rows, len(classes)), order="F")
    for at, (name, position) in enumerate(zip(names.tolist(), positions, strict=True)):
        counts[:, position] = as_amounts(table.column(at), f"Count column {name!r} of y")
    for at, name in enumerate(classes.tolist()):
        if str(name).lower() in _TOTALS and (counts[:, at] >= counts.sum(1) / 2).all():
            raise ValueError(
                f"Count column {name!r} of y looks like a total, but each column must count one "
                "class. Pass failures and successes, as binomial_counts(successes, trials) does."
            )
    return counts, classes


def _target_column(y: Any, n_rows: int, converted: Any = None) -> tuple[Column, str]:
    frame = as_frame(y)
    if converted is None:
        converted = as_column(y) if frame is None else frame
    if tuple(converted.shape[1:]) == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.",
            DataConversionWarning,
            stacklevel=5,
        )
        converted = Table(converted).column(0)
    column = one_per_row(converted, n_rows, "y")
    name = getattr(y, "name", None)
    return column, f"y ({name!r})" if isinstance(name, str) and name not in ("", "y") else "y"


def _one_column(values: Any, name: str) -> Column:
    column = as_column(values)
    if len(column.shape) != 1:
        raise ValueError(f"{name} should be a 1d array; got shape {column.shape}.")
    return column


def one_per_row(values: Any, n_rows: int, name: str, beside: str = "X") -> Column:
    """Return values as a column, which must be as long as `beside`."""
    column = _one_column(values, name)
    _check_length(len(column), n_rows, name, beside)
    return column


def _amounts_per_row(values: Any, n_rows: int, name: str, beside: str) -> Array:
    values = np.full(n_rows, values) if np.isscalar(values) else values
    return as_amounts(one_per_row(values, n_rows, name, beside), name)


def _check_length(length: int, expected: int, name: str, beside: str) -> None:
    if length != expected:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {length}, {beside} has {expected}."
        )
