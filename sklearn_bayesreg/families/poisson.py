"""The Poisson family."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import digamma, gammaln, xlogy
from sklearn.utils import gen_batches

from .._typing import Array
from ._regression import MAX_EXPONENT, Forecast, RegressionFamily, bounded_exp, log_minus_digamma


class Poisson(RegressionFamily):
    """Counts: ``T(z) = z``, ``η = log θ``, ``A(η) = exp η``, ``h(z) = 1 / z!``.

    The conjugate prior is ``Gamma(shape=n0 × mean, rate=n0)``.
    """

    name = "poisson"
    bounds = (0.0, np.inf)

    def natural(self, theta: Array) -> Array:
        return np.log(theta)

    def log_partition(self, eta: Array) -> Array:
        return np.exp(eta)

    def log_base_measure(self, z: Array) -> Array:
        return -gammaln(z + 1)

    def log_base(self, size: Array, total: Array) -> Array:
        return xlogy(total, size) + self.log_base_measure(total)

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        return size * theta - xlogy(total, theta)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        return gammaln(n0 * mean) - n0 * mean * np.log(n0)

    def expected_log_base_measure(self, n0: Array, mean: Array) -> Array:
        excess = np.broadcast_to(np.maximum(1 / n0, 1e-9), mean.shape)
        return -expected_log_rising(self.interior(mean), excess)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(theta), dtype=float)

    def inverse_link(self, eta: Array) -> Array:
        return bounded_exp(eta)

    def variance(self, mean: Array) -> Array:
        return mean

    def variance_slope(self, mean: Array) -> float:
        return 1.0

    def divergence(self, mean: Array, effect: Array) -> Array:
        return (mean * (np.expm1(np.minimum(effect, MAX_EXPONENT)) - effect))[..., 0]

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        return (prior_mean * log_minus_digamma(strength * mean))[..., 0]

    def likelier_mean(
        self, mean: Array, n0: float, size: Array, total: Array, repeats: Array
    ) -> Array:
        gained = repeats @ (digamma(n0 * mean + total) - digamma(n0 * mean))
        return mean * gained / (repeats @ np.log1p(size / n0))

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        return stats.gamma, (strength * self.interior(mean), np.zeros(mean.shape), 1 / strength)

    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        expected, counts = self.interior(size * forecast.mean[:, 0]), total[:, 0]
        return expected - counts * np.log(expected) - self.log_base_measure(counts)

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        expected, excess = self._moments(forecast, size)
        return stats.nbinom, (expected / excess, 1 / (1 + excess))

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        expected, excess = self._moments(forecast, size)
        pairs, inverse = np.unique(expected + 1j * excess, return_inverse=True)
        log_factorial = expected_log_rising(pairs.real, pairs.imag)[inverse]
        return expected * (1 - np.log(expected)) + log_factorial

    def _moments(self, forecast: Forecast, size: Array) -> tuple[Array, Array]:
        """Return a new count's mean and `variance / mean − 1`, which fix a negative binomial."""
        excess = forecast.dispersion - 1 + size / forecast.strength[:, 0]
        return self.interior(size * forecast.mean[:, 0]), np.maximum(excess, 1e-9)


def expected_log_rising(mean: Array, excess: Array, start: Array | None = None) -> Array:
    """Return E[log Γ(start + y) / Γ(start)] for negative binomial y; by default E[log y!].

    It is `∫ (y exp(−t) − (1 − exp(−yt)) exp(−t start) / (1 − exp(−t))) / t dt`, and the expectation
    of `exp(−yt)` is the generating function. The trapezoid rule in log t converges geometrically,
    so the cost does not grow with the mean.
    """
    step, least, most = 0.35, 1.0, 1.0
    if start is not None:
        least, most = min(start.min(), 1.0), start.max()
    t = np.exp(np.arange(3.7 - np.log(least), -26 - np.log(most + (mean + excess).max()), -step))
    lost = -np.expm1(-t)
    result = np.empty(mean.shape)
    for rows in gen_batches(len(mean), 2048):
        m, x = mean[rows, None], excess[rows, None]
        decay = np.exp(-t if start is None else -t * start[rows, None])
        terms = m * np.exp(-t) + np.expm1(-m / x * np.log1p(x * lost)) / lost * decay
        result[rows] = step * terms.sum(-1)
    return result
