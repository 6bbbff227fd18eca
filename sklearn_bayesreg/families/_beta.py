"""SciPy's Beta and beta prime laws, with quantiles that hold at any shapes."""

import numpy as np
from scipy import stats
from scipy.special import betainc, betaincinv

from .._typing import Array

#: SciPy's Beta quantiles are checked once the shapes add up to this; they fail from about 1e4.
_LARGE_SHAPES = 1e3


class _Beta(type(stats.beta)):  # type: ignore[misc]
    """SciPy's Beta, whose quantile can miss the whole distribution at shapes like (1000, 1e9)."""

    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        q, a, b = np.broadcast_arrays(q, a, b)
        x = np.array(betaincinv(a, b, q))
        wrong = np.array(a + b >= _LARGE_SHAPES)
        asked, reached = q[wrong], betainc(a[wrong], b[wrong], x[wrong])
        wrong[wrong.copy()] = ~(np.abs(reached - asked) <= 1e-6 * asked * (1 - asked) + 1e-14)
        if wrong.any():
            x[wrong] = _bisect_beta(q[wrong], a[wrong], b[wrong])
        return x


class _BetaPrime(type(stats.betaprime)):  # type: ignore[misc]
    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        """The odds of a Beta, whose digits are kept on the side that is nearer zero."""
        return beta._ppf(q, a, b) / beta._ppf(1 - q, b, a)

    def _cdf(self, x: Array, a: Array, b: Array) -> Array:
        """SciPy's goes through the complement's own function, which is ten times slower."""
        turned = x > 1
        tail = betainc(np.where(turned, b, a), np.where(turned, a, b), np.minimum(x, 1) / (1 + x))
        return np.where(turned, 1 - tail, tail)


beta, beta_prime = _Beta(a=0.0, b=1.0, name="beta"), _BetaPrime(a=0.0, name="betaprime")


def _bisect_beta(q: Array, a: Array, b: Array) -> Array:
    """Floats are ordered as their bits are, so 62 halvings reach the last digit at any scale."""
    low, high = np.zeros(len(q), dtype=np.int64), np.ones(len(q)).view(np.int64)
    for _ in range(62):
        middle = (low + high) // 2
        below = betainc(a, b, middle.view(float)) < q
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high.view(float)
