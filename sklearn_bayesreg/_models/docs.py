"""Docstring sections that the estimators share."""

from .._base.docs import T, fill_docs

_PARAMETERS = """\
n0 : float, dict, "auto" or "ml", default="auto"
    Prior strength, in observations (trials, or units of exposure): a number from 0 to
    ``inf`` for every term, or a dict by term, whose missing terms are learned. ``"auto"``
    learns it by marginal likelihood under a hyperprior, and stays finite with few groups.
    ``"ml"`` is plain marginal likelihood, as textbooks and lme4 report it; it may also stand
    in the dict.
categorical_features : "from_dtype", "all" or list, default="from_dtype"
    Which columns are keys: those of strings, categories and other objects; all; or a list
    of names or positions, where a tuple is one joint key. The other columns are numbers or
    dates, and may have missing values.
terms : list of terms, default=()
    Terms to add to the columns' own keys and slopes: :class:`~sklearn_bayesreg.terms.Key`,
    :class:`~sklearn_bayesreg.terms.Curve`, :class:`~sklearn_bayesreg.terms.Interaction`,
    :class:`~sklearn_bayesreg.terms.Fixed` and :class:`~sklearn_bayesreg.terms.RandomSlope`.
search : bool or "auto", default="auto"
    Whether to add the curves, interactions and keys that the data support. ``"auto"`` does if
    ``n0`` is ``"auto"`` and ``fit`` is given no n0. Sparse input is never searched.
weights : {"auto", "frequency", "relative"}, default="auto"
    How ``sample_weight`` is read. A frequency of 3 is three rows. Of relative weights only the
    ratios matter. ``"auto"`` takes whole numbers as frequencies if y takes few values.
verbose : int, default=0
    If positive, fits of several terms print their progress."""

_ATTRIBUTES = """\
n0_ : float or dict
    Prior strength: a float with one term, otherwise a dict by term. A key is named by its
    column or tuple, all numeric columns together by ``"slopes"``, and other terms by
    themselves. Where a term's coefficients differ in strength, this is a typical one.
terms_ : list of terms
    The terms that were fitted: the columns' own, those asked for, and those found.
prior_mean_ : float or ndarray of shape (n_classes,)
    The prior mean. If it follows the levels' sizes, that of a middling or an unseen level.
dispersion_ : float
    The dispersion.
regularizer_ : ConjugateRegularizer
    The prior and the terms. Another ``fit`` with it on the same data predicts the same.
intercept_ : float or ndarray of shape (n_classes,)
    The link of the prediction where keys are unseen and numeric columns are zero.
coef_ : ndarray of shape (n_features_in_,) or (n_classes, n_features_in_)
    The slopes on the link scale, in the columns' own units. Only if every column is numeric;
    otherwise see ``summary("slopes")``. For a column with a curve, the average slope.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of the variance of η.
log_likelihood_ : float
    The marginal log-likelihood of the training rows, with all constants. It is exact for one
    key and for the Gaussian, and otherwise Laplace's. Counts are taken at dispersion 1.
aic_ : float
    Akaike's criterion, from ``log_likelihood_`` and the number of learned parameters.
weights_ : str
    How ``sample_weight`` was read.
n_features_in_ : int
    The number of columns seen in ``fit``.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if all were strings."""


def with_shared_docs(cls: T) -> T:
    return fill_docs(cls, {"parameters": _PARAMETERS, "attributes": _ATTRIBUTES})
