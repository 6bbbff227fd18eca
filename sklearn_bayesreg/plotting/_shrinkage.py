"""Raw against shrunk estimates, by group size."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import TermName
from ._canvas import add_legend, bulk, crowd_style, get_axes, set_labels, set_size_scale
from ._docs import with_shared_entries
from ._subject import Subject

#: With more levels than this, the lines from raw values to estimates would hide the points.
_MAX_LINKED = 200


@with_shared_entries
class ShrinkageDisplay:
    """Each level's raw value and estimate, against its amount of data.

    Small levels are pulled toward the prior mean and large ones stay put. With several terms all
    three are standardised to the training rows, so the raw values no longer carry their levels'
    mixes of rows. The prior mean follows any trend in size, and any key that this one is nested in.

    Parameters
    ----------
    n, raw, estimate : array-like of shape (n_levels,)
        The columns of ``summary``.
    prior_mean : float or array-like of shape (n_levels,)
        Where each level is pulled: one horizontal line, or a mark for each.
    size_name, value_name, raw_name : str
        The labels of the horizontal and vertical axes, and of the raw values.

    Attributes
    ----------
    raw_points_, estimate_points_ : matplotlib Line2D
        A marker for each level.
    links_ : matplotlib LineCollection or None
        Lines between the two, for up to 200 levels.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli, ShrinkageDisplay
    >>> model = ConjugateBernoulli(n0=2, prior_mean=0.5).fit([["a"], ["a"], ["b"]], [1, 1, 0])
    >>> ShrinkageDisplay.from_estimator(model).estimate.round(2)
    array([0.75, 0.33])
    """

    def __init__(
        self,
        *,
        n: ArrayLike,
        raw: ArrayLike,
        estimate: ArrayLike,
        prior_mean: Any,
        size_name: str = "n",
        value_name: str = "value",
        raw_name: str = "raw",
    ) -> None:
        self.n, self.raw, self.estimate = np.asarray(n), np.asarray(raw), np.asarray(estimate)
        self.prior_mean, self.size_name, self.value_name = prior_mean, size_name, value_name
        self.raw_name = raw_name

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        term: TermName | None = None,
        *,
        class_of_interest: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw the levels of one key of a fitted estimator.

        Parameters
        ----------
        {estimator}
        {term}
        {class_of_interest}
        {ax}

        {returns}
        """
        subject = Subject.choose(estimator, term, class_of_interest).require_key()
        levels = subject.levels
        return cls(
            n=levels.n,
            raw=levels.adjusted,
            estimate=levels.estimate,
            prior_mean=float(levels.centre[0]) if levels.has_one_centre else levels.centre,
            size_name=f"{subject.size_name} for each level of {subject.term_name}",
            value_name=subject.standardised_name,
            raw_name="raw" if subject.is_alone else "adjusted, unshrunk",
        ).plot(ax)

    @with_shared_entries
    def plot(self, ax: Any = None) -> Self:
        """Draw the points, which get smaller and fainter as they get more numerous.

        Parameters
        ----------
        {ax}

        {returns}
        """
        ax, style = get_axes(ax), crowd_style(len(self.n))
        self.links_ = None
        if len(self.n) <= _MAX_LINKED:
            self.links_ = ax.vlines(self.n, self.raw, self.estimate, color="0.8", lw=0.8, zorder=1)
        (self.raw_points_,) = ax.plot(self.n, self.raw, color="C1", label=self.raw_name, **style)
        (self.estimate_points_,) = ax.plot(
            self.n, self.estimate, color="C0", label="estimate", **style
        )
        line = {"color": "0.2", "linestyle": "--", "linewidth": 1, "label": "prior mean"}
        if np.ndim(self.prior_mean):
            order = np.argsort(self.n)
            centres = np.asarray(self.prior_mean)[order]
            if np.abs(np.diff(centres)).sum() > 1.001 * np.ptp(centres):  # not size alone
                line |= style | {"marker": "_", "markeredgewidth": 1}
            ax.plot(self.n[order], centres, **line)
        else:
            ax.axhline(self.prior_mean, **line)
        set_size_scale(ax, self.n)
        set_labels(ax, self.size_name, self.value_name)
        handles, labels = ax.get_legend_handles_labels()
        legend = add_legend(ax, handles, labels, self._zoom(ax))
        for handle in legend.legend_handles:
            handle.set(alpha=1, markersize=5)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _zoom(self, ax: Any) -> str | None:
        """Leave out a few wild raw values if they would flatten the rest, and say how many."""
        shown = np.r_[bulk(self.raw), self.estimate, self.prior_mean]
        low, high = shown.min(), shown.max()
        if not 0 < 2 * (high - low) < np.ptp(self.raw):
            return None
        low, high = ax.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
        return f"{np.count_nonzero((self.raw < low) | (self.raw > high)):,} off the scale"
