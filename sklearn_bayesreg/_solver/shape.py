"""Learning a family's shape from the outcomes and their fitted means.

Means that follow their own rows make the noise look small. So the likelihood is Cox and Reid's:
less half of each group's leverage times the log of its information.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, minimize_scalar
from scipy.special import digamma, gammaln

from .._input.dataset import Dataset
from .._input.integers import distinct_rows, factorize
from .._input.row_sums import Outcomes, RowSums
from .._input.totals import Totals, constant, is_constant
from .._input.weights import Weighting
from .._typing import Array
from ..families import Gamma, NegativeBinomial, Tweedie
from ..families._compound import summed_peak
from ..families._power import PowerFamily
from ..families._regression import RegressionFamily
from ..families._shaped import ShapedFamily
from .closed_form import fit_levels
from .level_posterior import LevelPosterior
from .prior import Prior
from .units import Units

#: How far a learned shape's log variance may be off: for the search, a learned prior, and else.
ROUGH, CLOSE, EXACT = 1.0, 0.05, 1e-6
MAX_ROUNDS = 30
#: Nearer 1 the density has spikes, which rounded amounts would sit on. Nearer 2 it is the Gamma.
_POWERS = 1.02, 1.98
#: Where θ is this many times the mean the counts are Poisson; at the least θ nearly all are zero.
_POISSON, _LEAST_THETA = 1e4, 1e-6
#: The least squared coefficient of variation that can be told from rounding.
_LEAST_VARIATION = 1e-10
#: This share of the deviance about the pooled mean is taken for noise, even if a fit leaves none.
_LEAST_DEVIANCE = 1e-5
#: Rows whose logs lie within this of each other are taken together.
_BIN = 0.01


@dataclass
class ShapeLikelihood:
    """All in the solver's units."""

    #: With None for each parameter that is to be learned.
    given: RegressionFamily
    totals: Totals
    sums: RowSums
    #: Makes the rows, where they are at hand.
    read_rows: Callable[[], Outcomes] | None
    #: Relative weights multiply each row's size, and do not count copies of it.
    weights_are_sizes: bool

    @classmethod
    def of(
        cls,
        family: RegressionFamily,
        dataset: Dataset,
        weighting: Weighting,
        units: Units,
        dispersion: float | None,
    ) -> Self:
        """The arguments are in the user's units. A given `dispersion` is an amount's scale too."""
        totals, sums, read_rows = dataset.totals, dataset.sums, None
        if isinstance(family, PowerFamily) and (
            scale := dispersion if family.scale_is_unknown else family.scale
        ):
            family = family.with_scale(scale / units.precision)
        as_sizes = weighting.is_relative and (family.measured or bool(weighting.event))
        if dataset.observed is not None:
            read_rows = partial(Outcomes.of, dataset.observed, as_sizes, units.size)
        sums = sums.in_units(units.importance, units.precision, totals.rows.sum())
        return cls(family, units.totals(totals), sums, read_rows, as_sizes)

    def prior(self, prior: Prior, asked: RegressionFamily, is_plain: bool) -> Prior:
        """Return the prior with its dispersion relative to the family's own variance.

        Where no key is shrunk the model `is_plain`, and has the textbook's dispersion. Otherwise
        the family's variance is the least, since small levels hide part of Pearson's.
        """
        if isinstance(asked, PowerFamily):
            assert isinstance(self.given, PowerFamily)
            if prior.dispersion is None:
                dispersion = None if asked.scale_is_unknown else 1.0
            else:
                dispersion = prior.dispersion / self.given.scale
            return replace(prior, dispersion=dispersion, free_scale=is_plain)
        if isinstance(asked, NegativeBinomial):
            dispersion = prior.dispersion or (1.0 if is_plain else None)
            return replace(prior, dispersion=dispersion, free_scale=False)
        return prior

    @property
    def is_known(self) -> bool:
        return not (isinstance(self.given, ShapedFamily) and self.given.unknown)

    def start(self) -> RegressionFamily:
        """Return a family that suits the pooled mean."""
        if self.is_known:
            return self.given
        mean, family = self._pooled_means, self.given
        if not isinstance(family, PowerFamily):
            return self.best(family, mean, np.zeros(len(mean)))
        family = Tweedie(1.5, family.scale) if family.needs_rows else family
        return self._with_scale(family, mean, np.zeros(len(mean)))

    def best(
        self, family: RegressionFamily, mean: Array, variance: Array, is_mode: bool = True
    ) -> RegressionFamily:
        """Return the family that suits the last one's fit: each group's mean and variance in η."""
        if not is_mode:  # Laplace's approximation is at the mode, which lies below the mean
            skew = family.gradient(mean, family.variance_slope(mean)) - 1
            mean, variance = mean / (1 + skew * variance), variance / (1 + skew * variance)
        leverage = self.totals.size * family.information(mean) * variance
        if not isinstance(family, PowerFamily):
            return NegativeBinomial(self._theta(mean, leverage))
        if self.given.needs_rows:
            family = Tweedie(self._power(family, mean, leverage), family.scale)
        return self._with_scale(family, mean, leverage)

    def fit_levels(self, prior: Prior) -> LevelPosterior:
        """Return the posterior of one key whose levels are the groups, with its shape learned."""
        posterior = fit_levels(self.start(), self.totals, prior)
        for _ in range(0 if self.is_known else MAX_ROUNDS):
            last, mean = posterior.family, posterior.family.interior(posterior.means[:-1, 0])
            variance = (
                (posterior.n0 > 0) / (self.totals.size + posterior.n0) / last.information(mean)
            )
            if self.distance(family := self.best(last, mean, variance, False), last) < CLOSE:
                break
            posterior = fit_levels(family, self.totals, prior)
        return posterior

    def distance(self, first: RegressionFamily, second: RegressionFamily) -> float:
        """Return how far apart the log variances lie, at a low and at a high mean."""
        means = self._pooled_mean * np.array([1 / 3, 3])
        return float(np.abs(np.log(first.variance(means) / second.variance(means))).max())

    def log_base(self, family: RegressionFamily) -> float:
        """Return the part of the log-likelihood that no mean moves, or NaN if totals hide it.

        For the Gaussian it leaves out all that the dispersion moves.
        """
        sums, from_rows = self.sums, self.weights_are_sizes
        if family.quadratic:
            return sums.log_weights / 2
        if isinstance(family, Gamma) and not from_rows:
            shape, count = 1 / family.scale, self.totals.rows.sum()
            return count * (shape * np.log(shape) - gammaln(shape)) + (shape - 1) * sums.moment
        if not (from_rows or isinstance(family, Tweedie) or self.given.needs_rows):
            return sums.log_base
        if self.read_rows is None:
            return np.nan
        rows = self._rows if family.measured else self._distinct
        log_base = float(rows.copies @ family.log_base(rows.size, rows.total))
        return log_base + rows.log_weights * family.measured

    @cached_property
    def _rows(self) -> Outcomes:
        assert self.read_rows is not None
        return self.read_rows()

    @cached_property
    def _sizes_vary(self) -> bool:
        totals = self.totals
        equal = totals.size.sum() ** 2 / totals.rows.sum()
        return bool(totals.full_size_squares().sum() > equal * (1 + 1e-9))

    @cached_property
    def _pooled_mean(self) -> float:
        return float((self.totals.total.sum() or 0.5) / self.totals.size.sum())

    @property
    def _pooled_means(self) -> Array:
        return constant(self._pooled_mean, len(self.totals))

    @cached_property
    def _distinct(self) -> Outcomes:
        rows = self._rows
        first, codes = distinct_rows(rows.total, *[rows.size][is_constant(rows.size) :])
        return Outcomes(np.bincount(codes, rows.copies), rows.size[first], rows.total[first])

    @cached_property
    def _positive(self) -> tuple[Array, Array, Array]:
        """The copies, log size and log rate of the rows that are not zero."""
        rows, kept = self._rows, np.flatnonzero(self._rows.total)
        return (
            rows.copies[kept],
            np.log(rows.size[kept]),
            np.log(rows.total[kept] / rows.size[kept]),
        )

    def _theta(self, mean: Array, leverage: Array) -> float:
        rows, size, total = self._distinct, self.totals.size, self.totals.total[:, 0]

        def slope(log_theta: float) -> float:
            theta = np.exp(log_theta)
            own = rows.size * theta
            rise = rows.copies @ (own * (digamma(own + rows.total) - digamma(own)))
            rise += (theta * (size * mean - total) - leverage * mean / 2) @ (1 / (theta + mean))
            return rise - theta * size @ np.log1p(mean / theta)

        high = np.log(_POISSON * self._pooled_mean)
        low = np.log(_LEAST_THETA * min(self._pooled_mean, self.totals.rows.sum() / size.sum()))
        if not total.any() or slope(high) >= 0:
            return np.exp(high)
        return np.exp(low if slope(low) <= 0 else brentq(slope, low, high, xtol=1e-10))

    def _power(self, family: PowerFamily, mean: Array, leverage: Array) -> float:
        """Maximise the likelihood, with the scale at its best for each power unless it is given."""
        copies, log_size, log_rate = self._positive
        if not len(copies):
            return family.exponent
        log_mean, df, given = np.log(mean), leverage.sum(), cast(PowerFamily, self.given)

        def loss(power: float) -> float:
            deviance = self._half_deviance(Tweedie(power), mean)
            logs, counts = _histogram(log_size + (2 - power) * log_rate, copies)
            centre, reach = np.log(family.scale), 3.0 * given.scale_is_unknown
            centre += bool(reach) * (family.exponent - power) * np.log(self._pooled_mean)
            low, high = logs[0] - centre - reach - 0.3, logs[-1] - centre + reach + 0.3
            grid = np.linspace(low, high, 60)
            peak = CubicSpline(grid, summed_peak(grid, power))

            def at(shift: float) -> float:
                log_scale = centre + shift
                fit = deviance * np.exp(-log_scale) - counts @ peak(logs - log_scale)
                return fit + ((2 - power) * leverage @ log_mean - df * log_scale) / 2

            return minimize_scalar(at, bounds=(-reach, reach), options={"xatol": 1e-4}).fun

        return round(minimize_scalar(loss, bounds=_POWERS, options={"xatol": 2e-3}).x, 3)

    def _half_deviance(self, family: PowerFamily, mean: Array) -> float:
        """At a scale of 1."""
        p, size, moment = family.exponent, self.totals.size, self.sums.moment
        if self.given.needs_rows:
            copies, log_size, log_rate = self._positive
            moment = float(copies @ np.exp(log_size + (2 - p) * log_rate))
        least = moment + size.sum() if p == 2 else moment / ((2 - p) * (p - 1))
        return family.linear_loss(mean, size, self.totals.total[:, 0]).sum() * family.scale - least

    def _log_precisions(self, power: float, mean: Array, leverage: Array) -> list[Array]:
        """Return the rows' log precisions at a scale of 1, in bins, with their counts and df."""
        size, rows, logs, spread = self.totals.size, self.totals.rows, np.log(mean), 0.0
        if self._sizes_vary:
            # An engine pools equal rows of X and loses their sizes, so all input is pooled alike.
            codes = factorize(np.rint(logs * 1e8).astype(np.int64))[1]
            size, rows, logs, leverage = (
                np.bincount(codes, own) for own in (size, rows, rows * logs, leverage)
            )
            logs, equal = logs / rows, float(size @ (size / rows))
            spread = np.log(self.totals.full_size_squares().sum() / equal)
        logs, *sums = _histogram(np.log(size / rows) + (2 - power) * logs, rows, leverage)
        if not spread > 1e-9:
            return [logs, *sums]
        # The pooled sizes are taken as lognormal, by three-point Gauss–Hermite.
        shifts = np.sqrt(3 * spread) * np.array([-1, 0, 1]) - spread / 2
        return [np.add.outer(shifts, logs).ravel(), *(np.kron([1, 4, 1], own / 6) for own in sums)]

    def _with_scale(self, family: PowerFamily, mean: Array, leverage: Array) -> PowerFamily:
        """Make the deviance what is expected. Totals suffice, and for the Gamma it is likeliest."""
        assert isinstance(self.given, PowerFamily)
        if not self.given.scale_is_unknown:
            return family.with_scale(self.given.scale)
        totals, p = self.totals, family.exponent
        logs, counts, df = self._log_precisions(p, mean, leverage)
        typical = float(counts @ logs / counts.sum())
        deviance = self._half_deviance(family, mean)

        def excess(log_scale: float) -> float:
            precision = np.exp(logs - log_scale)
            below, at, above = family.expected_divergence(
                np.outer(np.exp([-0.1, 0, 0.1]), precision)
            )
            # A df takes up half a unit. But where rows hold few events the expectation grows with
            # the mean, whose posterior lies above its mode, and that makes up for it.
            slope, bend = (
                (2 - p) * (above - below) / 0.2,
                (2 - p) ** 2 * (above - 2 * at + below) / 0.01,
            )
            taken = 0.5 - (bend / 2 + (p - 1.5) * slope) / precision
            return np.exp(log_scale) * (counts @ at - df @ taken) - deviance

        # No row's expected half deviance reaches 1, so the root lies above the first point.
        noise = max(deviance, _LEAST_DEVIANCE * self._half_deviance(family, self._pooled_means))
        least = max(noise / counts.sum(), _LEAST_VARIATION * np.exp(typical))
        low = np.log(least)
        if not totals.total.any() or counts.sum() - df.sum() <= 1:  # nothing to go on
            return family.with_scale(np.exp(typical))
        if excess(low) >= 0:
            return family.with_scale(least)
        while (before := excess(low)) < excess(low + 1) < 0 and before < 0:
            low += 1
        found = brentq(excess, low, low + 1, xtol=1e-12) if excess(low + 1) >= 0 else low
        return family.with_scale(np.exp(found))


def _histogram(values: Array, weights: Array, *others: Array) -> list[Array]:
    """Return the mean value, the weight and the sums of any `others`, in each bin that is used."""
    values = values - (centre := weights @ values / weights.sum())
    bins = np.rint(values / _BIN).astype(np.intp)
    bins -= bins.min()
    sums = np.array([np.bincount(bins, own) for own in (weights * values, weights, *others)])
    sums = sums[:, sums[1] > 0]
    return [sums[0] / sums[1] + centre, *sums[1:]]
