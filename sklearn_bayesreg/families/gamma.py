"""The Gamma family."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import digamma, gammaln

from .._typing import Array
from ._beta import beta_prime
from ._power import PowerFamily
from ._regression import Forecast, log_minus_digamma
from ._shaped import checked


class Gamma(PowerFamily):
    """Positive amounts of variance ``θ² / shape``: ``T(z) = z``, ``η = −shape / θ``.

    The conjugate prior is ``InverseGamma(n0 × shape + 1, scale=n0 × shape × mean)``.

    Parameters
    ----------
    shape : float, default=None
        Estimators learn it if it is None, and the regularizer then takes 1.
    """

    name = "gamma"
    exponent = 2.0

    def __init__(self, shape: float | None = None) -> None:
        self.shape = checked(shape, "shape")

    @property
    def scale(self) -> float:
        return 1 / (self.shape or 1.0)

    def with_scale(self, scale: float) -> Self:
        return type(self)(1 / scale)

    def log_partition(self, eta: Array) -> Array:
        return -np.log(-eta * self.scale) / self.scale

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        return (size * np.log(theta) + total / theta) / self.scale

    def log_base(self, size: Array, total: Array) -> Array:
        shape = size / self.scale
        return shape * np.log(total / self.scale) - np.log(total) - gammaln(shape)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        strength = n0 / self.scale
        return gammaln(strength + 1) - (strength + 1) * np.log(strength * mean) - np.log(self.scale)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.gamma(1 / self.scale, theta * self.scale))

    def check_data(self, z: ArrayLike, theta: Array) -> Array:
        data = super().check_data(z, theta)
        if not data.all():
            raise ValueError("gamma data must be positive. The Tweedie family takes zeros.")
        return data

    def expected_divergence(self, precision: Array) -> Array:
        return precision * log_minus_digamma(precision)

    def concentration(self, mean: Array, size: Array) -> Array:
        return 1 / (1 + size / self.scale)

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        precision = strength / self.scale
        gap = log_minus_digamma(precision) + (prior_mean / mean - 1) / precision
        return gap[..., 0] / self.scale

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        precision = strength / self.scale
        scale = precision * self.interior(mean)
        return stats.invgamma, (precision + 1, np.zeros(mean.shape), scale)

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        precision = self._precision(forecast)
        scale = precision * forecast.mean[:, 0] * self.scale
        return beta_prime, (size / self.scale, precision + 1, np.zeros(len(size)), scale)

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        shape, precision = size / self.scale, self._precision(forecast)
        entropy = shape + gammaln(shape) + (1 - shape) * digamma(shape)
        log_ratio = log_minus_digamma(precision) - 1 / precision  # of the true mean to the forecast
        return entropy + np.log(forecast.mean[:, 0] * self.scale) + (1 - shape) * log_ratio

    def _precision(self, forecast: Forecast) -> Array:
        """More observations than this behind the mean would change nothing."""
        return np.minimum(forecast.strength[:, 0], 1e9) / self.scale
