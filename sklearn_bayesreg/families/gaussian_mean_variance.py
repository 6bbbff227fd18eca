"""The Gaussian family with unknown mean and variance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from .._typing import Array
from .base import Family


class GaussianMeanVariance(Family):
    """Real values: ``T(z) = (z, z²)`` and ``η = (mean, −1 / 2) / variance``.

    ``θ`` is written ``(mean, variance)`` on the last axis, which says what ``E[T]`` says and
    keeps its precision far from zero. The conjugate prior is normal-inverse-gamma: a
    regularizer's ``mean`` and ``variance`` are those of a new observation under it.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateRegularizer, families
    >>> prior = ConjugateRegularizer(n0=2, mean=0, variance=1)
    >>> prior.update(families.GaussianMeanVariance(), [2, 2])
    ConjugateRegularizer(n0=4.0, mean=1.0, variance=1.5)
    """

    name = "gaussian"
    vector = True
    has_variance = True

    def natural(self, theta: Array) -> Array:
        return np.stack([theta[..., 0] / theta[..., 1], -0.5 / theta[..., 1]], axis=-1)

    def log_partition(self, eta: Array) -> Array:
        return -(eta[..., 0] ** 2) / (4 * eta[..., 1]) - np.log(-2 * eta[..., 1]) / 2

    def statistic(self, z: Array) -> Array:
        return np.stack([z, z**2], axis=-1)

    def log_base_measure(self, z: Array) -> Array:
        return np.full(z.shape, -np.log(2 * np.pi) / 2)

    def expected_log_base_measure(self, n0: Array, mean: Array) -> Array:
        return self.log_base_measure(mean[..., 0])

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.normal(theta[..., 0], np.sqrt(theta[..., 1])))

    def loss(self, theta: ArrayLike, z: ArrayLike) -> Array:
        member = np.asarray(theta, dtype=float)
        data = self.check_data(z, member)
        return self.mean_loss(member, np.stack([data, np.zeros(data.shape)], axis=-1))

    def mean_loss(self, theta: Array, truth: Array) -> Array:
        squares = truth[..., 1] + (truth[..., 0] - theta[..., 0]) ** 2
        return (np.log(theta[..., 1]) + squares / theta[..., 1]) / 2

    def average(self, data: Array) -> Array:
        return np.stack([data.mean(0), data.var(0)], axis=-1)

    def blend(self, first: Array, second: Array, share: Array | float) -> Array:
        gap = second[..., 0] - first[..., 0]
        variance = (1 - share) * (first[..., 1] + share * gap**2) + share * second[..., 1]
        return np.stack([first[..., 0] + share * gap, variance], axis=-1)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        shape = (n0 + 3) / 2
        return gammaln(shape) - shape * np.log(n0 * mean[..., 1] / 2) - np.log(n0) / 2
