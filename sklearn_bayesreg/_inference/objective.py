"""The penalised likelihood of several terms, and Newton's method on it."""

from functools import cached_property

import numpy as np

from .._data.totals import Totals, times
from .._typing import Array
from ..families._regression import RegressionFamily
from .cg import conjugate_gradient
from .covariance import Covariance
from .design import Design
from .gram import Gram, GramBuilder

MAX_NEWTON_STEPS = 200
#: A level moves at most this far in one step, so that one outlier cannot stall all the others.
_MAX_LEVEL_STEP = 3.0
#: A learned η0 this far from the pooled mean's link is on its way to the edge of the domain.
_MAX_DRIFT = 15.0


class AnchorLost(Exception):
    """The prior mean has no stable value, as when n0 is tiny and the terms separate the data."""

    def __init__(self, refuge: Array) -> None:
        self.refuge = refuge


class Point:
    """Coefficients with all that follows from them. `anchor` is η0, the link of the prior mean."""

    def __init__(self, objective: "Objective", anchor: Array, coefficients: Array, eta: Array):
        self.family, self.design, self.totals = objective.family, objective.design, objective.totals
        self.anchor, self.coefficients, self.eta = anchor, coefficients, eta
        family, slopes = self.family, self.design.blocks.slopes
        self.mean = family.inverse_link(eta)
        self.residuals = times(self.totals.size, self.mean) - self.totals.total
        self.prior_mean = family.inverse_link(anchor)
        self.least_curvature = (
            0.0 if family.quadratic else 1e-8 * family.variance(self.prior_mean).min()
        )
        self.tied = objective.slope_anchor is None
        slope_anchor = anchor if objective.slope_anchor is None else objective.slope_anchor
        self.slope_mean = family.inverse_link(slope_anchor)
        raised = anchor + coefficients
        raised[slopes] = slope_anchor + coefficients[slopes]
        self.raised = family.inverse_link(raised)
        self.lowered = family.inverse_link(slope_anchor - coefficients[slopes])
        #: The penalty's gradient for each unit of n0.
        self.pull = self.raised - self.prior_mean
        self.pull[slopes] = (self.raised[slopes] - self.lowered) / 2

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
        return times(self.totals.size, self.family.variance(self.mean[:, channel]))


class Objective:
    """Holds the current point and improves it. `n0` has an entry for each coefficient."""

    def __init__(
        self,
        family: RegressionFamily,
        design: Design,
        totals: Totals,
        anchor: Array,
        free: bool,
        slope_anchor: Array | None,
    ) -> None:
        """With `free` the anchor is learned; otherwise the intercept is a penalised level."""
        self.family, self.design, self.totals, self.free = family, design, totals, free
        #: Set once the slopes' prior no longer follows the anchor.
        self.slope_anchor = slope_anchor
        #: The anchor that it follows no further than the family's reach.
        self.home = self._pooled_anchor = anchor
        self.n0 = np.zeros((design.blocks.size, 1))
        zeros = np.zeros((design.blocks.size, len(anchor)))
        self.point = Point(self, anchor, zeros, np.broadcast_to(anchor, totals.total.shape))
        self.covariances: list[Covariance] = []
        self.steps = 0
        #: Progress that stalls this near the minimum has met rounding error.
        self.rounding = 0.0
        self._first_gram: Gram | None = None
        self._builder = GramBuilder(design)

    def move(self, coefficients: Array, anchor: Array | None = None) -> None:
        anchor = self.point.anchor if anchor is None else anchor
        self.point = Point(self, anchor, coefficients, anchor + self.design.apply(coefficients))

    def factorize(self, loosen: Array | float = 1.0) -> None:
        """Renew the approximate inverse Hessian, with n0 divided by `loosen`."""
        precision = self.n0 / loosen * self.point.penalty_curvature()
        previous = self.covariances or [None] * precision.shape[1]
        self.covariances = []
        for channel, last in enumerate(previous):
            own = np.ascontiguousarray(precision[:, channel])
            self.covariances.append(Covariance(self.design.blocks, self.gram(channel), own, last))

    def precondition(self, gradient: Array) -> Array:
        columns = [
            cov.apply(column) for cov, column in zip(self.covariances, gradient.T, strict=True)
        ]
        return self.family.identify(np.column_stack(columns))

    def apply_hessian(self, direction: Array) -> Array:
        point = self.point
        curved = self.family.apply_hessian(point.mean, self.design.apply(direction))
        data = self.design.transpose(times(self.totals.size, curved))
        return data + self.n0 * (
            point.penalty_hessian(direction) + point.least_curvature * direction
        )

    def solve(self, target: Array, tolerance: float) -> tuple[Array, int]:
        """Return the inverse Hessian times `target`, and the number of products it took."""
        solution, _, steps = conjugate_gradient(
            self.apply_hessian, self.precondition, target, tolerance
        )
        return solution, steps

    def minimize(self, tolerance: float) -> bool:
        """Take Newton steps until the objective is within about `tolerance` of its minimum."""
        stale, first_energy, energy = not self.covariances, None, np.inf
        for _ in range(MAX_NEWTON_STEPS):
            if stale:
                self.factorize()
            gradient = self.point.data_gradient + self.n0 * self.point.pull
            energy, last_energy = np.vdot(gradient, self.precondition(gradient)), energy
            at_rounding_floor = 0.9 * last_energy < energy <= self.rounding
            if energy <= tolerance or at_rounding_floor:
                return True
            first_energy = first_energy or energy
            # Solve loosely while far away: the next point will pose a different system.
            forcing = 0.0 if self.family.quadratic else min(0.03, np.sqrt(energy / first_energy))
            accuracy = max(forcing * energy, tolerance / 4)
            step, products = self.solve(-gradient, accuracy)
            self.steps += 1
            if not self._advance(step, gradient):
                return bool(energy <= max(self.rounding, 100 * tolerance))
            if self.free:
                self._follow_intercept(accuracy)
                self._check_drift()
            stale = products > 10 and not self.family.quadratic
        if self.free and not self.family.quadratic:
            raise AnchorLost(self._pooled_anchor)
        return False

    def _check_drift(self) -> None:
        drift = self.point.anchor - self._pooled_anchor
        if not self.family.quadratic and np.abs(drift).max() > _MAX_DRIFT:
            # Steep slopes can put the centre that far out; keys alone cannot.
            kept = _MAX_DRIFT / np.abs(drift).max() if self.design.numeric else 0.0
            raise AnchorLost(self._pooled_anchor + kept * drift)

    def _advance(self, step: Array, gradient: Array) -> bool:
        """Search along a step, by the derivative alone, which rounding spoils less than values."""
        start, n_levels = self.point, self.design.blocks.n_levels
        if not self.family.quadratic and n_levels:
            clipped = step.copy()
            clipped[:n_levels] = np.clip(step[:n_levels], -_MAX_LEVEL_STEP, _MAX_LEVEL_STEP)
            step = clipped if np.vdot(clipped, gradient) < 0.01 * np.vdot(step, gradient) else step
        initial = np.vdot(step, gradient)
        if not initial < 0:
            return False
        change = self.design.apply(step)
        length, reach = 1.0, 0.0
        if not self.family.quadratic:
            # Where probabilities saturate the curvature vanishes, and Newton's step is wild.
            largest = np.abs(step).max()
            length = min(1.0, (5 + np.abs(start.coefficients).max()) / largest)
            reach = max(change.max(), -change.min(), largest)
        for _ in range(60):
            moved = start.coefficients + length * step, start.eta + length * change
            trial = Point(self, start.anchor, *moved)
            slope = np.vdot(change, trial.residuals) + np.vdot(step, self.n0 * trial.pull)
            # Over a short reach the curvature changes little, so a small overshoot still descends.
            if slope <= -initial * (0.4 if length * reach < 1 else 0.05 * (length * reach < 4)):
                self.point = trial
                return True
            length *= np.clip(initial / (initial - slope), 0.2, 0.8)
        return False

    def _follow_intercept(self, accuracy: float) -> None:
        """Fold the intercept into the anchor, allowing for how the priors then pull on it."""
        point, at = self.point, self.design.blocks.intercept
        gap, coefficients = point.coefficients[at], point.coefficients.copy()
        coefficients[at] = 0
        strayed = np.abs(point.anchor + gap - self.home).max() > self.family.anchor_reach
        if strayed and point.tied and self.design.numeric and not self.family.quadratic:
            # A rarer outcome weakens its slopes' penalty, and steeper slopes make it rarer at
            # the centre. Left to run, that loop ends with no penalty at all.
            self.slope_anchor = self.family.slope_anchor(self.home)
            self.point = Point(self, point.anchor, point.coefficients, point.eta)
            return self._follow_intercept(accuracy)
        products = 0
        if not self.family.quadratic:
            response, products = self.solve(self.n0 * point.anchor_drift(gap), accuracy)
        if not products:
            self.point = Point(self, point.anchor + gap, coefficients, point.eta)
            return None
        closing = gap + response[at]
        fraction = np.clip(gap @ closing / max(closing @ closing, 1e-300), 0.05, 2.0)
        fraction = min(fraction, 1 / np.abs(gap).max(), 2 / max(np.abs(response).max(), 1e-300))
        coefficients -= fraction * response
        coefficients[at] = 0
        self.move(coefficients, point.anchor + gap - fraction * response[at])

    def gram(self, channel: int) -> Gram:
        """Return the likelihood's Hessian in one channel."""
        if self.steps and not self.family.quadratic:
            self._first_gram = None
            return self._builder.build(self.point.weights(channel))
        # Until the point moves, and always for a quadratic loss, rows weigh as much as their size.
        self._first_gram = self._first_gram or self._builder.build(self.totals.size)
        variance = self.family.variance(self.point.prior_mean)[channel]
        return self._first_gram if variance == 1 else self._first_gram.scaled(variance)
