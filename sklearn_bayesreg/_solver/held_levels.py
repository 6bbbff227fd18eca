"""The evidence about one key's n0, with the data of each level held as the other terms leave it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.optimize import brentq

from .._typing import Array
from ..families._regression import RegressionFamily
from .criterion import evidence_slope


@dataclass
class HeldLevels:
    family: RegressionFamily
    prior_mean: Array
    #: n0 over the dispersion.
    strength: float
    effects: Array
    mean: Array
    #: Each level's data over its prior's.
    odds: Array

    @cached_property
    def slope(self) -> float:
        """The evidence's, in log n0."""
        return self._slope(1.0, self.effects, self.mean)

    def shortened(self, step: float, slope: float, credibility: Array) -> float:
        """Stop a step in log n0 where the criterion's `slope` changes sign.

        Skewed levels bend the evidence several times as much as Fisher's information says.
        """
        family, odds = self.family, self.odds
        # Other terms take up part of any change.
        share = min(credibility @ credibility / (np.square(odds / (1 + odds)).sum() + 1e-300), 1)

        @cache
        def slope_after(shift: float) -> float:
            if not shift:
                return slope
            factor = np.exp(shift)
            total = self.mean * (1 + odds) + self.prior_mean * (factor - 1)
            mean = family.interior(total / (factor + odds))
            effects = family.link(mean) - family.link(self.prior_mean)
            return slope + share * (self._slope(factor, effects, mean) - self.slope)

        if not slope * slope_after(step) < 0:
            return step
        return brentq(slope_after, 0.0, step, xtol=0.1 * abs(step))

    def _slope(self, factor: float, effects: Array, mean: Array) -> float:
        """Return the evidence's slope at `factor` times n0."""
        prior, own = self.strength * factor, self.strength * (factor + self.odds)
        return evidence_slope(self.family, prior, self.prior_mean, effects, mean, own).sum()
