"""The prior over the observed values."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._solver.distributions import conjugate
from .._typing import Array, TermName
from ._canvas import TAIL, add_legend, bulk, get_axes, set_labels
from ._docs import with_shared_entries
from ._subject import Subject, moved

#: A prior that outweighs the largest level this many times is far narrower than a pixel.
_POINT_PRIOR = 1e9


@with_shared_entries
class PriorDisplay:
    """The prior's density over a histogram of the levels' raw values.

    The prior describes the levels' true values. Raw ones add sampling noise, so expect the
    histogram to be the wider, and less so as ``min_n`` rises. With several terms both are
    standardised to the training rows. Where prior means differ, as with a trend in size or a
    nested key, each raw value is moved to where it would lie under a middling one.

    Parameters
    ----------
    raw : array-like of shape (n_levels,)
        The raw values.
    prior : frozen SciPy distribution or None
        None where n0 is infinite, or nearly, so that the prior is all at its mean.
    prior_mean : float
        Where the vertical line goes.
    value_name, raw_name : str
        The labels of the horizontal axis and of the histogram.

    Attributes
    ----------
    bars_ : matplotlib StepPatch
        The histogram, as a density. The outer 0.5% of each tail may lie off the axis.
    line_ : matplotlib Line2D or None
        The prior's density.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli, PriorDisplay
    >>> model = ConjugateBernoulli(n0=8, prior_mean=0.25).fit([["a"], ["a"], ["b"]], [1, 0, 0])
    >>> prior = PriorDisplay.from_estimator(model).prior
    >>> prior.dist.name, prior.args
    ('beta', (2.0, 6.0))
    """

    def __init__(
        self,
        *,
        raw: ArrayLike,
        prior: Any,
        prior_mean: float,
        value_name: str = "value",
        raw_name: str = "raw",
    ) -> None:
        self.raw, self.prior = np.asarray(raw), prior
        self.prior_mean, self.value_name, self.raw_name = prior_mean, value_name, raw_name

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        term: TermName | None = None,
        *,
        class_of_interest: Any = None,
        min_n: float = 0,
        ax: Any = None,
    ) -> Self:
        """Draw one key's prior, whose strength is its n0 over the dispersion.

        Parameters
        ----------
        {estimator}
        {term}
        {class_of_interest}
        min_n : float, default=0
            Leave out of the histogram the levels with fewer trials, rows or units of exposure.
        {ax}

        {returns}
        """
        subject = Subject.choose(estimator, term, class_of_interest).require_key()
        if subject.n0 == 0:
            raise ValueError("At n0 = 0 the prior is improper, so it has no density to draw.")
        levels, family = subject.levels, subject.family
        n, centre = levels.n, float(np.average(levels.centre, weights=np.sqrt(levels.n)))
        if subject.is_alone:
            centre = float(subject.model.solution.posterior.prior_mean[subject.channel])
        if not isinstance(min_n, Real) or not 0 <= float(min_n) <= n.max():
            raise ValueError(
                f"min_n must lie between 0 and the largest level's {n.max():g}; got {min_n!r}."
            )
        posterior, prior = subject.model.solution.posterior, None
        if subject.n0 < _POINT_PRIOR * n.max():
            strength = subject.n0 / subject.model.solution.units.size / posterior.dispersion
            # The same spread on the link scale, as far as it shows in a standardised mean.
            mean = np.array([centre])
            strength *= family.information(posterior.prior_mean)[subject.channel]
            strength /= family.information(mean) * np.median(levels.response) ** 2
            law, arguments = conjugate(family, mean, strength)
            prior = law(*(float(argument[0]) for argument in arguments))
        return cls(
            raw=moved(family, levels.adjusted, levels.centre, centre)[n >= min_n],
            prior=prior,
            prior_mean=centre,
            value_name=f"{subject.standardised_name}, by {subject.term_name}",
            raw_name="raw" if subject.is_alone and levels.has_one_centre else "adjusted",
        ).plot(ax)

    @with_shared_entries
    def plot(self, ax: Any = None) -> Self:
        """Draw the histogram and the density.

        Parameters
        ----------
        {ax}

        {returns}
        """
        ax, edges = get_axes(ax), self._edges()
        heights = np.histogram(self.raw, edges)[0] / (len(self.raw) * np.diff(edges))
        label = f"{self.raw_name} values ({len(self.raw):,})"
        self.bars_ = ax.stairs(heights, edges, fill=True, color="C1", alpha=0.5, label=label)
        self.line_ = None
        if self.prior is not None:
            # Quantiles resolve a narrow prior. The ends are left out: a density may be infinite.
            quantiles = self.prior.ppf(np.linspace(TAIL, 1 - TAIL, 200))
            grid = np.union1d(np.linspace(edges[0], edges[-1], 400), quantiles)[1:-1]
            (self.line_,) = ax.plot(grid, self.prior.pdf(grid), color="C0", label="prior")
            # A spike in the prior must not flatten the histogram.
            binned = np.diff(self.prior.cdf(edges)) / np.diff(edges)
            ceiling = 1.3 * np.clip(binned.max(), heights.max(), 4 * heights.max())
            if self.line_.get_ydata().max() > ceiling:
                ax.set_ylim(0, ceiling)
        ax.axvline(self.prior_mean, color="0.2", linestyle="--", linewidth=1, label="prior mean")
        set_labels(ax, self.value_name, "density")
        add_legend(ax, *ax.get_legend_handles_labels())
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _edges(self) -> Array:
        ends = [
            *bulk(self.raw),
            self.prior_mean,
            *([] if self.prior is None else self.prior.ppf([TAIL, 1 - TAIL])),
        ]
        n_bins = int(np.clip(2 * np.sqrt(len(self.raw)), 10, 60))
        # Constant data still needs bins that floats can tell apart.
        width = max(np.ptp(ends), 1e-12 * abs(self.prior_mean)) or 1.0
        return np.linspace(min(ends), max(*ends, min(ends) + width), n_bins + 1)
