"""Estimators whose fitted state is one object, so that a failed call changes nothing."""

import copy
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._input.records import read_records
from .._input.table import Table, as_frame, column_names, is_records
from .._input.targets import declared_classes
from .._input.weights import Weighting
from .._typing import Array
from ..regularizer import ConjugateRegularizer
from .parameters import is_between


class Additive(Protocol):
    """Fitted state that rests on statistics that add up. The methods return new objects."""

    @property
    def classes(self) -> Array | None: ...
    @property
    def regularizer(self) -> ConjugateRegularizer | None: ...
    @property
    def weighting(self) -> Weighting: ...

    def merged(self, other: Self) -> Self:
        """Return the state of both data sets, or raise a ValueError that says what differs."""

    def continued(self, batch: Self) -> Self:
        """Like `merged`, for the next batch of a stream."""

    def scaled(self, factor: float) -> Self:
        """Return the state with every row's importance multiplied by `factor`."""


State = TypeVar("State", bound=Additive)


class StatefulEstimator(BaseEstimator, Generic[State]):
    """Keeps its state in `_model`, and derives the fitted attributes from it."""

    _model: State

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Add a batch. The result equals ``fit`` on all rows so far, learned prior included.

        New keys may arrive in any batch, and the first settles any ``family="auto"``. Learning
        waits until the model is next used. A bad batch raises and changes nothing. The regression
        estimators need ``categorical_features`` to be given, and every column but the exposure to
        be a key.

        Parameters
        ----------
        X, y : array-like or data frame
            As in ``fit``.
        classes : array-like, default=None
            Where y holds labels, every one that may appear; by default the first batch's.
        sample_weight : array-like of shape (n_samples,), default=None
            As in ``fit``.
        regularizer : ConjugateRegularizer, default=None
            As in ``fit``. It holds for later batches too.

        Returns
        -------
        self
            The updated estimator.
        """
        known = self._model if self.__sklearn_is_fitted__() else None
        classes = declared_classes(classes, known.classes if known else None)
        regularizer = regularizer or (known.regularizer if known else None)
        X, batch = self._read_batch(X, y, sample_weight, regularizer, classes, known)
        if known is None:
            return self._adopt(X, batch)
        self._model = known.continued(batch)
        return self

    def merge(self, other: Self) -> Self:
        """Return a new model of both models' data. Neither is changed.

        Parameters
        ----------
        other : estimator
            Fitted, and of the same class, settings and columns.

        Returns
        -------
        estimator
            What ``fit`` gives on all the rows, in whichever order models are merged.
        """
        if type(other) is not type(self):
            raise ValueError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        own, others = self._fitted(), other._fitted()
        if not np.array_equal(self._labels().astype(str), other._labels().astype(str)):
            raise ValueError(
                "Cannot merge models of different columns: "
                f"{self._labels()[:20].tolist()} and {other._labels()[:20].tolist()}."
            )
        result = copy.copy(self)
        result._model = own.merged(others)
        return result

    def decay(self, factor: float) -> Self:
        """Forget old data, by multiplying the weight of every row seen so far by ``factor``.

        A given prior keeps its strength; a learned one is learned again. For that and for
        intervals, rows count by their effective number.

        Parameters
        ----------
        factor : float
            Above 0 and at most 1.

        Returns
        -------
        self
            This estimator, changed in place.
        """
        model = self._fitted()
        if not is_between(factor, 0, np.inf) or factor > 1:
            raise ValueError(f"factor must be above 0 and at most 1; got {factor!r}.")
        self._model = model.scaled(float(factor))
        return self

    @property
    def weights_(self) -> str:
        """How ``sample_weight`` was read: ``"frequency"`` or ``"relative"``."""
        return self._fitted().weighting.reading

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _fitted(self) -> State:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._model

    def _read_batch(
        self, X: Any, y: Any, weight: Any, regularizer: Any, classes: Any, known: State | None
    ) -> tuple[Any, State]:
        """Return X as scikit-learn should see it, and the state of these rows alone."""
        raise NotImplementedError

    def _require_y(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "To model the columns of X themselves, use ConjugateDensity."
            )

    def _training_table(self, X: Any, known: State | None) -> Table:
        return Table(X) if known is None else self._table(X)

    def _adopt(self, X: Any, model: State) -> Self:
        """Record X's columns and take on a finished model."""
        # scikit-learn is slow to read names, and 1.7 does not see those of Polars 2.
        if names := column_names(as_frame(X)):
            self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        else:
            validate_data(self, X, skip_check_array=True)
        self._model = model
        return self

    def _table(self, X: Any) -> Table:
        """Read new rows, which must have the training columns."""
        self._fitted()
        known = list(getattr(self, "feature_names_in_", []))
        table = read_records(X, known) if known and is_records(X) else Table(X)
        names = table.labels if isinstance(table.labels, list) else []
        if names != known or table.n_columns != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)
            if names and known:
                raise ValueError(f"The feature names should match {known}; got {names}.")
        return table

    def _labels(self) -> np.ndarray[Any, Any]:
        """Return the training columns' names, or else their positions."""
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_
        return np.arange(self.n_features_in_)


def check_match(**pairs: tuple[Any, Any]) -> None:
    """Refuse to pool statistics whose models differ in any of the named settings."""
    for name, (own, other) in pairs.items():
        arrays = isinstance(own, np.ndarray) or isinstance(other, np.ndarray)
        if not (np.array_equal(own, other) if arrays else own == other):
            raise ValueError(f"Cannot combine models that differ in {name}: {own!r} and {other!r}.")
