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
    """A family with a canonical-link model and a conjugate posterior in closed form.

    Arrays here have a row for each observation or level, and a column for each channel: the
    multinomial has one channel a class and the others have one. A conjugate distribution is
    given by its `mean` and its `strength`, the pseudo-observations over the dispersion.
    """

    #: The loss is quadratic: y has free units and origin, and the dispersion is a variance.
    quadratic: ClassVar[bool] = False
    #: An observation is one of a fixed number of trials.
    has_trials: ClassVar[bool] = False
    #: How far a learned η0 may stray from the pooled mean's before the slopes' prior stays behind.
    anchor_reach: ClassVar[float] = 3.0

    @abstractmethod
    def inverse_link(self, eta: Array) -> Array:
        """Return the mean, `A'(η)`."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of one observation in each channel, the diagonal of `A''`."""

    def variance_slope(self, mean: Array) -> Array | float:
        """Return the derivative of `variance` in each channel's mean."""
        return 0.0

    def apply_hessian(self, mean: Array, direction: Array) -> Array:
        """Return `A''` times a direction."""
        return self.variance(mean) * direction

    def summed_hessian(self, mean: Array, size: Array) -> Array:
        """Return `Σ size × A''` over the rows, as a square matrix of channels."""
        return np.diag(size @ self.variance(mean))

    def channel_link(self, mean: Array) -> Array:
        """Return the link of each channel taken alone: for a class, its odds against the rest."""
        return self.natural(mean)

    def own_share(self, mean: Array) -> Array | float:
        """Return how much of the variance of `channel_link` is that of the channel's own η."""
        return 1.0

    def slope_anchor(self, pooled_link: Array) -> Array:
        """Return where the slopes' prior stays once η0 is out of reach."""
        return pooled_link

    def identify(self, eta: Array) -> Array:
        """Remove any part of η that does not move the mean."""
        return eta

    def outcomes(self, values: Array, size: Array | float = 1.0) -> Array:
        """Return a column for each outcome, given the channels' parts of `size`."""
        return values

    def free_parameters(self, channels: int) -> int:
        """Return the dimension of the mean."""
        return channels

    def interior(self, mean: Array) -> Array:
        """Undo rounding onto the edge of the domain."""
        return mean

    @abstractmethod
    def divergence(self, mean: Array, effect: Array) -> Array:
        """Return `D(u) = A(η + u) − A(η) − mean·u` for each row, accurately for small u."""

    @abstractmethod
    def spread(self, prior_mean: Array, mean: Array, strength: Array) -> Array:
        """Return `E[D] − D(mean)` for each row under a conjugate distribution."""

    @abstractmethod
    def weak_strength(self, mean: Array) -> float:
        """Return the n0 of a prior that says little."""

    def least_shared_n0(self, size: Array, total: Array) -> float:
        """Return the least n0 that "auto" gives a key with these levels beside other terms."""
        return 0.0

    @abstractmethod
    def fallback_mean(self, size: float, total: Array, one_group: bool) -> Array | None:
        """Return a default prior mean if pooled data like these cannot identify one."""

    @abstractmethod
    def likelier_mean(
        self, mean: Array, n0: float, size: Array, total: Array, repeats: Array
    ) -> Array:
        """Take a fixed-point step toward the prior mean of highest marginal likelihood."""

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

    def split(
        self, rows: Array, size: Array, total: Array, dispersion: float
    ) -> tuple[Array | slice, Array, Array, Array]:
        """Split groups into runs of equal, independent rows: their group, rows, size and total."""
        return slice(None), rows, size, total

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
        """Return the variance of a new observation: noise plus doubt about the mean."""
        variance = self.variance(forecast.mean)[:, 0]
        return size * variance * (forecast.dispersion + size / forecast.strength[:, 0])


def log_minus_digamma(x: Array) -> Array:
    """Return `log x − ψ(x)`; a series takes over where the difference would cancel."""
    inverse = 1 / x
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
