"""What is given about the prior, and the rules that every way of learning the rest shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily


@dataclass(frozen=True)
class Prior:
    """None stands for "learn it"."""

    #: One a term.
    n0: tuple[float | None, ...]
    #: One a channel. The closed form also takes a row for each level.
    mean: Array | None = None
    dispersion: float | None = None
    #: Plain marginal likelihood: no hyperprior, and the prior mean is not integrated out.
    ml: bool = False
    #: How hard the hyperprior keeps n0 off zero; 1 would make the shrinkage factor uniform,
    #: which shrinks keys of two or three levels too hard.
    repulsion: float = 0.5
    #: The intercept is unpenalised even with a given mean, and slopes use `family.slope_anchor`.
    free_intercept: bool = False

    def differences(self, other: "Prior") -> dict[str, tuple[Any, Any]]:
        """Return each setting beside the other prior's, under the name that users know."""
        return {
            "n0": ("ml" if self.ml else self.n0, "ml" if other.ml else other.n0),
            "prior_mean": (self.mean, other.mean),
            "dispersion": (self.dispersion, other.dispersion),
        }

    def hyperprior(self, n0: Array | float, centre: Array | float) -> tuple[Array, Array]:
        """Return the slope and curvature, in log n0, of `repulsion × log B + log(1 − B)`.

        `B = n0 / (n0 + centre)` is the shrinkage factor of a typical level.
        """
        shrinkage = np.asarray(n0 / (n0 + centre))
        low, high = (0.0, 0.0) if self.ml else (self.repulsion, 1.0)
        return low - (low + high) * shrinkage, (low + high) * shrinkage * (1 - shrinkage)


#: The variance of log n0 under the hyperprior alone, and so the most that is ever reported.
MAX_LOG_N0_VARIANCE = 2.0


class Pooled:
    """All the data as one group: the scale of things, and the defaults when little is known."""

    def __init__(self, family: RegressionFamily, totals: Totals, prior: Prior, one_group: bool):
        self.rows, self.size = float(totals.rows.sum()), float(totals.size.sum())
        total = np.einsum("ik->k", totals.total)
        self.mean = total / self.size
        self.has_every_outcome = family.fallback_mean(self.size, total, one_group=False) is None
        #: The prior mean less the origin, if it is not to be learned.
        self.fixed_mean = (
            family.fallback_mean(self.size, total, one_group)
            if prior.mean is None
            else prior.mean - totals.origin
        )
        self.start = self.mean if self.fixed_mean is None else self.fixed_mean
        #: The dispersion of a model with no terms: for the Gaussian, the variance of y.
        self.variance = 1.0
        self.floor = 1.0
        self.constant = family.variance(self.mean).max() <= 1e-15 * family.has_trials
        if family.quadratic:
            squares = totals.size @ (totals.means()[:, 0] - self.mean[0]) ** 2
            squares += 0.0 if totals.scatter is None else totals.scatter.sum()
            magnitude = (self.mean[0] + totals.origin) ** 2
            self.constant = squares <= 1e-31 * magnitude * self.size
            self.variance = squares / (self.rows - 1 if self.rows >= 2 else self.rows)
            if self.constant:
                self.variance = 1e-12 * magnitude or 1e-12
            self.floor = 1e-12 * self.variance
        #: The scale of the log-likelihood, for tolerances.
        self.information = self.size * self.variance * family.variance(self.start).max()

    def noise(self, squares: float, degrees: float) -> float:
        """Return a dispersion from Pearson's χ²; the pooled one if there is nothing to go on."""
        return max(squares / degrees, self.floor) if degrees > 1e-6 * self.rows else self.variance


def identifies_n0(family: RegressionFamily, prior: Prior, rows: Array, size: Array) -> bool:
    """Return whether levels like these can tell the spread between them from noise."""
    if family.has_trials:
        return len(size) > 1 and size.max() > 1 + 1e-9
    needs_repeats = family.quadratic and prior.dispersion is None
    return len(size) > 1 and (not needs_repeats or rows.sum() > len(rows) + 1e-6)


def evidence_slope(
    family: RegressionFamily,
    n0: float,
    prior_mean: Array,
    effect: Array,
    mean: Array,
    strength: Array,
) -> Array:
    """Return each level's share of the slope, in log n0, of the log marginal likelihood.

    That is `n0 × (E[D] under the prior − E[D] under the posterior)`, for a conjugate posterior
    with this mean and strength. Both strengths are already divided by the dispersion.
    """
    prior_mean = np.atleast_2d(prior_mean)
    before = family.spread(prior_mean, prior_mean, np.full((1, 1), n0))
    after = family.spread(prior_mean, mean, strength) + family.divergence(prior_mean, effect)
    return n0 * (before - after)


def shrinkage(size: Array, n0: float) -> Array:
    """Return `n0 / (n0 + size)`, the weight of the prior, for any n0 from 0 to inf."""
    if n0 == 0:
        return (size == 0).astype(float)
    with np.errstate(over="ignore"):
        return 1 / (1 + size / n0)
