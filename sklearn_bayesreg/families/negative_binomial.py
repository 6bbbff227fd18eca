"""The negative binomial family."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, xlogy

from .._typing import Array
from ._beta import beta_prime
from ._regression import MAX_EXPONENT, Forecast, log_minus_digamma
from ._shaped import ShapedFamily, checked
from .poisson import expected_log_rising


class NegativeBinomial(ShapedFamily):
    """Clumped counts of variance ``mean + mean² / theta``: ``η = log(mean / (mean + theta))``.

    Under the conjugate prior, ``mean / (mean + theta)`` is ``Beta(n0 × mean, n0 × theta + 1)``.

    Parameters
    ----------
    theta : float, default=None
        Estimators learn it if it is None, and the regularizer then takes 1.
    """

    name = "negative_binomial"
    row_parameter = "theta"

    def __init__(self, theta: float | None = None) -> None:
        self.theta = checked(theta, "theta")

    @property
    def _k(self) -> float:
        return self.theta or 1.0

    def natural(self, theta: Array) -> Array:
        return -np.log1p(self._k / theta)

    def natural_slope(self, mean: Array) -> Array:
        return self._k / (self._k + mean)

    def log_partition(self, eta: Array) -> Array:
        return -self._k * np.log(-np.expm1(eta))

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        ratio = theta / self._k
        return size * self._k * np.log1p(ratio) - xlogy(total, ratio / (1 + ratio))

    def log_base(self, size: Array, total: Array) -> Array:
        return -betaln(size * self._k, total + 1) - np.log(size * self._k + total)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        return betaln(n0 * mean, n0 * self._k + 1)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.negative_binomial(self._k, self.natural_slope(theta)), dtype=float)

    def variance(self, mean: Array) -> Array:
        return mean * (1 + mean / self._k)

    def variance_slope(self, mean: Array) -> Array:
        return 1 + 2 * mean / self._k

    def curvature(self, mean: Array, raw: Array) -> Array:
        return self.information(mean) * (self._k + raw) / (self._k + mean)

    def concentration(self, mean: Array, size: Array) -> Array:
        return (self._k + mean) / (mean * (size * self._k + 1))

    def divergence(self, mean: Array, effect: Array) -> Array:
        odds = mean / self._k
        return (self._k * _log_mix(odds, effect) + mean * _log_mix(1 / odds, -effect))[..., 0]

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        k = self._k
        events, others = log_minus_digamma(strength * mean), log_minus_digamma(strength * k)
        both = log_minus_digamma(strength * (mean + k))
        gap = prior_mean * (events - both) + k * (others - both)
        return (gap + (prior_mean - mean) / (strength * (mean + k)))[..., 0]

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        shapes = strength * self.interior(mean), strength * self._k + 1
        return beta_prime, (*shapes, np.zeros(mean.shape), np.full(mean.shape, self._k))

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        expected, excess = self._moments(forecast, size)
        return stats.nbinom, (expected / excess, 1 / (1 + excess))

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        mean, (expected, excess) = self.interior(forecast.mean[:, 0]), self._moments(forecast, size)
        log_base = expected_log_rising(expected, excess, np.maximum(size, 1e-100) * self._k)
        log_base -= expected_log_rising(expected, excess)
        return self.linear_loss(mean, size, expected) - log_base

    def _moments(self, forecast: Forecast, size: Array) -> tuple[Array, Array]:
        """Return a new count's mean and `variance / mean − 1`, with the doubt about the mean."""
        mean = self.interior(forecast.mean[:, 0])
        doubt = (1 + mean / self._k) * (size + 1 / self._k) / forecast.strength[:, 0]
        return self.interior(size * mean), np.maximum(mean / self._k + doubt, 1e-9)


def _log_mix(odds: Array, effect: Array) -> Array:
    """Return the log of the average of `exp(effect)` and 1, where the first has these odds."""
    effect = np.minimum(effect, MAX_EXPONENT)
    change = np.expm1(effect) * odds / (1 + odds)
    far = np.log((1 + odds * np.exp(effect)) / (1 + odds))
    return np.log1p(change, out=far, where=change > -0.5)
