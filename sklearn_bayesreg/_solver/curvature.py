"""Decides when the likelihood's Hessian must be formed again, and when the last one serves."""

from functools import cached_property

import numpy as np

from .._input.totals import Totals, is_constant
from .._typing import Array
from .design import Design
from .gram import Gram, GramBuilder
from .point import Point

#: A held Hessian serves until some row's η has moved this far. That bounds the relative error of
#: every variance, and most of it averages out over the rows.
_MAX_MOVE = 3e-3


class Curvature:
    def __init__(self, design: Design, totals: Totals) -> None:
        self.design, self.totals = design, totals
        self._builder = GramBuilder(design)
        self._flat: Gram | None = None
        self._held: dict[int, Gram] = {}
        self._held_eta: Array | None = None

    def gram(self, point: Point, channel: int) -> Gram:
        """Return the likelihood's Hessian in one channel."""
        if point.family.quadratic or is_constant(point.eta):
            variance = point.family.variance(point.mean[0])[channel]
            return self.flat() if variance == 1 else self.flat().scaled(variance)
        self._flat = None
        if not self.design.is_large_numeric:
            return self._builder.build(point.weights(channel))
        if not self._is_held(point):
            self._held, self._held_eta = {}, point.eta
        if channel not in self._held:
            self._held[channel] = self._builder.build(point.weights(channel))
        return self._held[channel]

    def flat(self) -> Gram:
        """Return the Hessian for rows that weigh as much as their size."""
        self._flat = self._flat or self._builder.build(self.totals.size)
        return self._flat

    @property
    def has_flat(self) -> bool:
        return self._flat is not None

    def whole(self, point: Point) -> Gram | None:
        """Return the Hessian if it is at hand in full, so that products need not read the rows."""
        if self.design.blocks.wide or point.family.vector:
            return None
        return self.gram(point, 0) if point.family.quadratic or self._is_held(point) else None

    @cached_property
    def rough_squares(self) -> Array:
        """About the Hessian's diagonal in the slopes, for rows of unit variance."""
        assert self.design.numeric is not None
        return self.design.numeric.rough_squares(self.totals.size)

    def _is_held(self, point: Point) -> bool:
        held = self._held_eta
        if held is None:
            return False
        return held is point.eta or bool(np.abs(point.eta - held).max() < _MAX_MOVE)
