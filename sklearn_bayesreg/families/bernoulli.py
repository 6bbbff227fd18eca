"""The Bernoulli family."""

import numpy as np
from scipy.special import betaln, logit, xlog1py, xlogy

from .._typing import Array
from ._regression import MAX_EXPONENT
from ._trials import TrialsFamily


class Bernoulli(TrialsFamily):
    """Successes and failures: ``T(z) = z``, ``η = logit θ``, ``A(η) = log(1 + exp η)``.

    The conjugate prior is ``Beta(n0 × mean, n0 × (1 − mean))``.
    """

    name = "bernoulli"
    binary = True

    def natural(self, theta: Array) -> Array:
        return logit(theta)

    def log_partition(self, eta: Array) -> Array:
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))  # `logaddexp` is much slower

    def linear_loss(self, theta: Array, size: Array | float, total: Array) -> Array:
        return -xlogy(total, theta) - xlog1py(size - total, -theta)

    def log_normalizer(self, n0: Array | float, mean: Array) -> Array:
        return betaln(n0 * mean, n0 * (1 - mean))

    def sample(self, theta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.binomial(1, theta), dtype=float)

    def inverse_link(self, eta: Array) -> Array:
        # NumPy's vectorised exp is several times faster than SciPy's expit.
        odds_against = np.maximum(eta, -MAX_EXPONENT)
        np.exp(np.negative(odds_against, out=odds_against), out=odds_against)
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def outcomes(self, values: Array, size: Array | float = 1.0) -> Array:
        both = np.empty((*values.shape[:-1], 2))
        np.subtract(size, values, out=both[..., :1])
        both[..., 1:] = values
        return both

    def divergence(self, mean: Array, effect: Array) -> Array:
        # Mirror so that the exponent is never positive.
        share, drop = np.where(effect > 0, 1 - mean, mean), -np.abs(effect)
        return (np.log1p(share * np.expm1(drop)) - share * drop)[..., 0]
