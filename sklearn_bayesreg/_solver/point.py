"""The likelihood and its derivatives at one value of η."""

from functools import cached_property

import numpy as np

from .._input.totals import Totals, times
from .._typing import Array
from ..families._regression import RegressionFamily


class Point:
    """Long arrays are made on first use."""

    def __init__(self, family: RegressionFamily, totals: Totals, eta: Array) -> None:
        self.family, self.totals, self.eta = family, totals, eta

    @cached_property
    def mean(self) -> Array:
        return self.family.inverse_link(self.eta)

    @cached_property
    def loss(self) -> float:
        return self.family.link_loss(self.eta, self.totals.size, self.totals.total)

    @cached_property
    def weights(self) -> Array:
        """Each row's information in each channel."""
        if self.family.quadratic:
            return self.totals.size[:, None]
        return times(self.totals.size, self.family.information(self.mean))

    def excess(self, rows: slice = slice(None)) -> Array:
        """Return expected less observed totals."""
        return times(self.totals.size[rows], self.mean[rows]) - self.totals.total[rows]

    def apply_information(self, change: Array) -> Array:
        """Return how the gradient follows a small change in η, which may be overwritten."""
        if self.family.vector:
            return times(self.totals.size, self.family.apply_information(self.mean, change))
        return np.multiply(change, self._curvatures, out=change)

    @cached_property
    def _curvatures(self) -> Array:
        """An outlier curves the loss more than `weights` expect, and steps by those overshoot."""
        if self.family.is_canonical:
            return self.weights
        return times(self.totals.size, self.family.curvature(self.mean, self.totals.means()))
