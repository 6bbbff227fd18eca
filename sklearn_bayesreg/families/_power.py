"""The maths that the Gamma and the Tweedie share: a variance of `scale × mean ** exponent`."""

from abc import abstractmethod
from typing import Self

import numpy as np

from .._typing import Array
from ._regression import MAX_EXPONENT
from ._shaped import ShapedFamily


class PowerFamily(ShapedFamily):
    """Amounts. A *precision* is one over a squared coefficient of variation."""

    measured = True

    @property
    @abstractmethod
    def exponent(self) -> float: ...

    @property
    @abstractmethod
    def scale(self) -> float: ...

    @property
    def scale_is_unknown(self) -> bool:
        return any(name != self.row_parameter for name in self.unknown)

    @abstractmethod
    def with_scale(self, scale: float) -> Self: ...

    @abstractmethod
    def expected_divergence(self, precision: Array) -> Array:
        """Return half the expected scaled deviance of an observation, which tends to 1 / 2."""

    def natural(self, theta: Array) -> Array:
        return theta ** (1 - self.exponent) / ((1 - self.exponent) * self.scale)

    def natural_slope(self, mean: Array) -> Array:
        return mean ** (1 - self.exponent) / self.scale

    def variance(self, mean: Array) -> Array:
        return self.scale * mean**self.exponent

    def variance_slope(self, mean: Array) -> Array:
        return self.exponent / self.natural_slope(mean)

    def curvature(self, mean: Array, raw: Array) -> Array:
        return self.natural_slope(mean) * ((2 - self.exponent) * mean + (self.exponent - 1) * raw)

    def divergence(self, mean: Array, effect: Array) -> Array:
        return (self.information(mean) * unit_divergence(effect, self.exponent))[..., 0]


def unit_divergence(effect: Array, power: float) -> Array:
    """Return what data of mean 1 and precision 1 lose when η moves by `effect`."""
    return box_cox(effect, 2 - power) - box_cox(effect, 1 - power)


def box_cox(log: Array, power: float) -> Array:
    """Return `(x ** power − 1) / power` from log x."""
    return np.expm1(np.minimum(power * log, MAX_EXPONENT)) / power if power else log
