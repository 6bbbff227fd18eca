"""How much a candidate would raise the log marginal likelihood, given the present fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import exprel

from .._input.batches import batches
from .._input.totals import Totals, sum_by, times
from .._typing import Array
from ..families._regression import RegressionFamily

#: Prior precisions to try, as multiples of the information in a typical cell or contrast.
_PRECISIONS = 4.0 ** np.arange(-4, 4)

#: Returns what the model could not imitate of an effect, and its prior's price for the rest.
Projection = Callable[[Array], tuple[Array, Array]]


class Verdict(NamedTuple):
    gain: float
    #: That of the likeliest prior, against `Residuals.information`.
    precision: float
    #: What the candidate would add to each row, in the same units.
    effect: Array
    #: How many coefficients it would add.
    width: int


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
    #: By channel, what scales the family's variance to `information`.
    dispersion: Array
    #: The average observation's leverage, and the degrees of freedom that the fit leaves.
    leverage: float
    df: float
    #: Whether a row's variance follows from its mean: for single labels, or given a learned shape.
    variance_follows_mean: bool
    #: Whether they are of amounts or clumped counts, whose squares a few rows can make up.
    is_skewed: bool
    #: Draws of the score that the fit has taken up, scaled so that their squares add up.
    absorbed: Sequence[Array] = ()

    @classmethod
    def of(
        cls,
        family: RegressionFamily,
        totals: Totals,
        mean: Array,
        prior_mean: Array,
        first_equal: Array | None = None,
        df: float = 0.0,
        errors: Sequence[Array] = (),
    ) -> Self:
        """Groups with the same `first_equal` count as a single observation.

        `errors` are draws of the fit's error in η, at a dispersion of 1.
        """
        mean = family.interior(mean)
        excess = times(totals.size, mean) - totals.total
        score = -family.gradient(mean, excess).T
        information = times(totals.size, family.information(mean)).T
        absorbed = [information * own.T for own in errors]
        if first_equal is None:
            squares = np.square(excess) / totals.rows[:, None]
            if totals.single_trials or totals.scatter is not None:
                squares += times(totals.size / totals.rows, totals.full_scatter())
            squares = family.gradient(mean, family.gradient(mean, squares))
            squares, rows = times(totals.importance(), squares).T, totals.rows / totals.importance()
        else:
            score, information, *absorbed = (
                sum_by(first_equal, own.T, len(totals)).T for own in (score, information, *absorbed)
            )
            squares, rows = np.square(score), np.ones(len(totals))
        dispersion = squares.sum(1) / information.sum(1) + 1e-300
        n_observed = totals.rows.sum() if first_equal is None else np.count_nonzero(information[0])
        leverage = min(df, n_observed) / (n_observed + 1)
        if family.has_trials:  # labels that a fit nearly separates are no less noisy for that
            dispersion *= max((1 - leverage) * information.sum() / (squares.sum() + 1e-300), 1)
        channels = mean.shape[1]
        at = np.full(channels, 1 / channels) if family.vector else prior_mean
        return cls(
            np.ascontiguousarray(score),
            np.ascontiguousarray(squares),
            np.ascontiguousarray(information * dispersion[:, None]),
            float(1 / (dispersion.mean() * family.information(at).mean())),
            family.free_parameters(channels) / channels,
            rows,
            dispersion,
            leverage,
            n_observed - df - 1,
            totals.single_trials or not family.is_canonical,
            not family.is_canonical,
            [own * np.sqrt(dispersion / (1 - leverage) / len(errors))[:, None] for own in absorbed],
        )

    def capped(self) -> Self:
        """Return them cut off at one standard deviation, then centred and scaled again.

        The cut's bias depends on a row's information, and so does the centre.
        """
        (seen,) = np.nonzero(self.information[0])
        rows, score = self.rows[seen], np.zeros(self.score.shape)
        spread = np.sqrt(self.information[0, seen] * rows)
        values, roots = (self.score[0, seen] / spread).clip(-1, 1), np.sqrt(rows)
        logs = np.log(spread / rows)
        trend = np.vander(logs - logs.mean(), 3)
        values -= trend @ np.linalg.lstsq(trend * roots[:, None], values * roots, rcond=1e-6)[0]
        score[0, seen] = values * spread / np.sqrt(rows @ values**2 / rows.sum() + 1e-300)
        return replace(self, score=score, squares=score**2 / self.rows)

    def sums(self, cells: Array, n_cells: int) -> tuple[Array, Array]:
        """Return the score and information of each cell."""
        cells = cells.astype(np.intp, copy=False)
        score, information = (
            sum_by(cells, own.T, n_cells) for own in (self.score, self.information)
        )
        return np.ascontiguousarray(score.T), np.ascontiguousarray(information.T)

    def squares_by(self, cells: Array, n_cells: int) -> Array:
        return sum_by(cells, self.squares.T, n_cells).T

    def gains(self, squares: Array, information: Array, precision: Any) -> Array:
        """Return the gain of each independent normal effect, given its score's square."""
        ratio = information / precision
        return (squares / (information + precision) - np.log1p(ratio)) * (self.share / 2)

    def best(self, squares: Array, information: Array, stride: int = 1) -> tuple[Array, Array]:
        """Return the best gain and its prior precision. Channels are the first axis, effects last.

        Only every `stride`-th precision is tried.
        """
        typical = np.square(information).sum((0, -1)) / (information.sum((0, -1)) + 1e-300) + 1e-290
        multiples, gains = _PRECISIONS[::-stride], []
        for some in batches(len(multiples), 1 + 2**13 // squares.size):  # stay in the cache
            precision = np.multiply.outer(multiples[some], typical)[:, None, ..., None]
            gains.append(self.gains(squares, information, precision).sum((1, -1)))
        every = np.concatenate(gains)
        return every.max(0), multiples[every.argmax(0)] * typical

    def gain(self, score: Array, information: Array, stride: int = 1) -> Array:
        return self.best(score * score, information, stride)[0]

    def _cell_products(self, cells: Array, n_cells: int) -> tuple[Array, Array, Array]:
        """Return each cell's score, its information, and its square as different rows show it.

        Rows that share a key's level share its error, which sets their residuals against each
        other. So what the fit has absorbed is put back.
        """
        score, information = self.sums(cells, n_cells)
        own, products = self.squares, score * score + information
        for draw in self.absorbed:
            products += np.square(sum_by(cells, draw.T, n_cells).T)
        own = own + self._absorbed_squares if self.absorbed else own
        return score, information, products - sum_by(cells, own.T, n_cells).T

    @cached_property
    def _absorbed_squares(self) -> Array:
        return sum(np.square(draw) for draw in self.absorbed) / self.rows

    def cell_gain(self, cells: Array, n_cells: int) -> float:
        _, information, products = self._cell_products(cells, n_cells)
        return float(self.best(products, information)[0])

    def beside(self, cells: Array, n_cells: int) -> Self:
        """Return what they say of effects that are constant in cells with effects of their own."""
        _, information, products = self._cell_products(cells, n_cells)
        precision = self.best(products, information)[1]
        left = (precision / (information + precision)).take(cells, axis=1)
        return replace(self, score=self.score * left, information=self.information * left)

    def of_cells(self, cells: Array, n_cells: int) -> Verdict:
        """Judge an effect for each cell, in a way that is proof against clumped and unequal noise.

        Only products of different rows count, and the gain is discounted where they scatter more
        than the family expects.
        """
        score, information, products = self._cell_products(cells, n_cells)
        squares, fourth, own = (
            sum_by(cells, values.T, n_cells).T
            for values in (
                self.squares,
                self.squares**2 / self.rows,
                self.information**2 / self.rows,
            )
        )
        gain, precision = self.best(products, information)
        weights = (precision / (information + precision)) ** 2
        seen, expected = (
            np.vdot(weights, squares**2 - fourth),
            np.vdot(weights, information**2 - own),
        )
        discount = max(seen / expected, 1.0) if expected > 1e-9 * np.vdot(weights, own) else 1.0
        effect = (score / (information + precision)).take(cells, axis=1)
        return Verdict(
            float(gain / discount), float(precision), effect, int(np.count_nonzero(information[0]))
        )

    def of_contrasts(
        self,
        cells: Array,
        left: Array,
        right: Array,
        unexplained: Projection,
    ) -> Verdict:
        """Judge the products of two columns' contrasts, by the efficient score test.

        The fit has already taken up part of any new effect, so its score varies less than its
        information says: much less where columns are correlated. That share is measured along the
        likeliest effect, with the rows' own scatter where it exceeds the family's.
        """
        shape = len(self.score), len(left), len(right)
        n_cells = shape[1] * shape[2]
        table, *noises = (
            own.reshape(shape)
            for own in (*self.sums(cells, n_cells), self.squares_by(cells, n_cells))
        )
        score, information = contrast_sums(table, np.array(noises), left, right)
        information = self._variance(*information)
        likeliest = score / (information + self.best(score**2, information)[1])
        table = left @ likeliest.reshape(shape[0], left.shape[1], -1) @ right.T
        effect, penalty = unexplained(table.reshape(shape[0], -1).take(cells, axis=1))
        squares = np.square(effect)
        expected, seen = (
            (np.vdot(squares, noise) + penalty @ self.dispersion) / (1 - self.leverage)
            for noise in (self.information, self.squares)
        )
        nominal = np.vdot(likeliest**2, information) + 1e-300
        gain, precision = self.best(
            score**2, information * (self._variance(expected, seen) / nominal)
        )
        step = np.vdot(likeliest, score) / (
            expected + precision * np.vdot(likeliest, likeliest) + 1e-300
        )
        return Verdict(float(gain), float(precision), step * effect, score.shape[1])

    def of_effects(self, effects: Array, unexplained: Projection) -> Verdict:
        """Judge a few effects, given row by row, that the model may have taken up almost whole.

        Each is projected, which is exact but dear.
        """
        ones = np.ones((len(self.score), 1))
        left = np.stack([unexplained(ones * effect)[0] for effect in effects], axis=1)
        gram = (left * self.information[:, None]) @ effects.T / (1 - self.leverage)
        information, axes = np.linalg.eigh(gram)
        score, information = (
            np.einsum("ki,kij->kj", self.score @ effects.T, axes),
            information.clip(0),
        )
        gain, precision = self.best(score**2, information)
        likeliest = np.einsum("kij,kj->ki", axes, score / (information + precision))
        effect = np.einsum("ki,kin->kn", likeliest, left)
        return Verdict(float(gain), float(precision), effect, len(effects))

    def _variance(self, expected: Any, seen: Any) -> Any:
        """Return a score's variance, given the family's and its rows' own scatter.

        Where the variance follows the mean, rows scatter more than expected if their mean is off.
        The logarithmic mean of the two is then the information on the way to the right one, as a
        likelihood ratio would count it.
        """
        seen = np.maximum(expected, seen)
        if not self.variance_follows_mean:
            return seen
        return expected * exprel(np.log((seen + 1e-200) / (expected + 1e-200)))

    def remove(self, effect: Array) -> None:
        """Take out what this effect explains, so that no other candidate claims it."""
        before, self.score = self.score, self.score - self.information * effect
        self.squares = np.maximum(self.squares + (self.score**2 - before**2) / self.rows, 0)


def contrast_sums(
    score: Array, information: Array, left: Array, right: Array
) -> tuple[Array, Array]:
    """From those of a two-way table, return the score and information of products of contrasts."""
    left = left.swapaxes(-1, -2)
    score, information = left @ score @ right, left**2 @ information @ right**2
    return score.reshape(*score.shape[:-2], -1), information.reshape(*information.shape[:-2], -1)


def centred(shapes: Array, information: Array, line: Array | None = None) -> Array:
    """Return shapes over some bins, less their weighted mean and their part along any line."""

    def less(values: Array, known: Array) -> Array:
        weighted = (known * information[..., None]).swapaxes(-1, -2)
        return values - known * (weighted @ values / (weighted @ known + 1e-300))

    ones = np.ones((*information.shape, 1))
    shapes = less(shapes, ones)
    return shapes if line is None else less(shapes, less(line[..., None], ones))


def rotation(shapes: Array, information: Array) -> Array:
    """Return what makes the shapes uncorrelated. It leaves a prior of one variance as it is."""
    return np.linalg.eigh(shapes.T @ (shapes * information[:, None]))[1]


def contrasts(shapes: Array, information: Array) -> Array:
    return (shapes := centred(shapes, information)) @ rotation(shapes, information)
