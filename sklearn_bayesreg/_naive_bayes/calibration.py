"""From class scores to probabilities, and the temperature that suits held-out scores best."""

from collections.abc import Callable

import numpy as np

from .._typing import Array

#: The precision of a normal hyperprior on the log temperature, which separable classes need.
_PRECISION = 0.5


def probabilities(logits: Array, doubt: float) -> Array:
    """Turn logits, a row a class, into probabilities in place, with `doubt` spread evenly."""
    logits -= logits.max(0)
    np.exp(np.maximum(logits, -700, out=logits), out=logits)  # underflow is slow
    logits *= (1 - doubt) / logits.sum(0)
    if doubt:
        logits += doubt / len(logits)
    return logits


class HeldOutLoss:
    """The log loss of rows with known classes, as a function of their scores."""

    def __init__(self, codes: Array, weight: Array, log_prior: Array, doubt: float) -> None:
        self.own = codes, np.arange(len(codes))
        self.weight, self.log_prior = weight, log_prior[:, None]
        self.doubt = doubt

    def beside(self, others: Array | float) -> Callable[[Array], float]:
        """Return the loss of one group's scores added to the others', at its best temperature."""
        last = None

        def loss(scores: Array) -> float:
            nonlocal last
            if not self.doubt:
                return self.uncalibrated(scores + others)
            least, last = self.calibrated(scores + others, last, tolerance=0.02)
            return least

        return loss

    def uncalibrated(self, scores: Array) -> float:
        logits = scores + self.log_prior
        logits -= logits.max(0)
        return float(self.weight @ (np.log(np.exp(logits).sum(0)) - logits[self.own]))

    def calibrated(
        self, scores: Array, start: float | None = None, tolerance: float = 1e-7
    ) -> tuple[float, float]:
        """Return the least loss and its log temperature, by Newton's method within a bracket."""
        gaps = scores - scores[self.own]
        squares = gaps * gaps
        if start is None:  # from a high temperature, where the loss is convex
            typical = self.weight @ np.log1p(np.abs(gaps).mean(0)) / self.weight.sum()
            start = max(float(typical) - 1, 0.0)
        at, low, high = start, -np.inf, np.inf
        for _ in range(100):
            loss, slope, curvature = self._expansion(gaps, squares, at)
            low, high = (low, at) if slope > 0 else (at, high)
            step = -slope / max(curvature, abs(slope), _PRECISION)
            if abs(step) < tolerance:
                return loss + slope * step / 2, at + step
            at = at + step if low < at + step < high else (low + high) / 2
        return loss, at

    def _expansion(self, gaps: Array, squares: Array, at: float) -> tuple[float, float, float]:
        """Return the loss and its two derivatives in the log temperature."""
        cooling = np.exp(-at)
        logits = gaps * cooling
        logits += self.log_prior
        shares = probabilities(logits, 0.0)
        mean = np.einsum("ki,ki->i", shares, gaps) * cooling
        variance = np.einsum("ki,ki->i", shares, squares) * cooling**2 - mean**2
        explained = (1 - self.doubt) * shares[self.own]
        likelihood = explained + self.doubt / len(shares)
        explained /= likelihood
        curvature = explained * (mean + variance - (1 - explained) * mean**2)
        return (
            _PRECISION * at**2 / 2 - self.weight @ np.log(likelihood),
            _PRECISION * at - self.weight @ (explained * mean),
            _PRECISION + self.weight @ curvature,
        )
