"""The one criterion that learns every n0: marginal likelihood, under a hyperprior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from .prior import Pooled, Prior

#: The variance of log n0 under the hyperprior alone, and so the most that is ever reported.
_MAX_LOG_N0_VARIANCE = 2.0
#: The share of a table's rows that may be accidental copies of others.
_COPIES = 0.02


@dataclass(frozen=True)
class Hyperprior:
    """The density `B^a (1 − B)` in log n0, where `B = n0 / (n0 + centre)`.

    Shrinkage pays only when effects can borrow from each other. So the centre moves from one
    observation's worth for a lone effect, which is hardly shrunk, to a typical level's data for
    many. It works on one n0, or on an array of them.
    """

    prior: Prior
    #: The data behind a typical coefficient, plus a weak prior's worth.
    size: Any
    #: The n0 of that weak prior.
    weak: Any
    #: How many effects can borrow from each other, beyond the first.
    peers: Any
    #: How far the likelihood can be believed, from 0 to 1.
    trust: float = 1.0
    #: For class shares whose prior mean is integrated out, its dimension.
    free_shares: int = 0
    #: n0 over the centre when there is no evidence.
    unproven: float = 1.0

    @cached_property
    def centre(self) -> Any:
        if self.prior.repulsion is not None:
            return self.size
        return self.size * (self.weak / self.size) ** (1 / (1 + self.peers))

    def posterior(
        self, slope: Any, information: Any, n0: Any, worth: float = 1.0
    ) -> tuple[Any, Any]:
        """Add the hyperprior to the likelihood's slope and information in log n0.

        Where other effects add to the noise, an observation has less than its full `worth`.
        """
        centre, repulsion = self.centre * worth, self.prior.repulsion
        if repulsion is None:
            repulsion = 0.5
            # To the normal approximation, what is known of the mean vanishes with n0. But a level
            # of one class is still a draw from the mean, so separated levels stop short of n0 = 0.
            slope += self.free_shares / (2 + 2 * n0)
        # With no evidence the hyperprior answers, even under "ml".
        low, high = (1 - self.trust) * self.unproven, 1 - self.trust * self.prior.ml
        low += 0.0 if self.prior.ml else self.trust * repulsion
        shrinkage = n0 / (n0 + centre)
        return (
            self.trust * slope + low - (low + high) * shrinkage,
            self.trust * information + (low + high) * shrinkage * (1 - shrinkage),
        )

    def log_n0_variance(self, information: Any) -> Any:
        """Return what widens intervals. Without repeats only the total variance is in question."""
        return self.trust / np.maximum(information, 1 / _MAX_LOG_N0_VARIANCE)


def key_hyperprior(
    family: RegressionFamily, levels: Totals, prior: Prior, pooled: Pooled
) -> Hyperprior:
    """Labels, and values of unknown noise, show the spread between levels only in repeats."""
    trust, free_shares = float(pooled.informative and len(levels) > 1), 0
    if family.has_trials:
        trust *= replication(levels, levels.size)
        if pooled.fixed_mean is None and not prior.ml:
            free_shares = family.free_parameters(levels.channels)
    elif (family.quadratic or not family.is_canonical) and prior.dispersion is None:
        # Means of unequal precision also show it, since the noise differs between them.
        unequal = 0.0 if levels.size is levels.rows else np.log(levels.size / levels.rows).std()
        trust *= max(replication(levels), min(4 * float(unequal), 1.0))
    # Levels that decay has all but removed do not count.
    n_levels = len(levels) if levels.squares is None else np.minimum(levels.importance(), 1).sum()
    size = levels.size.sum() / n_levels + pooled.weak
    return Hyperprior(prior, size, pooled.weak, max(n_levels - 2, 0), trust, free_shares)


def replication(levels: Totals, rows: Array | None = None) -> float:
    """Return how far the levels' rows, or these counts of them, truly repeat: from 0 to 1.

    A copied row agrees with its original whatever the level's effect. So repeats say nothing while
    copies could explain them all, and are believed once they are twice that common.
    """
    rows = levels.rows if rows is None else rows
    repeats = np.maximum(rows - levels.importance(), 0).sum()
    return float(np.clip(repeats / (_COPIES * rows.sum()) - 1, 0, 1))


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


def excess_noise(levels: Totals, credibility: Array) -> Array:
    """Return `credibility × (importance − 1)`: the df that its importance adds to a level."""
    return credibility * (levels.importance() - 1)
