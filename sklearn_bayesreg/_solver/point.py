"""The likelihood and the penalty, with their derivatives, at one set of coefficients."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from .._input.totals import Totals, times
from .._typing import Array
from ..families._regression import RegressionFamily
from .design import Design


class Point:
    """Coefficients with all that follows from them. `anchor` is η0, the link of the prior mean."""

    def __init__(
        self,
        family: RegressionFamily,
        design: Design,
        totals: Totals,
        slope_anchor: Array | None,
        anchor: Array,
        coefficients: Array,
        eta: Array,
    ) -> None:
        self.family, self.design, self.totals = family, design, totals
        self.eta = eta
        self._set_penalty(slope_anchor, anchor, coefficients)

    def reanchored(self, slope_anchor: Array | None, anchor: Array, coefficients: Array) -> Self:
        """Return the same η split in another way, without reading the rows again."""
        point = copy(self)
        point._set_penalty(slope_anchor, anchor, coefficients)
        return point

    def _set_penalty(self, slope_anchor: Array | None, anchor: Array, coefficients: Array) -> None:
        family, slopes = self.family, self.design.blocks.slopes
        self.anchor, self.coefficients = anchor, coefficients
        self.prior_mean = family.inverse_link(anchor)
        self.least_curvature = (
            0.0 if family.quadratic else 1e-8 * family.variance(self.prior_mean).min()
        )
        self.tied = slope_anchor is None
        slope_anchor = anchor if slope_anchor is None else slope_anchor
        self.slope_mean = family.inverse_link(slope_anchor)
        raised = anchor + coefficients
        raised[slopes] = slope_anchor + coefficients[slopes]
        self.raised = family.inverse_link(raised)
        self.lowered = family.inverse_link(slope_anchor - coefficients[slopes])
        #: The penalty's gradient for each unit of n0.
        self.pull = self.raised - self.prior_mean
        self.pull[slopes] = (self.raised[slopes] - self.lowered) / 2

    @cached_property
    def mean(self) -> Array:
        return self.family.inverse_link(self.eta)

    @cached_property
    def residuals(self) -> Array:
        return times(self.totals.size, self.mean) - self.totals.total

    def free_rows(self) -> None:
        """Drop the long arrays that follow from η. They come back on demand."""
        for name in "mean", "residuals", "_weights":
            vars(self).pop(name, None)

    @cached_property
    def data_gradient(self) -> Array:
        return self.design.transpose(self.residuals)

    def divergences(self) -> Array:
        """Return each coefficient's penalty for each unit of n0."""
        divergence, slopes = self.family.divergence, self.design.blocks.slopes
        others = np.r_[: slopes.start, slopes.stop : len(self.coefficients)]
        result, b = np.empty(len(self.coefficients)), self.coefficients[slopes]
        result[others] = divergence(self.prior_mean, self.coefficients[others])
        result[slopes] = (divergence(self.slope_mean, b) + divergence(self.slope_mean, -b)) / 2
        return result

    def penalty_hessian(self, direction: Array) -> Array:
        slopes = self.design.blocks.slopes
        result = self.family.apply_hessian(self.raised, direction)
        result[slopes] += self.family.apply_hessian(self.lowered, direction[slopes])
        result[slopes] /= 2
        return result

    def penalty_curvature(self) -> Array:
        """Return the diagonal of `penalty_hessian`."""
        slopes, result = self.design.blocks.slopes, self.family.variance(self.raised).copy()
        result[slopes] = (result[slopes] + self.family.variance(self.lowered)) / 2
        return np.maximum(result, self.least_curvature)

    def anchor_drift(self, shift: Array) -> Array:
        """Return how `pull` changes when the anchor shifts under fixed coefficients."""
        hessian, slopes = self.family.apply_hessian, self.design.blocks.slopes
        raised = hessian(self.raised, shift)
        result = raised - hessian(self.prior_mean, shift)
        result[slopes] = (raised[slopes] - hessian(self.lowered, shift)) / 2 if self.tied else 0
        return result

    def weights(self, channel: int) -> Array:
        """Return the likelihood's curvature in each row."""
        if self.family.vector:
            return times(self.totals.size, self.family.variance(self.mean[:, channel]))
        return self._weights[:, 0]

    def apply_weights(self, change: Array, overwrite: bool = False) -> Array:
        """Return how the residuals follow a small change in η."""
        if self.family.vector:
            return times(self.totals.size, self.family.apply_hessian(self.mean, change))
        return np.multiply(self._weights, change, out=change if overwrite else None)

    @cached_property
    def _weights(self) -> Array:
        return times(self.totals.size, self.family.variance(self.mean))
