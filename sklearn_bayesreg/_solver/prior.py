"""What is given about the prior, and what the pooled data suggest for the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import EPSILON, RegressionFamily

#: The least share of the variance of y that can be told from rounding.
_RESOLUTION = 1e-12


@dataclass(frozen=True)
class Prior:
    """None stands for "learn it"."""

    #: One a term.
    n0: tuple[float | None, ...]
    #: One a channel. The closed form also takes a row for each level.
    mean: Array | None = None
    dispersion: float | None = None
    #: Plain marginal likelihood: no hyperprior, and unpenalised terms are not integrated out.
    ml: bool = False
    #: For estimators that report no effects: the hyperprior's exponent, as in `Hyperprior`.
    repulsion: float | None = None
    #: The intercept is unpenalised even with a given mean.
    free_intercept: bool = False
    #: The dispersion of counts may be under 1.
    free_scale: bool = False
    #: Under a link that is not canonical, make the predictions add up to the observed total.
    balanced: bool = False

    def differences(self, other: "Prior") -> dict[str, tuple[Any, Any]]:
        """Return each setting beside the other prior's, under the name that users know."""
        return {
            "n0": ("ml" if self.ml else self.n0, "ml" if other.ml else other.n0),
            "prior_mean": (self.mean, other.mean),
            "dispersion": (self.dispersion, other.dispersion),
        }


class Pooled:
    """All the data as one group: the scale of things, and the defaults when little is known."""

    def __init__(self, family: RegressionFamily, totals: Totals, prior: Prior, one_group: bool):
        self.rows, self.size = float(totals.rows.sum()), float(totals.size.sum())
        total = np.einsum("ik->k", totals.total)
        self.mean = total / self.size
        counts = family.outcomes(total, self.size)
        least = 4 * EPSILON * self.size * family.has_trials
        self.has_every_outcome = family.quadratic or counts.min() > least
        #: The prior mean less the origin, if it is not to be learned.
        self.fixed_mean = None
        if prior.mean is not None:
            self.fixed_mean = prior.mean - totals.origin
        elif one_group and family.has_trials:
            self.fixed_mean = np.full(total.shape, 1 / counts.size)
        elif not self.has_every_outcome:
            self.fixed_mean = (total + 0.5) / (self.size + family.has_trials * counts.size / 2)
        self.start = self.mean if self.fixed_mean is None else self.fixed_mean
        self.weak = weak_n0(family, self.start)
        #: The dispersion of a model with no terms: for the Gaussian, the variance of y.
        self.variance, self.least_dispersion = 1.0, _RESOLUTION if prior.free_scale else 1.0
        if prior.free_scale and not family.is_canonical:  # the family has a scale of its own
            self.least_dispersion = 0.01
        constant = family.variance(self.mean).max() <= 4 * EPSILON * family.has_trials
        if family.quadratic:
            squares = totals.size @ (totals.means()[:, 0] - self.mean[0]) ** 2
            squares += 0.0 if totals.scatter is None else totals.scatter.sum()
            magnitude = (self.mean[0] + totals.origin) ** 2
            constant = squares <= 2 * EPSILON**2 * magnitude * self.size
            self.variance = squares / (self.rows - 1 if self.rows >= 2 else self.rows)
            if constant:
                self.variance = _RESOLUTION * magnitude or _RESOLUTION
            self.least_dispersion = _RESOLUTION * self.variance
        #: Whether y can say anything about the spread of effects.
        self.informative = not constant or prior.mean is not None
        #: The scale of the loss, for tolerances.
        self.information = self.size * self.variance * family.information(self.start).max()

    def dispersion(self, squares: float, degrees: float) -> float:
        """Return Pearson's χ² over its degrees; the pooled value if there is nothing to go on."""
        if degrees <= 1e-6 * self.rows:
            return self.variance
        return max(squares / degrees, self.least_dispersion)

    def normal_loss(self, squares: float, noise: float | None) -> float:
        """Return the Gaussian's loss on all rows, at this noise variance or else the likeliest."""
        noise = noise or self.dispersion(squares, self.rows)
        return float(squares / noise + self.rows * np.log(2 * np.pi * noise)) / 2


def weak_n0(family: RegressionFamily, mean: Array) -> float:
    """Return the n0 of a prior that says little: one unit of information about η.

    For classes it is one trial each, or enough to expect one outcome other than the commonest.
    """
    if not family.has_trials:
        return float(1 / family.information(mean).mean())
    shares = family.outcomes(mean)
    return max(shares.shape[-1], 1 / (1 - shares.max(-1).mean()))
