"""The table behind `term_summary`: how far each term moves η, and how well that is known."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import stats

from .._solver.distributions import central_interval, conjugate
from .._solver.normal_posterior import NormalPosterior
from .._solver.posterior import Posterior
from .._typing import Array
from ..regularizer import shrinkage
from ..terms.base import Basis, Fitted
from ..terms.fixed import FixedSlope
from ..terms.key import KeyBasis
from ..terms.random_slope import RandomSlope, RandomSlopeBasis, SharedCovariance
from ..terms.slopes import SlopesBasis
from .parts import as_normal


class Spread(NamedTuple):
    #: The standard deviation and its bounds.
    sd: Array
    df: float
    #: What it adds to the variance of η over the rows.
    variance: float


def term_table(fitted: Fitted, coverage: float, ml: bool) -> dict[str, Array]:
    spreads = _Spreads(fitted, np.array([1 - coverage, 1 + coverage]) / 2, ml)
    rows = [(basis, n0, spreads.of(basis, n0)) for basis, n0 in _reported(fitted)]
    sd, lower, upper = np.reshape([spread.sd for *_, spread in rows], (-1, 3)).T
    variances = np.array([spread.variance for *_, spread in rows])
    table = {
        "term": np.array([str(basis.name) for basis, *_ in rows], dtype=object),
        "n0": np.array([n0 for _, n0, _ in rows]),
        "sd": sd,
        "lower": lower,
        "upper": upper,
        "df": np.array([spread.df for *_, spread in rows]),
        "share": variances / (variances.sum() + _noise(fitted)),
    }
    for slopes in spreads.correlated.values():
        names = ["correlation", *(f"correlation_{own.term.columns[0]}" for own in slopes)]
        for number, slope in enumerate(slopes, 1):
            for name, value in zip(names[:number], slope.term.form, strict=False):
                column = table.setdefault(name, np.full(len(rows), np.nan))
                column[[basis is slope for basis, *_ in rows]] = value
    return table


def _reported(fitted: Fitted) -> Iterator[tuple[Basis, float]]:
    """The slopes have no row if each is fixed, and so has its own."""
    n_fixed = sum(isinstance(basis, FixedSlope) for basis in fitted.terms)
    for basis, n0 in zip(fitted.terms, fitted.n0, strict=True):
        if not isinstance(basis, SlopesBasis) or basis.width > n_fixed:
            yield basis, n0


def _noise(fitted: Fitted) -> float:
    """Return one observation's noise on the link scale, as Nakagawa and Schielzeth take it."""
    posterior = fitted.posterior
    if posterior.family.has_trials:
        return np.pi**2 / 3 / (1 + posterior.family.vector)  # a class has half of a logit's
    noise = posterior.dispersion / posterior.family.information(posterior.prior_mean)[0]
    return float(noise if posterior.family.quadratic else np.log1p(noise))


class _Spreads:
    def __init__(self, fitted: Fitted, tails: Array, ml: bool) -> None:
        self.fitted, self.tails, self.ml = fitted, tails, ml
        self.posterior: Posterior = fitted.posterior
        self.free = self.posterior.family.free_parameters(len(self.posterior.prior_mean))
        self.n0 = {
            b.term: n0 / fitted.units.size for b, n0 in zip(fitted.terms, fitted.n0, strict=True)
        }
        #: By their key.
        self.correlated: dict[Any, list[RandomSlopeBasis]] = {}
        for basis in fitted.terms:
            if isinstance(basis, RandomSlopeBasis) and basis.is_centred:
                self.correlated.setdefault(cast(RandomSlope, basis.term).key, []).append(basis)

    def of(self, basis: Basis, n0: float) -> Spread:
        if isinstance(basis, KeyBasis | RandomSlopeBasis) and n0 > 0:
            return self._between_levels(basis)
        return self._over_rows(basis)

    def _between_levels(self, basis: KeyBasis | RandomSlopeBasis) -> Spread:
        """The prior's standard deviation, with the bounds of Satterthwaite's χ².

        The levels' squared effects are in part noise: all but their `reliability`.
        """
        levels = (basis if isinstance(basis, KeyBasis) else basis.key).totals
        size = levels.size
        block, n0 = self.fitted.block(basis), self.n0[basis.term]
        finite = min(n0, 1e6 * size.mean())
        credibility = np.zeros(1) if block is None else 1 - self.posterior.prior_weights(block)
        df = self.free * credibility.sum()
        if n0 > finite or not df > 0:
            credibility = 1 - shrinkage(size, finite)
        degrees = self.free * credibility.sum() ** 2 / (credibility @ credibility)
        reliability = credibility @ credibility / credibility.sum()
        # The levels' average is the intercept's or the overall slope's.
        others = max(len(size) - 1, 1) / len(size)
        degrees, reliability = degrees * others, min(reliability / others, 1)
        # At the maximum, the likelihood's slope cancels the hyperprior's.
        excess = 0.0 if self.ml else (3 * reliability - 2) / (degrees * reliability)
        slopes = self.correlated.get(basis.term, [basis])
        if (errors := getattr(slopes[0], "errors", None)) is not None:
            error, pull = errors[int(basis is slopes[0])]
            reliability = min(np.sqrt(2 / (degrees * error)), 1)
            excess = reliability * pull
        if not self.posterior.family.has_trials:  # the noise is an estimate too
            degrees = 1 / (1 / degrees + (1 - reliability) ** 2 / max(levels.rows.sum() - df, 1))
        # The interval spans what the likelihood alone suggests, and the estimate.
        centres = np.sort([max(1 + excess, 1 - reliability), 1])
        ratios = centres * degrees / stats.chi2.isf(self.tails, degrees)
        ratios = np.maximum(1 + (ratios - 1) / reliability, 0)
        ratios = np.array([1, min(ratios[0], 1), max(ratios[1], 1)])
        ratios[:2] *= np.isfinite(n0)
        sd = self._prior_sd(basis, finite / np.maximum(ratios, 1e-30)) * (ratios > 0)
        if self._is_skewed(basis):
            # The bounds also hold normal effects that would pass for this conjugate prior.
            sd[1] = np.sqrt(np.log1p(sd[1] ** 2))
            sd[2] = max(sd[2], self._normal_sd(finite / ratios[2:], self.posterior.prior_mean)[0])
        if isinstance(basis, RandomSlopeBasis):
            return Spread(sd * basis.scale, df, sd[0] ** 2)
        return Spread(sd, df, self._at_means(basis, sd[0] ** 2))

    def _at_means(self, key: KeyBasis, at_zero: float) -> float:
        """Return the variance between a key's levels where its slopes' columns are average."""
        variance = at_zero
        if slopes := self.correlated.get(key.term):
            n0 = [self.n0[own.term] for own in (key, *slopes)]
            covariance = cast(Array, SharedCovariance(slopes, [*n0], False).prior.covariance)
            variance *= n0[0] * covariance[0, 0]
        for slope in self.fitted.terms:
            is_own = isinstance(slope, RandomSlopeBasis) and slope.key.name == key.name
            if is_own and 0 < (own := self.n0[slope.term]) < np.inf:
                offset = cast(RandomSlopeBasis, slope).mean_square - 1
                variance += offset * self._prior_sd(slope, np.array([own]))[0] ** 2
        return variance

    def _is_skewed(self, basis: Basis) -> bool:
        is_conjugate = isinstance(basis, KeyBasis) and basis.is_conjugate
        return is_conjugate and not (
            self.posterior.family.quadratic or basis.term in self.correlated
        )

    def _strength(self, n0: Array) -> Array:
        noise = getattr(self.posterior, "learned_with", None) or self.posterior.dispersion
        return (n0 / noise)[:, None]

    def _normal_sd(self, n0: Array, mean: Array) -> Array:
        family = self.posterior.family
        variances = family.own_share(mean) / family.information(mean) / self._strength(n0)
        return np.sqrt(variances.mean(1))

    def _prior_sd(self, basis: Basis, n0: Array) -> Array:
        """A conjugate prior may have one long tail on the link scale, so quantiles measure it."""
        family, mean = self.posterior.family, self.posterior.prior_mean
        if not self._is_skewed(basis):
            return self._normal_sd(n0, np.full(len(mean), 1 / len(mean)) if family.vector else mean)
        law, arguments = conjugate(family, np.tile(mean, (len(n0), 1)), self._strength(n0))
        ends = central_interval(law, arguments, 1 - 2 * stats.norm.sf(1))
        low, high = (family.channel_link(family.interior(ends[..., end])) for end in (0, 1))
        return np.sqrt(np.mean(family.own_share(mean) * ((high - low) / 2) ** 2, 1))

    @cached_property
    def _normal(self) -> Fitted:
        return as_normal(self.fitted)

    def _over_rows(self, basis: Basis) -> Spread:
        """The fitted effect's standard deviation, with the delta method's bounds."""
        fitted = self._normal
        posterior, (holder, kept) = cast(NormalPosterior, fitted.posterior), basis.described(fitted)
        if (block := fitted.block(holder)) is None:
            return Spread(np.zeros(3), 0.0, 0.0)
        slots = posterior.slices[block].start + kept
        rows: Array = np.zeros(posterior.coefficients.shape)
        rows[slots] = basis.covariances(fitted, posterior.effects(block))[kept]
        variance = abs(np.vdot(rows, posterior.coefficients)) / rows.shape[1]
        pairs = zip(posterior.covariances, rows.T, strict=True)
        error = np.sqrt(abs(sum(row @ own.apply(row) for own, row in pairs)) / (variance + 1e-300))
        sd = np.sqrt(variance) + np.r_[0, stats.norm.ppf(self.tails)] * error / rows.shape[1]
        df = posterior.credibility[slots].sum() - basis.spans_intercept
        return Spread(np.maximum(sd, 0), self.free * df, variance)
