"""Which levels exceed a threshold, allowing for the chance that no level differs from another."""

import numpy as np
from scipy import stats
from scipy.special import expit

from .._solver.distributions import channel_mean, conjugate, q_values
from .._typing import Array
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from .levels import LevelEstimates, prior_weights
from .parts import as_normal


def level_q_values(
    fitted: Fitted, key: KeyBasis, found: LevelEstimates, threshold: float, learned: bool
) -> tuple[Array, Array]:
    """Return each level's probability of exceeding the threshold, and its q-value."""
    family, block = found.family, fitted.block(key)
    law, arguments = conjugate(family, found.mean, found.strength)
    errors, n0 = law.cdf(threshold, *arguments), fitted.n0_of(key)
    chance = law.sf(threshold, *arguments)
    if n0 == 0:  # with no prior these are p-values, so Benjamini and Hochberg's rule applies
        return chance, stats.false_discovery_control(errors, axis=0)
    if learned and block is not None and key.width > 1 and np.isfinite(n0):
        effects = as_normal(fitted).posterior.effects(block)
        if (alike := _chance_alike(fitted, block, effects, n0)) > 1e-12:
            own = family.apply_information(found.mean, effects) / family.information(found.mean)
            centres = channel_mean(family, family.channel_link(found.mean) - own)
            law, arguments = conjugate(family, family.interior(centres), found.strength)
            errors += alike * (law.cdf(threshold, *arguments) - errors)
    return chance, q_values(errors)


def _chance_alike(fitted: Fitted, block: int, effects: Array, n0: float) -> float:
    """Return the probability that a key has no effects at all, from even odds.

    A learned n0 is finite even then, so the luckiest level would look real. The Bayes factor is
    Savage and Dickey's ratio of the prior's density at zero to the posterior's.
    """
    posterior, family = fitted.posterior, fitted.posterior.family
    weight = prior_weights(posterior, block).clip(1e-12, 1 - 1e-12)
    others = 1 - (1 - weight) / (1 - weight).sum()  # the intercept takes one degree of freedom
    paid = family.divergence(posterior.prior_mean, effects) * n0 / fitted.units.size
    evidence = paid @ (1 / weight) / posterior.dispersion
    evidence += family.free_parameters(effects.shape[1]) * others @ np.log(weight) / 2
    return float(expit(-evidence))
