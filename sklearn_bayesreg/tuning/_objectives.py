"""What an estimator minimises, in the form training loss + strengths @ penalties."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import kl_div
from sklearn.pipeline import Pipeline

from .._typing import Array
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
    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Array]:
        """The training loss, including penalties that are not tuned, and the tuned penalties."""

    def strengths(self, values: Array) -> Array:
        """The strengths that these parameter values stand for."""
        return self._invert_c(values)

    def values(self, strengths: Array) -> Array:
        """The parameter values that give these strengths."""
        return self._invert_c(strengths)

    def strength_bounds(self) -> Array:
        """The least and the greatest value of each strength, one pair a row."""
        corners = np.array([self.strengths(corner) for corner in self._corners()])
        return np.c_[corners.min(axis=0), corners.max(axis=0)]

    def _corners(self) -> Array:
        return np.array([self.space.low, self.space.high])

    def _invert_c(self, numbers: Array) -> Array:
        inverse = [axis.name == "C" for axis in self.space.axes]
        return np.divide(1, numbers, out=numbers.copy(), where=inverse)


class Supplied(Objective):
    """The user's own loss and penalties."""

    def __init__(self, space: Space, loss: Callable[..., float], penalties: Callable) -> None:
        super().__init__(space)
        self._loss, self._penalties = loss, penalties

    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Array]:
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

    def measure(self, fitted: Any, X: Any, y: Any, weight: Any) -> tuple[float, Array]:
        while isinstance(fitted, Pipeline):
            # Step by step, since a slice that ends in a stateless step can look unfitted.
            for _, step in fitted.steps[:-1]:
                X = step.transform(X) if hasattr(step, "transform") else X
            fitted = fitted[-1]
        weight = np.broadcast_to(np.asarray(1 if weight is None else weight, float), len(y))
        return self._measure(fitted, X, y, weight)

    @abstractmethod
    def _measure(self, model: Any, X: Any, y: Any, weight: Array) -> tuple[float, Array]:
        """`measure` for the last step, with a weight for every row."""


def half_deviance(predicted: Any, y: Any, weight: Array, poisson: bool) -> float:
    """Half the Poisson deviance or squared error, as a weighted sum over rows and outputs."""
    observed, mean = (np.asarray(a, float).reshape(len(weight), -1) for a in (y, predicted))
    by_row = kl_div(observed, mean) if poisson else (observed - mean) ** 2 / 2
    return float(weight[weight > 0] @ by_row[weight > 0].sum(axis=1))


def _number(value: Any, what: str) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise ValueError(f"{what} must be one number and not NaN, got {value!r}.")
    return float(array.item())
