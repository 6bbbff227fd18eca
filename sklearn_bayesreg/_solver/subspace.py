"""A cheap start for Newton's method, for many rows of numeric columns.

Each round adds the whitened gradient to a list of directions, and minimises over those and the
intercept. Only the gradient and its image read X, and a round divides the error by about
√(rows / columns). So the one Hessian that intervals need can also finish the fit. Weakly correlated
columns are whitened by their variances alone, and others by the unweighted Gram matrix.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from .._typing import Array
from .covariance import Covariance
from .objective import Objective

_MIN_ROUNDS, _MAX_ROUNDS, _MAX_INNER_STEPS = 4, 12, 20
#: Rounds go on while, after the first, they average this cut in the squared error.
_RATE = 0.25
#: The squared error in η from which one Newton step ends the fit and leaves its Hessian valid.
_NEAR = 1e-7
#: Over a squared move in η below this, the objective is as good as quadratic.
_QUADRATIC = 1e-3


def subspace_rounds(objective: Objective) -> int:
    """Return how many rounds to allow, if any. Their images stay within twice the size of X."""
    design = objective.design
    if not design.numeric or not design.is_large_numeric or objective.family.quadratic:
        return 0
    rounds = min(2 * design.numeric.X.size // objective.totals.total.size, _MAX_ROUNDS)
    return rounds if rounds >= _MIN_ROUNDS else 0


def approach_minimum(objective: Objective, information: float, tolerance: float) -> None:
    """Improve the point while that is quicker than Newton's method.

    `information` turns squared errors in η into the units of the objective and of `tolerance`.
    """
    if not subspace_rounds(objective):
        return
    curvature, blocks, n0 = objective.curvature, objective.design.blocks, objective.n0
    # Classes are coupled in ways that the Gram matrices leave out, so those would not end the fit.
    enough = tolerance if objective.family.vector else max(tolerance, _NEAR * information)
    span = _Span(objective, subspace_rounds(objective))
    is_done = False
    if not curvature.has_flat:
        squares = np.vstack([curvature.rough_squares[:, None] + n0[blocks.slopes], [np.inf]])
        is_done = _descend(span, lambda gradient: gradient / squares, information, enough)
    if not is_done:
        root = Covariance(blocks, curvature.flat(), n0[:, 0], None).loadings
        _descend(span, lambda gradient: root @ (root.T @ gradient), information, enough)
    objective.follow_intercept(None)


def _descend(
    span: "_Span", whiten: Callable[[Array], Array], information: float, enough: float
) -> bool:
    """Return False if a better `whiten`, which stands for the inverse of XᵀX + n0, would pay."""
    objective, size = span.objective, span.objective.totals.size.sum()
    for n_rounds in count():
        gradient = objective.gradient()
        by_channel = gradient @ _pseudo_inverse(span.intercept_hessian / size)
        direction = whiten(objective.family.identify(by_channel))
        energy = np.vdot(direction, gradient)
        if not n_rounds:
            first_energy = energy
        is_slow = n_rounds > 1 and energy > first_energy * _RATE ** (n_rounds - 1)
        if not energy > enough or is_slow or span.is_full:
            break
        span.add(direction / np.sqrt(energy))
        for _ in range(_MAX_INNER_STEPS):
            squared_move = span.newton_step()
            if not objective.has_strayed():  # it may yet come back
                objective.follow_intercept(None)
            if squared_move < _QUADRATIC * information:
                break
            span.renew_hessian()
    return bool(energy <= 100 * enough) or span.is_full


class _Span:
    """Directions, first the intercept's channels, with the likelihood's Hessian among them."""

    def __init__(self, objective: Objective, capacity: int) -> None:
        self.objective, self.channels = objective, objective.totals.channels
        self.basis = np.zeros((self.channels, *objective.point.coefficients.shape))
        self.basis[:, objective.design.blocks.intercept] = np.eye(self.channels)
        self._room = np.empty((capacity, *objective.totals.total.shape))
        #: The change in η along each direction but the intercept's.
        self.images = self._room[:0]
        self.renew_hessian()

    @property
    def is_full(self) -> bool:
        return len(self.images) == len(self._room)

    def add(self, direction: Array) -> None:
        self.basis = np.concatenate([self.basis, direction[None]])
        self.images = self._room[: len(self.images) + 1]
        self.images[-1] = self.objective.design.apply(direction)
        self._extend_hessian(len(self.images))

    def renew_hessian(self) -> None:
        objective = self.objective
        size = np.ascontiguousarray(objective.totals.size)
        self.intercept_hessian = objective.family.summed_hessian(objective.point.mean, size)
        self.hessian = self.intercept_hessian
        for n_images in range(1, len(self.images) + 1):
            self._extend_hessian(n_images)

    def newton_step(self) -> float:
        """Move the objective's point; return the step's squared length, or 0 if there was none."""
        objective, point, channels = self.objective, self.objective.point, self.channels
        flat = self.basis.reshape(len(self.basis), -1)
        penalty = np.array([objective.penalty_hessian(b).ravel() for b in self.basis]) @ flat.T
        gradient = _project(point.residuals, self.images)
        gradient += flat @ (objective.n0 * point.pull).ravel()
        lengths = -_pseudo_inverse(self.hessian + penalty) @ gradient
        lengths[:channels] = objective.family.identify(lengths[:channels])
        change = np.tensordot(lengths[channels:], self.images, 1)
        change += lengths[:channels]
        slope = float(lengths @ gradient)
        return -slope * objective.advance(np.tensordot(lengths, self.basis, 1), change, slope)

    def _extend_hessian(self, n_images: int) -> None:
        curved = self.objective.point.apply_weights(self.images[n_images - 1])
        self.hessian = np.pad(self.hessian, (0, 1))
        self.hessian[-1] = self.hessian[:, -1] = _project(curved, self.images[:n_images])


def _project(rows: Array, images: Array) -> Array:
    """Return the inner products of a value for each row with every direction's change in η."""
    return np.append(np.einsum("ik->k", rows), images.reshape(len(images), -1) @ rows.ravel())


def _pseudo_inverse(matrix: Array) -> Array:
    """The multinomial's Hessian is singular: raising every class alike changes nothing."""
    units = np.sqrt(np.outer(*[np.maximum(matrix.diagonal(), 1e-100)] * 2))
    values, vectors = np.linalg.eigh(matrix / units)
    return vectors / np.where(values > 1e-10, values, np.inf) @ vectors.T / units
