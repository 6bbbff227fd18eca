"""η for a few rows, from tables of the terms' effects that are all read at once.

Building a term's block takes dozens of NumPy calls, however few the rows. So each term that says
where its effect bends is evaluated there once, and is interpolated from then on.
"""

from math import prod

import numpy as np

from .._input.columns import MAX_MAGNITUDE
from .._input.features import Features
from .._typing import Array
from .base import Basis, Fitted

#: A term whose table would hold more numbers than this keeps building its block.
_MAX_CELLS = 2**16
#: Stands for a missing number, and lies past every other.
_MISSING = 2 * MAX_MAGNITUDE


class Lookup:
    """Every table has two axes, each a column's key codes or its numbers."""

    def __init__(self, fitted: Fitted) -> None:
        self.intercept = fitted.posterior.baseline()
        self.others: list[tuple[Basis, Array]] = []
        #: The place of each column that is read, by its position and whether it gives codes.
        self.sources: dict[tuple[int, bool], int] = {}
        tables, axes, slots = [], [], []
        for block, at in enumerate(fitted.active):
            term, effects = fitted.terms[at], fitted.posterior.effects(block)
            breaks = term.breaks()
            points = [_points(fitted, *pair) for pair in breaks.items()]
            if not 1 <= len(points) <= 2 or prod(map(len, points)) * effects.shape[1] > _MAX_CELLS:
                self.others.append((term, effects))
                continue
            read = [(at, own is None) for at, own in breaks.items()]
            tables.append(term.block(_grid(read, points)).apply(effects))
            axes += [*points, np.array([_MISSING])][:2]  # the spare axis has a single point
            slots += [self.sources.setdefault(read[end], len(self.sources)) for end in (0, -1)]
        if tables:
            self._join(tables, axes, slots)

    def _join(self, tables: list[Array], axes: list[Array], slots: list[int]) -> None:
        lengths = np.array([*map(len, axes)]).reshape(-1, 2)
        self.table, self.slots = np.vstack(tables), np.reshape(slots, (-1, 2))
        # Complex numbers sort by their real part first, so that one search serves all the axes.
        self.axes = np.arange(len(axes), dtype=float).reshape(-1, 2)
        self.points = np.concatenate(axes)
        self.sorted = np.repeat(self.axes, lengths.ravel()) + 1j * self.points
        self.steps = np.concatenate([np.diff(own, prepend=-np.inf) for own in axes])
        self.strides = np.column_stack([lengths[:, 1], np.ones(len(tables), np.intp)])
        firsts = (lengths.cumsum() - lengths.ravel()).reshape(-1, 2)
        starts = lengths.prod(1).cumsum() - lengths.prod(1) - (firsts * self.strides).sum(1)
        self.corners = starts[:, None, None] - self.strides[:, :1, None] * [[0], [1]] - [0, 1]

    def link(self, features: Features) -> Array:
        eta = self._interpolated(features) if self.sources else 0.0
        for term, effects in self.others:
            eta = eta + term.block(features).apply(effects)
        return eta + self.intercept

    def _interpolated(self, features: Features) -> Array:
        read = [features.codes[at] if coded else features.number(at) for at, coded in self.sources]
        values = np.array(read, float).T.take(self.slots, axis=1)
        values = np.fmin(np.maximum(values, -MAX_MAGNITUDE), _MISSING)
        above = self.sorted.searchsorted(self.axes + 1j * values)
        below = (self.points[above] - values) / self.steps[above]
        cells = np.einsum("nta,ta->nt", above, self.strides)[..., None, None] + self.corners
        # A corner before an axis's first point has no weight, so any cell will do for it.
        corners, weights = self.table.take(cells, axis=0, mode="clip"), np.array([1 - below, below])
        return np.einsum("int,jnt,ntijk->nk", weights[..., 0], weights[..., 1], corners)


def _points(fitted: Fitted, at: int, breaks: Array | None) -> Array:
    if breaks is None:
        return np.arange(-1.0, len(fitted.vocabularies[at]))
    return np.union1d(
        breaks[np.abs(breaks) < MAX_MAGNITUDE], [-MAX_MAGNITUDE, MAX_MAGNITUDE, _MISSING]
    )


def _grid(read: list[tuple[int, bool]], points: list[Array]) -> Features:
    features = Features(prod(map(len, points)), {})
    for (at, coded), values in zip(read, np.meshgrid(*points, indexing="ij"), strict=True):
        if coded:
            features.codes[at] = values.ravel().astype(np.intp)
        else:
            features.spelled[at] = np.where(values == _MISSING, np.nan, values).ravel()
    return features
