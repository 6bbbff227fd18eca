"""`partial_fit` for the estimators."""

from collections.abc import Callable
from typing import Any, Self

from .._base.parameters import is_word, redirecting
from ..regularizer import ConjugateRegularizer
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
    @_NeedsDeclaredKeys
    @redirecting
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

        This needs ``categorical_features`` to be given, and every column but the exposure to be
        a key. New keys may arrive in any batch. A bad batch raises and changes nothing.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            As in ``fit``, a lazy frame included.
        y : array-like, str or list of str
            As in ``fit``.
        classes : array-like, default=None
            For classifiers, every label that may appear; by default the first batch's.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            As in ``fit``.
        regularizer : ConjugateRegularizer, default=None
            As in ``fit``. It holds for later batches too.

        Returns
        -------
        self
            The updated estimator.
        """
        if classes is not None and not self._family.has_trials:
            raise ValueError(f"{type(self).__name__} takes no classes; pass sample_weight by name.")

        def read(regularizer: Any, classes: Any, known: Model | None) -> tuple[Any, Model]:
            table, batch, dataset = self._read(
                X, y, sample_weight, regularizer, classes, known, True
            )
            batch.require_stream()
            if known is None:
                batch.require_data(dataset)
            return table.given, batch

        return self._add_batch(read, classes, regularizer)
