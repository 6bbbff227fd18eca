"""Quantiles and comparisons of conjugate distributions, each distinct one computed once."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import expit, ndtri

from .._input.batches import batches
from .._input.integers import distinct_rows
from .._typing import Array
from ..families._regression import Forecast, RegressionFamily

#: Beyond this many expected events a conjugate distribution is a point, to about seven digits.
_MAX_SHAPE = 1e14
#: From this many distributions up, quantiles are interpolated between this many nodes squared.
_MANY, _NODES = 10_000, 24


def conjugate(
    family: RegressionFamily, mean: Array, strength: Array
) -> tuple[Any, tuple[Array, ...]]:
    """Return the SciPy distribution and full-shaped arguments, within what SciPy can handle."""
    law, arguments = family.conjugate(mean, bounded(family, mean, strength))
    return law, tuple(np.broadcast_to(argument, mean.shape) for argument in arguments)


def bounded(family: RegressionFamily, mean: Array, strength: Array) -> Array:
    if family.quadratic:
        return strength
    shape = mean if family.is_canonical else family.information(family.interior(mean))
    return np.minimum(strength, _MAX_SHAPE / np.maximum(shape.max(-1, keepdims=True), 1e-100))


def central_interval(law: Any, arguments: tuple[Array, ...], coverage: float) -> Array:
    """Return equal-tailed bounds on a new last axis."""
    return _quantiles(law, arguments, np.array([(1 - coverage) / 2, (1 + coverage) / 2]))


def _quantiles(law: Any, arguments: tuple[Array, ...], tails: Array) -> Array:
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    flat = [np.broadcast_to(argument, shape).ravel() for argument in arguments]
    rows, inverse = distinct_rows(*flat)
    bounds = law.ppf(tails, *(argument[rows, None] for argument in flat))
    return bounds.take(inverse, axis=0).reshape(*shape, len(tails))


def observation_interval(
    family: RegressionFamily, forecast: Forecast, size: Array, coverage: float
) -> Array:
    """Return bounds for new outcomes. Nothing falls below zero, so that tail's share goes above."""
    law, arguments = family.predictive(forecast, size)
    bounds = central_interval(law, arguments, coverage)
    # The Poisson's bounds are documented as the plain quantiles.
    if not family.is_canonical and (from_zero := bounds[:, 0] == 0).any():
        own = tuple(np.broadcast_to(argument, len(bounds))[from_zero] for argument in arguments)
        bounds[from_zero, 1:] = _quantiles(law, own, np.array([coverage]))
    return bounds


def conjugate_interval(
    family: RegressionFamily, mean: Array, strength: Array, coverage: float
) -> Array:
    """Return `central_interval` of conjugate distributions, by interpolation if they are many."""
    if family.quadratic:
        margin = ndtri((1 + coverage) / 2) / np.sqrt(strength)
        return np.stack([mean - margin, mean + margin], axis=-1)
    if mean.size < _MANY:
        return central_interval(*conjugate(family, mean, strength), coverage)
    strength = np.broadcast_to(bounded(family, mean, strength), mean.shape).ravel()
    rows, inverse = distinct_rows(mean.ravel(), strength)
    means, strength = mean.reshape(-1, 1)[rows], strength[rows, None]
    bounds = np.full((len(rows), 2), np.nan)
    if len(rows) >= _MANY:
        bounds = _interpolated(family, means, strength, coverage)
    if (rest := np.isnan(bounds[:, 0])).any():
        law, arguments = conjugate(family, means[rest], strength[rest])
        bounds[rest] = central_interval(law, arguments, coverage)[:, 0]
    return bounds.take(inverse, axis=0).reshape(*mean.shape, 2)


def _interpolated(family: RegressionFamily, mean: Array, strength: Array, coverage: float) -> Array:
    """A bound's distance on the link scale is smooth in the link and in its log precision.

    Return Chebyshev's interpolant of that, and NaN for outliers or if it has not converged.
    """
    mean, bounds = family.interior(mean), np.full((len(mean), 2), np.nan)
    place = np.hstack([family.channel_link(mean), np.log(strength * family.information(mean))])
    low, high = np.quantile(place[:: len(place) // 5000], [0.001, 0.999], axis=0)
    middle, radius = (low + high) / 2, (high - low) / 2 + 1e-6
    nodes = chebyshev.chebpts1(_NODES)
    link, precision = (
        own.reshape(-1, 1)
        for own in np.meshgrid(*(middle + radius * nodes[:, None]).T, indexing="ij")
    )
    means, precision = family.interior(channel_mean(family, link)), np.exp(precision)
    exact = central_interval(
        *conjugate(family, means, precision / family.information(means)), coverage
    )
    distances = (family.channel_link(family.interior(exact[:, 0])) - link) * np.sqrt(precision)
    fit = np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
    series = fit @ distances.T.reshape(2, _NODES, _NODES) @ fit.T
    if not max(np.abs(series[:, -2:]).max(), np.abs(series[..., -2:]).max()) < 1e-7:
        return bounds
    inside = np.flatnonzero((np.abs(place - middle) <= radius).all(1))
    for batch in batches(len(inside), 4096):
        own = place[inside[batch]]
        x, y = (chebyshev.chebvander(side, _NODES - 1) for side in ((own - middle) / radius).T)
        distances = np.einsum("eij,ij->ie", x @ series, y) * np.exp(-own[:, 1:] / 2)
        bounds[inside[batch]] = channel_mean(family, own[:, :1] + distances)
    return bounds


def channel_mean(family: RegressionFamily, link: Array) -> Array:
    """Undo `channel_link`."""
    return expit(link) if family.vector else family.inverse_link(link)


def exceeds_independent(
    family: RegressionFamily, mean_a: Array, strength_a: Array, mean_b: Array, strength_b: Array
) -> Array:
    """Return P(A > B) for independent conjugate distributions.

    The wider one's distribution function is averaged over the narrower one's quantiles.
    """
    law, a = conjugate(family, mean_a, strength_a)
    _, b = conjugate(family, mean_b, strength_b)
    # Widths are compared on the link scale, where these distributions are closest to normal.
    a_is_narrower = (
        strength_a * family.information(mean_a) >= strength_b * family.information(mean_b)
    ).ravel()
    narrow = [np.where(a_is_narrower, x.ravel(), y.ravel()) for x, y in zip(a, b, strict=True)]
    wide = [np.where(a_is_narrower, y.ravel(), x.ravel()) for x, y in zip(a, b, strict=True)]
    nodes, weights = quadrature()
    result = np.empty(len(a_is_narrower))
    for rows in batches(len(result), 4096):
        chosen, inverse = distinct_rows(*(x[rows] for x in narrow))
        quantiles = law.ppf(nodes, *(x[rows][chosen, None] for x in narrow))[inverse]
        result[rows] = law.cdf(quantiles, *(x[rows, None] for x in wide)) @ weights
    result = np.where(a_is_narrower, result, 1 - result).reshape(mean_a.shape)
    return np.where((mean_a == mean_b) & (strength_a == strength_b), 0.5, result)


def quadrature() -> tuple[Array, Array]:
    """Return the tanh-sinh rule on (0, 1), which singular ends do not slow."""
    t = np.linspace(-3, 3, 49)
    nodes = expit(np.pi * np.sinh(t))
    weights = nodes * (1 - nodes) * np.cosh(t)
    return nodes, weights / weights.sum()


def q_values(error_chance: Array) -> Array:
    """Return the expected share of false discoveries if every level as sure as this is chosen."""
    result, counts = np.empty(error_chance.shape), np.arange(1, len(error_chance) + 1)
    for at, own in enumerate(error_chance.T):
        order = np.argsort(own)
        last = np.searchsorted(own[order], own[order], side="right") - 1
        result[order, at] = (own[order].cumsum() / counts)[last]
    return result
