"""What a plot is about: one term of a fitted estimator and, for a classifier, one class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._models.model import Model
from .._models.summary import choose_term, level_estimates, prior_centres
from .._models.uncertainty import UncertaintyMixin
from .._solver.distributions import channel_mean
from .._solver.level_posterior import LevelPosterior
from .._typing import Array, TermName
from ..families._regression import RegressionFamily
from ..terms.base import Basis
from ..terms.key import KeyBasis
from ._canvas import as_text, column_text


@dataclass(frozen=True)
class ChannelLevels:
    """One channel of a key's levels, in the order of `summary`."""

    #: Their positions in the key, and their names.
    order: Array
    key: Array
    n: Array
    overall: float
    unevenness: float
    raw: Array
    expected: Array
    #: These are all standardised: the raw value, the estimate, and where the prior pulls it.
    adjusted: Array
    estimate: Array
    centre: Array
    #: How far the link of the centre moves for a unit of the level's own effect.
    response: Array

    @property
    def has_one_centre(self) -> bool:
        return not np.ptp(self.centre)


def moved(family: RegressionFamily, values: Array, start: Any, end: Any) -> Array:
    """Shift means on the link scale, by as much as takes `start` to `end`."""
    if np.all(start == end):
        return values
    with np.errstate(divide="ignore"):
        links = [family.channel_link(family.interior(np.asarray(own))) for own in (start, end)]
        return channel_mean(family, family.channel_link(values) - links[0] + links[1])


@dataclass(frozen=True)
class Subject:
    estimator: UncertaintyMixin
    model: Model
    basis: Basis
    channel: int
    #: The class that the channel stands for; None for regressors.
    label: Any

    @classmethod
    def choose(cls, estimator: Any, term: TermName | None, class_of_interest: Any) -> Self:
        model = fitted_model(estimator)
        basis = choose_term(model, estimator._labels(), term)
        return cls(estimator, model, basis, *choose_channel(model, class_of_interest))

    @property
    def term(self) -> TermName:
        return self.basis.name

    @property
    def is_key(self) -> bool:
        return isinstance(self.basis, KeyBasis)

    def require_key(self) -> Self:
        if not self.is_key:
            keys = list(self.model.layout.terms)
            remedy = f"Set term to one of {keys}" if keys else "Name one in categorical_features"
            raise ValueError(
                f"This plot shows the levels of a key, and numeric columns have none. {remedy}, "
                "or draw the slopes with RankingDisplay."
            )
        return self

    @property
    def key(self) -> KeyBasis:
        assert isinstance(self.basis, KeyBasis)
        return self.basis

    @property
    def n0(self) -> float:
        return self.model.solution.n0_of(self.basis)

    @property
    def family(self) -> RegressionFamily:
        return self.model.solution.posterior.family

    @cached_property
    def levels(self) -> ChannelLevels:
        model, fitted, family, key = self.model, self.model.solution, self.family, self.key
        order, columns = key.named_levels(fitted, self.estimator._labels())
        found, raw = level_estimates(model, key), key.totals.means() + key.totals.origin
        centre, response = prior_centres(model, key)
        expected = (
            np.broadcast_to(found.overall, raw.shape) if found.expected is None else found.expected
        )
        adjusted = moved(family, raw, expected, found.overall)
        by_level = raw, expected, adjusted, found.mean, centre, response
        return ChannelLevels(
            order,
            columns["key"],
            key.totals.size[order] * fitted.units.size,
            float(found.overall[self.channel]),
            float(np.broadcast_to(found.unevenness, found.overall.shape)[self.channel]),
            *(own[order, self.channel] for own in by_level),
        )

    @property
    def value_name(self) -> str:
        if self.label is not None:
            return f"share of class {as_text(self.label)}"
        return "mean" if self.model.layout.exposure is None else "rate"

    @property
    def standardised_name(self) -> str:
        return self.value_name if self.is_alone else f"standardised {self.value_name}"

    @property
    def is_alone(self) -> bool:
        """Whether the key is the only one, with nothing to standardise for."""
        return isinstance(self.model.solution.posterior, LevelPosterior)

    @property
    def size_name(self) -> str:
        if self.label is not None:
            return "trials"
        return "rows" if self.model.layout.exposure is None else "exposure"

    @property
    def term_name(self) -> str:
        return column_text(self.term)


def fitted_model(estimator: Any) -> Model:
    if not isinstance(estimator, UncertaintyMixin):
        raise TypeError(
            "estimator must be a regression estimator of this package, such as ConjugateBernoulli "
            f"or ConjugateGaussian; got a {type(estimator).__name__}. From a pipeline pass "
            "pipeline[-1], and from a search its best_estimator_."
        )
    return estimator._fitted()


def choose_channel(model: Model, class_of_interest: Any) -> tuple[int, Any]:
    if model.classes is None:
        if class_of_interest is not None:
            raise ValueError("class_of_interest applies to classifiers, and this is a regressor.")
        return 0, None
    if len(model.classes) < 2:
        raise ValueError("The model saw one class, so it has no shares to plot.")
    labels = model.classes[-len(model.solution.posterior.prior_mean) :]
    if class_of_interest is None:
        return len(labels) - 1, labels[-1]
    if np.ndim(class_of_interest) or class_of_interest not in list(labels):
        raise ValueError(
            f"class_of_interest must be one of {labels[:20].tolist()}; got {class_of_interest!r}."
        )
    at = list(labels).index(class_of_interest)
    return at, labels[at]
