"""What each estimator minimises, in the form training loss + strengths @ penalties."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
from scipy.special import kl_div
from sklearn.linear_model import (
    ElasticNet,
    LogisticRegression,
    LogisticRegressionCV,
    MultiTaskElasticNet,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.utils import compute_class_weight

from ._linear import Floats
from ._space import Space


def final_step(estimator: Any) -> tuple[str, Any]:
    """The model at the end of any nesting of pipelines, after the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


class Objective(ABC):
    """One penalty for each axis of `space`. A parameter is its strength, but C is the inverse."""

    def __init__(self, space: Space) -> None:
        self.space = space

    @abstractmethod
    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Floats]:
        """The training loss, including penalties that are not tuned, and the tuned penalties."""

    def strengths(self, values: Floats) -> Floats:
        """The strengths that these parameter values stand for."""
        return self._invert_c(values)

    def values(self, strengths: Floats) -> Floats:
        """The parameter values that give these strengths."""
        return self._invert_c(strengths)

    def strength_bounds(self) -> Floats:
        """The least and the greatest value of each strength, one pair a row."""
        corners = np.array([self.strengths(corner) for corner in self._corners()])
        return np.c_[corners.min(axis=0), corners.max(axis=0)]

    def _corners(self) -> Floats:
        return np.array([self.space.low, self.space.high])

    def _invert_c(self, numbers: Floats) -> Floats:
        inverse = [axis.name == "C" for axis in self.space.axes]
        return np.divide(1, numbers, out=numbers.copy(), where=inverse)


class Supplied(Objective):
    """The user's own loss and penalties."""

    def __init__(self, space: Space, loss: Callable[..., float], penalties: Callable) -> None:
        super().__init__(space)
        self._loss, self._penalties = loss, penalties

    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Floats]:
        loss = self._loss(fitted, X, y, **({} if weight is None else {"sample_weight": weight}))
        given = self._penalties(fitted)
        found = dict(self.space.flatten(given, "penalties")) if isinstance(given, Mapping) else {}
        if set(found) != set(self.space.axes):
            raise ValueError(
                "penalties(estimator) must return a dict with the keys of param_bounds, "
                f"{[str(axis) for axis in self.space.axes]}; got {given!r}."
            )
        penalties = [_number(found[axis], f"The penalty of {axis}") for axis in self.space.axes]
        return _number(loss, "training_loss(estimator, X, y)"), np.array(penalties)


class Known(Objective):
    """An estimator whose objective is built in, bare or last in a pipeline."""

    def __init__(self, space: Space, estimator: Any, tunable: list[str]) -> None:
        super().__init__(space)
        prefix, self.model = final_step(estimator)
        names = [prefix + name for name in tunable]
        for axis in space.axes:
            if axis.parameter not in names or (axis.term is not None and axis.name != "n0"):
                raise ValueError(
                    f"{str(axis)!r} does not set a penalty strength of {self.model!r}; "
                    f"TuneRegSearchCV can tune {' and '.join(names) or 'nothing'} there."
                )

    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Floats]:
        while isinstance(fitted, Pipeline):
            X = fitted[:-1].transform(X) if len(fitted) > 1 else X
            fitted = fitted[-1]
        weight = np.broadcast_to(np.asarray(1 if weight is None else weight, float), len(y))
        return self._measure(fitted, X, y, weight)

    @abstractmethod
    def _measure(self, model: Any, X: Any, y: Any, weight: Floats) -> tuple[float, Floats]:
        """`measure` for the last step, with a weight for every row."""


class LinearModel(Known):
    """scikit-learn's: loss + strength × (l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ‖w‖² / 2)."""

    def __init__(self, space: Space, estimator: Any) -> None:
        super().__init__(space, estimator, _tunable(final_step(estimator)[1]))
        self._is_ratio = np.array([axis.name == "l1_ratio" for axis in space.axes])
        if self._is_ratio.all() and _strength(self.model) == 0:
            raise ValueError(f"l1_ratio has no effect on {self.model!r}, which has no penalty.")

    # With both parameters tuned, the L1 norm takes the place of l1_ratio and L2 the other place.
    def strengths(self, values: Floats) -> Floats:
        plain = super().strengths(values)
        if len(plain) == 1:
            return plain
        ratio = plain[self._is_ratio]
        return plain[~self._is_ratio] * np.where(self._is_ratio, ratio, 1 - ratio)

    def values(self, strengths: Floats) -> Floats:
        if len(strengths) == 2:
            total = max(strengths.sum(), np.finfo(float).tiny)
            strengths = np.where(self._is_ratio, strengths / total, total)
        return super().values(strengths)

    def _corners(self) -> Floats:
        return np.array(list(product(*super()._corners().T)))

    def _measure(self, model: Any, X: Any, y: Any, weight: Floats) -> tuple[float, Floats]:
        coef = np.ravel(model.coef_).astype(float)
        if isinstance(model, LogisticRegression):
            loss = _logistic_loss(model, X, np.ravel(y), weight)
            if model.solver == "liblinear":  # it penalises the intercept too
                coef = np.append(coef, model.intercept_ / model.intercept_scaling)
        else:
            loss = _half_deviance(model.predict(X), y, weight, isinstance(model, PoissonRegressor))
            loss /= 1 if isinstance(model, Ridge) else weight.sum()

        l1, l2 = np.abs(coef).sum(), coef @ coef / 2
        if len(self._is_ratio) == 2:
            return loss, np.where(self._is_ratio, l1, l2)
        if self._is_ratio[0]:
            return loss + _strength(model) * l2, np.array([_strength(model) * (l1 - l2)])
        return loss, np.array([l2 + _l1_ratio(model) * (l1 - l2)])


def find_objective(estimator: Any, space: Space, training_loss: Any, penalties: Any) -> Objective:
    """The user's objective if one is given, otherwise the estimator's."""
    model = final_step(estimator)[1]
    if training_loss is not None or penalties is not None:
        if not (callable(training_loss) and callable(penalties)):
            raise ValueError(
                "training_loss and penalties must both be functions, or both be None; "
                f"got {training_loss!r} and {penalties!r}."
            )
        return Supplied(space, training_loss, penalties)
    if is_linear_model(model):
        return LinearModel(space, estimator)
    raise ValueError(
        f"TuneRegSearchCV does not know what {type(model).__name__} minimises. Pass "
        "training_loss=f and penalties=g, where f(fitted, X, y) returns the unpenalised loss and "
        "g(fitted) returns {parameter: penalty} for the keys of param_bounds, scaled so that a fit "
        "minimises loss + sum(parameter * penalty)."
    )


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


def _half_deviance(predicted: Any, y: Any, weight: Floats, poisson: bool) -> float:
    observed, mean = (np.asarray(a, float).reshape(len(weight), -1) for a in (y, predicted))
    by_row = kl_div(observed, mean) if poisson else (observed - mean) ** 2 / 2
    return float(weight[weight > 0] @ by_row[weight > 0].sum(axis=1))


def _logistic_loss(model: Any, X: Any, y: Any, weight: Floats) -> float:
    if model.class_weight is not None:
        by_class = compute_class_weight(
            model.class_weight, classes=model.classes_, y=y, sample_weight=weight
        )
        weight = weight * by_class[np.searchsorted(model.classes_, y)]
    return -negative_loss(model, X, y, weight) * weight.sum()


def _tunable(model: Any) -> list[str]:
    if not isinstance(model, LogisticRegression):
        return [name for name in ("alpha", "l1_ratio") if name in model.get_params()]
    if _penalty_name(model) is None:
        return []
    mixes = _penalty_name(model) not in ("l1", "l2") and model.solver == "saga"
    return ["C", "l1_ratio"] if mixes else ["C"]


def _penalty_name(model: Any) -> str | None:
    """Before scikit-learn 1.8, LogisticRegression's `penalty` decides; later, `l1_ratio` does."""
    return getattr(model, "penalty", "elasticnet")


def _l1_ratio(model: Any) -> float:
    by_name: dict[str | None, float] = {"l1": 1.0, "l2": 0.0}
    return by_name.get(_penalty_name(model), getattr(model, "l1_ratio", None) or 0.0)


def _strength(model: Any) -> float:
    return 1 / model.C if isinstance(model, LogisticRegression) else model.alpha


def _number(value: Any, what: str) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise ValueError(f"{what} must be one number and not NaN, got {value!r}.")
    return float(array.item())
