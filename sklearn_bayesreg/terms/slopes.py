"""The slopes of all the numeric columns, each measured over its range."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._input.features import Features
from .._input.scaling import Scaling
from .._solver.blocks import Columns, Grouped
from .._solver.criterion import replication
from .._solver.effects import Batch, Effects
from .._solver.normal_posterior import NormalPosterior
from .._solver.penalties import Mirrored, Normal
from .._typing import Array
from .base import Basis, Fitted, Report, Training


@dataclass(frozen=True)
class Slopes(Basis):
    """A given n0 is conjugate. A learned prior is normal, with a strength for each column."""

    scaling: Scaling
    #: Of each scaled column, over the training rows.
    variances: Array
    #: Whether the data chose how far each slope is shrunk.
    learned: bool = False

    @property
    def width(self) -> int:
        return len(self.columns)

    def block(self, features: Features) -> Columns:
        return Columns(features.numeric, self.scaling.centre, self.scaling.inverse_range)

    def effects(self, training: Training, n0: float | None) -> Effects:
        block, labels = self.block(training.features), training.labels
        if n0 is None:
            batches, size = _batches(block, self.variances, training), training.totals.size.sum()
            contested = batches[-1].size < size
            if training.ml:  # one normal prior for all
                members = np.sort(np.concatenate([batch.members for batch in batches]))
                batches = [Batch(members, size, batches[0].unit)]
            return Effects(block, Normal, None, batches, contested=contested)
        names = [labels[at] for at in self.columns]
        if training.column_n0 is None:
            return Effects(block, Mirrored, n0, labels=names)
        strengths = np.array([training.column_n0.get(name, n0) for name in names])
        return Effects(block, Normal, strengths, labels=names)

    def slopes(self, fitted: Fitted) -> Array:
        """Return the slopes in the user's units, with a column a channel."""
        if (block := fitted.block(self)) is None:
            return np.zeros((self.width, len(fitted.posterior.prior_mean)))
        return fitted.posterior.effects(block) * self.scaling.inverse_range[:, None]

    def explained(self, fitted: Fitted) -> Array:
        if (block := fitted.block(self)) is None:
            return np.zeros(self.width)
        return np.square(fitted.posterior.effects(block)).sum(1) * self.variances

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
            "key": labels[list(self.columns)],
            "estimate": slopes,
            "std_error": np.sqrt(variances),
            "prior_weight": weight,
        }
        return Report(columns, stats.norm, (slopes, np.maximum(columns["std_error"], 1e-300)))


def _batches(block: Columns, variances: Array, training: Training) -> list[Batch]:
    """Columns that describe a key's levels borrow strength from each other, and not from the rest.

    They have as many observations as the key has levels, so the rest would shrink them to nothing.
    """
    size, varies = training.totals.size, block.scale > 0
    squares = variances * size.sum()
    # Within its range a column's variance is at most a quarter; outliers must not count for more.
    units = np.minimum(variances, 0.25)
    sizes = np.full(block.width, size.sum())
    for key in training.keys:
        worth = key.block.width * size.sum() / training.totals.rows.sum()
        described = _describes_levels(block, squares, key, training)
        sizes[described] = np.minimum(sizes[described], worth)
    batches = []
    for own in np.unique(sizes[varies])[::-1]:
        members = np.flatnonzero(varies & (sizes == own))
        batches.append(Batch(members, own, units[members].mean(), heavy_tailed=True))
    return batches


def _describes_levels(block: Columns, squares: Array, key: Effects, training: Training) -> Array:
    """Return which columns vary more between the key's levels than within them."""
    levels, size = key.levels, training.totals.size
    assert levels is not None
    assert isinstance(key.block, Grouped)
    if not replication(levels):
        return np.zeros(block.width, dtype=bool)
    sums = key.block.indicators(size).T @ block.X
    between = (1 / levels.size) @ sums**2 + block.centre * (
        size.sum() * block.centre - 2 * sums.sum(0)
    )
    within, rows = squares - between * block.scale**2, levels.rows.sum()
    return within * rows < squares * (rows - len(levels)) / 2
