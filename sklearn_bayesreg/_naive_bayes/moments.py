"""Gaussian columns of unknown mean and variance."""

import copy
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from .._typing import Array
from ..families import Family
from .likelihood import TINY, ColumnPrior, Columns, HeldOutScorer, Scorer
from .totals import ColumnTotals, ratio
from .values import LARGEST, Values, row_chunks, tiled

#: No variance is below this share of its column's.
_FLOOR = 1e-9
#: What calibration chooses among, mildest first.
_REACHES = (np.inf, 2.0, 1.0, 0.5)
_POOLINGS = (0.0, 0.25, 0.5, 1.0)
#: A class, some of its rows, their values, and where those are present if not everywhere.
_Block: TypeAlias = tuple[int, slice, Array, Array | None]


class Moments(Columns):
    """θ is (mean, variance). Scores are computed in each column's own units."""

    def __init__(self, family: Family, totals: ColumnTotals, prior: ColumnPrior) -> None:
        super().__init__(family, totals, prior)
        assert totals.scatter is not None
        size = self.size = np.broadcast_to(totals.size, totals.total.shape)
        self.raw = np.stack([totals.total, ratio(totals.scatter, size)], axis=-1)
        anchor = np.take_along_axis(totals.total, size.argmax(0, keepdims=True), 0)[0]
        self.origin = anchor + ratio((size * (totals.total - anchor)).sum(0), size.sum(0))
        squares = totals.scatter + size * (totals.total - self.origin) ** 2
        variance = ratio(squares.sum(0), size.sum(0))
        self.varied = variance > np.maximum((1e-15 * self.origin) ** 2, 1e-280)
        stand_in = 1e-12 * np.where(self.origin**2 > 1e-200, self.origin**2, 1.0)
        variance = np.where(self.varied, variance, stand_in)
        given = (
            self.origin if prior.mean is None else prior.mean,
            variance if prior.variance is None else prior.variance,
        )
        self.prior_mean = np.stack([np.broadcast_to(x, variance.shape) for x in given], axis=-1)
        self.floor = _FLOOR * np.minimum(variance, self.prior_mean[:, 1])
        self.scale = np.sqrt(np.where(self.varied, variance, self.prior_mean[:, 1]))
        self.varied |= prior.variance is not None

    def posterior(self, n0: float) -> Array:
        theta = super().posterior(n0)
        np.maximum(theta[..., 1], self.floor, out=theta[..., 1])
        return theta

    def interior(self, theta: Array) -> Array:
        """The variance has a floor already, so this only removes the columns' units."""
        return theta / np.stack([self.scale, self.scale**2], axis=-1)

    def softened(
        self, values: Values, codes: Array, removed: Array, loss: Callable[[Array], float]
    ) -> "Moments":
        """One far value or one narrow class can outvote every other column, at any temperature.

        This descends the grid from the better of no softening and some of each. Every step away
        from none must gain half a nat over the training set. Variants are judged at n0 = 1, so
        that the choice is the same at every n0.
        """
        blocks = list(self._blocks(values, codes))

        def variant(point: tuple[int, int]) -> Moments:
            result = copy.copy(self)
            result.reach, result.pooling = _REACHES[point[0]], _POOLINGS[point[1]]
            return result

        @cache
        def cost(point: tuple[int, int]) -> float:
            return loss(variant(point)._held_out(blocks, removed)(1.0)) + sum(point) / 2

        grid = list(np.ndindex(len(_REACHES), len(_POOLINGS)))
        here, best = None, min((0, 0), (2, 1), key=cost)
        while best != here:
            here = best
            near = [(i, j) for i, j in grid if abs(i - here[0]) + abs(j - here[1]) <= 1]
            best = min(near, key=cost)
        return variant(best)

    def scorer(self, n0: float) -> Scorer:
        mean, variance = self._standard(n0)
        linear, square, constant = self._coefficients(mean, variance)
        linear, square = linear / self.scale, square / self.scale**2
        limits = self._limits(mean, variance) * self.scale
        clipped = self.reach < np.inf or np.sqrt(self.floor.min()) < LARGEST / 1e150

        def scores(values: Values) -> Array:
            result = np.empty((len(mean), len(values.data)))
            origin, low, high = (tiled(row, values.data) for row in (self.origin, *limits))
            for rows in row_chunks(values.data):
                chunk = values.data[rows]
                centred = chunk - origin[: len(chunk)]
                if clipped:
                    np.maximum(centred, low[: len(chunk)], out=centred)
                    np.minimum(centred, high[: len(chunk)], out=centred)
                if values.absent is not None:
                    centred *= 1 - values.absent[rows]
                chunk = linear @ centred.T
                chunk += square @ np.square(centred, out=centred).T
                if values.absent is not None:
                    chunk -= constant @ values.absent[rows].T
                result[:, rows] = chunk
            result += constant.sum(1, keepdims=True)
            return result

        return scores

    def held_out(self, values: Values, codes: Array, removed: Array) -> HeldOutScorer:
        return self._held_out(list(self._blocks(values, codes)), removed)

    def _held_out(self, blocks: list[_Block], removed: Array) -> HeldOutScorer:
        def scores(n0: float) -> Array:
            mean, variance = (part[..., None] for part in self._standard(n0))
            low, high = self._limits(mean, variance)
            common = self.pooling * self._common(variance[..., 0])[:, None]
            linear, square, constant = self._coefficients(mean[..., 0], variance[..., 0])
            result = np.empty((len(mean), len(removed)))
            for own, rows, z, present in blocks:
                # Without a share s of a class, its variance is (v − s r² / (1 − s)) / (1 − s).
                share = ratio(removed[rows], self.totals.size[own, :, None] + n0)
                share = np.minimum(share, 1 - 1e-6)
                growth = 1 / (1 - share)
                residual = z - mean[own]
                residual *= growth
                rest = variance[own] * growth
                squares = residual * residual
                rest -= share * squares
                np.maximum(rest, _FLOOR, out=rest)
                if self.pooling:
                    rest *= 1 - self.pooling
                    rest += common
                if self.reach < np.inf:
                    residual -= z
                    z = np.minimum(np.maximum(z, low), high)
                    residual += z
                    np.square(residual, out=squares)
                squares /= rest
                squares += np.log(rest, out=rest)
                if present is None:
                    block = linear @ z + constant.sum(1, keepdims=True)
                else:
                    z, squares = z * present, squares * present
                    block = linear @ z + constant @ present
                block += square @ (z * z)
                block[own] = (self.varied / -2) @ squares
                result[:, rows] = block
            return result

        return scores

    def _blocks(self, values: Values, codes: Array) -> Iterator[_Block]:
        """Yield runs of one class's rows, standardised, with a row for each column."""
        edges = [0, *np.flatnonzero(np.diff(codes)) + 1, len(codes)]
        for start, stop in pairwise(edges):
            for chunk in row_chunks(values.data[start:stop]):
                rows = slice(start + chunk.start, start + chunk.stop)
                z = np.subtract(values.data[rows].T, self.origin[:, None], order="C")
                z /= self.scale[:, None]
                present = None if values.absent is None else 1.0 - values.absent[rows].T
                yield codes[start], rows, z if present is None else z * present, present

    def log_density(self, n0: float, values: Values) -> Array:
        mean, variance = self.posterior(n0)[0].T
        data, precision = values.data, 1 / variance
        squares = [(data[rows] - mean) ** 2 @ precision for rows in row_chunks(data)]
        return -(np.concatenate(squares) + np.log(variance).sum()) / 2

    def _standard(self, n0: float) -> tuple[Array, Array]:
        theta = self.posterior(n0)
        return (theta[..., 0] - self.origin) / self.scale, theta[..., 1] / self.scale**2

    def _common(self, variance: Array) -> Array:
        return np.average(variance, axis=0, weights=self.size + TINY)

    def _limits(self, mean: Array, variance: Array) -> Array:
        """Return each column's lowest and highest value. Even unclipped, squares stay finite."""
        margin = min(self.reach, 1e100) * np.sqrt(variance)
        return np.stack([(mean - margin).min(0), (mean + margin).max(0)])

    def _coefficients(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """Return the log-likelihood's coefficients of z, z² and 1."""
        variance = variance + self.pooling * (self._common(variance) - variance)
        precision = self.varied / variance
        constant = -(mean**2 * precision + np.log(variance) * self.varied) / 2
        return mean * precision, -precision / 2, constant
