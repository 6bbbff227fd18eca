"""Ranked intervals."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.parameters import check_count
from .._typing import Array, TermName
from ..terms import RandomSlope
from ..terms.smooth import SmoothBasis
from ._canvas import AS_TYPED, as_text, column_text, drawn_intervals, get_axes, set_labels
from ._docs import with_shared_entries
from ._subject import Subject

_MAX_NAMED = 50


@with_shared_entries
class RankingDisplay:
    """Levels or slopes with their intervals, the highest estimate first.

    Up to 50 rows are named. More are shown by rank, with every estimate and the intervals of
    up to 300 evenly spaced ranks; ``top`` and ``bottom`` name the ends of a long list.

    Parameters
    ----------
    key, estimate, lower, upper : array-like of shape (n_levels,)
        The columns of ``summary``, in any order. The attributes of these names are ranked.
    reference : float
        Where the vertical line goes: the overall mean, or zero for slopes. With one key and one
        prior mean, it is that.
    key_name, value_name : str
        The labels of the vertical and horizontal axes.

    Attributes
    ----------
    points_ : matplotlib Line2D
        The estimates.
    intervals_ : matplotlib LineCollection
        The intervals.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli, RankingDisplay
    >>> model = ConjugateBernoulli(n0=2, prior_mean=0.5).fit([["a"], ["b"], ["b"]], [0, 1, 1])
    >>> RankingDisplay.from_estimator(model).key.tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        *,
        key: ArrayLike,
        estimate: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        reference: float,
        key_name: str = "key",
        value_name: str = "value",
    ) -> None:
        order = np.argsort(-np.asarray(estimate, dtype=float), kind="stable")
        self.key, self.estimate, self.lower, self.upper = (
            np.asarray(column)[order] for column in (key, estimate, lower, upper)
        )
        self.reference, self.key_name, self.value_name = reference, key_name, value_name

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        term: TermName | None = None,
        *,
        class_of_interest: Any = None,
        coverage: float = 0.9,
        top: int | None = None,
        bottom: int | None = None,
        ax: Any = None,
    ) -> Self:
        """Rank the levels of a key, the numeric columns' ``"slopes"``, or a random slope's levels.

        Parameters
        ----------
        {estimator}
        {term}
        {class_of_interest}
        coverage : float, default=0.9
            The probability inside each interval.
        top, bottom : int, default=None
            Draw only this many of the highest and of the lowest; with neither, draw all.
        {ax}

        {returns}
        """
        subject = Subject.choose(estimator, term, class_of_interest)
        if isinstance(subject.basis, SmoothBasis):
            raise ValueError(f"{subject.term} has no levels or slopes to rank: use EffectDisplay.")
        table, names = (
            estimator.summary(subject.term, coverage),
            ("key", "estimate", "lower", "upper"),
        )
        columns = {own: table[own if own in table else f"{own}_{subject.label}"] for own in names}
        if not len(columns["key"]):
            raise ValueError("The model has neither keys nor numeric columns to rank.")
        if subject.is_key:
            key_name, value_name = subject.term_name, subject.standardised_name
            is_plain = subject.is_alone and subject.levels.has_one_centre
            reference = float(subject.levels.centre[0]) if is_plain else subject.levels.overall
        else:
            reference, value_name = 0.0, f"link-scale slope of {subject.value_name}"
            key_name = (
                column_text(slope.key.name)
                if isinstance(slope := subject.basis.term, RandomSlope)
                else "column"
            )
        return cls(
            **columns,
            reference=reference,
            key_name=key_name,
            value_name=f"{value_name}, with {100 * coverage:g}% interval",
        ).plot(ax, top=top, bottom=bottom)

    @with_shared_entries
    def plot(self, ax: Any = None, *, top: int | None = None, bottom: int | None = None) -> Self:
        """Draw a row for each estimate.

        Parameters
        ----------
        {ax}
        top, bottom : int, default=None
            Draw only this many of the highest and of the lowest; with neither, draw all.

        {returns}
        """
        shown = self._shown(top, bottom)
        named, rows = len(shown) <= _MAX_NAMED, np.arange(1, len(shown) + 1)
        ax = get_axes(ax, height=max(1 + 0.2 * len(shown), 2.5) if named else None)
        spaced = drawn_intervals(len(shown))
        self.intervals_ = ax.hlines(
            rows[spaced],
            self.lower[shown[spaced]],
            self.upper[shown[spaced]],
            color="C0",
            alpha=0.6 if named else 0.4,
            linewidth=2 if named else 0.8,
        )
        (self.points_,) = ax.plot(
            self.estimate[shown],
            rows,
            "o",
            color="C0",
            markersize=5 if named else 1.5,
            rasterized=len(shown) > 5000,
        )
        ax.axvline(self.reference, color="0.2", linestyle="--", linewidth=1)
        for gap in np.flatnonzero(np.diff(shown) > 1):
            ax.axhline(rows[gap] + 0.5, color="0.6", linestyle=":", linewidth=1)
        ticks = rows if named else np.linspace(0, len(shown), 6, dtype=int).clip(1)
        labels = [as_text(self.key[at]) if named else f"{at + 1:,}" for at in shown[ticks - 1]]
        ax.set_yticks(ticks, labels, **AS_TYPED)
        margin = max(0.7, len(shown) / 100)
        ax.set_ylim(len(shown) + margin, 1 - margin)
        set_labels(ax, self.value_name, self.key_name if named else f"rank of {self.key_name}")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _shown(self, top: int | None, bottom: int | None) -> Array:
        ranks = np.arange(len(self.key))
        if top is None and bottom is None:
            return ranks
        highest = ranks[: 0 if top is None else check_count(top, "top", 1)]
        lowest = ranks[::-1][: 0 if bottom is None else check_count(bottom, "bottom", 1)]
        return np.union1d(highest, lowest)
