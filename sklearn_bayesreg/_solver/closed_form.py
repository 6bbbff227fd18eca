"""One key: Theorem 2 for each level, with the prior learned from the levels' totals."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from .._input.integers import distinct_rows
from .._input.totals import Totals
from .._typing import Array
from ..families._regression import RegressionFamily
from .dispersion import within_dispersion
from .level_posterior import LevelPosterior
from .prior import (
    MAX_LOG_N0_VARIANCE,
    Pooled,
    Prior,
    evidence_slope,
    identifies_n0,
    shrinkage,
)


def fit_levels(family: RegressionFamily, totals: Totals, prior: Prior) -> LevelPosterior:
    """Return the posterior of each level's mean."""
    pooled = Pooled(family, totals, prior, one_group=len(totals) == 1)
    evidence = _Evidence(family, totals, prior, pooled)
    (n0,), log_n0_variance = prior.n0, 0.0
    if n0 is None:
        uninformative = pooled.constant and prior.mean is None
        if identifies_n0(family, prior, totals.rows, totals.size) and not uninformative:
            n0, log_n0_variance = evidence.best_n0()
        else:
            n0 = family.weak_strength(pooled.start)
    mean = evidence.prior_mean(n0)
    dispersion = evidence.dispersion(n0, mean, profile=prior.ml and prior.n0[0] is None)

    mean_variance = 0.0
    if pooled.fixed_mean is None:
        information = evidence.repeats @ (evidence.size * shrinkage(evidence.size, n0))
        mean_variance = dispersion / (information or len(totals) * family.weak_strength(mean))
    unseen_strength = family.weak_strength(mean) / dispersion
    if family.quadratic:
        unseen_strength = 1 / max(pooled.variance - dispersion, pooled.floor)
    noise_doubt = 0.0
    if family.quadratic and prior.dispersion is None and prior.n0[0] is None:
        noise_doubt = 2 / max(pooled.rows - 1, 1)
    return LevelPosterior(
        family=family,
        n0=np.array([n0]),
        prior_mean=mean + totals.origin,
        dispersion=dispersion,
        means=_level_means(totals, mean, n0) + totals.origin,
        size=np.append(totals.size, 0.0),
        log_n0_variance=log_n0_variance,
        mean_variance=mean_variance if n0 > 0 else 0.0,
        noise_doubt=noise_doubt,
        unseen_strength=unseen_strength,
    )


def _level_means(totals: Totals, mean: Array, n0: float) -> Array:
    """Return each level's posterior mean, and then the prior mean, for unseen keys."""
    weight = shrinkage(totals.size, n0)[:, None]
    seen = weight * mean + totals.total / (totals.size[:, None] + n0)
    return np.vstack([seen, np.atleast_2d(mean).mean(0)])


class _Evidence:
    """The marginal likelihood of the levels' totals, with equal levels counted once."""

    def __init__(self, family: RegressionFamily, totals: Totals, prior: Prior, pooled: Pooled):
        self.family, self.prior, self.pooled = family, prior, pooled
        self.fixed_mean = pooled.fixed_mean
        self.size, self.total, self.repeats = totals.size, totals.total, np.ones(len(totals))
        shared_mean = self.fixed_mean is None or self.fixed_mean.ndim == 1
        if len(totals) > 1000 and not family.quadratic and shared_mean and prior.n0[0] is None:
            rows, codes = distinct_rows(totals.size, *totals.total.T)
            self.size, self.total = self.size[rows], self.total[rows]
            self.repeats = np.bincount(codes).astype(float)
        self.raw = self.total / self.size[:, None]
        self.within = 0.0 if totals.scatter is None else float(totals.scatter.sum())
        self.known_dispersion = prior.dispersion
        if prior.dispersion is None and not family.quadratic:
            self.known_dispersion = 1.0 if prior.ml else within_dispersion(family, totals)
        self.centre = totals.size.mean() + family.weak_strength(pooled.start)

    def prior_mean(self, n0: float) -> Array:
        """Weigh each level by the data's share in its estimate (Bühlmann and Straub)."""
        if self.fixed_mean is not None:
            return self.fixed_mean
        weights = self.repeats * (self.size * shrinkage(self.size, n0) if n0 > 1e-100 else 1.0)
        mean = weights @ self.raw / weights.sum()
        if self.prior.ml and 0 < n0 < np.inf:
            scale = self.known_dispersion or 1.0
            data = self.size / scale, self.total / scale, self.repeats
            for _ in range(2000):
                mean, last = self.family.likelier_mean(mean, n0 / scale, *data), mean
                if np.abs(mean - last).max() <= 1e-13 * np.abs(mean).max():
                    break
        return mean

    def dispersion(self, n0: float, mean: Array, profile: bool) -> float:
        """For the Gaussian, the likeliest noise variance, or else residuals over their degrees."""
        if self.known_dispersion is not None:
            return self.known_dispersion
        weight = shrinkage(self.size, n0)
        between = self.size * (self.raw - mean)[:, 0] ** 2
        learned_mean = self.fixed_mean is None and not self.prior.ml
        if profile:
            return self.pooled.noise(
                float(self.within + between @ weight), self.pooled.rows - learned_mean
            )
        used = (1 - weight).sum()
        if self.fixed_mean is None and n0 > 0:
            used += weight**2 @ self.size / (weight @ self.size)
        return self.pooled.noise(self.within + between @ weight**2, self.pooled.rows - used)

    def slope(self, log_n0: float) -> float:
        """Return the derivative in log n0 of the log marginal likelihood and hyperprior."""
        family, n0 = self.family, float(np.exp(log_n0))
        prior_mean = self.prior_mean(n0)
        dispersion = self.dispersion(n0, prior_mean, profile=True)
        strength = (self.size + n0)[:, None]
        mean = (self.total + n0 * prior_mean) / strength
        mean = family.interior(mean)
        effect = family.natural(mean) - family.natural(prior_mean)
        slope = self.repeats @ evidence_slope(
            family, n0 / dispersion, prior_mean, effect, mean, strength / dispersion
        )
        if self.fixed_mean is None and not self.prior.ml:
            # Integrating the prior mean out, as REML does, gives back the degree it uses.
            credibility = self.size / strength[:, 0]
            share = self.repeats @ credibility**2 / (self.repeats @ credibility)
            slope -= family.free_parameters(mean.shape[1]) * share / 2
        return float(slope + self.prior.hyperprior(n0, self.centre)[0])

    def best_n0(self) -> tuple[float, float]:
        """Return the best n0, and the variance of its logarithm."""
        slope = cache(self.slope)
        lowest = np.log(1e-9 * min(self.size.min(), self.family.weak_strength(self.pooled.start)))
        highest = np.log(1e6 * max(self.size.max(), self.centre))
        best = _descending_root(slope, np.log(self.centre), lowest, highest)
        if best == highest:
            return np.inf if self.prior.ml else float(np.exp(best)), 0.0
        curvature = (slope(best) - slope(best + 0.01)) / 0.01
        return float(np.exp(best)), 1 / max(curvature, 1 / MAX_LOG_N0_VARIANCE)


def _descending_root(
    slope: Callable[[float], float], start: float, low: float, high: float
) -> float:
    """Walk uphill from `start` to the nearest maximum, or to a bound."""
    here, step = start, 1.0 if slope(start) > 0 else -1.0
    while True:
        there = min(max(here + step, low), high)
        if slope(there) * step <= 0:
            return brentq(slope, here, there, xtol=1e-10)
        if there in (low, high):
            return there
        here, step = there, step * 1.5
