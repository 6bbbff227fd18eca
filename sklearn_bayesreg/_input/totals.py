"""Sufficient statistics. Streaming, merging and decay are arithmetic on these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._typing import Array

#: The most numbers that one array of a fit may hold: levels, or rows, times classes.
MAX_CELLS = 100_000_000
#: The most that a method may return.
MAX_OUTPUT = 10 * MAX_CELLS
#: `bincount` is quicker to start than `add.at`, but first checks all the codes.
_FEW_GROUPS = 1000


def check_cells(count: int, what: str, classes: int, limit: int = MAX_CELLS) -> None:
    """Refuse, before anything is allocated, a table that cannot fit."""
    if classes > 2 and count * classes > limit:
        raise ValueError(
            f"{count:,} {what} times {classes:,} classes is over the limit of {limit:,} numbers "
            "in one table. Check that y holds classes rather than IDs, or pool the rare ones."
        )


def constant(value: float, length: int) -> Array:
    """Return an array of one repeated value that takes no memory."""
    return np.ndarray((length,), float, np.float64(value).tobytes(), strides=(0,))


def is_constant(values: Array) -> bool:
    """Return whether an array came from `constant`."""
    return values.strides[0] == 0 and len(values) > 0


def times(weights: Array, values: Array) -> Array:
    """Multiply rows by weights, for free when either is all ones."""
    if is_constant(weights) and weights[0] == 1:
        return values
    return values * (weights if values.ndim == 1 else weights[:, None])


def sum_by(codes: Array, values: Array, n_groups: int) -> Array:
    """Add up the rows of `values` by group."""
    if values.shape[1:] == (1,):
        return sum_by(codes, values[:, 0], n_groups)[:, None]
    if values.ndim == 2:
        return np.column_stack([sum_by(codes, column, n_groups) for column in values.T])
    if n_groups > _FEW_GROUPS:
        return _add_by(np.zeros(n_groups), codes, values)
    if is_constant(values):
        return np.bincount(codes, minlength=n_groups) * float(values[0])
    return np.bincount(codes, values, n_groups)


def _add_by(sums: Array, codes: Array, values: Array) -> Array:
    """Like `sum_by`, into `sums`."""
    if len(sums) <= _FEW_GROUPS:
        sums += sum_by(codes, values, len(sums))
    else:
        for into, own in zip(np.atleast_2d(sums.T), np.atleast_2d(values.T), strict=True):
            np.add.at(into, codes, own.astype(float, copy=False))
    return sums


@dataclass(frozen=True)
class Totals:
    """What the likelihood keeps of each group of rows. Weights are already applied."""

    rows: Array
    #: Trials, exposure, or again the rows.
    size: Array
    #: Σ (y − origin), a column a channel.
    total: Array
    #: Σ size × (y / size − the group's mean)² over the group's rows; None if all are zero.
    scatter: Array | None = None
    #: Keeps precision when y is far from zero.
    origin: float = 0.0
    #: Every row is one trial, so the scatter follows from the totals and is not kept.
    single_trials: bool = False
    #: `size` with each importance weight counted twice over; None if all of them are one.
    squares: Array | None = None
    #: Σ size² over the group's rows; None if they are equal.
    size_squares: Array | None = None

    def __len__(self) -> int:
        return len(self.size)

    @property
    def channels(self) -> int:
        return self.total.shape[1]

    def means(self) -> Array:
        """Return each group's raw mean less the origin; zero where it has no data."""
        if is_constant(self.size) and self.size[0] == 1:
            return self.total
        size = self.size[:, None]
        return np.divide(self.total, size, out=np.zeros(self.total.shape), where=size > 0)

    def importance(self) -> Array:
        """Return each group's average importance weight: what multiplies its total's variance."""
        if self.squares is None:
            return constant(1.0, len(self))
        return np.divide(self.squares, self.size, out=np.zeros(len(self)), where=self.size > 0)

    def full_size_squares(self) -> Array:
        if self.size_squares is not None:
            return self.size_squares
        return np.divide(self.size**2, self.rows, out=np.zeros(len(self)), where=self.rows > 0)

    def in_units(self, importance: float, size: float) -> Self:
        """Return the statistics with this importance as one, and this much size as one."""
        if importance == size == 1:
            return self
        return replace(
            self,
            rows=self.rows / importance,
            size=self.size / size,
            total=self.total / size,
            scatter=None if self.scatter is None else self.scatter / size,
            squares=None if self.squares is None else self.squares / (size * importance),
            size_squares=None
            if self.size_squares is None
            else self.size_squares * importance / size**2,
        )

    def full_squares(self) -> Array:
        return self.size if self.squares is None else self.squares

    def full_scatter(self) -> Array:
        if self.single_trials:
            return self.total * (1 - self.means())
        return np.zeros(self.total.shape) if self.scatter is None else self.scatter

    def group(self, codes: Array, n_groups: int, with_scatter: bool = True) -> "Totals":
        """Pool groups into coarser ones."""
        return pool(lambda: [(self, codes)], n_groups, with_scatter)

    def about(self, origin: float) -> Self:
        """Return the same statistics, measured from another origin."""
        if origin == self.origin:
            return self
        total = self.total + (self.origin - origin) * self.size[:, None]
        return replace(self, total=total, origin=origin)

    def take(self, groups: Array) -> Self:
        rows = self.rows[groups]
        return replace(
            self,
            rows=rows,
            size=rows if self.size is self.rows else self.size[groups],
            total=self.total[groups],
            scatter=None if self.scatter is None else self.scatter[groups],
            squares=None if self.squares is None else self.squares[groups],
            size_squares=None if self.size_squares is None else self.size_squares[groups],
        )

    def scaled(self, factor: float) -> Self:
        """Return the statistics with every row's importance multiplied by `factor`."""
        return replace(
            self,
            rows=self.rows * factor,
            size=self.size * factor,
            total=self.total * factor,
            scatter=None if self.scatter is None else self.scatter * factor,
            squares=self.full_squares() * factor**2,
            size_squares=None if self.size_squares is None else self.size_squares * factor,
        )

    def relabelled(self, positions: Array, n_classes: int, vector: bool) -> Self:
        """Move class counts to new positions. Without `vector`, the channel is the second class."""
        if not vector:
            return (
                self if positions[0] == 0 else replace(self, total=self.size[:, None] - self.total)
            )

        def moved(values: Array) -> Array:
            result = np.zeros((len(self), n_classes))
            result[:, positions] = values[:, : len(positions)]
            return result

        return replace(
            self,
            total=moved(self.total),
            scatter=None if self.scatter is None else moved(self.scatter),
        )


def pool(
    parts: Callable[[], Iterable[tuple[Totals, Array]]], n_groups: int, with_scatter: bool = True
) -> Totals:
    """Add up parts by their codes. The scatter calls for them a second time."""
    rows = size = np.zeros(n_groups)
    total = squares = sizes = None
    for part, codes in parts():
        if total is None:
            check_cells(n_groups, "levels", part.channels)
            total, origin, single_trials = np.zeros((n_groups, part.channels)), part.origin, True
        single_trials &= part.single_trials
        if sizes is None and part.size is not part.rows:
            size, sizes = rows.copy(), rows.copy()
        if squares is None and part.squares is not None:
            squares = size.copy()
        _add_by(rows, codes, part.rows)
        _add_by(total, codes, part.about(origin).total)
        if sizes is not None:
            _add_by(size, codes, part.size)
            _add_by(sizes, codes, part.full_size_squares())
        if squares is not None:
            _add_by(squares, codes, part.full_squares())
    assert total is not None
    pooled = Totals(rows, size, total, None, origin, single_trials, squares, sizes)
    if single_trials or not with_scatter:
        return pooled
    means, scatter = pooled.means(), np.zeros(total.shape)
    for part, codes in parts():
        gaps = means.take(codes, axis=0)
        gaps -= part.about(origin).means()
        gaps = times(part.size, np.square(gaps, out=gaps))
        if part.single_trials or part.scatter is not None:
            gaps += part.full_scatter()
        _add_by(scatter, codes, gaps)
    return replace(pooled, scatter=scatter)
