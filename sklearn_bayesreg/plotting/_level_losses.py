"""Losses as one level's value moves and the rest of a fitted model stays where it is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._input.features import Features
from .._input.integers import representatives
from .._input.table import Table
from .._input.targets import read_weights
from .._input.totals import sum_by
from .._solver.blocks import Design
from .._typing import Array
from ..families._regression import RegressionFamily
from ._subject import Subject


@dataclass(frozen=True)
class Sample:
    """Groups of observations, each with its level of the plotted key and the fit's prediction."""

    level: Array
    fitted: Array
    size: Array
    #: Observed less predicted total.
    residual: Array

    @classmethod
    def read(cls, subject: Subject, X: Any, y: Any, sample_weight: Any) -> Self:
        model, table = subject.model, subject.estimator._table(X)
        weight = read_weights(sample_weight, table.n_rows)
        observed = subject.estimator._observe(y, weight, table, model.layout, model.classes)
        features = model.features(table)
        level, design = subject.key.block(features), model.solution.design(features)
        rows, inverse = Design([*design.blocks, level]).distinct()
        totals = observed.group(inverse, rows.n_rows, with_scatter=False)
        fitted = model.solution.posterior.mean(Design(rows.blocks[:-1]))
        residual = totals.total - totals.size[:, None] * (fitted - totals.origin)
        return cls(
            level.codes[representatives(inverse, rows.n_rows)], fitted, totals.size, residual
        )

    def sizes(self, n_levels: int) -> Array:
        seen = self.level >= 0
        return sum_by(self.level[seen], self.size[seen], n_levels)

    def of(self, level: int) -> Self:
        return type(self)(*(values[self.level == level] for values in vars(self).values()))

    def losses(self, family: RegressionFamily, shifts: Array) -> tuple[Array, Array]:
        """Return how each shift of η changes the mean loss: as the fit expects, and as observed.

        Differences from the fit keep their precision when y is far from zero; losses do not.
        """
        n = self.size.sum()
        effects = np.broadcast_to(shifts[:, None], (len(shifts), *self.fitted.shape))
        expected = np.array([self.size @ family.divergence(self.fitted, u) for u in effects])
        if family.is_canonical:
            return expected / n, (expected - shifts @ self.residual.sum(0)) / n
        before, eta = family.natural(self.fitted), family.link(self.fitted)
        moves = (family.natural(family.inverse_link(eta + shift)) - before for shift in shifts)
        return expected / n, (expected - [np.vdot(move, self.residual) for move in moves]) / n


def find_level(subject: Subject, key: Any) -> int:
    """Return the code of the level with this key, which is a tuple for a joint key."""
    solution, columns = subject.model.solution, subject.key.columns
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) != len(columns):
        raise ValueError(f"key needs a value for each column of {subject.term!r}; got {key!r}.")
    table = Table(np.fromiter(parts, dtype=object)[None])
    values = {}
    for part, at in enumerate(columns):
        if at in subject.key.values:
            values[at] = table.floats(part, times=True)
        else:
            values[at] = solution.vocabularies[at].find(table.column(part), "key")
    level = int(subject.key.block(Features(1, values, spelled=values)).codes[0])
    if level < 0:
        raise ValueError(f"key {key!r} is not a level of {subject.term!r} seen in training.")
    return level


def level_key(subject: Subject, level: int) -> tuple[Any, ...]:
    """Return a level's value in each of its term's columns."""
    solution, key = subject.model.solution, subject.key
    values = [
        solution.shown(at, own) if at in key.values else solution.vocabularies[at].values[own]
        for at, own in key.level_values().items()
    ]
    return tuple(own[level] for own in values)
