"""Columns of any family with a scalar statistic: Bernoulli, Poisson or a user's own."""

import numpy as np

from .._typing import Array
from ..families import Family
from .likelihood import TINY, ColumnPrior, Columns, Entries, HeldOutScorer, Scorer, product
from .totals import ColumnTotals, ratio
from .values import Values


class Scalars(Columns):
    """One mean for each class and column."""

    def __init__(self, family: Family, totals: ColumnTotals, prior: ColumnPrior) -> None:
        super().__init__(family, totals, prior)
        self.raw = ratio(totals.total, totals.size)
        mean, (low, high) = ratio(totals.total.sum(0), totals.size.sum(0)), family.bounds
        self.varied = (totals.size.sum(0) > 0) & ~(
            np.isclose(mean, low, rtol=1e-12, atol=0) | np.isclose(mean, high, rtol=1e-12, atol=0)
        )
        if prior.mean is not None:
            mean, self.varied = np.broadcast_to(prior.mean, mean.shape), np.ones(len(mean), bool)
        self.prior_mean = mean

    def scorer(self, n0: float) -> Scorer:
        eta, partition = self._terms(self.posterior(n0), self.varied)
        whole = partition.sum(1, keepdims=True)

        def scores(values: Values) -> Array:
            result = product(eta, values.data)
            result -= whole - whole[0]
            return result if values.absent is None else result + product(partition, values.absent)

        return scores

    def held_out(self, values: Values, codes: Array, removed: Array) -> HeldOutScorer:
        """Cells that are zero share one θ in each class, so sparse rows stay cheap.

        For those a row takes out its class's average `removed`, which is exact for whole weights.
        """
        entries = Entries(values.data, self.totals, codes, removed, self.prior.mean is None)
        shape, rows = self.raw.shape, np.arange(len(codes))
        size = np.maximum(
            np.broadcast_to(self.size, shape).take(entries.cells) - entries.removed, 0
        )
        prior_mean = self.prior_mean.take(entries.columns)
        varied = self.varied.take(entries.columns) & (entries.data.data != 0)
        typical = ratio(
            np.bincount(codes, removed**2, shape[0]), np.bincount(codes, removed, shape[0])
        )
        smaller = np.maximum(self.size - typical[:, None], 0)

        def scores(n0: float) -> Array:
            n0 = min(max(n0, TINY), 1 / TINY)
            eta, partition = self._terms(self.posterior(n0), self.varied)
            result = (entries.data @ eta.T).T - partition.sum(1, keepdims=True)
            at_zero = (self.totals.total + n0 * self.prior_mean) / (smaller + n0)
            zero_partition = self._terms(at_zero, self.varied)[1]
            own_eta, own_partition = self._terms(
                (entries.rest + n0 * prior_mean) / (size + n0), varied
            )
            change = zero_partition.take(entries.cells) * varied - own_partition
            own = entries.by_row @ own_eta + np.bincount(entries.rows, change, len(codes))
            own -= zero_partition.sum(1)[codes]
            if values.absent is not None:
                result += (values.absent @ partition.T).T
                own += (values.absent @ zero_partition.T)[rows, codes]
            result[codes, rows] = own
            return result

        return scores

    def log_density(self, n0: float, values: Values) -> Array:
        eta, partition = self._terms(self.posterior(n0)[0], self.varied)
        result = values.data @ eta - partition.sum()
        return result if values.absent is None else result + values.absent @ partition

    def _terms(self, theta: Array, varied: Array) -> tuple[Array, Array]:
        """Return η and A(η), and zero for columns that are left out."""
        eta = self.family.natural(self.interior(theta))
        return eta * varied, self.family.log_partition(eta) * varied
