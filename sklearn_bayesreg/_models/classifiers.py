"""The two classifiers."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._input.columns import object_array
from .._input.labels import UnknownLabels
from .._input.layout import Layout
from .._input.table import Table
from .._input.targets import Observations, read_classes
from .._solver.posterior import RowForecast
from .._typing import Array
from ..families import Bernoulli, Multinomial
from ..families._regression import EPSILON
from .base import ConjugateModel
from .docs import with_shared_docs
from .streaming import StreamingMixin
from .uncertainty import UncertaintyMixin


class _Classifier(ClassifierMixin, UncertaintyMixin, StreamingMixin):
    score = ConjugateModel.score  # in place of the mixin's accuracy

    @property
    def classes_(self) -> Array:
        """The sorted labels, or the sorted names of a count frame's columns."""
        classes = self._fitted().classes
        assert classes is not None
        return classes

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted. An unseen key has no effect.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns are in the order of ``classes_``.
        """
        table = self._table(X)
        return self._as_prediction(self._model.mean(table), table)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns are in the order of ``classes_``.
        """
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(probabilities, out=probabilities)

    def decision_function(self, X: Any) -> Array:
        """Return η, of which :meth:`predict_proba` is the logistic function or the softmax.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of ``classes_[1]``. With more, each row sums to zero.
        """
        table = self._table(X)
        eta = self._model.mean(table, link=True)
        if len(self.classes_) == 1:  # no other label has any odds
            return np.full(len(eta), np.log(EPSILON))
        if self._family.vector:
            return eta if eta.shape[1] > 2 else eta[:, 1] - eta[:, 0]
        return eta[:, 0]

    def predict(self, X: Any) -> Array:
        """Return the likeliest class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        table = self._table(X)
        best = [
            mean.argmax(axis=1) if self._family.vector else mean[:, 0] > 0.5
            for mean in self._model.means(table, self._batch_size)
        ]
        return self.classes_.take(np.concatenate(best, dtype=np.intp), mode="clip")

    def _observe(
        self, y: Any, weight: Array, table: Table, layout: Layout, classes: Array | None
    ) -> Observations:
        return read_classes(y, weight, binary=not self._family.vector, classes=classes)

    def _as_prediction(self, means: Array, table: Table) -> Array:
        if len(self.classes_) == 1:  # there is no other label to give any probability to
            return np.ones((*means.shape[:-1], 1))
        return self._family.outcomes(means)

    def _as_interval(self, bounds: Array, inverse: Array, table: Table) -> Array:
        ends = [self._as_prediction(bounds[..., end], table) for end in (0, 1)]
        return np.stack([np.minimum(*ends), np.maximum(*ends)], axis=-1).take(inverse, axis=0)


@with_shared_docs
class ConjugateBernoulli(_Classifier):
    """Rates for many small groups: logistic regression with Beta priors.

    ``y`` is labels, or a table of counts such as :func:`binomial_counts` builds: failures, then
    successes. With one key, each level predicts its exact posterior mean,
    ``(n0 × prior mean + successes) / (n0 + trials)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior probability of ``classes_[1]``.
    dispersion : float or "auto", default="auto"
        For rows of counts, their variance relative to the binomial's. ``"auto"`` estimates it
        within keys, at least 1. It moves the learned n0 and the intervals, never the formula.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels. Labels within {0, 1} or {False, True} always give both.
    {attributes}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli
    >>> model = ConjugateBernoulli(n0=1, prior_mean=0.5)
    >>> model.fit([["a"], ["a"], ["b"], ["b"]], [1, 1, 0, 0]).predict_proba([["a"], ["new"]])
    array([[0.16666667, 0.83333333],
           [0.5       , 0.5       ]])
    """

    _family = Bernoulli()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@with_shared_docs
class ConjugateMultinomial(_Classifier):
    """Class shares for many small groups: softmax regression with Dirichlet priors.

    ``y`` is labels, or a table of counts with a column a class. With one key, each level predicts
    its exact posterior mean, ``(n0 × prior shares + counts) / (n0 + trials)``.

    Parameters
    ----------
    {parameters}
    prior_mean : array-like of shape (n_classes,) or "auto", default="auto"
        The prior's class shares, in the order of ``classes_``.
    dispersion : float or "auto", default="auto"
        For rows of counts, their variance relative to the multinomial's. ``"auto"`` estimates it
        within keys, at least 1. It moves the learned n0 and the intervals, never the formula.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, or the sorted names of a count frame's columns.
    {attributes}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateMultinomial
    >>> model = ConjugateMultinomial(n0=2, prior_mean=[0.5, 0.25, 0.25])
    >>> model.fit([["a"], ["a"], ["b"]], ["cat", "dog", "fish"]).predict_proba([["a"]])
    array([[0.5  , 0.375, 0.125]])
    """

    _family = Multinomial()

    def _observe_scored(self, y: Any, weight: Array, table: Table) -> Observations:
        """A rare class may be missing from a training fold, which must not stop a search."""
        try:
            return super()._observe_scored(y, weight, table)
        except UnknownLabels as unknown:
            if unknown.all_unknown or np.ndim(y) > 1:
                raise
            warnings.warn(
                f"y has {len(unknown.labels)} label(s) not seen in training, such as "
                f"{unknown.labels[0]!r}. Each such row costs {-np.log(EPSILON):.0f} nats.",
                UserWarning,
                stacklevel=5,
            )
            classes = object_array([*unknown.classes, *unknown.labels])
        return self._observe(y, weight, table, self._model.layout, classes)

    def _observed_loss(self, forecast: RowForecast, observed: Observations) -> Array:
        assert observed.classes is not None
        if n_unknown := len(observed.classes) - len(self.classes_):
            known = forecast.mean if len(self.classes_) > 1 else np.ones((len(forecast.mean), 1))
            forecast.mean = np.pad(known, [(0, 0), (0, n_unknown)], constant_values=EPSILON)
        return super()._observed_loss(forecast, observed)
