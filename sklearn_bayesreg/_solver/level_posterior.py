"""The posterior of a one-key model: a conjugate distribution for each level."""

from dataclasses import dataclass

import numpy as np

from .._input.integers import distinct_rows, factorize
from .._typing import Array
from ..regularizer import shrinkage
from .blocks import Design, Grouped
from .distributions import exceeds_independent
from .posterior import Posterior


@dataclass
class LevelPosterior(Posterior):
    """Exact for a given prior. Uncertainty about a learned one lowers each level's strength."""

    n0: float
    #: Both have a last entry for unseen keys.
    means: Array
    size: Array
    #: Each level's prior mean, if they differ from that of an unseen one.
    level_priors: Array | None
    #: What multiplies the variance of each level's total; None if it is one throughout.
    importance: Array | None
    log_n0_variance: float
    #: The variance of a learned prior mean, in units of one observation's.
    mean_variance: float
    #: The relative variance of a learned noise variance, which widens as Student's t does.
    dispersion_variance: float
    #: Stands in at n0 = 0, where an unseen key's prior is improper.
    unseen_strength: float
    #: False where the model has no key and its one level is the intercept.
    keyed: bool = True

    @property
    def seen_priors(self) -> Array:
        """The prior mean of the levels seen in training: one for all, or a row for each."""
        return self.prior_mean if self.level_priors is None else self.level_priors[:-1]

    def mean(self, rows: Design) -> Array:
        return self.means.take(self._levels(rows), axis=0)

    def strength(self, rows: Design, mean: Array) -> Array:
        levels = self._levels(rows)
        if len(levels) > len(self.size):
            return self.level_strength(np.arange(len(self.size))).take(levels, axis=0)
        return self.level_strength(levels)

    def sample(self, rows: Design, n_samples: int, rng: np.random.Generator) -> Array:
        family = self.family
        levels, inverse = factorize(self._levels(rows))
        levels = np.maximum(levels, -1)
        draws = family.draw(self.means[levels], self.own_strength(levels), n_samples, rng)
        if self.mean_variance:
            strength = np.full((1, 1), 1 / self.mean_variance)
            centre = family.interior(self.prior_mean[None])
            moved = family.interior(family.draw(centre, strength, n_samples, rng))
            # A level follows the prior mean as far as its estimate rests on it.
            ratio = family.mean_slope(centre) / family.mean_slope(
                family.interior(self.means[levels])
            )
            follow = np.minimum(shrinkage(self.size[levels], self.n0)[:, None] * ratio, 1)
            shift = follow * (family.link(moved) - family.link(centre))
            draws = family.inverse_link(family.link(family.interior(draws)) + shift)
        return draws.take(inverse, axis=1)

    def prob_greater(self, first: Design, second: Design) -> Array:
        a, b = self._levels(first), self._levels(second)
        pairs, inverse = distinct_rows(a, b)
        # Uncertainty about the prior mean moves both levels together, so it is left out.
        sides = [
            (self.means[levels], self.own_strength(levels))
            for levels in (np.maximum(a[pairs], -1), np.maximum(b[pairs], -1))
        ]
        chance = exceeds_independent(self.family, *sides[0], *sides[1])
        chance[a[pairs] == b[pairs]] = 0.5
        return chance.take(inverse, axis=0)

    def own_strength(self, levels: Array) -> Array:
        """Return the levels' strengths without the uncertainty about the prior mean."""
        return self.level_strength(levels, shared=False)

    def effects(self, block: int) -> Array:
        link = self.family.link
        return link(self.family.interior(self.means[:-1])) - link(self.prior_mean)

    def prior_weights(self, block: int) -> Array:
        return shrinkage(self.size[:-1], self.n0)

    def baseline(self) -> Array:
        mean = self.prior_mean if self.keyed else self.means[0]
        return self.family.identify(self.family.link(self.family.interior(mean)))

    def penalty(self, block: int) -> float:
        return float(self.family.divergence(self.prior_mean, self.effects(block)).sum())

    def _levels(self, rows: Design) -> Array:
        key = rows.blocks[0]
        return key.codes if isinstance(key, Grouped) else np.zeros(rows.n_rows, dtype=np.intp)

    def level_strength(self, levels: Array, shared: bool = True) -> Array:
        family, n0, size, mean = self.family, self.n0, self.size[levels], self.means[levels]
        weight = shrinkage(size, n0)
        # Averaged over its posterior, the prior's variance 1 / n0 exceeds that at the mode.
        amount = size + min(n0, 1e300) / (1 + self.log_n0_variance)
        variance = np.full(len(levels), 1 / self.unseen_strength)
        np.divide(self.dispersion, amount, out=variance, where=amount > 1e-100)
        if self.importance is not None:
            variance *= weight + (1 - weight) * self.importance[levels]
        prior_mean = self.prior_mean if self.level_priors is None else self.level_priors[levels]
        squares = self.log_n0_variance * (weight[:, None] * (mean - prior_mean)) ** 2
        if shared:
            squares += self.mean_variance * weight[:, None] ** 2 * family.variance(self.prior_mean)
        variance += family.pearson(squares, mean) / family.free_parameters(mean.shape[1])
        return 1 / np.maximum(variance * (1 + self.dispersion_variance), 1e-300)[:, None]
