"""The batches of some blocks, with those of one pool made one."""

from collections.abc import Hashable

import numpy as np

from .._typing import Array
from .effects import Effects, starting_n0


class JoinedBatches:
    """Arrays have an entry for each batch, or where it says so, for each effect."""

    def __init__(self, blocks: list[tuple[slice, Effects]]) -> None:
        pools: dict[Hashable, list[tuple]] = {}
        for at, effects in blocks:
            shared, own = starting_n0(effects)
            for number, batch in enumerate(effects.batches):
                name = (at.start, number) if batch.pool is None else batch.pool
                part = batch, at.start + batch.members, shared[number], own[batch.members]
                pools.setdefault(name, []).append(part)
        #: Each batch's positions among all the coefficients.
        self.members = [np.concatenate([part[1] for part in pool]) for pool in pools.values()]
        batches, _, shared_n0, own_n0 = zip(
            *(p for pool in pools.values() for p in pool), strict=True
        )
        pool_of = np.repeat(np.arange(len(pools)), list(map(len, pools.values())))
        counts = [1 if batch.is_contrast else len(batch.members) for batch in batches]
        self.counts, heads = np.bincount(pool_of, counts), np.unique(pool_of, return_index=True)[1]
        self.unit = (
            np.bincount(pool_of, np.multiply([b.unit for b in batches], counts)) / self.counts
        )
        self.size = np.array([batches[at].size for at in heads])
        self.heavy_tailed = np.array([batches[at].heavy_tailed for at in heads])
        #: Each effect's batch, and how many coefficients it has.
        self.owner = pool_of.repeat(counts)
        self._widths = np.repeat([1 + batch.is_contrast for batch in batches], counts)
        self._firsts = self._widths.cumsum() - self._widths
        #: Where an earlier fit left each batch's n0 and each effect's, or NaN.
        self.earlier = np.array(shared_n0)[heads]
        self.earlier_own = np.concatenate(own_n0)[self._firsts] / self._widths

    def by_effect(self, values: Array) -> Array:
        """Add up the coefficients' values."""
        return np.add.reduceat(values, self._firsts)

    def spread(self, n0: Array) -> Array:
        """Return the coefficients' n0. Each of two levels has half the variance of their gap."""
        return (n0 * self._widths).repeat(self._widths)
