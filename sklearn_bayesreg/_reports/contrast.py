"""The effect of setting a column to one value rather than another."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import optimize
from scipy.special import ndtr, ndtri

from .._solver.distributions import channel_mean, conjugate, exceeds_independent, quadrature
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._solver.prior import weak_n0
from .._typing import Array
from ..families._regression import RegressionFamily
from ..regularizer import posterior_mean
from ..terms import Key, RandomSlope
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.population import Population
from .loosening import free_directions, kept_strength, loosened_moments, prior_precisions
from .parts import Part, parts_reading
from .standardise import standardise

SCALES = "difference", "ratio", "link"
#: A variance this many times that of the overall mean is set by rounding, and not by data.
_UNIDENTIFIED = 1e10


class UnidentifiedError(ValueError):
    """The data say nothing about a contrast."""


def level_contrast(
    posterior: LevelPosterior,
    key: KeyBasis,
    levels: Array,
    scale: str,
    coverage: float,
    learned: bool,
) -> dict[str, Array]:
    """Compare two levels of a one-key model, by their conjugate distributions."""
    family, totals = posterior.family, key.totals
    estimate = _compare(family, scale, *posterior.means[levels])
    if levels[0] == levels[1]:
        return _table(estimate, 0 * estimate, np.stack([estimate] * 2), 0 * estimate + 0.5)
    if learned:
        weak = weak_n0(family, posterior.prior_mean) * (not family.quadratic)
        n0 = max(kept_strength(key.width) * posterior.n0, min(posterior.n0, weak))
        priors = posterior.seen_priors
        means = posterior_mean(
            family, priors, n0, totals.means() + totals.origin, totals.size[:, None]
        )
        doubt = posterior.log_n0_variance * kept_strength(key.width)
        posterior = replace(posterior, n0=n0, means=means, log_n0_variance=doubt)
    mean, strength = family.interior(posterior.means[levels]), posterior.own_strength(levels)
    chance = exceeds_independent(family, mean[:1], strength[:1], mean[1:], strength[1:])[0]
    pair = Pair(family, family.channel_link(mean), np.zeros((2, *mean.shape)))
    pair.covariance[[0, 1], [0, 1]] = 1 / (strength * family.information(mean))
    if scale == "link":
        pair = replace(pair, link=family.identify(family.link(mean)))
        pair.covariance[:] *= family.own_share(posterior.prior_mean)
    if learned:
        estimate = pair.limited(estimate, scale)
    if family.quadratic or (family.vector and scale == "link"):
        return _table(estimate, *pair.spread(scale, coverage), chance)
    law, arguments = conjugate(family, mean, strength)
    bounds = [
        _exact_bounds(family, scale, coverage, law, [own[:, at] for own in arguments])
        for at in range(mean.shape[1])
    ]
    return _table(estimate, pair.spread(scale, coverage)[0], np.transpose(bounds), chance)


def contrast(
    fitted: Fitted,
    population: Population,
    at: int,
    values: Array,
    scale: str,
    coverage: float,
    learned: list[bool],
) -> dict[str, Array]:
    """Compare two values of a column. `learned` says which terms' priors the data chose."""
    posterior = cast(NormalPosterior, fitted.posterior)
    family, found = posterior.family, standardise(fitted, population, {at: values})
    plain, mean = found.plain_rows.toarray(), found.mean
    apart = plain[0] - plain[1]
    estimate = apart @ posterior.coefficients if scale == "link" else _compare(family, scale, *mean)
    if np.array_equal(values[:1], values[1:], equal_nan=True):
        return _table(estimate, 0 * estimate, np.stack([estimate] * 2), 0 * estimate + 0.5)
    _check_identified(posterior, population, apart)

    response = found.response
    if scale == "link":
        link, response = plain @ posterior.coefficients, np.ones(mean.shape)
        rows = np.repeat(np.stack([apart, -apart])[..., None] / 2, mean.shape[1], axis=2)
    else:
        link = family.channel_link(mean)
        rows = np.stack([own.toarray() for own in found.rows], axis=-1) + found.shared
    parts = parts_reading(fitted, [at])
    free = free_directions(parts, population, at, values, learned)
    moves, covariance = loosened_moments(posterior, rows, *free)
    for part in _sampled(parts, at):
        shares = rows[:, part.slots]
        spread = posterior.unseen_variance[part.number]
        covariance += np.einsum("ajk,bjk->abk", shares, shares) * spread
    covariance[[0, 1], [0, 1]] += found.unknown
    covariance *= response * response[:, None]
    if scale == "link":
        covariance *= family.own_share(posterior.prior_mean)
    else:
        moves = family.apply_information(mean, moves) / family.information(mean)
    pair = Pair(family, link + response * moves, covariance)
    return _table(pair.limited(estimate, scale), *pair.spread(scale, coverage), pair.prob_greater)


@dataclass(frozen=True)
class Pair:
    """Two means, jointly normal on the scale of `channel_link`. Channels are on the last axis."""

    family: RegressionFamily
    link: Array
    covariance: Array

    @property
    def prob_greater(self) -> Array:
        return ndtr((self.link[0] - self.link[1]) / self._moved(np.array([[1.0], [-1.0]]))[0])

    def spread(self, scale: str, coverage: float) -> tuple[Array, Array]:
        """Return the standard deviation by the delta method, and bounds.

        Those are found on the link scale, along the gradient, so they keep to what is possible.
        """
        family, mean = self.family, self.family.interior(channel_mean(self.family, self.link))
        gradient = np.array([[1.0], [-1.0]]) * (1 if scale == "link" else family.mean_slope(mean))
        if scale == "ratio":
            gradient *= mean[::-1] / mean[1] ** 2
        std, move = self._moved(gradient)
        ends = self.link + ndtri((1 + coverage) / 2) * np.stack([-move, move])
        if scale == "link":
            return std, ends[:, 0] - ends[:, 1]
        first, second = family.interior(channel_mean(family, ends)).swapaxes(0, 1)
        if scale == "difference":
            return std, first - second
        return std, np.where(second > 0, first / second, np.array([[-np.inf], [np.inf]]))

    def limited(self, estimate: Array, scale: str) -> Array:
        """Keep a shrunk estimate within the 80% interval: Efron and Morris's limited translation.

        A prior that pulls it further than that has been learned from effects unlike this one.
        """
        return np.clip(estimate, *self.spread(scale, 0.8)[1])

    def _moved(self, gradient: Array) -> tuple[Array, Array]:
        """Return a combination's standard deviation, and how both move when it rises by that."""
        crossed = (self.covariance * gradient).sum(1)
        std = np.sqrt(np.maximum((crossed * gradient).sum(0), 1e-300))
        return std, crossed / std


def _sampled(parts: list[Part], at: int) -> list[Part]:
    """Return the terms by which the column's own effect varies from group to group.

    As in a mixed model, the groups are a sample, and other groups would give another average.
    """
    if not any(part.within([at]) for part in parts):
        return []
    return [
        part
        for part in parts
        if part.fitted.n0[part.position] > 0
        and not part.within([at])
        and (
            isinstance(term := part.basis.term, Key)
            or (isinstance(term, RandomSlope) and part.basis.columns[0] == at)
        )
    ]


def _check_identified(posterior: NormalPosterior, population: Population, apart: Array) -> None:
    family, covariance = posterior.family, posterior.covariances[0]
    variance = apart @ covariance.apply(apart)
    mean = family.interior(population.cells.overall(family)[0])
    information = population.size * family.information(mean)[0, 0] / posterior.dispersion
    unbounded = variance * information > _UNIDENTIFIED * (apart @ apart)
    if unbounded or abs(1 - variance * prior_precisions(posterior, apart)[1, 0]) < 1e-7:
        raise UnidentifiedError(
            "terms without shrinkage account for all the difference, as when a key with n0=0 or "
            "a Fixed one is nested in this column, or a level has no events. Let those terms shrink"
        )


def _compare(family: RegressionFamily, scale: str, first: Array, second: Array) -> Array:
    if scale == "link":
        first, second = (family.identify(family.link(family.interior(m))) for m in (first, second))
    if scale != "ratio":
        return first - second
    if second.min() <= 0 or first.min() < 0:
        raise ValueError(
            f"scale='ratio' needs positive means; they are {first.min():g} and {second.min():g}. "
            "Use scale='difference'."
        )
    return first / second


def _exact_bounds(
    family: RegressionFamily, scale: str, coverage: float, law: Any, arguments: list[Array]
) -> Array:
    """Return quantiles of the comparison of two independent means.

    As in `exceeds_independent`, the wider one's distribution is averaged over the narrower one's.
    """
    maps: dict[str, Any] = {
        "difference": (np.asarray, np.asarray),
        "ratio": (np.log, np.exp),
        "link": (family.link, family.inverse_link),
    }
    forward, back = maps[scale]
    nodes, weights = quadrature()
    points = forward(family.interior(law.ppf(nodes[:, None], *arguments)))
    spread = weights @ (points - weights @ points) ** 2
    narrow, wide = (0, 1) if spread[0] < spread[1] else (1, 0)
    own, known = [values[wide] for values in arguments], points[:, narrow]
    low, high = points[0, wide] - known[-1], points[-1, wide] - known[0]

    def excess(gap: float, tail: float) -> float:
        return float(weights @ law.cdf(back(known + gap), *own) - tail)

    bounds = np.array([low, high])
    for end, tail in enumerate([(1 - coverage) / 2, (1 + coverage) / 2]):
        if excess(low, tail) < 0 < excess(high, tail):
            bounds[end] = optimize.brentq(excess, low, high, (tail,), xtol=1e-12 * (high - low))
    bounds = bounds if wide == 0 else -bounds[::-1]
    return np.exp(bounds) if scale == "ratio" else bounds


def _table(estimate: Array, std: Array, bounds: Array, chance: Array) -> dict[str, Array]:
    """Bounds that count on less of the prior than the estimate does still hold the estimate."""
    return {
        "estimate": estimate,
        "std": std,
        "lower": np.minimum(bounds[0], estimate),
        "upper": np.maximum(bounds[1], estimate),
        "prob_greater": chance,
    }
