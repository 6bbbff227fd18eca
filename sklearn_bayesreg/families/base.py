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
    """

    name: ClassVar[str] = "custom"
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    vector: ClassVar[bool] = False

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
                f"A {self.name} prior mean must lie strictly between {low} and {high}; got {mean}."
            )
        return values

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))
