"""How much a set of cells would raise the log marginal likelihood, given the present fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from .._input.totals import Totals, times
from .._typing import Array
from ..families._regression import RegressionFamily

#: Prior precisions to try, as multiples of a typical cell's information.
_PRECISIONS = 4.0 ** np.arange(-3, 4)
#: Residuals of labels that show less than this share of their variance come of overfitting.
_LEAST_DISPERSION = 0.75


@dataclass
class Residuals:
    """Each array has a row a channel, and a column for each group of training rows."""

    #: The log-likelihood's derivative in η, and the same squared row by row.
    score: Array
    squares: Array
    #: The score's variance: the family's, scaled to what the residuals show.
    information: Array
    #: What turns a precision against `information` into an n0.
    n0_factor: float
    #: A multinomial's channels hold one degree of freedom fewer than their number.
    share: float
    #: How many equal rows each group stands for.
    rows: Array

    @classmethod
    def of(
        cls,
        family: RegressionFamily,
        totals: Totals,
        mean: Array,
        prior_mean: Array,
        first_equal: Array | None = None,
    ) -> Self:
        """Groups with the same `first_equal` count as a single observation."""
        mean = family.interior(mean)
        excess = times(totals.size, mean) - totals.total
        score = -family.gradient(mean, excess).T
        information = times(totals.size, family.information(mean)).T
        if first_equal is None:
            squares = np.square(excess) / totals.rows[:, None]
            if totals.single_trials or totals.scatter is not None:
                squares += times(totals.size / totals.rows, totals.full_scatter())
            squares = family.gradient(mean, family.gradient(mean, squares))
            squares, rows = times(totals.importance(), squares).T, totals.rows / totals.importance()
        else:
            score, information = (
                _sums(first_equal, own, len(totals)) for own in (score, information)
            )
            squares, rows = np.square(score), np.ones(len(totals))
        dispersion = squares.sum(1) / information.sum(1) + 1e-300
        if family.has_trials:  # labels that a fit nearly separates are no less noisy for that
            dispersion *= max(_LEAST_DISPERSION * information.sum() / (squares.sum() + 1e-300), 1)
        channels = mean.shape[1]
        at = np.full(channels, 1 / channels) if family.vector else prior_mean
        return cls(
            np.ascontiguousarray(score),
            np.ascontiguousarray(squares),
            np.ascontiguousarray(information * dispersion[:, None]),
            float(1 / (dispersion.mean() * family.information(at).mean())),
            family.free_parameters(channels) / channels,
            rows,
        )

    def sums(self, cells: Array, n_cells: int) -> tuple[Array, Array]:
        """Return the score and information of each cell."""
        return _sums(cells, self.score, n_cells), _sums(cells, self.information, n_cells)

    def squares_by(self, cells: Array, n_cells: int) -> Array:
        return _sums(cells, self.squares, n_cells)

    def gain(self, score: Array, information: Array) -> Array:
        """Return the best gain over prior precisions. Channels are the first axis, cells last."""
        typical = information.sum(-1).mean(0) / np.maximum(np.count_nonzero(information[0], -1), 1)
        squares, best = score * score, np.full(typical.shape, -np.inf)
        for multiple in _PRECISIONS[1::2]:
            precision = (multiple * typical + 1e-300)[..., None]
            gains = squares / (information + precision) - np.log1p(information / precision)
            np.maximum(best, gains.sum((0, -1)), out=best)
        return best * self.share / 2

    def verified(self, cells: Array, n_cells: int) -> tuple[float, float]:
        """Like `gain`, with the best precision, but proof against clumped and unequal noise.

        Only products of different rows count, and the gain is discounted where they scatter more
        than the family expects.
        """
        used = np.flatnonzero(np.bincount(cells, minlength=n_cells))
        score, information, squares, fourth, own = (
            _sums(cells, values, n_cells)[:, used]
            for values in (
                self.score,
                self.information,
                self.squares,
                self.squares**2 / self.rows,
                self.information**2 / self.rows,
            )
        )
        precision = _PRECISIONS[:, None, None] * information.mean()
        weights = 1 / (information + precision + 1e-300)
        gains = (
            weights * (score**2 - squares + information) + np.log(precision * weights + 1e-300)
        ).sum((1, 2))
        weights = weights[gains.argmax()] ** 2
        seen, expected = (
            np.vdot(weights, squares**2 - fourth),
            np.vdot(weights, information**2 - own),
        )
        discount = max(seen / expected, 1.0) if expected > 1e-9 * np.vdot(weights, own) else 1.0
        return gains.max() * self.share / 2 / discount, float(precision[gains.argmax()].mean())

    def gains_by_cell(self, cells: Array, n_cells: int, spread: Array) -> Array:
        """Return each cell's gain, at the best precision in proportion to channels' `spread`."""
        score, information = self.sums(cells, n_cells)
        products = score**2 - self.squares_by(cells, n_cells) + information

        def gains(log_multiple: float) -> Array:
            precision = np.exp(log_multiple) * information.mean() * spread[:, None] + 1e-300
            return (products / (information + precision) - np.log1p(information / precision)).sum(0)

        best = minimize_scalar(
            lambda at: -gains(at).sum(), bounds=(-12, 6), options={"xatol": 0.03}
        )
        return gains(best.x) * self.share / 2

    def remove(self, cells: Array, n_cells: int, precision: float, share: float) -> None:
        """Take out a share of what these cells explain, so that no other candidate claims it."""
        score, information = self.sums(cells, n_cells)
        before = self.score
        self.score = (
            before - share * self.information * (score / (information + precision))[:, cells]
        )
        self.squares = np.maximum(self.squares + (self.score**2 - before**2) / self.rows, 0)


def _sums(cells: Array, values: Array, n_cells: int) -> Array:
    return np.array([np.bincount(cells, channel, n_cells) for channel in values])
