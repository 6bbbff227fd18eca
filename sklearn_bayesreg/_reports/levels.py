"""The table of a key's levels, standardised to the training rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._solver.distributions import channel_mean
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._solver.posterior import Posterior
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.population import Population
from .parts import level_values
from .standardise import standardise


@dataclass(frozen=True)
class LevelEstimates:
    """A row a level, in the key's own order, and a column a channel."""

    family: RegressionFamily
    #: The mean over the training rows, had all been of this level, and its conjugate strength.
    mean: Array
    strength: Array
    #: The fitted mean of the training rows, which is that of an average level.
    overall: Array
    #: An average level's mean on this level's rows. Files of version 1 may lack it.
    expected: Array | None
    #: The variance of `mean − ratio × overall`, over that of `mean`.
    relative_variance: Array
    #: As in `Population`.
    unevenness: Array | float = 1.0

    @classmethod
    def of_one_key(cls, fitted: Fitted, key: KeyBasis) -> Self:
        """Any other key of such a model is switched off, and its levels are all average."""
        posterior, family = fitted.posterior, fitted.posterior.family
        assert isinstance(posterior, LevelPosterior)
        share = posterior.size[:-1] / posterior.size.sum()
        levels = np.arange(len(share))
        mean, strength = posterior.means[:-1], posterior.level_strength(levels)
        whole = share @ mean
        if fitted.block(key) is None:
            variance = share**2 @ (family.variance(family.interior(mean)) / strength)
            mean = np.tile(whole, (key.width, 1))
            strength = family.variance(family.interior(mean)) / variance
            return cls(family, mean, strength, whole, None, np.zeros(mean.shape))
        variance = family.variance(family.interior(mean))
        own, ratio = variance / posterior.own_strength(levels), _quotient(mean, whole)
        relative = own * (1 - 2 * ratio * share[:, None]) + ratio**2 * (share**2 @ own)
        expected = np.broadcast_to(whole, mean.shape)
        return cls(family, mean, strength, whole, expected, relative * strength / variance)

    @classmethod
    def of(cls, fitted: Fitted, key: KeyBasis, population: Population) -> Self:
        posterior, family = fitted.posterior, fitted.posterior.family
        assert isinstance(posterior, NormalPosterior)
        found = standardise(fitted, population, level_values(fitted, key))
        (whole, whole_slope), mean = population.cells.overall(family), found.mean
        variance, crossed, whole_variance = np.empty((3, *mean.shape))
        for at, covariance in enumerate(posterior.covariances):
            row, shared = population.row[:, at], found.shared[:, at]
            variance[:, at] = covariance.sparse_variances(found.rows[at], shared)
            moved = covariance.apply(row)
            crossed[:, at] = found.rows[at] @ moved + shared @ moved
            whole_variance[:, at] = row @ moved
        variance = np.maximum(variance + found.unknown, 1e-300)
        slope = np.maximum(found.response * family.mean_slope(mean), 1e-300)
        lever = _quotient(mean, whole) * whole_slope / slope
        relative = 1 + lever * (lever * whole_variance - 2 * crossed) / variance
        strength = 1 / np.maximum(variance * found.response**2 * family.information(mean), 1e-300)
        at = fitted.terms.index(key)
        expected, unevenness = population.expected.get(at), population.unevenness.get(at, 1.0)
        return cls(family, mean, strength, whole[0], expected, relative, unevenness)

    def ratios(self, bounds: Array) -> tuple[Array, Array]:
        """Return each level over the average one, and bounds for that from those of its mean."""
        family, mean = self.family, self.mean[..., None]
        centre, ends = (family.channel_link(family.interior(own)) for own in (mean, bounds))
        factor = np.sqrt(np.maximum(self.relative_variance, 0))[..., None]
        ends = channel_mean(family, centre + factor * (ends - centre))
        # Means that lie about zero, or below it, have no ratio.
        is_positive = (self.mean.min(0) >= 0) | (self.overall > self.mean.std(0))
        overall = np.where(is_positive, self.overall, np.nan)
        return _quotient(self.mean, overall), _quotient(ends, overall[:, None])


def prior_weights(posterior: Posterior, block: int) -> Array:
    """Return how far the prior sets each level's effect, with the intercept taken as known.

    That is `n0 / (n0 + n)` for one key. Beside other terms the posterior's own weights also count
    each level's share in setting the intercept, which no amount of data removes.
    """
    weights = posterior.prior_weights(block)
    if not isinstance(posterior, NormalPosterior) or not posterior.free_intercept:
        return weights
    at, precisions = posterior.slices[block], posterior.precisions
    pull = np.ones(len(weights)) if precisions is None else precisions[0][at].mean(1)
    credibility = marginal = 1 - weights
    for _ in range(50 if len(weights) > 1 and pull @ marginal > 0 else 0):
        others = np.maximum(1 - pull * credibility / (pull @ credibility), 1e-12)
        credibility, last = np.minimum(marginal / others, 1), credibility
        if np.abs(credibility - last).max() < 1e-6:
            break
    return 1 - credibility


def _quotient(values: Any, divisor: Array) -> Array:
    return values / np.where(divisor == 0, np.nan, divisor)
