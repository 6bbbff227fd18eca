"""The maths that the Bernoulli and the multinomial share: each trial has one outcome."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import digamma, entr, logit

from .._typing import Array
from ._regression import EPSILON, Forecast, RegressionFamily, log_minus_digamma, row_sums

#: A key settles the outcome if its levels' trials disagree less than this share of chance.
_SETTLED = 0.1


class TrialsFamily(RegressionFamily):
    """Outcome shares with a Dirichlet prior."""

    bounds = (0.0, 1.0)
    has_trials = True

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def variance_slope(self, mean: Array) -> Array:
        return 1 - 2 * mean

    def channel_link(self, mean: Array) -> Array:
        return logit(mean)

    def interior(self, mean: Array) -> Array:
        return np.clip(mean, 1e-100, 1 - EPSILON)

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        by_outcome = self.outcomes(prior_mean) * log_minus_digamma(strength * self.outcomes(mean))
        overall = row_sums(self.outcomes(mean) * strength)
        return row_sums(by_outcome) - log_minus_digamma(overall)

    def weak_strength(self, mean: Array) -> float:
        """One trial a class, or enough to expect one outcome other than the commonest."""
        shares = self.outcomes(mean)
        return max(shares.shape[-1], 1 / (1 - shares.max(-1).mean()))

    def least_shared_n0(self, size: Array, total: Array) -> float:
        """One trial; less for large levels, or if the key all but settles the outcome alone.

        Below one the prior is U-shaped, and a few equal outcomes overrule every other term.
        """
        for_size = 2 / max(size.mean() - 1, 2)
        shares = self.outcomes(total.sum(0) / size.sum())
        counts, size = self.outcomes(total, size[:, None])[size > 1], size[size > 1]
        disagreement = (size - row_sums(counts**2) / size).sum()
        by_chance = (size - 1).sum() * (1 - shares @ shares)
        return float(min(for_size, (disagreement + 1) / (by_chance + 1) / _SETTLED))

    def fallback_mean(self, size: float, total: Array, one_group: bool) -> Array | None:
        counts = self.outcomes(total, size)
        if one_group:
            return np.full(total.shape, 1 / counts.size)
        if counts.min() <= 4 * EPSILON * size:
            return (total + 0.5) / (size + counts.size / 2)
        return None

    def likelier_mean(
        self, mean: Array, n0: float, size: Array, total: Array, repeats: Array
    ) -> Array:
        alpha = n0 * self.outcomes(mean)
        counts = self.outcomes(total, size[:, None])
        credit = alpha * (repeats @ (digamma(alpha + counts) - digamma(alpha)))
        return (credit / credit.sum())[-mean.size :]

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        mean = self.interior(mean)
        return stats.beta, (strength * mean, strength * (1 - mean))

    def split(
        self, rows: Array, size: Array, total: Array, dispersion: float
    ) -> tuple[Array | slice, Array, Array, Array]:
        """By outcome, so that counts equal labels. Overdispersed trials come in clumps."""
        counts = self.outcomes(total, size[:, None])
        group, outcome = np.nonzero(counts > 1e-12 * size[:, None])
        trials = counts[group, outcome]
        channels = np.arange(counts.shape[1])[-total.shape[1] :]
        return group, trials / dispersion, trials, trials[:, None] * (outcome[:, None] == channels)

    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        log_shares = np.log(np.maximum(self.outcomes(forecast.mean), 1e-100))
        return -np.einsum("ik,ik->i", self.outcomes(total, size[:, None]), log_shares)

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        return size * row_sums(entr(self.outcomes(forecast.mean)))
