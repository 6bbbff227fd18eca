"""A trend in the logarithm of a level's amount of data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._input.features import Features
from .._solver.blocks import Columns
from .._solver.effects import Effects
from .._solver.penalties import Normal
from .._typing import Array
from .base import Basis, Fitted, Report, Settled, Term
from .key import Key, KeyBasis
from .training import Training


class LevelSize(Term):
    """Lets a key's small levels differ from its large ones. It is not shrunk, and has no n0.

    A level that training did not see counts as one of middling size: it may be rare, or just new.

    Parameters
    ----------
    *columns : str or int
        The key's columns.
    """

    def bind(self, training: Training) -> "LevelSizeBasis":
        key = KeyBasis.learn(Key(*self.columns), training)
        return LevelSizeBasis(self, key.columns, key)


@dataclass(frozen=True, eq=False)
class LevelSizeBasis(Basis):
    key: KeyBasis

    @property
    def width(self) -> int:
        return 1

    @property
    def varies(self) -> bool:
        return bool(self.covariate.max() > 1e-9)

    @cached_property
    def covariate(self) -> Array:
        return log_sizes(self.key.totals.size)

    def block(self, features: Features) -> Columns:
        values = self.key.block(features).apply(self.covariate[:, None])
        return Columns(values, np.zeros(1), np.ones(1))

    def breaks(self) -> dict[int, Array | None]:
        return self.key.breaks()

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        return Effects(self.block(training.features), Normal, 0.0)

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        return Settled(self)

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        return effects * np.cov(self.covariate, aweights=self.key.totals.size, bias=True)

    def report(self, fitted: Fitted, labels: Array) -> Report:
        raise ValueError(
            f"{self.term} is in each level's estimate: use summary({self.key.name!r})."
        )


def log_sizes(size: Array) -> Array:
    """Return each level's centred log size. Less than one observation counts as one.

    The centre lies between that of an average level and that of an average row.
    """
    logs = np.log(np.maximum(size, min(1.0, size.mean())))
    logs -= logs.min()
    return logs - np.average(logs, weights=np.sqrt(size))
