"""The penalised likelihood of several terms, and Newton's method on it."""

from collections.abc import Sequence

import numpy as np

from .._data.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from .cg import conjugate_gradient
from .covariance import Covariance
from .design import Design
from .gram import Gram, GramBuilder
from .point import Point

MAX_NEWTON_STEPS = 200
#: A level moves at most this far in one step, so that one outlier cannot stall all the others.
_MAX_LEVEL_STEP = 3.0
#: The anchor follows the intercept no further from the pooled mean's link, and for no more steps
#: of one solve. Past either it has no stable value, as when the terms separate the data.
_MAX_DRIFT, _MAX_ANCHOR_STEPS = 6.0, 40


class Objective:
    """Holds the current point and improves it. `n0` has an entry for each coefficient."""

    def __init__(
        self,
        family: RegressionFamily,
        design: Design,
        totals: Totals,
        anchor: Array,
        free: bool,
        learns_anchor: bool,
        slope_anchor: Array | None,
    ) -> None:
        """A `free` intercept is unpenalised. A learned anchor is moved to wherever that goes."""
        self.learns_anchor = learns_anchor
        self.family, self.design, self.totals, self.free = family, design, totals, free
        #: Set once the slopes' prior no longer follows the anchor.
        self.slope_anchor = slope_anchor
        #: The anchor that it follows no further than the family's reach.
        self.home = self._pooled_anchor = anchor
        self.n0 = np.zeros((design.blocks.size, 1))
        zeros = np.zeros((design.blocks.size, len(anchor)))
        self.point = self._at(anchor, zeros, np.broadcast_to(anchor, totals.total.shape))
        self.covariances: list[Covariance] = []
        self.steps = 0
        #: Progress that stalls this near the minimum has met rounding error.
        self.rounding = 0.0
        self._first_gram: Gram | None = None
        self._builder = GramBuilder(design)

    def factorize(self, loosen: Array | float = 1.0) -> None:
        """Renew the approximate inverse Hessian, with n0 divided by `loosen`."""
        precision = self.n0 / loosen * self.point.penalty_curvature()
        previous: Sequence[Covariance | None] = self.covariances or [None] * precision.shape[1]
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
        if self.family.quadratic and not self.design.blocks.wide:
            return self.gram(0).apply(direction) + self.n0 * direction
        point = self.point
        curved = self.family.apply_hessian(point.mean, self.design.apply(direction))
        curved *= self.totals.size[:, None]
        data = self.design.transpose(curved)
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
        for n_steps in range(MAX_NEWTON_STEPS):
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
            if self.learns_anchor:
                self._follow_intercept(accuracy)
                drift = np.abs(self.point.anchor - self._pooled_anchor).max()
                if not self.family.quadratic and (
                    drift > _MAX_DRIFT or n_steps > _MAX_ANCHOR_STEPS
                ):
                    self._release_intercept()
                    self.factorize()
            stale = products > 10 and not self.family.quadratic
        return False

    def _at(self, anchor: Array, coefficients: Array, eta: Array) -> Point:
        problem = self.family, self.design, self.totals, self.slope_anchor
        return Point(*problem, anchor, coefficients, eta)

    def _release_intercept(self) -> None:
        """Return every prior to the pooled mean, and let the intercept go on alone."""
        point, home = self.point, self._pooled_anchor
        self.learns_anchor, self.slope_anchor = False, self.family.slope_anchor(home)
        coefficients = point.coefficients.copy()
        coefficients[self.design.blocks.intercept] = point.anchor - home
        self.point = self._at(home, coefficients, point.eta)

    def _advance(self, step: Array, gradient: Array) -> bool:
        """Search along a step, by the derivative alone, which rounding spoils less than values."""
        start, n_levels = self.point, self.design.blocks.n_levels
        if not self.family.quadratic and n_levels:
            clipped = step.copy()
            clipped[:n_levels] = np.clip(step[:n_levels], -_MAX_LEVEL_STEP, _MAX_LEVEL_STEP)
            step = clipped if np.vdot(clipped, gradient) < 0.01 * np.vdot(step, gradient) else step
        initial = float(np.vdot(step, gradient))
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
            eta = length * change
            eta += start.eta
            trial = self._at(start.anchor, start.coefficients + length * step, eta)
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
            self.point = self._at(point.anchor, point.coefficients, point.eta)
            return self._follow_intercept(accuracy)
        products = 0
        if not self.family.quadratic:
            response, products = self.solve(self.n0 * point.anchor_drift(gap), accuracy)
        if not products:
            self.point = self._at(point.anchor + gap, coefficients, point.eta)
            return None
        closing = gap + response[at]
        fraction = np.clip(gap @ closing / max(closing @ closing, 1e-300), 0.05, 2.0)
        fraction = min(fraction, 1 / np.abs(gap).max(), 2 / max(np.abs(response).max(), 1e-300))
        coefficients -= fraction * response
        coefficients[at] = 0
        anchor = point.anchor + gap - fraction * response[at]
        self.point = self._at(anchor, coefficients, anchor + self.design.apply(coefficients))

    def gram(self, channel: int) -> Gram:
        """Return the likelihood's Hessian in one channel."""
        if self.steps and not self.family.quadratic:
            self._first_gram = None
            return self._builder.build(self.point.weights(channel))
        # Until the point moves, and always for a quadratic loss, rows weigh as much as their size.
        self._first_gram = self._first_gram or self._builder.build(self.totals.size)
        variance = self.family.variance(self.point.prior_mean)[channel]
        return self._first_gram if variance == 1 else self._first_gram.scaled(variance)
