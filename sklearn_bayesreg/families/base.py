"""The base class that Lemma 1 and Theorem 2 are stated on."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array


class Family(ABC):
    """An exponential family, ``p(z | θ) = h(z) exp(η(θ)·T(z) − A(η(θ)))``.

    ``θ`` is the mean parameter, the expectation of ``T(z)``. A subclass defines
    :meth:`natural` and :meth:`log_partition`, and overrides the rest where the default is wrong.
    All methods work elementwise on arrays.

    Attributes
    ----------
    name : str
        Used in messages.
    bounds : tuple of float
        ``θ`` lies strictly between these, and ``T(z)`` between or on them.
    vector : bool
        Whether ``θ`` and ``T(z)`` are vectors, held on the last axis.
    binary : bool
        Whether ``z`` is 0 or 1, so that estimators may threshold their input.
    has_trials : bool
        Whether an observation is one of a number of trials.
    has_variance : bool
        Whether ``θ`` is ``(mean, variance)``, so that a prior has a variance too.
    """

    name: ClassVar[str] = "custom"
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    vector: ClassVar[bool] = False
    binary: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    has_variance: ClassVar[bool] = False

    @abstractmethod
    def natural(self, theta: Array) -> Array:
        """Return the natural parameter ``η(θ)``: the canonical link."""

    @abstractmethod
    def log_partition(self, eta: Array) -> Array:
        """Return ``A(η)``."""

    def statistic(self, z: Array) -> Array:
        """Return the sufficient statistic ``T(z)``; by default ``z`` itself."""
        return z

    def size(self, z: Array) -> Array:
        """Return how many observations each ``z`` stands for; by default one."""
        return np.ones(z.shape)

    def log_base_measure(self, z: Array) -> Array:
        """Return ``log h(z)``, which moves likelihoods but no fit; by default zero."""
        return np.zeros(self.size(z).shape)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw one ``z`` for each ``θ``."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample().")

    def loss(self, theta: ArrayLike, z: ArrayLike) -> Array:
        """Return ``q(θ)·φ(z) = A(η) − η·T(z)`` for each ``z``."""
        mean = np.asarray(theta, dtype=float)
        data = self.check_data(z, mean)
        return self.linear_loss(mean, self.size(data), self.statistic(data))

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        """Return ``q(θ)·φ`` for any ``φ = (size, total)``: data, a prior or a posterior."""
        eta = self.natural(theta)
        product = eta * total
        return size * self.log_partition(eta) - (product.sum(-1) if self.vector else product)

    def mean_loss(self, theta: Array, truth: Array) -> Array:
        """Return the expected loss of ``θ`` on data whose mean parameter is ``truth``."""
        return self.linear_loss(theta, 1.0, truth)

    def average(self, data: Array) -> Array:
        """Return the ``θ`` of highest likelihood for observations, one a row."""
        return self.statistic(data).sum(0) / self.size(data).sum(0).max()

    def blend(self, first: Array, second: Array, share: Array | float) -> Array:
        """Return the ``θ`` of pooled data, of which the second part is this share."""
        return (1 - share) * first + share * second

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        """Return ``log ∫ exp(n0 (η·mean − A(η))) dη``, up to a constant.

        Marginal likelihoods are differences of it. The default is a Laplace approximation.
        """
        low, high = self.bounds
        step = 1e-3 * np.minimum(np.minimum(mean - low, high - mean), 1 + np.abs(mean))
        precision = (self.natural(mean + step) - self.natural(mean - step)) / (2 * step)
        return -n0 * self.mean_loss(mean, mean) + np.log(np.maximum(precision, 1e-300) / n0) / 2

    def expected_log_base_measure(self, n0: Array, mean: Array) -> Array:
        """Return ``E[log h(z)]`` for a new ``z`` under a conjugate distribution.

        The default is exact where ``h`` is constant. Otherwise it is the average over seeded
        draws at ``θ = mean``.
        """
        if type(self).log_base_measure is Family.log_base_measure:
            return np.zeros(())
        draws = np.broadcast_to(mean, (max(1_000_000 // mean.size, 10), *mean.shape))
        return self.log_base_measure(self.sample(draws, np.random.default_rng(0))).mean(0)

    def with_free_variance(self) -> "Family":
        """Return the family that models a column on its own, with no given noise level."""
        return self

    def check_data(self, z: ArrayLike, theta: Array) -> Array:
        """Return observations, to be set against ``θ``, as floats; refuse impossible ones."""
        data = np.asarray(z, dtype=float)
        statistic, (low, high) = self.statistic(data), self.bounds
        if not np.all(np.isfinite(statistic) & (statistic >= low) & (statistic <= high)):
            raise ValueError(f"{self.name} data must be finite and within [{low}, {high}].")
        return data

    def check_mean(self, mean: ArrayLike) -> Array:
        """Return a prior mean as floats; refuse one that no conjugate prior has."""
        values, (low, high) = np.asarray(mean, dtype=float), self.bounds
        if not np.all((values > low) & (values < high)):
            raise ValueError(
                f"A {self.name} prior mean must lie strictly between {low} and {high}; "
                f"got {values}."
            )
        return values

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))
