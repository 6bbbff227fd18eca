"""The Tweedie's density and its two laws, none of which has a closed form.

At mean 1 and a given power, each depends only on the precision, one over the variance. So one
table over log precision serves every row.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import gammaln, ndtr, ndtri, roots_hermitenorm, softmax
from sklearn.utils import gen_batches

from .._typing import Array
from ._power import box_cox, unit_divergence

#: The log precisions that tables span. Beyond them the laws have reached their limits.
_LOW, _HIGH = -14.0, 12.0
#: The normal scores at which quantiles are kept.
_SCORES = np.linspace(-6, 6, 601)
#: With more points than this, a spline of the series is quicker than the series.
_MAX_SUMMED = 2000
_TINY = float(np.finfo(float).tiny)


def log_peak(log_precision: Array, power: float) -> Array:
    """Return the log density at 1 of an amount whose mean is 1."""
    low, high = log_precision.min(initial=np.inf), log_precision.max(initial=-np.inf)
    step = 0.03 * np.sqrt(power - 1)  # the density ripples as the power nears 1
    if log_precision.size > max(_MAX_SUMMED, (high - low) / step):
        grid = np.arange(low - 2 * step, high + 3 * step, step)
        return CubicSpline(grid, summed_peak(grid, power))(log_precision)
    return summed_peak(log_precision.ravel(), power).reshape(log_precision.shape)


def summed_peak(log_precision: Array, power: float) -> Array:
    """Dunn and Smyth's series, or the saddlepoint expansion once that is as exact."""
    precision = np.exp(log_precision)
    result = (log_precision - np.log(2 * np.pi)) / 2 - power * (3 - power) / (24 * precision)
    summed = np.flatnonzero(log_precision < _HIGH)
    for start in range(0, len(summed), 2048):
        rows = summed[start : start + 2048]
        logs = _peak_terms(precision[rows], power)[1]
        largest = logs.max(1)
        result[rows] = largest + np.log(np.exp(logs - largest[:, None]).sum(1))
    return result


def _peak_terms(precision: Array, power: float) -> tuple[Array, Array]:
    """Return the numbers of parts that an amount of 1 may have, and the log density of each."""
    shape, expected = (2 - power) / (power - 1), precision[:, None] / (2 - power)
    parts, logs = _poisson_terms(expected, np.sqrt(expected * (power - 1)))
    logs += shape * (parts * np.log(expected * shape) - expected) - gammaln(parts * shape)
    return parts, logs


def _poisson_terms(expected: Array, width: Array) -> tuple[Array, Array]:
    """Return the positive counts that matter within this `width`, and their log weights.

    A wide sum is smooth, so evenly spaced terms stand for the others.
    """
    step = np.maximum(width // 2.5, 1)
    half = int(7.5 * (width / step).max()) + 6
    parts = np.maximum(np.rint(expected) - half * step, 1) + step * np.arange(2 * half + 1)
    return parts, parts * np.log(expected) - expected - gammaln(parts + 1) + np.log(step)


def expected_divergence(precision: Array, power: float) -> Array:
    table, log = _divergence_table(power), np.log(precision)
    return np.exp(table(log.clip(table.x[0], table.x[-1])) + np.minimum(log - table.x[0], 0))


@lru_cache(8)
def _divergence_table(power: float) -> CubicSpline:
    grid, shape = np.arange(-25, 6.1, 0.5), (2 - power) / (power - 1)
    expected = np.exp(grid)[:, None] / (2 - power)
    parts, logs = _poisson_terms(expected, np.sqrt(expected))
    logs += gammaln(parts * shape + 2 - power) - gammaln(parts * shape)
    moment = np.exp(logs - (2 - power) * np.log(expected * shape)).sum(1)  # of order 2 − power
    return CubicSpline(grid, grid + np.log((1 - moment) / ((power - 1) * (2 - power))))


def concentration(precision: Array, power: float) -> Array:
    """Return the expected sum of the squared shares of the parts of an amount of 1."""
    log = np.log(precision)
    return np.exp(np.interp(log, *_concentration_table(power)) - np.maximum(log - _HIGH, 0))


@lru_cache(8)
def _concentration_table(power: float) -> tuple[Array, Array]:
    grid = np.r_[_LOW:-3:0.25, -3:4:0.1, 4 : _HIGH + 0.1 : 0.5]
    parts, logs = _peak_terms(np.exp(grid), power)
    squares = 1 / (parts * (2 - power) + power - 1)
    return grid, np.log((softmax(logs, axis=1) * squares).sum(1))


def _nodes(precision: Array, count: int) -> tuple[Array, Array]:
    """Return log ratios that are dense near zero yet reach any tail, and their weights."""
    steps, width = np.linspace(-9, 9, count), (1 + precision) ** -0.5
    return width * np.sinh(steps), width * np.cosh(steps) * (steps[1] - steps[0])


def _conjugate_masses(precision: Array, power: float, count: int) -> tuple[Array, Array]:
    """Return values of the log mean, and their unnormalised probabilities."""
    logs, weights = _nodes(precision, count)
    exponent = (1 - power) * logs - precision * unit_divergence(logs, power)
    return logs, weights * np.exp(exponent)


def _amount_masses(precision: Array, power: float, count: int) -> tuple[Array, Array, Array]:
    """Return logs of positive amounts, their probabilities, and their log densities."""
    logs, weights = _nodes(precision, count)
    logs = np.minimum(logs, 100) - np.log(_chance_of_any(precision, power))
    own = np.log(precision) + (2 - power) * logs
    peak = log_peak(own.clip(-25, 25), power) + np.minimum(own + 25, 0) / (power - 1)
    density = peak - precision * (box_cox(logs, 1) - box_cox(logs, 2 - power)) / (power - 1)
    return logs, weights * np.exp(density), density - logs


def _chance_of_any(precision: Array, power: float) -> Array:
    return -np.expm1(-precision / (2 - power))


def conjugate_moments(precision: Array, power: float) -> Array:
    """Return the conjugate law's log mass, and how far E[A] and E[η] lie from their values at 1."""
    log = np.log(np.maximum(precision, 1e-300))
    mass, *others = _moment_table(power)(log.clip(_LOW, _HIGH))
    return np.array([mass - np.minimum(log - _LOW, 0) - np.maximum(log - _HIGH, 0) / 2, *others])


@lru_cache(8)
def _moment_table(power: float) -> CubicSpline:
    grid = np.linspace(_LOW, _HIGH, 79)
    precision = np.exp(grid)
    logs, masses = _conjugate_masses(precision[:, None], power, 400)
    mass = masses.sum(1)
    moments = [(masses * box_cox(logs, k - power)).sum(1) * precision / mass for k in (2, 1)]
    return CubicSpline(grid, [np.log(mass), *moments], axis=1)


def expected_loss(mean: Array, precision: Array, certainty: Array, power: float) -> Array:
    """Return the entropy at the true mean plus its divergence from `mean`, on average.

    The true mean follows the conjugate law whose precision is `certainty`.
    """
    (scores, weights), result = roots_hermitenorm(16), np.empty(len(mean))
    for rows in gen_batches(len(mean), 2**13):
        logs, base = conjugate.log_quantile(scores, certainty[rows, None], power), precision[rows]
        own = np.log(base)[:, None] + (2 - power) * logs
        some = _chance_of_any(np.exp(own), power)
        entropy = _entropy_table(power)(own.clip(_LOW, _HIGH)) - np.maximum(own - _HIGH, 0) / 2
        entropy += np.log(mean[rows, None]) + logs - 2 * np.log(some)
        entropy = some * entropy + (1 - some) * np.exp(own) / (2 - power)
        result[rows] = (entropy + np.exp(own) * unit_divergence(-logs, power)) @ weights
    return result / weights.sum()


@lru_cache(8)
def _entropy_table(power: float) -> CubicSpline:
    """Of the positive amounts, once they are scaled to a mean of 1."""
    grid = np.linspace(_LOW, _HIGH, 105)
    precision = np.exp(grid)
    _, masses, density = _amount_masses(precision[:, None], power, 1500)
    entropy = -(masses * density).sum(1) / masses.sum(1)
    return CubicSpline(grid, entropy + 2 * np.log(_chance_of_any(precision, power)))


class _Tabulated(stats.rv_continuous):
    """A law of mean 1, whose shapes are its precision and one power for all."""

    def masses(self, precision: Array, power: float) -> tuple[Array, Array]:
        """Return values of the logarithm, and their unnormalised probabilities."""
        raise NotImplementedError

    def log_quantile(self, score: Array, precision: Array, power: float) -> Array:
        look_up, at = self._rows(precision, power), np.interp(score, _SCORES, np.r_[: len(_SCORES)])
        left = np.minimum(at.astype(np.intp), len(_SCORES) - 2)
        return look_up(left) * (1 + left - at) + look_up(left + 1) * (at - left)

    def _ppf(self, q: Array, precision: Array, power: Array) -> Array:
        return np.exp(self.log_quantile(ndtri(q), precision, float(power.flat[0])))

    def _cdf(self, x: Array, precision: Array, power: Array) -> Array:
        look_up, log = self._rows(precision, float(power.flat[0])), np.log(x)
        left = np.zeros(np.broadcast_shapes(x.shape, precision.shape), dtype=np.intp)
        for step in 2 ** np.arange(len(_SCORES).bit_length())[::-1]:  # a search in every row
            trial = np.minimum(left + step, len(_SCORES) - 2)
            left = np.where(look_up(trial) <= log, trial, left)
        low, high = look_up(left), look_up(left + 1)
        return ndtr(_SCORES[left] + (_SCORES[1] - _SCORES[0]) * (log - low) / (high - low))

    def _rows(self, precision: Array, power: float) -> Callable[[Array], Array]:
        """Return what gives each precision's log quantile at a position among the scores."""
        table = _quantile_table(self, power)
        at = (np.log(precision).clip(_LOW, _HIGH) - _LOW) / (_HIGH - _LOW) * (len(table) - 1)
        row = np.minimum(at.astype(np.intp), len(table) - 2)
        width, share = (1 + precision) ** -0.5, at - row
        return lambda at: width * (table[row, at] * (1 - share) + table[row + 1, at] * share)


@lru_cache(8)
def _quantile_table(law: _Tabulated, power: float) -> Array:
    precision = np.exp(np.linspace(_LOW, _HIGH, 313))[:, None]
    logs, masses = law.masses(precision, power)
    below = cumulative_trapezoid(masses, initial=0)
    scores = ndtri((below / below[:, -1:]).clip(1e-15, 1 - 1e-15))
    table = [np.interp(_SCORES, *row) for row in zip(scores, logs, strict=True)]
    return np.array(table) * np.sqrt(1 + precision)


class _Conjugate(_Tabulated):
    def masses(self, precision: Array, power: float) -> tuple[Array, Array]:
        return _conjugate_masses(precision, power, 1500)

    def _stats(self, precision: Array, power: Array) -> tuple[Array, Array, None, None]:
        scores, weights = roots_hermitenorm(16)
        logs = self.log_quantile(scores, precision[..., None], float(power.flat[0]))
        return np.ones(precision.shape), np.expm1(logs) ** 2 @ weights / weights.sum(), None, None


class _Amount(_Tabulated):
    """The table holds the positive amounts, scaled to a mean of 1."""

    def masses(self, precision: Array, power: float) -> tuple[Array, Array]:
        logs, masses, _ = _amount_masses(precision, power, 1500)
        return logs + np.log(_chance_of_any(precision, power)), masses

    def _ppf(self, q: Array, precision: Array, power: Array) -> Array:
        some = _chance_of_any(precision, float(power.flat[0]))
        among = np.maximum(1 - (1 - q) / some, 0)
        return (among > 0) * super()._ppf(among, precision, power) / some

    def _cdf(self, x: Array, precision: Array, power: Array) -> Array:
        some = _chance_of_any(precision, float(power.flat[0]))
        return 1 - some * (1 - super()._cdf(np.maximum(x * some, _TINY), precision, power))

    def _stats(self, precision: Array, power: Array) -> tuple[Array, Array, None, None]:
        return np.ones(precision.shape), 1 / precision, None, None


# SciPy gives no mass to the end of a support, so that of amounts starts just below zero.
conjugate, amount = _Conjugate(a=0.0, name="tweedie_mean"), _Amount(a=-_TINY, name="tweedie")
