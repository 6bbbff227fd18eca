"""Levels against their size, with control limits."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._models.summary import check_coverage
from .._typing import Array, TermName
from ..families import Gamma
from ..families._regression import RegressionFamily
from ._canvas import (
    AS_TYPED,
    add_legend,
    as_text,
    crowd_style,
    get_axes,
    set_labels,
    set_size_scale,
)
from ._docs import with_shared_entries
from ._subject import Subject

_MAX_NAMED = 8


@with_shared_entries
class FunnelDisplay:
    """Each level's raw value against its amount of data, within limits of chance.

    The limits hold a level that is truly average, with the model's dispersion. Values are not
    shrunk. With several terms a value is ``raw / expected`` times the overall mean, or for the
    Gaussian ``raw - expected`` plus it, and a size is that of an average mix of rows that would
    be as precise.

    Parameters
    ----------
    key, n, value : array-like of shape (n_levels,)
        The levels, their sizes and their values.
    reference : float
        Where the horizontal line goes: the overall mean.
    sizes : array-like of shape (n_sizes,)
        The rising sizes at which the limits are given.
    limits : dict of array-like of shape (n_sizes, 2)
        The lower and upper limits, by coverage.
    size_name, value_name : str
        The labels of the horizontal and vertical axes.

    Attributes
    ----------
    outside : ndarray of bool of shape (n_levels,)
        Which levels lie outside the widest limits. Up to 8 of them, the furthest, are named.
    points_, outside_points_ : matplotlib Line2D
        A marker for each level, and again for those outside.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli, FunnelDisplay, binomial_counts
    >>> deaths = binomial_counts([48, 52, 50, 47, 45], [1000, 1000, 1000, 1000, 400])
    >>> model = ConjugateBernoulli(search=False).fit([[key] for key in "abcde"], deaths)
    >>> display = FunnelDisplay.from_estimator(model)
    >>> display.key[display.outside].tolist()
    ['e']
    """

    def __init__(
        self,
        *,
        key: ArrayLike,
        n: ArrayLike,
        value: ArrayLike,
        reference: float,
        sizes: ArrayLike,
        limits: Mapping[float, ArrayLike],
        size_name: str = "n",
        value_name: str = "value",
    ) -> None:
        self.key, self.n, self.value, self.sizes = map(np.asarray, (key, n, value, sizes))
        self.limits = {coverage: np.asarray(limits[coverage]) for coverage in sorted(limits)}
        self.reference, self.size_name, self.value_name = reference, size_name, value_name
        widest = self.limits[max(self.limits)]
        low, high = (np.interp(np.log(self.n), np.log(self.sizes), end) for end in widest.T)
        self._excess = np.maximum(low - self.value, self.value - high) / (high - low + 1e-300)
        self.outside = self._excess > 1e-9

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        term: TermName | None = None,
        *,
        class_of_interest: Any = None,
        coverage: float | Sequence[float] = (0.95, 0.998),
        ax: Any = None,
    ) -> Self:
        """Draw the levels of one key of a fitted estimator.

        Parameters
        ----------
        {estimator}
        {term}
        {class_of_interest}
        coverage : float or sequence of float, default=(0.95, 0.998)
            The probability inside each pair of limits. For counts it is at least that.
        {ax}

        {returns}
        """
        subject = Subject.choose(estimator, term, class_of_interest).require_key()
        coverages: list[Any] = (
            list(coverage) if isinstance(coverage, list | tuple) and coverage else [coverage]
        )
        for own in coverages:
            check_coverage(own)
        levels, family, fitted = subject.levels, subject.family, subject.model.solution
        overall, n = family.interior(np.array([levels.overall])), levels.n
        if family.quadratic:
            value = levels.raw - levels.expected + overall
        else:
            expected = family.interior(levels.expected)
            value = levels.raw * overall / expected
            n = n * (expected / overall) ** 2 * family.variance(overall) / family.variance(expected)
        n = n / np.maximum(subject.key.totals.importance()[levels.order], 1e-100)
        sizes = np.geomspace(n.min() / 1.1, n.max() * 1.1, 400)
        strength = sizes / (fitted.posterior.dispersion * fitted.units.size * levels.unevenness)
        return cls(
            key=levels.key,
            n=n,
            value=value,
            reference=levels.overall,
            sizes=sizes,
            limits={own: _limits(family, overall, strength, own) for own in coverages},
            size_name=f"{subject.size_name} for each level of {subject.term_name}"
            + ", at an average mix" * bool(np.ptp(levels.expected) and not family.quadratic),
            value_name=subject.standardised_name,
        ).plot(ax)

    @with_shared_entries
    def plot(self, ax: Any = None) -> Self:
        """Draw the points and the limits.

        Parameters
        ----------
        {ax}

        {returns}
        """
        ax, style = get_axes(ax), crowd_style(len(self.n))
        (self.points_,) = ax.plot(self.n, self.value, color="C0", **style)
        outside = self.n[self.outside], self.value[self.outside]
        (self.outside_points_,) = ax.plot(*outside, color="C3", **crowd_style(len(outside[0])))
        handles, labels = [ax.axhline(self.reference, color="0.2", linewidth=1)], ["overall"]
        for at, (coverage, limits) in enumerate(self.limits.items()):
            dashes = (":", "--", "-.")[at % 3]
            handles.append(ax.plot(self.sizes, limits, color="0.4", ls=dashes, linewidth=1)[0])
            labels.append(f"{100 * coverage:g}% limits")
        # The limits of the smallest levels must not flatten the points.
        ends = np.r_[self.value, self.limits[max(self.limits)][len(self.sizes) // 2]]
        if margin := np.ptp(ends) / 12:
            ax.set_ylim(ends.min() - margin, ends.max() + margin)
        set_size_scale(ax, self.n)
        self._name_outliers(ax)
        set_labels(ax, self.size_name, self.value_name)
        add_legend(ax, handles, labels)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _name_outliers(self, ax: Any) -> None:
        """Name the furthest, leaving out a name that would lie on another."""
        taken: list[Array] = []
        ax.autoscale_view(scaley=False)
        for at in np.argsort(-self._excess)[: min(self.outside.sum(), _MAX_NAMED)]:
            point = self.n[at], self.value[at]
            place = (ax.transScale + ax.transLimits).transform(point)
            if all(np.any(np.abs(place - other) > (0.2, 0.04)) for other in taken):
                taken.append(place)
                side, offset = ("right", -4) if place[0] > 0.75 else ("left", 4)
                text = {"ha": side, "va": "center", "fontsize": "small", **AS_TYPED}
                ax.annotate(
                    as_text(self.key[at], 20),
                    point,
                    (offset, 0),
                    textcoords="offset points",
                    **text,
                )


def _limits(family: RegressionFamily, mean: Array, strength: Array, coverage: float) -> Array:
    """Return bounds on the raw mean of `strength` observations that have this true mean.

    A count outside them has an exact tail probability under half of `1 − coverage`. Other amounts
    that can be zero are taken as scaled Poisson counts of the same variance.
    """
    tails, size = np.array([1 - coverage, 1 + coverage]) / 2, strength[:, None]
    variance = family.variance(mean) / size
    normal = mean + special.ndtri(tails) * np.sqrt(variance)
    if family.quadratic:
        return normal
    events = mean**2 / variance
    if isinstance(family, Gamma):
        return mean * special.gammaincinv(events, tails) / events
    if family.has_trials:
        limits = (special.bdtrik(tails, size, mean) + np.arange(2)) / size
    else:
        limits = (special.pdtrik(tails, events) + np.arange(2)) * mean / events
    return np.where(np.isfinite(limits), limits, normal).clip(*family.bounds)
