"""The multinomial family."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, logsumexp, xlogy

from .._typing import Array
from ._regression import MAX_EXPONENT, row_sums
from ._trials import TrialsFamily


class Multinomial(TrialsFamily):
    """Class counts: ``T(z)`` is the count vector, ``η = log θ``, ``A(η) = log Σ exp η``.

    The conjugate prior is ``Dirichlet(n0 × mean)``. Observations are class positions, or rows of
    counts, each of which stands for as many observations as it has trials. Likelihoods leave
    out the multinomial coefficient.
    """

    name = "multinomial"
    vector = True

    def natural(self, theta: Array) -> Array:
        return np.log(theta)

    def log_partition(self, eta: Array) -> Array:
        if max(eta.max(), -eta.min()) > MAX_EXPONENT:
            return logsumexp(eta, axis=-1)
        return np.log(row_sums(np.exp(eta)))  # several times quicker

    def size(self, z: Array) -> Array:
        return z.sum(-1)

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        return -xlogy(total, theta).sum(-1)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        return gammaln(n0 * mean).sum(-1, keepdims=True) - gammaln(n0)

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return rng.multinomial(1, theta).astype(float)

    def check_data(self, z: ArrayLike, theta: Array) -> Array:
        data, n_classes = np.asarray(z, dtype=float), np.atleast_1d(theta).shape[-1]
        if data.ndim < 2:
            if not np.isin(data, np.arange(n_classes)).all():
                raise ValueError(f"multinomial labels must be positions 0 to {n_classes - 1}.")
            return (data[..., None] == np.arange(n_classes)).astype(float)
        if data.shape[-1] != n_classes or not np.all(np.isfinite(data) & (data >= 0)):
            raise ValueError(f"multinomial data must be rows of {n_classes} non-negative counts.")
        return data

    def check_mean(self, mean: ArrayLike) -> Array:
        shares = super().check_mean(mean)
        if shares.ndim == 0 or not np.allclose(shares.sum(-1), 1, rtol=0, atol=1e-6):
            raise ValueError(
                f"A multinomial prior mean is class shares that sum to 1; got {mean!r}."
            )
        return shares / shares.sum(-1, keepdims=True)

    def inverse_link(self, eta: Array) -> Array:
        if eta.size and max(eta.max(), -eta.min()) > MAX_EXPONENT:  # row maxima are slow
            eta = np.maximum(eta - eta.max(-1, keepdims=True), -MAX_EXPONENT)
        odds = np.exp(eta)
        odds /= row_sums(odds)[..., None]
        return odds

    def apply_information(self, mean: Array, direction: Array) -> Array:
        return mean * (direction - np.einsum("...k,...k->...", mean, direction)[..., None])

    def own_share(self, mean: Array) -> Array:
        return 1 - mean

    def identify(self, eta: Array) -> Array:
        return eta - row_sums(eta)[..., None] / eta.shape[-1]

    def divergence(self, mean: Array, effect: Array) -> Array:
        centred = np.minimum(effect - row_sums(mean * effect)[..., None], MAX_EXPONENT)
        return np.log1p(row_sums(mean * (np.expm1(centred) - centred)))

    def draw(self, mean: Array, strength: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Normalised gamma draws, taken as logarithms so that tiny shapes do not underflow."""
        alpha, shape = strength * self.interior(mean), (n_samples, *mean.shape)
        logs = np.log(rng.standard_gamma(alpha + 1, shape)) - rng.exponential(size=shape) / alpha
        return self.inverse_link(logs)

    def pearson(self, squares: Array, mean: Array) -> Array:
        return row_sums(np.divide(squares, mean, out=np.zeros(squares.shape), where=mean > 0))
