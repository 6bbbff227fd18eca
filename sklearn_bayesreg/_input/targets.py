"""y and sample_weight, checked and turned into observations."""

import reprlib
import statistics
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from .._typing import Array
from .batches import IN_CACHE, batches
from .columns import Column, as_amounts, as_column, as_floats, check_finite, plain_array
from .counts import read_count_table
from .labels import Labels, complete_classes
from .table import Table, as_frame
from .totals import Totals, check_cells, constant, is_constant, pool, sum_by, times
from .weights import Weighting

SIGNED = " ConjugateGaussian takes values of either sign."
ZEROS = (
    " The Gamma needs positive amounts. ConjugateTweedie takes amounts with zeros, and "
    "ConjugateNegativeBinomial takes counts."
)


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
    #: Only the weights' ratios matter: they are importances for classes, and otherwise precisions.
    relative: bool = False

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
        rows, squares = self.weight, None
        if self.relative and self.classes is None:
            rows = (self.weight > 0).astype(float)
        elif self.relative:
            squares = size * self.weight
        return Totals(rows, size, total, None, self.origin, self.are_labels, squares)

    def weighted(
        self, setting: Any, signed: bool, known: Weighting | None
    ) -> tuple[Self, Weighting]:
        """Decide how the weights are read. `signed` values are measurements."""
        weight = self.weight
        if self.size is not None and not is_constant(weight) and self.size.min() == 0:
            weight = weight * (self.size > 0)
        y = self.values[:, 0] if self.classes is None else None
        weighting = Weighting.read(setting, weight, y, signed).after(known)
        return replace(self, relative=weighting.is_relative), weighting

    def group(self, codes: Array, n_groups: int, with_scatter: bool = True) -> Totals:
        if not self.are_labels:
            # In batches, so that no full-length copy of y is ever made.
            parts = batches(len(codes) or 1, IN_CACHE)
            return pool(
                lambda: ((self.take(rows).totals(), codes[rows]) for rows in parts),
                n_groups,
                with_scatter,
            )
        width = max(self.channels, 2)
        check_cells(n_groups, "levels", width)
        cells = codes * width
        cells += self.values
        counts = sum_by(cells, self.weight, n_groups * width).reshape(n_groups, width)
        size = counts @ np.ones(width)
        squares = sum_by(codes, self.weight**2, n_groups) if self.relative else None
        return Totals(size, size, counts[:, -self.channels :].copy(), None, 0.0, True, squares)

    def take(self, rows: Array | slice) -> Self:
        weight, values = self.weight, self.values[rows]
        return replace(
            self,
            weight=constant(weight[0], len(values)) if is_constant(weight) else weight[rows],
            size=None if self.size is None else self.size[rows],
            values=values,
        )


@dataclass(frozen=True)
class Grouped:
    """Labels or counts with a row for each of an engine's groups."""

    y: Any
    #: For two count columns, whether the second was below the first in any row before grouping.
    ever_below: bool | None = None


@dataclass(frozen=True, repr=False)
class BinomialColumns:
    """What `binomial_counts` returns for names: a y that is yet to be taken out of X."""

    successes: str
    trials: str | float

    def __repr__(self) -> str:
        return f"binomial_counts({self.successes!r}, trials={self.trials!r})"

    @property
    def names(self) -> list[str]:
        return [name for name in (self.successes, self.trials) if isinstance(name, str)]

    def describe(self) -> tuple[str, str]:
        """Name the successes and the trials in a message."""
        return f"successes ({self.successes!r})", f"trials ({self.trials!r})"

    def read(self, successes: Any, trials: Any = None) -> Array:
        """Return the counts, given the columns that `names` lists."""
        return _binomial_table(
            successes, self.trials if trials is None else trials, *self.describe()
        )


@overload
def binomial_counts(successes: str, trials: str | float) -> BinomialColumns: ...  # type: ignore[overload-overlap]
@overload
def binomial_counts(successes: ArrayLike, trials: ArrayLike) -> Array: ...
def binomial_counts(successes: Any, trials: Any) -> Array | BinomialColumns:
    """Build the table of counts that :class:`ConjugateBernoulli` takes as ``y``.

    Parameters
    ----------
    successes : array-like of shape (n_samples,) or str
        Successes in each row, or the name of their column in ``X``.
    trials : array-like of shape (n_samples,), str or number
        Trials in each row. With named successes, a name or a number.

    Returns
    -------
    ndarray of shape (n_samples, 2), or a reference to columns
        Failures, then successes, as floats. For names, a ``y`` that takes those columns out of
        the eager or lazy frame ``X``, wherever ``y`` may be a column's name.

    Examples
    --------
    >>> from sklearn_bayesreg import binomial_counts
    >>> binomial_counts([3, 0], [10, 4])
    array([[7., 3.],
           [4., 0.]])
    >>> import pandas as pd
    >>> from sklearn_bayesreg import ConjugateBernoulli
    >>> ads = pd.DataFrame({"ad": ["a", "b"], "clicks": [3, 0], "views": [10, 40]})
    >>> model = ConjugateBernoulli(n0=10, prior_mean=0.1)
    >>> model.fit(ads, binomial_counts("clicks", trials="views")).predict_proba(ads[["ad"]])[:, 1]
    array([0.2 , 0.02])
    """
    if not isinstance(successes, str) and not isinstance(trials, str):
        return _binomial_table(successes, trials, "successes", "trials")
    if not isinstance(successes, str) or not isinstance(trials, str | Real):
        raise ValueError(
            "binomial_counts cannot mix a column's name with an array: name both successes and "
            "trials, or pass the values of both."
        )
    if not isinstance(trials, str):
        trials = float(_amounts_per_row(trials, 1, "trials", "successes")[0])
    return BinomialColumns(successes, trials)


def _binomial_table(successes: Any, trials: Any, hits_name: str, tries_name: str) -> Array:
    hits = as_amounts(_one_column(successes, hits_name), hits_name)
    tries = _amounts_per_row(trials, len(hits), tries_name, hits_name)
    if (hits > tries).any():
        row = np.argmax(hits > tries)
        raise ValueError(
            f"{hits_name} exceed {tries_name}, first at row {row}: {hits[row]:g} of {tries[row]:g}."
        )
    return np.column_stack([tries - hits, hits])


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one weight a row."""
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
    origin = statistics.median(first.tolist() or [0.0])
    return Observations(weight, None, values[:, None], origin=origin)


def read_positive(y: Any, weight: Array) -> Observations:
    """Read amounts that cannot be zero. A row of no weight, such as one with no claims, may be."""
    column, name = _target_column(y, len(weight))
    values = as_amounts(column, name, SIGNED)
    if not values.all():
        if (zeros := (values == 0) & (weight > 0)).any():
            raise ValueError(f"{name} contains zero, first at row {np.argmax(zeros)}.{ZEROS}")
        values = np.where(values > 0, values, 1.0)
    return Observations(weight, None, values[:, None])


def read_counts(y: Any, weight: Array, exposure: Array | None, exposure_name: str) -> Observations:
    """Read event counts or amounts, each seen over its exposure."""
    column, name = _target_column(y, len(weight))
    counts = plain_array(column)
    if counts is None or counts.dtype.kind not in "iu" or counts.min(initial=0) < 0:
        counts = as_amounts(column, name, SIGNED)  # whole numbers need no copy as floats
    if exposure is not None and exposure.min() == 0:
        impossible = (exposure == 0) & (counts > 0)
        if impossible.any():
            raise ValueError(
                f"{exposure_name} gives zero exposure where {name} has a positive count, "
                f"first at row {np.argmax(impossible)}."
            )
    return Observations(weight, exposure, counts[:, None])


def read_classes(y: Any, weight: Array, binary: bool, classes: Array | None = None) -> Observations:
    """Read labels or a table of counts, against known `classes` if there are any."""
    grouped = y if isinstance(y, Grouped) else None
    y = grouped.y if grouped else y
    if sparse.issparse(y):
        raise ValueError("y is sparse. Pass labels, or a dense table of counts.")
    frame = as_frame(y)
    target = as_column(y) if frame is None else frame
    labels = size = None
    if len(target.shape) == 2 and target.shape[1] > 1:
        _check_length(target.shape[0], len(weight), "y", "X")
        table = y if np.ma.isMaskedArray(y) else target
        ever_below = grouped.ever_below if grouped else None
        values, classes = read_count_table(table, frame is not None, classes, ever_below)
        size = values @ np.ones(len(classes))
    else:
        labels = Labels.read(*_target_column(y, len(weight), target), numbered=grouped is None)
        if classes is None:
            classes = complete_classes(labels.found) if binary else labels.found
        values = labels.codes if classes is labels.found else labels.positions(classes)
    if binary and len(classes) > 2:
        are_found = labels is not None and classes is labels.found
        listed = labels.listed() if labels and are_found else reprlib.repr(classes.tolist())
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes: {listed}. "
            "Correct any stray labels, or use ConjugateMultinomial."
        )
    channels = 1 if binary else max(len(classes), 2)
    values = values if size is None else values[:, -channels:]
    return Observations(weight, size, values, classes, channels)


def declared_classes(declared: Any, known: Array | None) -> Array | None:
    """Return the classes for a batch: those known from earlier ones, or else those declared."""
    if declared is None:
        return known
    classes = Labels.read(_one_column(declared, "classes"), "classes").found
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


def _target_column(y: Any, n_rows: int, converted: Any = None) -> tuple[Column, str]:
    if isinstance(y, str | BinomialColumns):
        raise ValueError(f"y={y!r} names columns, but this estimator needs their values as y.")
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
