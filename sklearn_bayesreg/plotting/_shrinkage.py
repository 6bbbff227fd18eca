"""Raw against shrunk estimates, by group size."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import TermName
from ._canvas import get_axes, set_labels
from ._docs import with_shared_entries
from ._subject import Subject

#: With more levels than this, the lines from raw values to estimates would hide the points.
_MAX_LINKED = 200


@with_shared_entries
class ShrinkageDisplay:
    """Each level's raw value and estimate, against its amount of data.

    Small levels are pulled toward the prior mean and large ones stay put. With several terms, a
    raw value also carries the other terms' effects, and the estimate does not.

    Parameters
    ----------
    n, raw, estimate : array-like of shape (n_levels,)
        The columns of ``summary``.
    prior_mean : float
        Where the horizontal line goes.
    size_name, value_name : str
        The labels of the horizontal and vertical axes.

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
        prior_mean: float,
        size_name: str = "n",
        value_name: str = "value",
    ) -> None:
        self.n, self.raw, self.estimate = np.asarray(n), np.asarray(raw), np.asarray(estimate)
        self.prior_mean, self.size_name, self.value_name = prior_mean, size_name, value_name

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
        {subject}
        {ax}

        Returns
        -------
        ShrinkageDisplay
            The numbers and the artists.
        """
        subject = Subject.choose(estimator, term, class_of_interest).require_key()
        return cls(
            **subject.columns("n", "raw", "estimate"),
            prior_mean=subject.prior_mean,
            size_name=f"{subject.size_name} for each level of {subject.term_name}",
            value_name=subject.value_name,
        ).plot(ax)

    @with_shared_entries
    def plot(self, ax: Any = None) -> Self:
        """Draw the points, which get smaller and fainter as they get more numerous.

        Parameters
        ----------
        {ax}

        Returns
        -------
        self
            With the artists as attributes.
        """
        ax = get_axes(ax)
        crowding = max(len(self.n) / _MAX_LINKED, 1)
        style = {
            "linestyle": "none",
            "marker": "o",
            "markeredgewidth": 0,
            "markersize": max(5 * crowding**-0.2, 1.5),
            "alpha": max(0.9 * crowding**-0.25, 0.1),
            "rasterized": crowding > 25,  # keeps PDF and SVG files small
        }
        self.links_ = None
        if len(self.n) <= _MAX_LINKED:
            self.links_ = ax.vlines(self.n, self.raw, self.estimate, color="0.8", lw=0.8, zorder=1)
        (self.raw_points_,) = ax.plot(self.n, self.raw, color="C1", label="raw", **style)
        (self.estimate_points_,) = ax.plot(
            self.n, self.estimate, color="C0", label="estimate", **style
        )
        ax.axhline(self.prior_mean, color="0.2", linestyle="--", linewidth=1, label="prior mean")
        if self.n.max() > 100 * self.n.min():
            ax.set_xscale("log")
            ax.tick_params(axis="x", which="minor", labelbottom=False)
        set_labels(ax, self.size_name, self.value_name)
        legend = ax.legend(loc="best", title=self._zoom(ax), title_fontsize="small")
        for handle in legend.legend_handles:
            handle.set(alpha=1, markersize=5)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _zoom(self, ax: Any) -> str | None:
        """Leave out a few wild raw values if they would flatten the rest, and say how many."""
        low = min(np.quantile(self.raw, 0.005, method="lower"), self.estimate.min())
        high = max(np.quantile(self.raw, 0.995, method="higher"), self.estimate.max())
        low, high = min(low, self.prior_mean), max(high, self.prior_mean)
        if not 0 < 2 * (high - low) < np.ptp(self.raw):
            return None
        low, high = ax.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
        return f"{np.count_nonzero((self.raw < low) | (self.raw > high)):,} off the scale"
