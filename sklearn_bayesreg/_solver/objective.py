"""The penalised likelihood of several terms, and Newton's method on it."""

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from .cg import conjugate_gradient
from .covariance import Covariance
from .curvature import Curvature
from .design import Design
from .point import Point

MAX_NEWTON_STEPS = 200
#: A level moves at most this far in one step, so that one outlier cannot stall all the others.
_MAX_LEVEL_STEP = 3.0
#: Once some η has moved this far, an old Hessian may hide a gradient, and cannot end the search.
_MAX_STALE_MOVE = 8.0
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
        self.steps, self._moved = 0, 0.0
        #: Progress that stalls this near the minimum has met rounding error.
        self.rounding = 0.0
        self.curvature = Curvature(design, totals)

    def factorize(self, loosen: Array | float = 1.0) -> None:
        """Renew the approximate inverse Hessian, with n0 divided by `loosen`."""
        precision = self.n0 / loosen * self.point.penalty_curvature()
        responses = {channel: last.response for channel, last in enumerate(self.covariances)}
        self.covariances, self._moved = [], 0.0
        for channel in range(self.totals.channels):
            own = np.ascontiguousarray(precision[:, channel])
            gram = self.curvature.gram(self.point, channel)
            self.covariances.append(
                Covariance(self.design.blocks, gram, own, responses.get(channel))
            )

    def gradient(self) -> Array:
        return self.point.data_gradient + self.n0 * self.point.pull

    def precondition(self, gradient: Array) -> Array:
        columns = [
            cov.apply(column) for cov, column in zip(self.covariances, gradient.T, strict=True)
        ]
        return self.family.identify(np.column_stack(columns))

    def apply_hessian(self, direction: Array) -> Array:
        point, gram = self.point, self.curvature.whole(self.point)
        if gram:
            return gram.apply(direction) + self.penalty_hessian(direction)
        curved = point.apply_weights(self.design.apply(direction), overwrite=True)
        return self.design.transpose(curved) + self.penalty_hessian(direction)

    def penalty_hessian(self, direction: Array) -> Array:
        if self.family.quadratic:
            return self.n0 * direction
        point = self.point
        return self.n0 * (point.penalty_hessian(direction) + point.least_curvature * direction)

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
            gradient = self.gradient()
            energy, last_energy = float(np.vdot(gradient, self.precondition(gradient))), energy
            at_rounding_floor = 0.9 * last_energy < energy <= self.rounding
            if energy <= tolerance or at_rounding_floor:
                if self._moved < _MAX_STALE_MOVE:
                    return True
                stale, energy = True, np.inf
                continue
            first_energy = first_energy or energy
            # Solve loosely while far away: the next point will pose a different system.
            forcing = 0.0 if self.family.quadratic else min(0.03, np.sqrt(energy / first_energy))
            accuracy = max(forcing * energy, tolerance / 4)
            step, products = self.solve(-gradient, accuracy)
            self.steps += 1
            step = self._clip_levels(step, gradient)
            if not self.advance(step, self.design.apply(step), float(np.vdot(step, gradient))):
                return bool(energy <= max(self.rounding, 100 * tolerance))
            if self.curvature.whole(self.point):
                accuracy = tolerance / 4  # products are free, and may spare another step
            if self.follow_intercept(accuracy, is_late=n_steps > _MAX_ANCHOR_STEPS):
                self.factorize()
            stale = products > 10 and not self.family.quadratic
        return False

    def advance(self, step: Array, change: Array, initial: float) -> bool:
        """Search along a step, given its change in η and the objective's derivative along it.

        The search uses derivatives alone, which rounding spoils less than values. It may
        overwrite `change`.
        """
        if not initial < 0:
            return False
        start = self.point
        start.free_rows()
        if self.family.quadratic:  # a step from conjugate gradients needs no search
            change += start.eta
            self.point = self._at(start.anchor, start.coefficients + step, change)
            return True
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
                self.point, self._moved = trial, self._moved + length * reach
                return True
            del trial, eta
            length *= np.clip(initial / (initial - slope), 0.2, 0.8)
        return False

    def follow_intercept(self, accuracy: float | None, is_late: bool = False) -> bool:
        """Move a learned anchor to the intercept; return whether it was given up instead."""
        if not self.learns_anchor:
            return False
        self._fold_intercept(accuracy)
        drift = np.abs(self.point.anchor - self._pooled_anchor).max()
        if not self.family.quadratic and (drift > _MAX_DRIFT or is_late):
            self._release_intercept()
        return not self.learns_anchor

    def has_strayed(self) -> bool:
        """Return whether the intercept lies beyond the reach of the slopes' prior."""
        intercept = self.point.anchor + self.point.coefficients[self.design.blocks.intercept]
        return bool(np.abs(intercept - self.home).max() > self.family.anchor_reach)

    def _at(self, anchor: Array, coefficients: Array, eta: Array) -> Point:
        problem = self.family, self.design, self.totals, self.slope_anchor
        return Point(*problem, anchor, coefficients, eta)

    def _clip_levels(self, step: Array, gradient: Array) -> Array:
        n_levels = self.design.blocks.n_levels
        if self.family.quadratic or not n_levels:
            return step
        clipped = step.copy()
        clipped[:n_levels] = np.clip(step[:n_levels], -_MAX_LEVEL_STEP, _MAX_LEVEL_STEP)
        return clipped if np.vdot(clipped, gradient) < 0.01 * np.vdot(step, gradient) else step

    def _fold_intercept(self, accuracy: float | None) -> None:
        """Fold it into the anchor. With an `accuracy`, allow for how the priors then pull."""
        point, at = self.point, self.design.blocks.intercept
        gap, coefficients = point.coefficients[at], point.coefficients.copy()
        coefficients[at] = 0
        if self.has_strayed() and point.tied and self.design.numeric and not self.family.quadratic:
            # A rarer outcome weakens its slopes' penalty, and steeper slopes make it rarer at
            # the centre. Left to run, that loop ends with no penalty at all.
            self.slope_anchor = self.family.slope_anchor(self.home)
            point = point.reanchored(self.slope_anchor, point.anchor, point.coefficients)
            self.point = point
        products = 0
        if accuracy is not None and not self.family.quadratic:
            response, products = self.solve(self.n0 * point.anchor_drift(gap), accuracy)
        if not products:
            self.point = point.reanchored(self.slope_anchor, point.anchor + gap, coefficients)
            return
        closing = gap + response[at]
        fraction = np.clip(gap @ closing / max(closing @ closing, 1e-300), 0.05, 2.0)
        fraction = min(fraction, 1 / np.abs(gap).max(), 2 / max(np.abs(response).max(), 1e-300))
        coefficients -= fraction * response
        coefficients[at] = 0
        anchor = point.anchor + gap - fraction * response[at]
        self.point = self._at(anchor, coefficients, anchor + self.design.apply(coefficients))

    def _release_intercept(self) -> None:
        """Return every prior to the pooled mean, and let the intercept go on alone."""
        point, home = self.point, self._pooled_anchor
        self.learns_anchor, self.slope_anchor = False, self.family.slope_anchor(home)
        coefficients = point.coefficients.copy()
        coefficients[self.design.blocks.intercept] = point.anchor - home
        self.point = point.reanchored(self.slope_anchor, home, coefficients)
