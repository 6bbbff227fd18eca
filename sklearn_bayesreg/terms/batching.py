"""Which slopes borrow strength from each other."""

import numpy as np

from .._input.totals import Totals
from .._solver.blocks import Columns, Grouped
from .._solver.criterion import replication
from .._solver.effects import Batch
from .._typing import Array, TermName
from .training import Training


def slope_batches(
    block: Columns,
    variances: Array,
    shrunk: Array,
    two_valued: Array,
    keys: dict[TermName, Totals],
    training: Training,
) -> list[Batch]:
    """Columns that describe a key's levels borrow strength from each other, and not from the rest.

    They have as many observations as the key has levels, so the rest would shrink them to nothing.
    Columns of two values also keep to themselves, in a pool that keys of two levels share.
    """
    size = training.dataset.totals.size
    squares = variances * size.sum()
    # Within its range a column's variance is at most a quarter; outliers must not count for more.
    units = np.minimum(variances, 0.25)
    sizes = np.full(block.width, size.sum())
    for name, levels in keys.items():
        worth = len(levels) * size.sum() / training.dataset.totals.rows.sum()
        key = Grouped(training.memo["level", name], len(levels), size)
        described = _describes_levels(block, squares, key, levels)
        sizes[described] = np.minimum(sizes[described], worth)
    batches = []
    for own in np.unique(sizes[shrunk])[::-1]:
        for kind, pool in (~two_valued, None), (two_valued, own):
            if len(members := np.flatnonzero(shrunk & kind & (sizes == own))):
                batches.append(Batch(members, own, units[members].mean(), True, pool))
    return batches


def _describes_levels(block: Columns, squares: Array, key: Grouped, levels: Totals) -> Array:
    """Return which columns vary more between the key's levels than within them."""
    if not replication(levels):
        return np.zeros(block.width, dtype=bool)
    sums = key.transpose(block.X)
    between = (1 / levels.size) @ sums**2 + block.centre * (
        levels.size.sum() * block.centre - 2 * sums.sum(0)
    )
    within, rows = squares - between * block.scale**2, levels.rows.sum()
    return within * rows < squares * (rows - len(levels)) / 2
