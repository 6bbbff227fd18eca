"""One key: Theorem 2 for each level, with the prior learned from the levels' totals."""

from functools import cached_property

import numpy as np

from .._input.integers import distinct_rows
from .._input.totals import Totals, constant
from .._typing import Array
from ..families._regression import EPSILON, RegressionFamily
from ..regularizer import posterior_mean, shrinkage
from .criterion import evidence_slope, excess_noise, key_hyperprior, replication
from .dispersion import Dispersion, within_dispersion
from .level_posterior import LevelPosterior
from .prior import Pooled, Prior, weak_n0
from .search import maximize


def fit_levels(
    family: RegressionFamily, totals: Totals, prior: Prior, covariate: Array | None = None
) -> LevelPosterior:
    """Return the posterior of each level's mean.

    Prior means follow any `covariate` on the link scale. An unseen level's is zero.
    """
    evidence = Evidence(family, totals, prior, covariate)
    pooled, (n0,), log_n0_variance = evidence.pooled, prior.n0, 0.0
    if n0 is None:
        n0 = evidence.best_n0()
        log_n0_variance = evidence.log_n0_variance(n0)
    mean = evidence.prior_mean(n0)
    dispersion = evidence.dispersion(n0, mean, profile=prior.ml and prior.n0[0] is None)

    weak, mean_variance = weak_n0(family, mean), 0.0
    if pooled.fixed_mean is None:
        information = evidence.repeats @ (evidence.size * shrinkage(evidence.size, n0))
        mean_variance = dispersion / (information or len(totals) * weak)
    unseen_strength, dispersion_variance = weak / dispersion, 0.0
    if family.quadratic:
        unseen_strength = 1 / max(pooled.variance - dispersion, pooled.least_dispersion)
        if prior.dispersion is None and prior.n0[0] is None:
            dispersion_variance = 2 / max(pooled.rows - 1, 1)
    seen = posterior_mean(family, mean, n0, totals.means(), totals.size[:, None])
    unseen = np.atleast_2d(mean).mean(0) if covariate is None else _at_zero(family, covariate, mean)
    return LevelPosterior(
        family=family,
        prior_mean=unseen + totals.origin,
        level_priors=None if covariate is None else np.vstack([mean, unseen]) + totals.origin,
        dispersion=dispersion,
        n0=n0,
        means=np.vstack([seen, unseen]) + totals.origin,
        size=np.append(totals.size, 0.0),
        importance=None if (noise := evidence.noise()) is None else np.append(noise, 1.0),
        log_n0_variance=log_n0_variance,
        mean_variance=mean_variance if n0 > 0 else 0.0,
        dispersion_variance=dispersion_variance,
        unseen_strength=unseen_strength,
    )


def _at_zero(family: RegressionFamily, covariate: Array, means: Array) -> Array:
    ends = [covariate.argmin(), covariate.argmax()]
    (low, high), (first, last) = covariate[ends], family.link(means[ends])
    return family.inverse_link(((high * first - low * last) / (high - low))[None])[0]


def _pool_equal(levels: Totals) -> tuple[Array, Array, Array]:
    """Return the distinct sizes and totals, and how many levels have each."""
    rows, codes = distinct_rows(levels.size, *levels.total.T)
    return levels.size[rows], levels.total[rows], np.bincount(codes).astype(float)


def _pool_by_size(levels: Totals) -> tuple[Array, Array, Array]:
    """A quadratic loss cannot tell the levels of one size from two with their mean and variance."""
    rows, codes = distinct_rows(levels.size)
    if 2 * len(rows) > len(levels):
        return levels.size, levels.total, np.ones(len(levels))
    ones = constant(1.0, len(levels))
    alike = Totals(ones, ones, levels.total).group(codes, len(rows))
    mean, spread = alike.means(), np.sqrt(alike.full_scatter() / alike.size[:, None])
    total = np.vstack([mean - spread, mean + spread])
    return np.tile(levels.size[rows], 2), total, np.tile(alike.size / 2, 2)


class Evidence:
    """The marginal likelihood of the levels' totals, with equal levels counted once."""

    def __init__(
        self, family: RegressionFamily, totals: Totals, prior: Prior, covariate: Array | None = None
    ) -> None:
        self.covariate = covariate
        self.family, self.totals, self.prior = family, totals, prior
        self.pooled = pooled = Pooled(family, totals, prior, one_group=len(totals) == 1)
        self.fixed_mean = pooled.fixed_mean
        self.hyperprior = key_hyperprior(family, totals, prior, pooled)
        self.size, self.total, self.repeats = totals.size, totals.total, np.ones(len(totals))
        can_pool = self.fixed_mean is None or self.fixed_mean.ndim == 1
        can_pool &= totals.squares is None and covariate is None
        if len(totals) > 1000 and can_pool and prior.n0[0] is None:
            pool = _pool_by_size if family.quadratic else _pool_equal
            self.size, self.total, self.repeats = pool(totals)
        self.raw = np.asfortranarray(self.total / self.size[:, None])  # short rows are slow
        self.within = 0.0 if totals.scatter is None else float(totals.scatter.sum())

    @cached_property
    def known_dispersion(self) -> Dispersion | None:
        if self.prior.dispersion is not None:
            return Dispersion(self.prior.dispersion)
        if self.family.quadratic:
            return None
        if self.prior.ml and not self.prior.free_scale:
            return Dispersion()
        found = within_dispersion(self.family, self.totals, self.pooled.least_dispersion)
        return found.trusted(replication(self.totals))

    def noise(self) -> Array | None:
        """Return what multiplies the variance of each level's total, or None if nothing does."""
        totals, known = self.totals, self.known_dispersion
        if known is not None and known.slope:
            return totals.importance() * known.noise(totals.full_size_squares() / totals.size).clip(
                1
            )
        return None if totals.squares is None else totals.importance()

    def prior_mean(self, n0: float) -> Array:
        """Weigh each level by the data's share in its estimate (Bühlmann and Straub)."""
        if self.fixed_mean is not None:
            return self.fixed_mean
        weights = self.repeats * (self.size * shrinkage(self.size, n0) if n0 > 1e-100 else 1.0)
        mean = weights @ self.raw / weights.sum()
        if self.covariate is not None:
            return self._trend(mean, weights)
        if self.prior.ml and 0 < n0 < np.inf:
            scale = (self.known_dispersion or Dispersion()).typical
            data = self.size / scale, self.total / scale, self.repeats
            for _ in range(2000):
                mean, last = self.family.likelier_mean(mean, n0 / scale, *data), mean
                if np.abs(mean - last).max() <= 1e-13 * np.abs(mean).max():
                    break
        return mean

    def _trend(self, mean: Array, weights: Array) -> Array:
        """Solve the same equations for a line on the link scale, by Newton's method."""
        family, x = self.family, self.covariate
        assert x is not None
        eta, powers = np.tile(family.link(mean), (len(x), 1)), weights * np.stack([x**0, x, x**2])
        for _ in range(50):
            mean = family.interior(family.inverse_link(eta))
            scores = powers[:2] @ (self.raw - mean)
            information = (powers @ family.mean_slope(mean))[[[0, 1], [1, 2]]]
            level, slope = np.linalg.solve(information.T, scores.T[..., None])[..., 0].T
            # Classes that each step alone overshoot together.
            change = (level + np.outer(x, slope)) * family.free_parameters(len(slope)) / len(slope)
            eta += change if family.quadratic else change / max(np.abs(change).max(), 1)
            if family.quadratic or np.abs(family.identify(change)).max() < 1e-10:
                break
        return family.interior(family.inverse_link(eta))

    def dispersion(self, n0: float, mean: Array, profile: bool) -> float:
        """For the Gaussian, the likeliest noise variance, or else residuals over their degrees."""
        if self.known_dispersion is not None:
            return self.known_dispersion.typical
        weight = shrinkage(self.size, n0)
        size = self.repeats * self.size
        between = size * (self.raw - mean)[:, 0] ** 2
        if profile:
            learned_mean = self.fixed_mean is None and not self.prior.ml
            squares, used = between @ weight, float(learned_mean)
        else:
            squares, used = between @ weight**2, self.repeats @ (1 - weight)
            if self.fixed_mean is None and n0 > 0:
                used += weight**2 @ size / (weight @ size)
        if self.totals.squares is not None:
            used += excess_noise(self.totals, 1 - weight) @ (1 + weight * (not profile))
        return self.pooled.dispersion(float(self.within + squares), self.pooled.rows - used)

    def slope(self, log_n0: float) -> float:
        """Return the derivative in log n0 of the log marginal likelihood and hyperprior."""
        family, n0 = self.family, float(np.exp(log_n0))
        prior_mean, size = self.prior_mean(n0), self.size[:, None]
        dispersion = self.dispersion(n0, prior_mean, profile=True)
        mean = family.interior(posterior_mean(family, prior_mean, n0, self.raw, size))
        effect = family.link(mean) - family.link(prior_mean)
        slope = self.repeats @ evidence_slope(
            family, n0 / dispersion, prior_mean, effect, mean, (size + n0) / dispersion
        )
        credibility, free = self.size / (self.size + n0), family.free_parameters(mean.shape[1])
        if self.totals.squares is not None:
            slope += free * excess_noise(self.totals, credibility) @ (1 - credibility) / 2
        if self.fixed_mean is None and not self.prior.ml:
            # Integrating the prior mean out, as REML does, gives back the degree it uses.
            share = self.repeats @ credibility**2 / (self.repeats @ credibility)
            slope -= free * share / 2
        return self.hyperprior.posterior(float(slope), 0.0, n0)[0]

    def best_n0(self, tolerance: float = 1e-10) -> float:
        """Small and large levels may each favour an n0 of their own, so all sizes are tried."""
        typical, largest = self.hyperprior.size, self.size.max()
        smallest = max(self.size.min(), min(self.pooled.weak, typical))
        bounds = np.log([EPSILON * min(smallest, self.pooled.weak), 1e6 * max(largest, typical)])
        first, last = np.log([smallest / 3, largest + smallest])
        best = maximize(self.slope, first, last, tuple(bounds), tolerance)
        return np.inf if self.prior.ml and best == bounds[1] else float(np.exp(best))

    def log_n0_variance(self, n0: float) -> float:
        if np.isinf(n0):
            return 0.0
        curvature = (self.slope(np.log(n0)) - self.slope(np.log(n0) + 0.01)) / 0.01
        return float(self.hyperprior.log_n0_variance(curvature))
