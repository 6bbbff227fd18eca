"""The objectives of scikit-learn's penalised linear models."""

from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from sklearn.linear_model import (
    ElasticNet,
    LogisticRegression,
    LogisticRegressionCV,
    MultiTaskElasticNet,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sklearn.utils import compute_class_weight

from .._typing import Array
from ._objectives import Known, final_step, half_deviance
from ._space import Space


class LinearModel(Known):
    """loss + strength × (l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2)."""

    def __init__(self, space: Space, estimator: Any) -> None:
        super().__init__(space, estimator, _tunable(final_step(estimator)[1], space))
        self._is_ratio = np.array([axis.name == "l1_ratio" for axis in space.axes])
        if self._is_ratio.all() and _strength(self.model) == 0:
            raise ValueError(f"l1_ratio has no effect on {self.model!r}, which has no penalty.")

    # With both parameters tuned, the L1 norm takes the place of l1_ratio and L2 the other place.
    def strengths(self, values: Array) -> Array:
        plain = super().strengths(values)
        if len(plain) == 1:
            return plain
        ratio = plain[self._is_ratio]
        return plain[~self._is_ratio] * np.where(self._is_ratio, ratio, 1 - ratio)

    def values(self, strengths: Array) -> Array:
        if len(strengths) == 2:
            total = max(strengths.sum(), np.finfo(float).tiny)
            strengths = np.where(self._is_ratio, strengths / total, total)
        return super().values(strengths)

    def _corners(self) -> Array:
        return np.array(list(product(*super()._corners().T)))

    def _measure(self, model: Any, X: Any, y: Any, weight: Array) -> tuple[float, Array]:
        coef = np.ravel(model.coef_).astype(float)
        if isinstance(model, LogisticRegression):
            loss = _logistic_loss(model, X, np.ravel(y), weight)
            if model.solver == "liblinear":  # it penalises the intercept too
                coef = np.append(coef, model.intercept_ / model.intercept_scaling)
        else:
            loss = half_deviance(model.predict(X), y, weight, isinstance(model, PoissonRegressor))
            loss /= 1 if isinstance(model, Ridge) else weight.sum()

        l1, l2 = np.abs(coef).sum(), coef @ coef / 2
        if len(self._is_ratio) == 2:
            return loss, np.where(self._is_ratio, l1, l2)
        if self._is_ratio[0]:
            return loss + _strength(model) * l2, np.array([_strength(model) * (l1 - l2)])
        return loss, np.array([l2 + _l1_ratio(model) * (l1 - l2)])


def is_linear_model(model: Any) -> bool:
    """Whether `LinearModel` describes it. Two subclasses minimise other things."""
    linear = isinstance(model, Ridge | ElasticNet | LogisticRegression | PoissonRegressor)
    return linear and not isinstance(model, MultiTaskElasticNet | LogisticRegressionCV)


def negative_loss(fitted: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score a linear model by minus its mean log loss, Poisson deviance or squared error.

    Its own `score` would mislead the search: accuracy is a step function of the strengths, and
    R² and D² are undefined on a fold with constant y.
    """
    model = final_step(fitted)[1]
    if isinstance(model, LogisticRegression):
        probabilities = fitted.predict_proba(X)
        return -log_loss(y, probabilities, sample_weight=sample_weight, labels=model.classes_)
    metric = mean_poisson_deviance if isinstance(model, PoissonRegressor) else mean_squared_error
    return -metric(y, fitted.predict(X), sample_weight=sample_weight)


def _logistic_loss(model: Any, X: Any, y: Any, weight: Array) -> float:
    if model.class_weight is not None:
        by_class = compute_class_weight(
            model.class_weight, classes=model.classes_, y=y, sample_weight=weight
        )
        weight = weight * by_class[np.searchsorted(model.classes_, y)]
    return -negative_loss(model, X, y, weight) * weight.sum()


def _tunable(model: Any, space: Space) -> list[str]:
    if not isinstance(model, LogisticRegression):
        return [name for name in ("alpha", "l1_ratio") if name in model.get_params()]
    if _penalty_name(model) is None:
        return []
    mixes = _penalty_name(model) not in ("l1", "l2") and model.solver == "saga"
    # From scikit-learn 1.10 the strength is alpha, which it ignores if C is set.
    uses_c = isinstance(getattr(model, "C", None), Real) or any(a.name == "C" for a in space.axes)
    return ["C" if uses_c else "alpha", *(["l1_ratio"] if mixes else [])]


def _penalty_name(model: Any) -> str | None:
    """Before scikit-learn 1.8, LogisticRegression's `penalty` decides; later, `l1_ratio` does."""
    return getattr(model, "penalty", "elasticnet")


def _l1_ratio(model: Any) -> float:
    by_name: dict[str | None, float] = {"l1": 1.0, "l2": 0.0}
    return by_name.get(_penalty_name(model), getattr(model, "l1_ratio", None) or 0.0)


def _strength(model: Any) -> float:
    return 1 / model.C if isinstance(getattr(model, "C", None), Real) else model.alpha
