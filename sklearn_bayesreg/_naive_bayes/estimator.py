"""Naive Bayes with learned smoothing and calibrated probabilities."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._base.parameters import is_word
from .._base.stateful import StatefulEstimator
from .._input.targets import read_classes, read_weights
from .._input.totals import MAX_OUTPUT, check_cells
from .._typing import Array, TermName
from ..regularizer import ConjugateRegularizer
from .calibration import probabilities
from .groups import resolve_groups
from .likelihood import Columns
from .settings import resolve_settings
from .state import ColumnModel
from .totals import Membership


class ConjugateNB(ClassifierMixin, StatefulEstimator[ColumnModel]):
    """Naive Bayes that learns its smoothing and calibrates its probabilities.

    Each class shrinks toward the distribution of all classes pooled. Missing values and unseen
    categories are left out of the likelihood. ``score`` is accuracy, as for scikit-learn's naive
    Bayes. To learn n0 and the temperature, a fitted model keeps up to 10,000 training rows.

    Parameters
    ----------
    family : str, Family or dict, default="auto"
        ``"bernoulli"``, ``"poisson"``, ``"gaussian"``, ``"multinomial"``, ``"categorical"`` or a
        :class:`~sklearn_bayesreg.families.Family` for all columns, or a dict from these to
        lists of column names or positions. ``"auto"``, which also covers the columns that a dict
        leaves out, takes strings and categories as categorical, sparse input with no negative
        value as multinomial, and other numbers as Gaussian.
    n0 : float, dict, "auto" or "ml", default="auto"
        Prior strength in each class, in rows (multinomial: in counts), from 0 to ``inf``. A dict
        gives it by term: each categorical column is a term, and so is each other family, under
        its name. ``"auto"`` minimises leave-one-out log loss, and for categorical columns uses
        marginal likelihood with a hyperprior. ``"ml"`` is plain marginal likelihood.
    prior_mean : float, array-like, dict, "auto" or "uniform", default="auto"
        What each class shrinks toward: the pooled classes, equal shares, or a given mean for
        all of a term's columns or for each one (categorical: for each sorted category). A dict
        gives it by term.
    calibrate : bool, default=True
        Divide the log-likelihood by a temperature learned from leave-one-out scores, and spread
        ``1 / (n + 2)`` of the probability evenly over the classes, where n is the training rows.
        Where it lowers leave-one-out loss, also clip far Gaussian values and pool the classes'
        variances in part.
    binarize : float or None, default=0.0
        Bernoulli columns are 1 above this threshold. With None they must lie within 0 and 1.
    weights : {"auto", "frequency", "relative"}, default="auto"
        How ``sample_weight`` is read. A frequency of 3 is three rows. Of relative weights only the
        ratios matter. ``"auto"`` takes whole numbers as frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        The weight of each class's rows.
    n0_ : float or dict
        Prior strength. Like the next two, a dict by term when there are several terms.
    prior_mean_ : ndarray of shape (n_columns,) or dict
        The prior mean of each column, or of each category.
    mean_ : ndarray of shape (n_classes, n_columns) or dict
        The posterior mean in each class.
    variance_ : ndarray of shape (n_classes, n_gaussian_columns)
        The variance of each Gaussian column in each class.
    categories_ : dict
        The sorted categories of each categorical column.
    temperature_ : float
        What the log-likelihood is divided by.
    reach_ : float
        Gaussian values are clipped to this many standard deviations beyond the outermost
        classes' means; ``inf`` if they are not.
    pooling_ : float
        The share of each class's ``variance_`` that predictions replace by the classes' average.
    regularizer_ : ConjugateRegularizer
        Passing it to another ``fit`` on the same data gives the same predictions.
    weights_ : str
        How ``sample_weight`` was read.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateNB
    >>> X = [["red", 1.0], ["red", 1.4], ["blue", 3.1], ["blue", None], ["red", 2.9]]
    >>> model = ConjugateNB().fit(X, ["ant", "ant", "bee", "bee", "bee"])
    >>> model.predict([["green", 1.1], ["blue", None]]).tolist()
    ['ant', 'bee']
    """

    def __init__(
        self,
        family: Any = "auto",
        *,
        n0: Any = "auto",
        prior_mean: Any = "auto",
        calibrate: bool = True,
        binarize: float | None = 0.0,
        weights: str = "auto",
    ) -> None:
        self.family = family
        self.n0 = n0
        self.prior_mean = prior_mean
        self.calibrate = calibrate
        self.binarize = binarize
        self.weights = weights

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Fit the model, learning whatever is not given.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers and categories, which may be missing.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Read as ``weights`` says.
        regularizer : ConjugateRegularizer, default=None
            Sets n0 or the prior mean in place of the constructor, or the Gaussian columns'
            prior variance.

        Returns
        -------
        self
            The fitted estimator.
        """
        model = self._read_batch(X, y, sample_weight, regularizer, None, None)[1]
        _ = model.classifier
        return self._adopt(X, model)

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
        best = self._logits(X).argmax(axis=0)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns are in the order of ``classes_``.
        """
        return probabilities(self._logits(X), self._model.classifier.doubt).T

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of :meth:`predict_proba`, for the same argument."""
        if self._fitted().classifier.doubt:
            return np.log(self.predict_proba(X))
        return log_softmax(self._logits(X), axis=0).T

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        classes = self._fitted().classes
        assert classes is not None
        return classes

    @property
    def class_count_(self) -> Array:
        """The weight of each class's rows."""
        return self._fitted().class_size.copy()

    @property
    def n0_(self) -> Any:
        """The prior's strength: a float with one term, otherwise a dict by term."""
        model = self._fitted()
        return self._named(model.reported(model.classifier.n0))

    @property
    def prior_mean_(self) -> Any:
        """The prior mean of each column or category; a dict by term if there are several."""
        return self._by_term(lambda part, n0: part.means(part.prior_mean))

    @property
    def mean_(self) -> Any:
        """Each class's posterior means; a dict by term if there are several."""
        return self._by_term(lambda part, n0: part.means(part.posterior(n0)))

    @property
    def variance_(self) -> Array:
        """Each class's variance of each Gaussian column."""
        learned = self._fitted().classifier
        for part, n0 in zip(learned.parts, learned.n0, strict=True):
            if part.family.has_variance:
                return part.posterior(n0)[..., 1]
        return np.empty((len(self.classes_), 0))

    @property
    def categories_(self) -> dict[TermName, Array]:
        """The sorted categories of each categorical column."""
        model = self._fitted()
        return {
            group.term: totals.vocabulary.values.copy()
            for group, totals in zip(model.settings.groups, model.totals, strict=True)
            if totals.vocabulary is not None
        }

    @property
    def temperature_(self) -> float:
        """What the log-likelihood is divided by."""
        return self._fitted().classifier.temperature

    @property
    def reach_(self) -> float:
        """How many standard deviations beyond the classes' means Gaussian values are clipped."""
        return min(part.reach for part in self._fitted().classifier.parts)

    @property
    def pooling_(self) -> float:
        """The share of each class's variance that predictions replace by the classes' average."""
        return max(part.pooling for part in self._fitted().classifier.parts)

    @property
    def regularizer_(self) -> ConjugateRegularizer:
        """The learned n0, with any mean and variance that a regularizer gave."""
        return replace(self._fitted().settings.regularizer or ConjugateRegularizer(), n0=self.n0_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = is_word(self.family, "multinomial", "poisson")
        tags.classifier_tags.poor_score = not is_word(self.family, "auto", "gaussian")
        return tags

    def _read_batch(
        self, X: Any, y: Any, weight: Any, regularizer: Any, classes: Any, known: ColumnModel | None
    ) -> tuple[Any, ColumnModel]:
        table = self._training_table(X, known)
        self._require_y(y)
        groups = resolve_groups(table, self.family, known.settings.groups if known else ())
        settings = resolve_settings(self, groups, regularizer, self.calibrate)
        weight = read_weights(weight, table.n_rows)
        observed = read_classes(y, weight, binary=False, classes=classes)
        if not observed.are_labels or observed.classes is None:
            raise ValueError("y must be one label a row. Pass counts of rows as sample_weight.")
        members = Membership(observed.values, weight, len(observed.classes))
        return X, ColumnModel.read(table, settings, members, self.weights, known, observed.classes)

    def _logits(self, X: Any) -> Array:
        table = self._table(X)
        check_cells(table.n_rows, "rows", len(self.classes_), MAX_OUTPUT)
        return self._model.classifier.logits(self._model.values(table))

    def _by_term(self, read: Callable[[Columns, float], Any]) -> Any:
        learned = self._fitted().classifier
        return self._named(list(map(read, learned.parts, learned.n0)))

    def _named(self, values: list[Any]) -> Any:
        terms = [group.term for group in self._model.settings.groups]
        return values[0] if len(values) == 1 else dict(zip(terms, values, strict=True))
