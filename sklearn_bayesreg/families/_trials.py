"""The maths that the Bernoulli and the multinomial share: each trial has one outcome."""

from typing import Any

import numpy as np
from scipy.special import digamma, entr, logit

from .._typing import Array
from ._beta import beta
from ._regression import Forecast, RegressionFamily, log_minus_digamma, row_sums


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

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        by_outcome = self.outcomes(prior_mean) * log_minus_digamma(strength * self.outcomes(mean))
        overall = row_sums(self.outcomes(mean) * strength)
        return row_sums(by_outcome) - log_minus_digamma(overall)

    def likelier_mean(
        self, mean: Array, n0: float, size: Array, total: Array, repeats: Array
    ) -> Array:
        alpha = n0 * self.outcomes(mean)
        counts = self.outcomes(total, size[:, None])
        credit = alpha * (repeats @ (digamma(alpha + counts) - digamma(alpha)))
        return (credit / credit.sum())[-mean.size :]

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        mean = self.interior(mean)
        return beta, (strength * mean, strength * (1 - mean))

    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        log_shares = np.log(np.maximum(self.outcomes(forecast.mean), 1e-100))
        return -np.einsum("ik,ik->i", self.outcomes(total, size[:, None]), log_shares)

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        return size * row_sums(entr(self.outcomes(forecast.mean)))
