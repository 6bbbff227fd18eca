"""The posterior mode at given strengths, by Newton's method with conjugate gradients."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np

from .._input.totals import Totals, constant, is_constant
from .._typing import Array
from ..families._regression import RegressionFamily
from .blocks import Design, Grouped
from .factorization import Factorization
from .hessian import Hessian, Partition
from .krylov import conjugate_gradient
from .mixing import mixed
from .penalties import Conjugate, Joined, Penalty
from .point import Point

MAX_STEPS = 200
#: A learned prior mean follows the fit for this many steps. Any value gives a valid model.
_MAX_FOLLOWED = 40
#: The furthest that a level's effect moves in one step, on the link scale.
_LEVEL_REACH = 8.0


class Newton:
    """Holds the coefficients and improves them. `n0` has an entry for each."""

    def __init__(
        self,
        family: RegressionFamily,
        design: Design,
        penalties: Sequence[type[Penalty]],
        totals: Totals,
        prior_mean: Array,
        learns_mean: bool,
        flops: float,
        start: tuple[Array, Array] | None = None,
    ) -> None:
        """η starts at the link of `prior_mean`, or at the coefficients and prior mean of `start`.

        A factorisation may take these `flops`.
        """
        self.family, self.design, self.totals, self.shapes = family, design, totals, penalties
        self._runs = Joined.runs(family, penalties, design.slices)
        self.prior_mean, self.learns_mean = prior_mean, learns_mean
        self.offset = family.identify(family.link(prior_mean))
        self.n0 = np.zeros(design.width)
        self.coefficients = np.zeros((design.width, len(prior_mean)))
        #: The Gaussian's sum of squared residuals, if it is known at these coefficients.
        self.squares: float | None = None
        #: A linear term of the objective.
        self.tilt: Array | float = 0.0
        self._move(self.coefficients, np.broadcast_to(self.offset, totals.total.shape))
        # Blocks of equal width are ordered by their data, so that column order cannot matter.
        signals = [np.square(self._data_gradient[at]).sum() for at in design.slices]
        self.order = np.lexsort([signals, [-block.width for block in design.blocks]]).tolist()
        self.flops = flops / len(prior_mean)
        self.partition = Partition.choose(design, self.order, self.flops)
        self.hessians: list[Hessian] = []
        self.factors: list[Factorization] = []
        self._factorized: tuple[Array | None, int] = None, 0
        self.ranks = np.zeros(design.width)
        #: How far η moved in the last step, and since the Hessian was formed.
        self.steps, self._stride, self._moved = 0, 0.0, np.inf
        if start is not None:
            self.prior_mean, self.steps = start[1], 1
            self._move(start[0])

    @cached_property
    def point(self) -> Point:
        return Point(self.family, self.totals, self.design.apply(self.coefficients) + self.offset)

    @cached_property
    def penalty(self) -> Joined:
        """The prior's, for each unit of n0."""
        return self.penalty_at(self.coefficients)

    def penalty_at(self, coefficients: Array) -> Joined:
        return Joined(self.family, self.prior_mean, coefficients, self._runs)

    def precision(self) -> Array:
        """Return the diagonal of the prior's Hessian."""
        return self.n0[:, None] * self.penalty.curvature

    def prior_gradient(self) -> Array:
        return self.n0[:, None] * self.penalty.gradient

    def levels(self, key: int) -> tuple[Array, Array, Array]:
        """Return a key's own means, and the data's and the prior's precision for each level."""
        at = self.design.slices[key]
        mean = Conjugate(self.family, self.prior_mean, self.coefficients[at]).mean
        data = np.array([hessian.diagonal[at] for hessian in self.hessians]).T
        return self.family.interior(mean), data, self.n0[at, None] * self.penalty.curvature[at]

    def renew_hessians(self, staleness: float) -> None:
        """The weights are kept if no η has moved by more than `staleness`."""
        if self._moved > staleness or not self.hessians:
            self.hessians = [Hessian(self.partition, weights) for weights in self.channel_weights()]
            self._moved = 0.0

    def factorize(self, staleness: float = 0.0) -> None:
        if self.family.quadratic and self.is_factorized():
            return
        self.renew_hessians(staleness)
        earlier: Sequence[Factorization | None] = self.factors or [None] * len(self.hessians)
        self.factors = [
            Factorization(hessian, precision, self.ranks, last)
            for hessian, precision, last in zip(
                self.hessians, self.precision().T, earlier, strict=True
            )
        ]
        self._factorized = self.n0, self.steps

    def rotate(self, blocks: list[int], values: Array, turn: Array) -> None:
        """Give grouped blocks new values, and turn their coefficients so that η stays."""
        mixing = [(self.design.positions(blocks), turn)]
        if "_data_gradient" in vars(self):
            self._data_gradient = mixed(mixing, self._data_gradient)
        for at, own in zip(blocks, values, strict=True):
            key = cast(Grouped, self.design.blocks[at])
            self.design.blocks[at] = Grouped(key.codes, key.width, own)
        can_turn = blocks == self.partition.eliminated and not self.partition.iterated
        self.hessians = [hessian.turned(turn) for hessian in self.hessians] if can_turn else []
        self.coefficients = mixed(mixing, self.coefficients)
        vars(self).pop("penalty", None)

    def solve_from_hessian(self) -> bool:
        """The Gaussian's mode follows from an earlier one with no pass over the rows, if exact."""
        if self.squares is None or not self.factors[0].is_exact:
            return False
        before, squares = self._data_gradient, self.squares
        step = self._precondition(-before - self.prior_gradient())
        self._move(self.coefficients + step)
        self._data_gradient = -self.prior_gradient()
        self.squares = squares + float(np.vdot(before + self._data_gradient, step))
        return True

    def channel_weights(self) -> list[Array]:
        if not self.steps and is_constant(self.totals.size):  # constant weights spare a copy of X
            common = self.totals.size[0] * self.family.information(self.point.mean[:1])[0]
            return [constant(weight, self.design.n_rows) for weight in common]
        if self.family.quadratic:
            return [self.totals.size]
        return list(np.ascontiguousarray(self.point.weights.T))

    def minimize(self, tolerance: float, rounding: float) -> bool:
        """Step until the Newton decrement is under `tolerance`, or stalls under `rounding`."""
        if not self.factors:
            self.factorize()
        first, energy = None, np.inf
        for n_steps in range(MAX_STEPS):
            gradient = self._data_gradient + self.prior_gradient() + self.tilt
            step = self._precondition(-gradient)
            energy, last = -float(np.vdot(gradient, step)), energy
            # A far outlier's curvature hides all else until η has gone far enough to leave it.
            is_close = energy <= tolerance or 0.9 * last <= energy <= rounding
            if is_close and self._stride < 0.25 and (n_steps or not energy > 0):
                return True
            first, products = first or energy, 0
            is_hessian = self.family.is_canonical and not self.family.vector
            if not (is_hessian and self.factors[0].is_exact and self.is_factorized()):
                # Solve loosely while far away: the next point will pose a different system.
                forcing = 0.0 if self.family.quadratic else min(0.03, np.sqrt(energy / first))
                accuracy = max(forcing * energy, min(tolerance, energy) / 4)
                step, _, products = conjugate_gradient(
                    self._apply_hessian, self._precondition, -gradient, accuracy
                )
            if not self._advance(step, float(np.vdot(step, gradient))):
                return energy <= max(rounding, tolerance)
            if self.learns_mean and n_steps < _MAX_FOLLOWED:
                self._follow_mean()
            is_stale = self._moved > 0.1 or self._factorized[0] is not self.n0
            if not self.family.quadratic and ((products > 10 and is_stale) or self._moved > 1.5):
                self.factorize(staleness=0.1)
        return False

    def is_factorized(self) -> bool:
        """Return whether the factors are those of the present strengths and coefficients."""
        n0, steps = self._factorized
        return n0 is self.n0 and (
            self.family.quadratic or (steps == self.steps and not self._moved)
        )

    def _advance(self, step: Array, slope: float) -> bool:
        """Halve the step until Armijo's condition holds: `f(x + t d) ≤ f(x) + 0.01 t f'(x) d`."""
        if not slope < 0:
            return False
        start, origin, change = self.point, self.coefficients, self.design.apply(step)
        distance = 0.0 if self.family.quadratic else max(change.max(), -change.min())
        # Curvature changes by at most exp(distance), so a short step passes with no evaluation.
        reach = 0.0 if self.family.quadratic else max(distance, np.abs(step).max())
        length, before = 1.0, self._objective() if reach > 0.5 else 0.0
        if reach > _LEVEL_REACH:
            # One level can overshoot while the sum still falls, to where its curvature underflows.
            blocks = zip(self.design.blocks, self.design.slices, strict=True)
            moves = [np.abs(step[at]).max() for block, at in blocks if isinstance(block, Grouped)]
            length = _LEVEL_REACH / max([_LEVEL_REACH, *moves])
        while True:
            self._move(
                origin + length * step, start.eta + (change if length == 1 else length * change)
            )
            if length * reach <= 0.5 or self._objective() <= before + 0.01 * length * slope:
                break
            length /= 2
        if not self.family.quadratic:
            # Rows count by their part in the step's work, so saturated ones may move freely.
            np.abs(change, out=change)
            work = start.weights * change
            work *= change
            self._stride = length * float(np.vdot(work, change)) / max(work.sum(), -slope)
            self._moved += self._stride
        self.steps += 1
        return True

    def _objective(self) -> float:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            penalty = self.n0 @ self.penalty.values + np.sum(self.tilt * self.coefficients)
            return self.point.loss + float(penalty)

    def _follow_mean(self) -> None:
        """The prior mean is the rows' average prediction when their keys are unseen."""
        if Conjugate not in self.shapes:
            return
        mean = self._followed_mean()
        # A key's effects recentre when its prior's skew changes, and the intercept answers. With
        # that gain this is Newton's step; the plain one overshoots where n0 is under one trial.
        family, information = self.family, self.family.information(self.prior_mean).sum()
        pairs = zip(self.shapes, self.design.slices, strict=True)
        keys = [self.penalty.curvature[at] for shape, at in pairs if shape is Conjugate]
        gain = 1 + sum(max(information * len(key) / key.sum() - 1, 0) for key in keys)
        eta = family.link(self.prior_mean)
        eta = eta + (family.link(family.interior(mean)) - eta) / gain
        self.prior_mean = family.interior(family.inverse_link(eta))
        vars(self).pop("penalty", None)

    def _followed_mean(self) -> Array:
        return self._unseen_mean

    @cached_property
    def _unseen_mean(self) -> Array:
        others = [at for at, shape in enumerate(self.shapes) if shape is not Conjugate]
        coefficients = self.coefficients[self.design.positions(others)]
        if len(coefficients) == 1:
            return self.family.inverse_link(self.offset + coefficients)[0]
        eta = self.design.subset(others).apply(coefficients)
        eta += self.offset
        size = self.totals.size
        return np.einsum("i,ik->k", size, self.family.inverse_link(eta)) / size.sum()

    def _move(self, coefficients: Array, eta: Array | None = None) -> None:
        self.coefficients, self.squares = coefficients, None
        for stale in "point", "penalty", "_data_gradient", "_unseen_mean":
            vars(self).pop(stale, None)
        if eta is not None:
            self.point = Point(self.family, self.totals, eta)

    @cached_property
    def _data_gradient(self) -> Array:
        return self.design.transpose(self.family.gradient(self.point.mean, self.point.excess()))

    def _precondition(self, gradient: Array) -> Array:
        pairs = zip(self.factors, gradient.T, strict=True)
        return self.family.identify(np.array([f.precondition(g) for f, g in pairs]).T.copy())

    def _apply_hessian(self, direction: Array) -> Array:
        prior = self.penalty.apply_hessian(direction)
        curved = self.point.apply_information(self.design.apply(direction))
        return self.design.transpose(curved) + self.n0[:, None] * prior
