"""The effects of a model's terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from .._base.parameters import check_count, is_word
from .._input.layout import SLOPES, locate
from .._models.model import Model
from .._models.summary import check_coverage, choose_term
from .._reports.effects import Effect, Panel, effect, panels
from .._reports.parts import as_normal
from .._typing import Array
from ..terms import Term
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.level_size import LevelSizeBasis
from ..terms.slopes import SlopesBasis
from ._canvas import as_text, get_grid
from ._docs import with_shared_entries
from ._panels import draw_panel
from ._subject import choose_channel, fitted_model


@with_shared_entries
class EffectDisplay:
    """Effects on the link scale with their bands: one term's, or a whole model's in a grid.

    A number gets a line, with a point beside it for missing values. A long, thin tail is cut short,
    and a curve gets a rug of its quantiles. A key gets a point for each level,
    measured from an average one; over 30 levels are shown by rank. Two numbers, or two short keys,
    get a map, dotted where the band leaves out zero. A number and a key get a line for each of the
    100 largest levels. Panels of lines and points share one scale.

    Parameters
    ----------
    effects : list of Effect
        One a panel. Each has ``axes``, a list of one or two with a ``label`` and ``values``, and
        arrays ``estimate`` and ``std`` with a dimension for each axis.
    coverage : float, default=0.9
        The probability inside each band.
    value_name : str
        The label of the effects' axis.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        One a panel. ``ax_`` is the first.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateGaussian, EffectDisplay
    >>> model = ConjugateGaussian(n0=0).fit([[0.0], [1.0], [2.0]], [1.0, 3.5, 5.0])
    >>> (line,) = EffectDisplay.from_estimator(model).effects
    >>> line.axes[0].values[[0, -1]], line.estimate[[0, -1]].round(3)
    (array([0., 2.]), array([-2.,  2.]))
    """

    def __init__(
        self, *, effects: Sequence[Effect], coverage: float = 0.9, value_name: str = "effect"
    ) -> None:
        self.effects, self.coverage, self.value_name = list(effects), coverage, value_name

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        term: Any = None,
        *,
        class_of_interest: Any = None,
        coverage: float = 0.9,
        top: int | None = 24,
        n_cols: int = 3,
        ax: Any = None,
    ) -> Self:
        """Draw one effect, several, or all of a fitted estimator's by importance.

        Parameters
        ----------
        {estimator}
        term : column, tuple of columns, "slopes", one of ``terms_``, or list, default=None
            A term gives its own effect; a curve's includes its column's slope. A column, or a
            tuple of two, gives the sum of the terms that read nothing else. ``"slopes"`` gives
            every numeric column, and None the whole model.
        {class_of_interest}
        coverage : float, default=0.9
            The probability inside each band.
        top : int or None, default=24
            For the whole model or ``"slopes"``, the most panels to draw: the most important.
        n_cols : int, default=3
            The panels in each row of the grid.
        ax : matplotlib Axes or array-like of them, default=None
            Where to draw; by default on a new figure. One Axes is divided among several panels.

        {returns}
        """
        model, labels = fitted_model(estimator), estimator._labels()
        check_coverage(coverage)
        channel, label = choose_channel(model, class_of_interest)
        fitted = as_normal(model.solution)
        limit = top if top is None else check_count(top, "top", 1)
        chosen = [
            panel
            for own in (term if isinstance(term, list) else [term])
            for panel in _choose(model, fitted, labels, own)[:limit]
        ]
        if not chosen:
            raise ValueError("There is no effect to draw: no such term has anything to fit.")
        effects = [
            replace(own, estimate=own.estimate[..., channel], std=own.std[..., channel])
            for own in (effect(fitted, panel, labels) for panel in chosen)
        ]
        name = "effect" if model.family.quadratic else "effect on the log mean"
        if label is not None:
            name = f"effect on {'η' if model.family.vector else 'log odds'} of {as_text(label, 20)}"
        return cls(effects=effects, coverage=coverage, value_name=name).plot(ax, n_cols=n_cols)

    @with_shared_entries
    def plot(self, ax: Any = None, *, n_cols: int = 3) -> Self:
        """Draw a panel for each effect.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            Where to draw; by default on a new figure. One Axes is divided among several panels.
        n_cols : int, default=3
            The panels in each row of the grid.

        {returns}
        """
        axes = get_grid(ax, len(self.effects), check_count(n_cols, "n_cols", 1))
        width = ndtri((1 + self.coverage) / 2)
        pairs = list(zip(axes, map(Effect.without_tails, self.effects), strict=True))
        scaled = [pair for pair in pairs if draw_panel(*pair, width, self.value_name)]
        if len(scaled) > 1:
            # One wide band must not flatten every panel.
            values = np.concatenate([own.estimate.ravel() for _, own in scaled])
            low, high = np.nanmin(values), np.nanmax(values)
            bottoms, tops = np.transpose([own.get_ylim() for own, _ in scaled])
            reach = (high - low) / 4 or np.inf
            for own, _ in scaled:
                own.set_ylim(max(bottoms.min(), low - reach), min(tops.max(), high + reach))
        self.axes_ = np.array(axes, dtype=object)
        self.ax_, self.figure_ = axes[0], axes[0].figure
        return self


def _choose(model: Model, fitted: Fitted, labels: Array, term: Any) -> list[Panel]:
    if term is None:
        return panels(fitted)
    if is_word(term, SLOPES) and model.layout.numeric:
        return [own for own in panels(fitted) if any(isinstance(t, SlopesBasis) for t in own.terms)]
    if isinstance(term, Term):
        basis = choose_term(model, labels, term)
        if isinstance(basis, SlopesBasis):
            return _choose(model, fitted, labels, SLOPES)
        is_line = len(basis.columns) == 1 and not isinstance(basis, KeyBasis | LevelSizeBasis)
        slopes = [own for own in fitted.terms if is_line and isinstance(own, SlopesBasis)]
        return [Panel([basis, *slopes], tuple(basis.columns))]
    names = labels.tolist() if labels.dtype == object else range(len(labels))
    columns = tuple(
        locate(own, names, "term") for own in (term if isinstance(term, tuple) else [term])
    )
    if len(columns) == 1:
        return [own for own in panels(fitted) if own.columns == columns]
    terms = [
        t for t in fitted.terms if isinstance(t, SlopesBasis) or set(t.columns) <= set(columns)
    ]
    is_key = any(isinstance(t, KeyBasis) and set(t.columns) == set(columns) for t in terms)
    if not is_key and (len(set(columns)) != 2 or model.layout.exposure in columns):
        raise ValueError(
            f"term must be a joint key or two columns that have effects; got {term!r}."
        )
    return [Panel(terms, columns)]
