"""A column whose effect is not shrunk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.features import Features
from .._input.layout import SLOPES
from .._solver.blocks import Block, Columns
from .._solver.effects import Effects
from .._solver.penalties import Normal
from .._typing import Array, TermName
from .base import Basis, Fitted, Report, Term
from .key import KeyBasis
from .training import Training


class Fixed(Term):
    """A column's slope, or a key's levels, with no shrinkage, in place of the usual term.

    A slope is listed with the others, in ``summary("slopes")``.

    Parameters
    ----------
    column : str or int
        A name or position in X. To give a numeric column levels, also name it as a key.
    """

    def __init__(self, column: str | int) -> None:
        super().__init__(column)

    @property
    def name(self) -> TermName:
        return self.columns[0]

    def bind(self, training: Training) -> Basis:
        columns = training.positions(self.columns)
        if columns[0] in training.dataset.codes:
            return KeyBasis.learn(self, training)
        training.memo.setdefault(Fixed, set()).update(columns)
        return FixedSlope(self, columns)


@dataclass(frozen=True, eq=False)
class FixedSlope(Basis):
    """It has no coefficient of its own: it frees one of the slopes."""

    @property
    def width(self) -> int:
        return 0

    def block(self, features: Features) -> Block:
        return Columns(np.zeros((features.n_rows, 0)), np.zeros(0), np.zeros(0))

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        return Effects(self.block(training.features), Normal, 0.0)

    def slot(self, fitted: Fitted) -> tuple[Any, int]:
        """Return the slopes, and its position among them."""
        (slopes,) = (term for term in fitted.terms if term.name == SLOPES)
        return slopes, slopes.columns.index(self.columns[0])

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        return effects * self.slot(fitted)[0].variances[:, None]

    def described(self, fitted: Fitted) -> tuple[Basis, Array]:
        slopes, slot = self.slot(fitted)
        return slopes, np.array([slot])

    def n_unshrunk(self, fitted: Fitted) -> int:
        """Slopes with no shrinkage count it themselves."""
        slopes, slot = self.slot(fitted)
        return int(fitted.n0_of(slopes) > 0 and slopes.variances[slot] > 0)

    def report(self, fitted: Fitted, labels: Array) -> Report:
        slopes, row = self.described(fitted)
        report = slopes.report(fitted, labels)
        return report._replace(
            columns={name: values[row] for name, values in report.columns.items()},
            arguments=tuple(values[row] for values in report.arguments),
        )
