"""Fit, score and measure one candidate on one split."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags, indexable

from .._typing import Array
from ._objectives import Objective


class Outcome(NamedTuple):
    """One fit. After an `error`, the score and the measurements are NaN."""

    test_score: float
    fit_time: float
    score_time: float
    training_loss: float
    penalties: Array
    error: Exception | None = None
    fitted: bool = True


@dataclass(frozen=True)
class Problem:
    """All that is the same for every candidate and split."""

    estimator: Any
    objective: Objective
    scorer: Callable[..., float]
    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    training_weight: Any
    raise_errors: bool

    def evaluate(self, params: dict[str, Any], train: Any, test: Any) -> Outcome:
        """Fit with `params` on the rows `train`, and score on the rows `test`."""
        model = clone(self.estimator).set_params(**params)
        X, y = self._features(train, train), _take(self.y, train)
        held_out = self._features(test, train), _take(self.y, test)
        start, end = time.perf_counter(), None
        try:
            model.fit(X, y, **self._metadata(self.fit_params, train))
            end = time.perf_counter()
            score = self._score(model, held_out, self._metadata(self.score_params, test))
        except Exception as error:
            if self.raise_errors:
                raise
            unknown = np.full(len(self.objective.space.axes), np.nan)
            spent = time.perf_counter() - start
            return Outcome(np.nan, spent, 0.0, np.nan, unknown, error, fitted=end is not None)
        # Outside the try: a fault in the user's loss or penalties is not a failed fit.
        loss, penalties = self.objective.measure(
            model, X, y, self._rows(self.training_weight, train)
        )
        return Outcome(score, end - start, time.perf_counter() - end, loss, penalties)

    def _score(self, model: Any, held_out: tuple[Any, Any], params: dict[str, Any]) -> float:
        try:
            score = self.scorer(model, *held_out, **params)
        except TypeError as error:
            # scikit-learn has no public way to ask a scorer whether it takes weights.
            if "sample_weight" not in params or "argument 'sample_weight'" not in str(error):
                raise
            warnings.warn(
                f"The scoring {self.scorer} does not support sample_weight, so the fits are "
                "weighted and their scores are not.",
                stacklevel=2,
            )
            rest = {name: value for name, value in params.items() if name != "sample_weight"}
            score = self.scorer(model, *held_out, **rest)
        if np.ndim(score) or isinstance(score, dict):
            raise ValueError(f"scoring must return one number, got {score!r}.")
        return float(score)

    def _features(self, rows: Any, train: Any) -> Any:
        X = _take(self.X, rows)
        if get_tags(self.estimator).input_tags.pairwise:
            return (X if sparse.issparse(X) else np.asarray(X))[:, train]
        return X

    def _metadata(self, params: dict[str, Any], rows: Any) -> dict[str, Any]:
        return {name: self._rows(value, rows) for name, value in params.items()}

    def _rows(self, value: Any, rows: Any) -> Any:
        """Split `value` if it has one entry for each row of X."""
        if not hasattr(value, "shape") and hasattr(value, "__array__"):
            value = np.asarray(value)
        return _take(indexable(value)[0], rows) if n_rows(value) == n_rows(self.X) else value


def n_rows(data: Any) -> int | None:
    """The length of an array, frame or list; None for anything else."""
    if getattr(data, "shape", ()):
        return int(data.shape[0])
    sized = hasattr(data, "__len__") and not isinstance(data, str | dict | np.ndarray)
    return len(data) if sized else None


def _take(data: Any, rows: Any) -> Any:
    if data is None:
        return None
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    if type(data).__module__.startswith("pyarrow"):
        return data.take(rows)
    return data[rows]
