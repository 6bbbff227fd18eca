"""`partial_fit` for the estimators."""

from collections.abc import Callable
from typing import Any

from .._base.parameters import is_word, redirecting
from .base import ConjugateModel
from .model import Model


class _NeedsDeclaredKeys:
    """Like scikit-learn's `available_if`, but the AttributeError itself gives the reason."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: Any = None) -> Callable[..., Any]:
        if estimator is not None and is_word(estimator.categorical_features, "from_dtype"):
            raise AttributeError(
                "partial_fit needs categorical_features to be 'all' or a list of the key columns, "
                "because dtypes can change from batch to batch and only keys can be streamed."
            )
        return self.method.__get__(estimator, owner)


class StreamingMixin(ConjugateModel):
    partial_fit = _NeedsDeclaredKeys(redirecting(ConjugateModel.partial_fit))

    def _read_batch(
        self, X: Any, y: Any, weight: Any, regularizer: Any, classes: Any, known: Model | None
    ) -> tuple[Any, Model]:
        if classes is not None and not self._family.has_trials:
            raise ValueError(f"{type(self).__name__} takes no classes; pass sample_weight by name.")
        table, batch, dataset = self._read(X, y, weight, regularizer, classes, known, True)
        batch.require_stream()
        if known is None:
            batch.require_data(dataset)
        return table.given, batch
