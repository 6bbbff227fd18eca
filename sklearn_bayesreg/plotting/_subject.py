"""What a plot is about: one term of a fitted estimator and, for a classifier, one class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._models.model import Model
from .._models.summary import choose_term
from .._models.uncertainty import UncertaintyMixin
from .._typing import Array, TermName
from ..terms.key import KeyBasis
from ._canvas import as_text


@dataclass(frozen=True)
class Subject:
    estimator: UncertaintyMixin
    model: Model
    term: TermName
    channel: int
    #: The class that the channel stands for; None for regressors.
    label: Any

    @classmethod
    def choose(cls, estimator: Any, term: TermName | None, class_of_interest: Any) -> Self:
        if not isinstance(estimator, UncertaintyMixin):
            raise TypeError(
                "estimator must be a ConjugateBernoulli, ConjugateMultinomial, ConjugatePoisson "
                f"or ConjugateGaussian; got a {type(estimator).__name__}. From a pipeline pass "
                "pipeline[-1], and from a search its best_estimator_."
            )
        model = estimator._fitted()
        return cls(
            estimator,
            model,
            choose_term(model, estimator._labels(), term).name,
            *_channel(model, class_of_interest),
        )

    @property
    def is_key(self) -> bool:
        return isinstance(self.model.solution.terms[self.position], KeyBasis)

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
    def position(self) -> int:
        return [term.name for term in self.model.solution.terms].index(self.term)

    @property
    def key(self) -> KeyBasis:
        term = self.model.solution.terms[self.position]
        assert isinstance(term, KeyBasis)
        return term

    @property
    def n0(self) -> float:
        return self.model.solution.n0[self.position]

    @property
    def prior_mean(self) -> float:
        return float(self.model.solution.posterior.prior_mean[self.channel])

    @property
    def value_name(self) -> str:
        if self.label is not None:
            return f"share of class {as_text(self.label)}"
        return "mean" if self.model.layout.exposure is None else "rate"

    @property
    def size_name(self) -> str:
        if self.label is not None:
            return "trials"
        return "rows" if self.model.layout.exposure is None else "exposure"

    @property
    def term_name(self) -> str:
        return f"column {self.term}" if isinstance(self.term, int) else as_text(self.term)

    def columns(self, *names: str, coverage: float = 0.9) -> dict[str, Array]:
        """Return columns of `summary`; where it has one for each class, this class's."""
        table = self.estimator.summary(self.term, coverage)
        return {name: table[name if name in table else f"{name}_{self.label}"] for name in names}


def _channel(model: Model, class_of_interest: Any) -> tuple[int, Any]:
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
