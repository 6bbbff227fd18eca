"""The Gaussian family with known variance."""

from typing import Any

import numpy as np
from scipy import stats

from .._typing import Array
from ._regression import Forecast, RegressionFamily
from .gaussian_mean_variance import GaussianMeanVariance

_ONE = np.float64(1).tobytes()


class Gaussian(RegressionFamily):
    """Real values of unit variance: ``T(z) = z``, ``η = θ``, ``A(η) = η² / 2``.

    The conjugate prior is ``Normal(mean, variance=1 / n0)``. Any other noise variance scales
    the prior's alike, so it never moves the estimate at a given n0.
    """

    name = "gaussian"
    quadratic = measured = True

    def natural(self, theta: Array) -> Array:
        return theta

    def log_partition(self, eta: Array) -> Array:
        return eta**2 / 2

    def log_base_measure(self, z: Array) -> Array:
        return -(z**2 + np.log(2 * np.pi)) / 2

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(theta))

    def with_free_variance(self) -> GaussianMeanVariance:
        return GaussianMeanVariance()

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def variance(self, mean: Array) -> Array:
        return np.ndarray(mean.shape, float, _ONE, strides=(0,) * mean.ndim)  # a quick broadcast_to

    def divergence(self, mean: Array, effect: Array) -> Array:
        return effect[..., 0] ** 2 / 2

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        return 0.5 / strength[..., 0]

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        return stats.norm, (mean, strength**-0.5)

    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        variance = self.predictive_variance(forecast, size)
        return (np.log(2 * np.pi * variance) + (total - forecast.mean)[:, 0] ** 2 / variance) / 2

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        return (np.log(2 * np.pi * self.predictive_variance(forecast, size)) + 1) / 2

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        return stats.norm, (forecast.mean[:, 0], np.sqrt(self.predictive_variance(forecast, size)))
