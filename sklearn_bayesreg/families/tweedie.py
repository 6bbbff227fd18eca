"""The Tweedie family."""

from numbers import Real
from typing import Any, Self

import numpy as np

from .._typing import Array
from . import _compound
from ._power import PowerFamily
from ._regression import Forecast
from ._shaped import checked


class Tweedie(PowerFamily):
    """Amounts with exact zeros, of variance ``dispersion × θ ** power``.

    An amount is the sum of a Poisson number of Gamma parts. ``T(z) = z``, and
    ``η = θ ** (1 − power) / ((1 − power) × dispersion)``. The conjugate prior has no name, and
    its quantiles are found by quadrature.

    Parameters
    ----------
    power : float, default=None
        Strictly between 1 and 2. Estimators learn it if it is None, and the regularizer then
        takes 1.5.
    dispersion : float, default=None
        Estimators learn it if it is None, and the regularizer then takes 1.
    """

    name = "tweedie"
    row_parameter = "power"

    def __init__(self, power: float | None = None, dispersion: float | None = None) -> None:
        if isinstance(power, Real) and not 1 < float(power) < 2:
            raise ValueError(
                f"power must lie strictly between 1 and 2; got {power!r}. For a power of 0 use "
                "ConjugateGaussian, for 1 ConjugatePoisson, and for 2 or more ConjugateGamma."
            )
        self.power, self.dispersion = checked(power, "power"), checked(dispersion, "dispersion")

    @property
    def exponent(self) -> float:
        return self.power or 1.5

    @property
    def scale(self) -> float:
        return self.dispersion or 1.0

    def with_scale(self, scale: float) -> Self:
        return type(self)(self.power, scale)

    def log_partition(self, eta: Array) -> Array:
        p = self.exponent
        return ((1 - p) * self.scale * eta) ** ((2 - p) / (1 - p)) / ((2 - p) * self.scale)

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        p = self.exponent
        return self.natural_slope(theta) * (size * theta / (2 - p) + total / (p - 1))

    def log_base(self, size: Array, total: Array) -> Array:
        p, positive, result = self.exponent, total > 0, np.zeros(total.shape)
        size, total = size[positive], total[positive]
        precision = size * self.information(total / size)
        peak = _compound.log_peak(np.log(precision), p)
        result[positive] = peak - np.log(total) + precision / ((2 - p) * (p - 1))
        return result

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        mass = _compound.conjugate_moments(n0 * self.information(mean), self.exponent)[0]
        return mass + np.log(self.natural_slope(mean)) - n0 * self.mean_loss(mean, mean)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        p = self.exponent
        parts = rng.poisson(self.information(theta) / (2 - p))
        return np.asarray(rng.gamma(parts * (2 - p) / (p - 1), (p - 1) / self.natural_slope(theta)))

    def expected_divergence(self, precision: Array) -> Array:
        return _compound.expected_divergence(precision, self.exponent)

    def concentration(self, mean: Array, size: Array) -> Array:
        return _compound.concentration(size * self.information(mean), self.exponent)

    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        precision = strength * self.information(mean)
        _, partition, natural = _compound.conjugate_moments(precision, self.exponent)
        return ((partition - prior_mean / mean * natural) / strength)[..., 0]

    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        mean = self.interior(mean)
        return _compound.conjugate, self._arguments(strength * self.information(mean), mean)

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        """A Tweedie with the variance of the noise and of the mean together."""
        mean = self.interior(forecast.mean[:, 0])
        precision = self.information(mean) * size / (1 + size / forecast.strength[:, 0])
        return _compound.amount, self._arguments(precision, self.interior(size * mean))

    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        mean = self.interior(forecast.mean[:, 0])
        information = self.information(mean)
        return _compound.expected_loss(
            self.interior(size * mean),
            self.interior(size * information),
            forecast.strength[:, 0] * information,
            self.exponent,
        )

    def _arguments(self, precision: Array, mean: Array) -> tuple[Array, ...]:
        power = np.full(mean.shape, self.exponent)
        return np.maximum(precision, 1e-100), power, np.zeros(mean.shape), mean
