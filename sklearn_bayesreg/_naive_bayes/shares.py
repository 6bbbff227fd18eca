"""Rows of counts with a Dirichlet prior. A categorical column is one-hot rows of counts."""

import numpy as np

from .._input.totals import Totals
from .._solver.closed_form import fit_levels
from .._solver.prior import Prior
from .._typing import Array
from ..families import Family, Multinomial
from .likelihood import TINY, ColumnPrior, Columns, Entries, HeldOutScorer, Scorer, product
from .totals import ColumnTotals, ratio
from .values import Values


class Shares(Columns):
    """The columns' shares of each class's trials."""

    def __init__(self, family: Family, totals: ColumnTotals, prior: ColumnPrior) -> None:
        super().__init__(family, totals, prior)
        self.raw = ratio(totals.total, totals.size)
        amounts = totals.total.sum(0)
        if prior.mean is None:
            amounts += amounts > 0  # the pool is an estimate too, and its rare shares are noisy
        else:
            amounts = np.broadcast_to(prior.mean, amounts.shape)
        self.varied = amounts > 0
        self.prior_mean = ratio(amounts, amounts.sum())

    def scorer(self, n0: float) -> Scorer:
        logs = self._logs(n0)
        return lambda values: product(logs, values.data)

    def held_out(self, values: Values, codes: Array, removed: Array) -> HeldOutScorer:
        entries = Entries(values.data, self.totals, codes, removed, self.prior.mean is None)
        prior_mean, rows = self.prior_mean.take(entries.columns), np.arange(len(codes))
        size = np.maximum(self.size[codes, 0] - removed * values.data.sum(1), 0)
        trials = entries.data.sum(1)

        def scores(n0: float) -> Array:
            n0 = min(max(n0, TINY), 1 / TINY)
            result = (entries.data @ self._logs(n0).T).T.copy()
            counts = n0 * prior_mean
            counts += entries.rest
            own = entries.by_row @ np.log(counts, out=counts)
            result[codes, rows] = own - trials * np.log(size + n0)
            return result

        return scores

    def log_density(self, n0: float, values: Values) -> Array:
        return values.data @ self._logs(n0)[0]

    def evidence(self, n0: float) -> float:
        normalizer, prior_mean = self.family.log_normalizer, self.prior_mean[self.varied]
        after = normalizer(self.size + n0, self.posterior(n0)[:, self.varied])
        return float((after - normalizer(n0, prior_mean)).sum())

    def likeliest_n0(self) -> float:
        """For a categorical column the classes are the levels of one key.

        Integrating the pool out matters there: a large class is its own pool, and would drive a
        plain marginal likelihood to infinity.
        """
        one_hot = self.totals.vocabulary is not None
        if not one_hot or self.prior.mean is not None or self.varied.sum() < 2:
            return super().likeliest_n0()
        seen = self.size[:, 0] > 0
        size = self.size[seen, 0]
        levels = Totals(size, size, self.totals.total[seen], single_trials=True)
        return fit_levels(Multinomial(), levels, Prior((None,), ml=self.prior.ml, repulsion=0.5)).n0

    def _logs(self, n0: float) -> Array:
        logs = np.maximum(self.posterior(n0), TINY)
        np.log(logs, out=logs)
        return logs if self.varied.all() else logs * self.varied
