"""What the families with a shape share: a log link, which is not their canonical one."""

from abc import abstractmethod
from numbers import Real
from typing import Any

import numpy as np

from .._typing import Array
from ._regression import Forecast, RegressionFamily, bounded_exp


class ShapedFamily(RegressionFamily):
    """An exponential family once its shape is fixed. A parameter of None is yet to be learned.

    Each is a whole distribution, with its scale inside `variance`. So the solver's dispersion is
    what it is for counts: the factor by which the data vary more than the family says.
    """

    bounds = (0.0, np.inf)

    @property
    def unknown(self) -> list[str]:
        """The parameters that are yet to be learned."""
        return [name for name, value in vars(self).items() if value is None]

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def inverse_link(self, eta: Array) -> Array:
        return bounded_exp(eta)

    def link_loss(self, eta: Array, size: Array, total: Array) -> float:
        return float(self.linear_loss(bounded_exp(eta[:, 0]), size, total[:, 0]).sum())

    @abstractmethod
    def natural_slope(self, mean: Array) -> Array: ...

    def information(self, mean: Array) -> Array:
        return mean * self.natural_slope(mean)

    @abstractmethod
    def concentration(self, mean: Array, size: Array) -> Array:
        """Return the expected sample variance of rows with this average, over `size × mean²`."""

    def log_base_measure(self, z: Array) -> Array:
        return self.log_base(np.ones(z.shape), z)

    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        mean, seen = self.interior(forecast.mean[:, 0]), total[:, 0]
        return self.linear_loss(mean, size, seen) - self.log_base(np.maximum(size, 1e-100), seen)

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in vars(self).items() if value is not None]
        return f"{type(self).__name__}({', '.join(given)})"


def checked(value: Any, name: str) -> float | None:
    """Return a positive parameter as a float, or None for one that is to be learned."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be 'auto' or a positive number; got {value!r}.")
    return float(value)
