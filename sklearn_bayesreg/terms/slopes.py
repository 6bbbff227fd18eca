"""The slopes of all the numeric columns, each measured over its range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse, stats

from .._input.features import Features
from .._input.layout import SLOPES
from .._input.patterns import with_data
from .._input.scaling import Scaling
from .._solver.blocks import Columns
from .._solver.effects import Batch, Effects
from .._solver.normal_posterior import NormalPosterior
from .._solver.penalties import Mirrored, Normal
from .._typing import Array, Matrix
from .base import Basis, Fitted, Report, Settled, Term
from .batching import slope_batches
from .fixed import Fixed, FixedSlope
from .key import grouping_keys
from .training import Training

#: The form of slopes that stay level from one span beyond their columns' ranges.
BOUNDED = "bounded"


class Slopes(Term):
    """The slopes of all the numeric columns, which need no naming. Its name is ``"slopes"``."""

    def __init__(self) -> None:
        super().__init__()

    @property
    def name(self) -> str:
        return SLOPES

    def bind(self, training: Training) -> "SlopesBasis":
        X, totals, none = training.dataset.numeric, training.dataset.totals, np.zeros(0)
        if X is None:
            return SlopesBasis(self, (), Scaling(*[none] * 5), none, none.astype(np.intp))
        training.memo.update(dict.fromkeys(self.form))
        gaps, fill = training.features.gaps, np.zeros(X.shape[1])
        for slot in gaps:
            if (present := ~np.isnan(X[:, slot])).any():
                fill[slot] = np.average(X[present, slot], weights=totals.size[present])
        scaling = Scaling.learn(_filled(X, fill, gaps, gaps), totals.rows, totals.size)
        basis = SlopesBasis(self, training.layout.numeric, scaling, none, gaps)
        training.memo[SLOPES] = block = basis.block(training.features)
        return replace(basis, variances=block.column_squares(totals.size) / totals.size.sum())


@dataclass(frozen=True, eq=False)
class SlopesBasis(Basis):
    """A given n0 is conjugate. A learned prior is normal, with a strength for each column.

    After the columns comes an indicator of missing for each that had gaps in training.
    """

    scaling: Scaling
    #: Of each scaled column, over the training rows.
    variances: Array
    #: The positions among the columns of those with indicators.
    gaps: Array
    #: Whether the data chose how far each slope is shrunk.
    learned: bool = False

    @property
    def width(self) -> int:
        return len(self.scaling.centre)

    @property
    def varies(self) -> bool:
        return bool(self.scaling.inverse_range.any())

    def names(self, labels: Any) -> list[Any]:
        own = [labels[at] for at in self.columns]
        return own + [f"{own[slot]} is missing" for slot in self.gaps]

    def block(self, features: Features) -> Columns:
        X, scaling = features.numeric, self.scaling
        if BOUNDED in self.term.form:
            X = _clipped(features, *self._bounds)
        X = _filled(X, scaling.centre, features.gaps, self.gaps)
        return Columns(X, scaling.centre, scaling.inverse_range)

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        own, scaling = slice(len(self.columns)), self.scaling
        span = 1 / np.where(scaling.inverse_range > 0, scaling.inverse_range, 1e-300)
        return (scaling.least - span)[own], (scaling.greatest + span)[own]

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        block, size = training.memo[SLOPES], training.dataset.totals.size.sum()
        names, own = self.names(training.labels), training.coefficient_n0 or {}
        fixed = [self.columns.index(at) for at in training.memo.get(Fixed, ())]
        shrunk = block.scale > 0
        shrunk[fixed] = False
        if n0 is None and shrunk.any():
            keys = grouping_keys(others)
            batches = slope_batches(
                block, self.variances, shrunk, self._two_valued(), keys, training
            )
            contested = batches[-1].size < size
            if training.ml:  # one normal prior for all
                batches = [Batch(np.flatnonzero(shrunk), size, batches[0].unit)]
            return Effects(block, Normal, None, batches, labels=names, contested=contested)
        is_learned = not own.keys().isdisjoint(names)
        if n0 is None or not (is_learned or fixed):
            return Effects(block, Mirrored, n0 or 0.0, labels=names)
        strengths = np.array([own.get(name, n0) for name in names])
        strengths[fixed] = 0
        return Effects(block, Normal if is_learned else Mirrored, strengths, labels=names)

    def _two_valued(self) -> Array:
        """Only a column that lies at the ends of its range has all the variance its mean allows."""
        mean = (self.scaling.centre - self.scaling.low) * self.scaling.inverse_range
        return np.isclose(self.variances, mean * (1 - mean), rtol=1e-6, atol=0)

    def unknown(self, features: Features, fitted: Fitted) -> Array | None:
        """A gap where training had none may hide any of the column's effects."""
        if not len(features.gaps) or not len(new := np.setdiff1d(features.gaps, self.gaps)):
            return None
        effects = fitted.posterior.effects(cast(int, fitted.block(self)))
        return np.isnan(features.numeric[:, new]) @ (effects[new] ** 2 * self.variances[new, None])

    def slopes(self, fitted: Fitted) -> Array:
        """Return the slopes in the user's units, with a column a channel."""
        if (block := fitted.block(self)) is None:
            return np.zeros((self.width, len(fitted.posterior.prior_mean)))
        return fitted.posterior.effects(block) * self.scaling.inverse_range[:, None]

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        shrunk = effects * (n0 > 0)[:, None] if n0.any() else effects
        covariances = training.covariances(prior.block, shrunk)
        if prior.penalty is not Normal:
            return Settled(self, covariances)
        by_name = dict(zip(self.names(training.labels), n0.tolist(), strict=True))
        return Settled(replace(self, learned=prior.n0 is None), covariances, by_name)

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        if fitted.effect_covariances is None:  # a file of version 1
            return effects * self.variances[:, None]
        return super().covariances(fitted, effects)

    def described(self, fitted: Fitted) -> tuple[Basis, Array]:
        """A fixed slope has a row of its own, apart from any that are shrunk."""
        fixed = [own.slot(fitted)[1] for own in fitted.terms if isinstance(own, FixedSlope)]
        return self, np.delete(np.arange(self.width), fixed * bool(fitted.n0_of(self) > 0))

    def n_unshrunk(self, fitted: Fitted) -> int:
        return int(np.count_nonzero(self.variances))

    def explained(self, fitted: Fitted) -> Array:
        if (block := fitted.block(self)) is None:
            return super().explained(fitted)
        variances = np.square(fitted.posterior.effects(block)).sum(1) * self.variances
        return np.bincount(np.r_[: len(self.columns), self.gaps], variances)

    def report(self, fitted: Fitted, labels: Array) -> Report:
        slopes, posterior, block = self.slopes(fitted), fitted.posterior, fitted.block(self)
        variances, weight = np.zeros(slopes.shape), np.ones(self.width)
        if block is not None:
            assert isinstance(posterior, NormalPosterior)
            variances = posterior.variances(block) * self.scaling.inverse_range[:, None] ** 2
            weight = posterior.prior_weights(block)
        if self.learned:
            # One slope says little about its own prior's variance, which may be far larger. So the
            # error is that of the unshrunk slope, with the distance to it.
            credibility = np.where(weight < 1, 1 - weight, 1.0)[:, None]
            variances = variances / credibility + (slopes * (1 / credibility - 1)) ** 2
        columns = {
            "key": np.array([*map(str, self.names(labels))], object)
            if len(self.gaps)
            else labels[list(self.columns)],
            "estimate": slopes,
            "std": np.sqrt(variances),
            "std_error": np.sqrt(variances),
            "prior_weight": weight,
        }
        return Report(columns, stats.norm, (slopes, np.maximum(columns["std_error"], 1e-300)))


def _clipped(features: Features, low: Array, high: Array) -> Matrix:
    if sparse.issparse(X := features.numeric):
        return with_data(X, X.data.clip(low.take(X.indices), high.take(X.indices)))
    least, greatest = features.extremes
    return X if ((low <= least) & (greatest <= high)).all() else X.clip(low, high)


def _filled(X: Matrix, fill: Array, gaps: Array, indicated: Array) -> Matrix:
    """Return X with its gaps filled, and then the indicators."""
    if not len(gaps) and not len(indicated):
        return X
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array((X.shape[0], len(indicated)))], format="csr")
    result = np.empty((len(X), X.shape[1] + len(indicated)), order="F")
    result[:, : X.shape[1]], result[:, X.shape[1] :] = X, np.isnan(X[:, indicated])
    for slot in gaps:
        result[np.isnan(X[:, slot]), slot] = fill[slot]
    return result
