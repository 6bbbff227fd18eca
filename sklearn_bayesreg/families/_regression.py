"""What the regression models need from a family, beyond the theorem."""

from abc import abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import digamma

from .._typing import Array
from .base import Family

EPSILON = float(np.finfo(float).eps)
MAX_EXPONENT = 300.0  # exp() of this can still be squared and summed


class Forecast(Protocol):
    """The posterior for some rows. `strength` is the costly part, so it is read on demand."""

    @property
    def mean(self) -> Array: ...
    @property
    def strength(self) -> Array: ...
    @property
    def dispersion(self) -> float: ...


class RegressionFamily(Family):
    """A family with a link, for models of several terms, and a conjugate posterior for one key.

    Arrays here have a row for each observation or level, and a column for each channel: the
    multinomial has one channel a class and the others have one. A conjugate distribution is
    given by its `mean` and its `strength`, the pseudo-observations over the dispersion.

    The link is canonical unless a family overrides `link` and `natural_slope`.
    """

    #: The loss is quadratic: y has free units and origin, and the dispersion is a variance.
    quadratic: ClassVar[bool] = False
    #: y is a measurement in any units, and not a number of events.
    measured: ClassVar[bool] = False
    #: The name of a parameter that totals cannot teach.
    row_parameter: ClassVar[str] = ""

    @property
    def needs_rows(self) -> bool:
        return getattr(self, self.row_parameter, 0) is None

    def link(self, mean: Array) -> Array:
        """Return η."""
        return self.natural(mean)

    @abstractmethod
    def inverse_link(self, eta: Array) -> Array:
        """Return the mean."""

    def natural_slope(self, mean: Array) -> Array | None:
        """Return the natural parameter's derivative in η, or None for the canonical link."""
        return None

    @property
    def is_canonical(self) -> bool:
        return type(self).natural_slope is RegressionFamily.natural_slope

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of one observation in each channel."""

    def variance_slope(self, mean: Array) -> Any:
        """Return the derivative of `variance` in each channel's mean."""
        return 0.0

    def link_loss(self, eta: Array, size: Array, total: Array) -> float:
        """Return the rows' negative log-likelihood, up to a constant."""
        if not self.is_canonical:
            eta = self.natural(self.inverse_link(eta))
        partition = self.log_partition(eta).reshape(len(eta))
        return float(np.einsum("i,i", size, partition) - np.vdot(eta, total))

    def gradient(self, mean: Array, excess: Array) -> Array:
        """Return the loss's derivative in η, where the fit expects `excess` more than it saw."""
        slope = self.natural_slope(mean)
        return excess if slope is None else excess * slope

    def information(self, mean: Array) -> Array:
        """Return one observation's Fisher information about η in each channel."""
        slope = self.natural_slope(mean)
        return self.variance(mean) if slope is None else self.variance(mean) * slope**2

    def curvature(self, mean: Array, raw: Array) -> Array:
        """Return the loss's second derivative in η, for one observation of data with this mean."""
        return self.information(mean)

    def mean_slope(self, mean: Array) -> Array:
        """Return the mean's derivative in η."""
        return self.gradient(mean, self.variance(mean))

    def apply_information(self, mean: Array, direction: Array) -> Array:
        """Multiply by the information matrix, whose diagonal is `information`."""
        return self.information(mean) * direction

    def channel_link(self, mean: Array) -> Array:
        """Return the link of each channel taken alone: for a class, its odds against the rest."""
        return self.link(mean)

    def own_share(self, mean: Array) -> Array | float:
        """Return how much of the variance of `channel_link` is that of the channel's own η."""
        return 1.0

    def identify(self, eta: Array) -> Array:
        """Remove any part of η that does not move the mean."""
        return eta

    def outcomes(self, values: Array, size: Array | float = 1.0) -> Array:
        """Return a column for each outcome, given the channels' parts of `size`."""
        return values

    def free_parameters(self, channels: int) -> int:
        """Return the dimension of the mean."""
        return channels - self.vector

    def interior(self, mean: Array) -> Array:
        """Undo rounding onto the edge of the domain."""
        low, high = self.bounds
        return mean if self.quadratic else np.clip(mean, low + 1e-100, high * (1 - EPSILON))

    @abstractmethod
    def divergence(self, mean: Array, effect: Array) -> Array:
        """Return `D`, what data of this mean lose when η moves by `effect`; exact when small."""

    @abstractmethod
    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        """Return `E[D] − D(mean)` for each row under a conjugate distribution."""

    def likelier_mean(
        self, mean: Array, n0: float, size: Array, total: Array, repeats: Array
    ) -> Array:
        """Step toward the prior mean of highest marginal likelihood; by default, stay."""
        return mean

    @abstractmethod
    def conjugate(self, mean: Array, strength: Array) -> tuple[Any, tuple[Array, ...]]:
        """Return the SciPy distribution of each channel's mean, and its arguments."""

    def draw(self, mean: Array, strength: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw means from conjugate distributions, with the samples on a new first axis."""
        law, arguments = self.conjugate(mean, strength)
        return law.rvs(*arguments, size=(n_samples, *mean.shape), random_state=rng)

    def pearson(self, squares: Array, mean: Array) -> Array:
        """Return Pearson's χ² of each row from its channels' squared residuals."""
        variance = self.variance(mean)
        if variance.size and variance.min() > 0:  # a masked division is several times slower
            return (squares / variance)[:, 0]
        return np.divide(squares, variance, out=np.zeros(squares.shape), where=variance > 0)[:, 0]

    def log_base(self, size: Array, total: Array) -> Array:
        """Return `log h` for the total of this many observations, which need not be whole."""
        raise NotImplementedError

    @abstractmethod
    def observed_loss(self, forecast: Forecast, size: Array, total: Array) -> Array:
        """Return the full negative log-likelihood of each observed row."""

    @abstractmethod
    def expected_loss(self, forecast: Forecast, size: Array) -> Array:
        """Return the posterior expectation of `observed_loss`."""

    def predictive(self, forecast: Forecast, size: Array) -> tuple[Any, tuple[Array, ...]]:
        """Return the SciPy distribution of a new observation, and its arguments."""
        raise NotImplementedError

    def predictive_variance(self, forecast: Forecast, size: Array) -> Array:
        """Return the variance of a new observation: noise plus uncertainty about the mean."""
        variance = self.variance(forecast.mean)[:, 0]
        return size * variance * (forecast.dispersion + size / forecast.strength[:, 0])


def bounded_exp(eta: Array) -> Array:
    bounded = np.clip(eta, -MAX_EXPONENT, MAX_EXPONENT)
    return np.exp(bounded, out=bounded)


def log_minus_digamma(x: Array) -> Array:
    """Return `log x − ψ(x)`; a series takes over where the difference would cancel."""
    inverse = 1 / np.maximum(x, 20)
    square = inverse * inverse
    result = inverse / 2 + square * (
        1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240))
    )
    small = x < 20
    result[small] = np.log(x[small]) - digamma(x[small])
    return result


def row_sums(values: Array) -> Array:
    """Sum over the last axis; NumPy's `sum` is several times slower on short rows."""
    return np.einsum("...k->...", values)
