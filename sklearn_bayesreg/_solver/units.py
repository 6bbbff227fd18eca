"""The solver counts in observations, whatever the scale of the weights."""

from dataclasses import dataclass, replace
from typing import Self

from .._input.totals import Totals
from .._input.weights import Weighting
from ..families._regression import RegressionFamily
from .prior import Prior


@dataclass(frozen=True)
class Units:
    #: Σw² / Σw of the importance weights, so that rows count by their effective number.
    importance: float = 1.0
    #: The relative weight of a regressor's typical row, or of one event.
    precision: float = 1.0

    @classmethod
    def of(cls, family: RegressionFamily, totals: Totals, weighting: Weighting) -> Self:
        importance = 1.0 if totals.squares is None else totals.squares.sum() / totals.size.sum()
        if family.has_trials or not weighting.is_relative:
            return cls(float(importance))
        return cls(float(importance), weighting.event or weighting.total / weighting.count)

    @property
    def size(self) -> float:
        """What one observation weighs, and so the unit of n0."""
        return self.importance * self.precision

    def totals(self, totals: Totals) -> Totals:
        return totals.in_units(self.importance, self.size)

    def prior(self, prior: Prior, family: RegressionFamily, weighting: Weighting) -> Prior:
        """Weighted counts have a least variance only if it is known what one event weighs."""
        return replace(
            prior,
            n0=tuple(n0 and n0 / self.size for n0 in prior.n0),
            dispersion=prior.dispersion and prior.dispersion / self.precision,
            free_scale=weighting.is_relative and not family.has_trials and not weighting.event,
        )
