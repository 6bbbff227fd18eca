"""`contrast` and `explain`, for all the regression estimators."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._base.parameters import is_word
from .._input.columns import object_array
from .._input.dates import is_day_first
from .._input.features import Features
from .._input.layout import locate
from .._input.numbers import as_numbers, numbers_of_keys
from .._input.totals import MAX_CELLS
from .._reports.contrast import SCALES, UnidentifiedError, contrast, level_contrast
from .._reports.parts import as_normal, parts_reading
from .._solver.level_posterior import LevelPosterior
from .._typing import Array, TermName
from ..terms import Key, LevelSize
from ..terms.base import Basis, Fitted
from ..terms.key import KeyBasis
from ..terms.slopes import SlopesBasis
from .base import ConjugateModel
from .model import Model
from .plan import ByTerm
from .summary import check_coverage, learned_priors, population_for

_INTERCEPT = "intercept"


class ReportingMixin(ConjugateModel):
    def contrast(
        self, column: str | int, a: Any, b: Any, scale: str = "difference", coverage: float = 0.9
    ) -> dict[str, Any]:
        """Return the effect of setting a column to ``a`` rather than ``b`` in every training row.

        All terms that read the column take part, and the other columns stay as they were. A few
        effects cannot tell how far to shrink each other. So where the prior was learned, the
        interval for a slope, or for a key of few levels, counts on little or none of it, and the
        estimate is shrunk no further than the edge of the 80% interval. Where the effect varies by
        group, through a random slope or a joint ``Key``, the groups count as a sample.

        Parameters
        ----------
        column : str or int
            A name or position in X.
        a, b : key, number or date
            Two levels seen in training or, for a numeric column, any two values.
        scale : {"difference", "ratio", "link"}, default="difference"
            The difference or the ratio of the two average predictions, or the average difference
            in η. Poisson predictions are rates, and Bernoulli ones are for ``classes_[1]``.
        coverage : float, default=0.9
            The probability inside the interval.

        Returns
        -------
        dict of float
            ``estimate``, ``std``, ``lower``, ``upper``, and ``prob_greater``, the probability that
            the mean is greater at ``a``. For the multinomial each is an array by class.

        Raises
        ------
        ValueError
            For an unknown level, or a contrast that the data cannot identify.
        """
        model, labels = self._fitted(), self._labels().tolist()
        check_coverage(coverage)
        if not is_word(scale, *SCALES):
            raise ValueError(f"scale must be one of {SCALES}; got {scale!r}.")
        named = labels if hasattr(self, "feature_names_in_") else range(len(labels))
        at = locate(column, named, "column")
        if at == model.layout.exposure:
            raise ValueError(f"Column {labels[at]!r} is the exposure, which has no effect to set.")
        values = _read_values(model.solution, at, (a, b), f"Column {labels[at]!r} of X")
        try:
            found = _contrast(model, at, values, scale, coverage)
        except UnidentifiedError as cause:
            raise ValueError(
                f"The data cannot identify the contrast of {a!r} and {b!r} in column "
                f"{labels[at]!r}: {cause}."
            ) from None
        return {name: self._by_channel(own) for name, own in found.items()}

    def explain(self, X: Any, by: str = "term") -> dict[TermName, Array]:
        """Return each term's or column's contribution to each row's prediction, on the link scale.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be explained.
        by : {"term", "column"}, default="term"
            Terms go by their names in ``n0_``, so ``"slopes"`` is one entry and a curve holds only
            what it adds to its column's slope. A column's entry sums its slope, its curve, its
            levels and its gaps, and terms of several columns go by a tuple of them.

        Returns
        -------
        dict of ndarray of shape (n_samples,) or (n_samples, n_classes)
            With ``"intercept"`` they sum to η: the prediction, the log of the rate, or
            ``decision_function``. Slopes are measured from their columns' means.
        """
        table, labels = self._table(X), self._labels().tolist()
        if not is_word(by, "term", "column"):
            raise ValueError(f"by must be 'term' or 'column'; got {by!r}.")
        fitted, features = as_normal(self._model.solution), self._model.features(table)
        intercept = np.tile(fitted.posterior.baseline(), (table.n_rows, 1))
        if by == "column" and (cells := intercept.size * len(labels)) > MAX_CELLS:
            raise ValueError(
                f"{cells:,} contributions is over the limit of {MAX_CELLS:,}. Explain fewer rows."
            )
        effects = cast(dict[TermName, Array], ByTerm())
        effects[_INTERCEPT] = intercept
        names: dict[frozenset[Any], Any] = {}
        for term in (term for term in fitted.terms if len(term.columns)):
            for columns, effect in _contributions(fitted, term, features, by == "column"):
                name = term.name
                if by == "column":
                    own = tuple(labels[at] for at in columns)
                    name = names.setdefault(frozenset(own), own if len(own) > 1 else own[0])
                name = Key(_INTERCEPT) if name == _INTERCEPT else name
                effects[name] = effects[name] + effect if name in effects else effect
        if not self._family.vector:
            effects.update({name: own[:, 0] for name, own in effects.items()})
        return effects


def _contributions(
    fitted: Fitted, term: Basis, features: Features, apart: bool
) -> Iterator[tuple[Sequence[int], Array]]:
    """Yield a term's columns and its effect or, with slopes `apart`, each column's."""
    posterior, block = fitted.posterior, fitted.block(term)
    if apart and isinstance(term, SlopesBasis):
        slopes = term.block(features)
        X = slopes.X.toarray() if sparse.issparse(slopes.X) else slopes.X
        effects = (X - slopes.centre).T[..., None] * term.slopes(fitted)[:, None]
        for slot, own in zip(np.r_[: len(term.columns), term.gaps], effects, strict=True):
            yield [term.columns[slot]], own
    elif block is None:
        yield term.columns, np.zeros((features.n_rows, len(posterior.prior_mean)))
    else:
        yield term.columns, term.block(features).apply(posterior.effects(block))


def _read_values(fitted: Fitted, at: int, pair: tuple[Any, ...], name: str) -> Array:
    """Return the values as codes, or as numbers."""
    if any(isinstance(value, list | dict | set | np.ndarray) for value in pair):
        raise ValueError(f"a and b must each be one value; got {pair[0]!r} and {pair[1]!r}.")
    if at not in fitted.vocabularies:
        if at in fitted.times:  # ISO text serves for a date
            pair = tuple(np.datetime64(own) if isinstance(own, str) else own for own in pair)
        values = np.concatenate([as_numbers(object_array([own]), name) for own in pair])
        if np.isinf(values).any():
            raise ValueError(f"a and b must be finite; got {pair[0]!r} and {pair[1]!r}.")
        return values
    vocabulary = fitted.vocabularies[at]
    keys = [vocabulary.learn(object_array([own]), name)[0].values for own in pair]
    codes = np.concatenate([vocabulary.positions(own) for own in keys])
    if codes.min() < 0 and at in fitted.spelled and fitted.spelled[at] is None:
        # Text that the terms read as numbers or dates may be set to any other.
        day_first = is_day_first(vocabulary.values)
        numbers = np.concatenate([numbers_of_keys(own, None, day_first) for own in keys])
        if np.isfinite(numbers).all():
            return numbers
    if codes.min() < 0:
        raise ValueError(
            f"{name} had no level {pair[codes.argmin()]!r} in training. Its {len(vocabulary):,} "
            f"levels include {vocabulary.values[:10].tolist()}."
        )
    return codes


def _contrast(
    model: Model, at: int, values: Array, scale: str, coverage: float
) -> dict[str, Array]:
    fitted, learned = model.solution, learned_priors(model)
    normal = as_normal(fitted)
    _check_informed(normal, at, values)
    if isinstance(fitted.posterior, LevelPosterior):
        key = fitted.terms[fitted.active[0]]
        if isinstance(key, KeyBasis) and len(key.columns) == 1:
            is_learned = learned[fitted.active[0]]
            return level_contrast(fitted.posterior, key, values, scale, coverage, is_learned)
    elif getattr(fitted.posterior, "precisions", None) is None:
        raise ValueError("Release 0.1.0 did not save what contrast needs. Fit the model again.")
    return contrast(normal, population_for(model, (at,)), at, values, scale, coverage, learned)


def _check_informed(fitted: Fitted, at: int, values: Array) -> None:
    """Refuse what the model's shape alone shows to be unknown."""
    parts = [part for part in parts_reading(fitted, [at]) if part.basis.varies]
    pairs = zip(fitted.terms, fitted.n0, strict=True)
    if all(
        n0 == np.inf for t, n0 in pairs if at in t.columns and not isinstance(t.term, LevelSize)
    ):
        raise UnidentifiedError(
            "an infinite n0 switches the column off. Give it a finite n0, or make it Fixed"
        )
    if not parts:
        raise UnidentifiedError("the column never varied in training")
    for basis in (part.basis for part in parts):
        if isinstance(basis, SlopesBasis) and not len(basis.gaps) and np.isnan(values).any():
            raise UnidentifiedError("the column had no missing values in training")
        if isinstance(basis, KeyBasis) and len(basis.columns) == 1:
            for other in (fitted.terms[position] for position in fitted.active):
                is_alias = other.name in basis.parents and other.width == basis.width
                if is_alias and at not in other.columns:
                    raise UnidentifiedError(
                        f"each of its levels goes with one level of {other.name!r}, so the two "
                        "effects cannot be told apart. Drop one of them"
                    )
