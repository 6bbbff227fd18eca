"""The paper's own setting: a distribution fitted to X, with no y."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin
from sklearn.utils import Tags, check_random_state

from .._base.parameters import check_count, is_word
from .._base.stateful import StatefulEstimator
from .._input.patterns import with_data
from .._input.table import Table
from .._input.targets import read_weights
from .._input.totals import MAX_OUTPUT
from .._typing import Array
from ..regularizer import ConjugateRegularizer
from .groups import ColumnGroup, column_family
from .settings import resolve_settings
from .state import ColumnModel
from .totals import Membership


class ConjugateDensity(DensityMixin, StatefulEstimator[ColumnModel]):
    """A distribution for the rows of X, with independent columns and a conjugate prior.

    Each column's estimate is ``(n0 × prior mean + Σ T(z)) / (n0 + n)``, the member of the family
    with the least expected test loss.

    Parameters
    ----------
    family : str or Family, default="gaussian"
        ``"gaussian"`` (unknown mean and variance), ``"bernoulli"``, ``"poisson"``,
        ``"multinomial"`` (each row is a vector of counts) or your own
        :class:`~sklearn_bayesreg.families.Family`.
    n0 : float, "auto" or "ml", default="auto"
        Prior strength, in rows (multinomial: in counts), from 0 to ``inf``. ``"ml"`` learns it by
        plain marginal likelihood; ``"auto"`` adds a hyperprior that keeps it finite.
    prior_mean : float, array-like of shape (n_features,), "auto" or "uniform", default="auto"
        ``"auto"`` is each Gaussian column's own mean, so that units never mix; equal shares for
        the multinomial; and for other families one learned mean that all columns share.
    binarize : float or None, default=0.0
        Bernoulli columns are 1 above this threshold. With None they must lie within 0 and 1.
    weights : {"auto", "frequency", "relative"}, default="auto"
        How ``sample_weight`` is read. A frequency of 3 is three rows. Of relative weights only the
        ratios matter. ``"auto"`` takes whole numbers as frequencies.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Each column's posterior mean; for the multinomial, its share.
    variance_ : ndarray of shape (n_features,)
        Each column's variance. Only the Gaussian has it.
    n0_ : float
        Prior strength.
    prior_mean_ : float or ndarray of shape (n_features,)
        The prior mean: a float if the columns share it.
    regularizer_ : ConjugateRegularizer
        The prior. Passing it to another ``fit`` on the same data gives the same model.
    weights_ : str
        How ``sample_weight`` was read.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateDensity
    >>> ConjugateDensity("bernoulli", n0=2, prior_mean=0.5).fit([[1], [1], [0]]).mean_
    array([0.6])
    """

    def __init__(
        self,
        family: Any = "gaussian",
        *,
        n0: Any = "auto",
        prior_mean: Any = "auto",
        binarize: float | None = 0.0,
        weights: str = "auto",
    ) -> None:
        self.family = family
        self.n0 = n0
        self.prior_mean = prior_mean
        self.binarize = binarize
        self.weights = weights

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Fit the distribution, learning whatever part of the prior is not given.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The observations.
        y : None
            Ignored; pipelines pass it.
        sample_weight : array-like of shape (n_samples,), default=None
            Read as ``weights`` says.
        regularizer : ConjugateRegularizer, default=None
            Sets n0 or the prior mean in place of the constructor, or the Gaussian's prior
            variance, which is otherwise each column's own.

        Returns
        -------
        self
            The fitted estimator.
        """
        model = self._read_batch(X, y, sample_weight, regularizer, None, None)[1]
        _ = model.density
        return self._adopt(X, model)

    def partial_fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Add a batch. The result equals ``fit`` on all rows so far, learned prior included.

        The arguments are those of :meth:`fit`, and a regularizer holds for later batches too.
        Learning waits until the model is next used. A bad batch raises and changes nothing.
        """
        return super().partial_fit(X, y, None, sample_weight, regularizer=regularizer)

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood, without the multinomial coefficient.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be scored.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats.
        """
        table = self._table(X)
        columns, n0 = self._model.density
        (values,) = self._model.values(table)
        return columns.log_density(n0, values) + self._log_base_measure(table)

    def expected_loss(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> float:
        """Return the expected test loss in nats a row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame, default=None
            With X the result is the average on these rows. Without it, it is the posterior
            expectation of Lemma 1, which needs no test data; for the multinomial, that of a
            row with one count.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in the average.

        Returns
        -------
        float
            Lower is better.
        """
        if X is not None:
            scores = self.score_samples(X)
            return -float(np.average(scores, weights=read_weights(sample_weight, len(scores))))
        if sample_weight is not None:
            raise ValueError("sample_weight cannot apply without X.")
        columns, n0 = self._fitted().density
        family, theta = columns.family, columns.posterior(n0)[0]
        base = family.expected_log_base_measure(columns.size[0] + n0, theta)
        theta = theta if family.has_variance else columns.interior(theta)
        return float(np.sum(family.mean_loss(theta, theta) - base))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus :meth:`expected_loss` of these rows, because searches maximise."""
        return -self.expected_loss(X, sample_weight=sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw rows from the fitted distribution. A multinomial row has one count.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, Generator, RandomState or None, default=None
            Makes the draws repeatable.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows.
        """
        columns, n0 = self._fitted().density
        theta = columns.posterior(n0)[0]
        if check_count(n_samples, "n_samples", 1) * len(theta) > MAX_OUTPUT:
            raise ValueError(f"n_samples × n_features is over the limit of {MAX_OUTPUT:,}.")
        if not isinstance(random_state, np.random.Generator):
            seed = check_random_state(random_state).randint(2**31 - 1, size=4)
            random_state = np.random.default_rng(seed)
        repeated = np.broadcast_to(theta, (n_samples, *theta.shape))
        return columns.family.sample(repeated, random_state)

    @property
    def mean_(self) -> Array:
        """Each column's posterior mean."""
        columns, n0 = self._fitted().density
        return columns.means(columns.posterior(n0)[0])

    @property
    def variance_(self) -> Array:
        """Each Gaussian column's variance."""
        columns, n0 = self._fitted().density
        if not columns.family.has_variance:
            raise AttributeError(f"A {columns.family.name} density has no variance of its own.")
        return columns.posterior(n0)[0, :, 1]

    @property
    def n0_(self) -> float:
        """The prior's strength."""
        model = self._fitted()
        return model.reported([model.density[1]])[0]

    @property
    def prior_mean_(self) -> Any:
        """The prior's mean: a float if the columns share it."""
        columns = self._fitted().density[0]
        mean = columns.means(columns.prior_mean)
        shared = not columns.family.vector and np.size(columns.prior.mean) == 1  # type: ignore[arg-type]
        return float(mean[0]) if shared else mean

    @property
    def regularizer_(self) -> ConjugateRegularizer:
        """The prior as a regularizer, which gives the same fit on the same data."""
        columns = self._fitted().density[0]
        variance = columns.prior_mean[:, 1] if columns.family.has_variance else None
        return ConjugateRegularizer(self.n0_, self.prior_mean_, variance)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = is_word(self.family, "multinomial", "poisson")
        return tags

    def _read_batch(
        self, X: Any, y: Any, weight: Any, regularizer: Any, classes: Any, known: ColumnModel | None
    ) -> tuple[Any, ColumnModel]:
        table, family = self._training_table(X, known), column_family(self.family)
        group = ColumnGroup(family.name, family, range(table.n_columns))
        settings = resolve_settings(self, (group,), regularizer)
        (prior,) = settings.priors
        own_prior = family.has_variance or (table.n_columns == 1 and not family.has_trials)
        if own_prior and prior.n0 and prior.mean is None and prior.variance is None:
            warnings.warn(
                "n0 has nothing to act on: with no prior_mean or prior variance, each column's "
                "prior comes from its own data.",
                UserWarning,
                stacklevel=3,
            )
        weight = read_weights(weight, table.n_rows)
        members = Membership(np.zeros(table.n_rows, dtype=np.intp), weight, 1)
        return X, ColumnModel.read(table, settings, members, self.weights, known)

    def _log_base_measure(self, table: Table) -> Array:
        """Return each row's log h(z)."""
        family = self._model.settings.groups[0].family
        if family.has_trials or family.has_variance:  # the same for every row
            return family.log_base_measure(np.zeros((1, table.n_columns))).sum()
        data = table.numbers(range(table.n_columns))
        if not sparse.issparse(data):
            return family.log_base_measure(data).sum(1)
        at_zero = family.log_base_measure(np.zeros(1))[0] if data.nnz < np.prod(data.shape) else 0
        stored = with_data(data, family.log_base_measure(data.data) - at_zero)
        return stored.sum(1) + at_zero * table.n_columns
