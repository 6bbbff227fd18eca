"""What the regression estimators share: fitting, scoring and the fitted attributes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.parameters import is_word, redirecting
from .._input.batches import IN_CACHE, batches
from .._input.dataset import read_exposure
from .._input.named import split_named
from .._input.table import Table
from .._input.targets import Observations, read_weights
from .._input.totals import MAX_OUTPUT, check_cells, constant, is_constant, sum_by
from .._solver.blocks import Design, Grouped
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._solver.posterior import Posterior, RowForecast
from .._typing import Array, TermName
from ..regularizer import ConjugateRegularizer
from ..terms import LevelSize, Term
from ..terms.slopes import SlopesBasis
from ..terms.times import time_columns
from .plan import ByTerm, Plan
from .reading import ReadingMixin


class ConjugateModel(ReadingMixin):
    """Base class of the regression estimators."""

    def __init__(
        self,
        n0: Any = "auto",
        *,
        prior_mean: Any = "auto",
        categorical_features: Any = "from_dtype",
        terms: Sequence[Term] = (),
        search: bool | str = "auto",
        dispersion: float | str = "auto",
        weights: str = "auto",
        verbose: int = 0,
    ) -> None:
        self.n0 = n0
        self.prior_mean = prior_mean
        self.categorical_features = categorical_features
        self.terms = terms
        self.search = search
        self.dispersion = dispersion
        self.weights = weights
        self.verbose = verbose

    @redirecting
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Fit the model, learning whatever part of the prior is not given.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Keys, numeric columns and any exposure. A lazy frame from Polars, DuckDB, Dask or
            PySpark is grouped in its own engine, and needs ``y`` to name columns.
        y : array-like of shape (n_samples,) or (n_samples, n_classes), str or list of str
            Targets. Classifiers also take a table of counts, as a data frame or a float array.
            A name, a list of count columns or ``binomial_counts`` of names takes them out of
            the frame ``X``.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            Read as ``weights`` says. A name takes them out of ``X``.
        regularizer : ConjugateRegularizer, default=None
            Sets n0, the prior mean or both, in place of the constructor.

        Returns
        -------
        self
            The fitted estimator.
        """
        table, model, dataset = self._read(X, y, sample_weight, regularizer)
        model.solve(dataset, table.labels if model.layout.numeric else ())
        if times := time_columns(table, model.layout.numeric):
            model.solved = replace(model.solution, times=times)
        return self._adopt(table.given, model)

    @redirecting
    def expected_loss(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the expected test loss in nats a row, or a trial for count tables.

        The loss is the full negative log-likelihood of the family member that minimises it.
        For the Gaussian that member has the predictive variance; count tables leave out the
        multinomial coefficient.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.
        y : array-like, str or list of str, default=None
            With y the result is the average on these rows. Without it, it is the posterior
            expectation of Lemma 1, which needs no test data. It may name columns of ``X``.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights in the average, or the name of their column.

        Returns
        -------
        float
            Lower is better.
        """
        table, y, sample_weight = self._scored(X, y, sample_weight)
        return self._loss(table, self._model.rows(table), y, sample_weight)

    @redirecting
    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus :meth:`expected_loss`, because searches maximise.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.
        y : array-like, str or list of str, default=None
            Their targets, or the names of those columns of ``X``.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The rows' weights in the average, or the name of their column.

        Returns
        -------
        float
            The log-likelihood a row. This is neither accuracy nor R².
        """
        table, y, sample_weight = self._scored(X, y, sample_weight)
        rows = self._model.rows(table)
        keys = rows.blocks[:-1] if any(n0 is not None for n0 in self._model.prior.n0) else []
        if keys and all(isinstance(key, Grouped) and key.codes.max() < 0 for key in keys):
            warnings.warn(
                "No scored row has a key seen in training, so n0 cannot affect these predictions "
                "and a search cannot choose it. Use n0='auto', which learns it from the totals.",
                UserWarning,
                stacklevel=3,
            )
        return -self._loss(table, rows, y, sample_weight)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``n0__<term>`` sets one term's n0, as a search over it needs.

        Parameters
        ----------
        **params : dict
            Estimator parameters.

        Returns
        -------
        self
            The estimator.
        """
        by_term = {name[4:]: params.pop(name) for name in list(params) if name.startswith("n0__")}
        if by_term:
            n0 = params.get("n0", self.n0)
            if not isinstance(n0, Mapping) and not is_word(n0, "auto"):
                raise ValueError(f"n0__<term> needs n0 to be 'auto' or a dict; it is {n0!r}.")
            params["n0"] = (dict(n0) if isinstance(n0, Mapping) else {}) | by_term
        return super().set_params(**params)

    @property
    def n0_(self) -> float | dict[TermName, float]:
        """The prior's strength: a float with one term, otherwise a dict by term."""
        fitted = self._fitted().solution
        pairs = zip(fitted.terms, fitted.n0, strict=True)
        n0 = ByTerm((own.name, n0) for own, n0 in pairs if not isinstance(own.term, LevelSize))
        return next(iter(n0.values())) if len(n0) == 1 else n0

    @property
    def terms_(self) -> list[Term]:
        """The terms that were fitted: the columns' own, those asked for, and those found."""
        return [basis.term for basis in self._fitted().solution.terms if len(basis.columns)]

    @property
    def prior_mean_(self) -> Any:
        """The prior's mean."""
        return self._by_channel(self._posterior.prior_mean)

    @property
    def dispersion_(self) -> float:
        """The noise variance, or for counts the variance relative to the family's, at weight 1."""
        return float(self._posterior.dispersion * self._model.solution.units.precision)

    @property
    def regularizer_(self) -> ConjugateRegularizer:
        """The prior as a regularizer, which gives the same fit on the same data."""
        model, posterior = self._fitted(), self._posterior
        plain = Plan().terms(model.layout)
        terms = [term for term in self.terms_ if term.form or term not in plain]
        is_free = isinstance(posterior, LevelPosterior) and posterior.level_priors is not None
        is_free |= isinstance(posterior, NormalPosterior) and posterior.free_intercept
        return ConjugateRegularizer(
            self.n0_,
            self.prior_mean_,
            free_intercept=is_free,
            coefficient_n0=model.solution.coefficient_n0,
            terms=terms,
        )

    @property
    def intercept_(self) -> Any:
        """The link of the prediction where keys are unseen and the slopes' columns are zero."""
        fitted = self._fitted().solution
        intercept = fitted.posterior.baseline()
        for term in fitted.terms:
            if isinstance(term, SlopesBasis):
                intercept = intercept - term.scaling.centre @ term.slopes(fitted)
        return self._by_channel(intercept)

    @property
    def coef_(self) -> Array:
        """The slopes on the link scale, in the columns' own units, if every column is numeric."""
        fitted = self._fitted().solution
        if len(self._model.layout.numeric) < self.n_features_in_:
            raise AttributeError(
                "coef_ exists only when every column of X is numeric, so that it lines up with X. "
                "Beside keys or an exposure, use summary('slopes') or feature_importances_."
            )
        assert isinstance(fitted.terms[0], SlopesBasis)
        slopes = fitted.terms[0].slopes(fitted)[: self.n_features_in_]
        return slopes.T.copy() if self._family.vector else slopes[:, 0].copy()

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the variance of η over the training rows."""
        fitted = self._fitted().solution
        variances = np.zeros(self.n_features_in_)
        for term in fitted.terms:
            variances[list(term.columns)] += term.explained(fitted)
        return variances / (variances.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Any, Any]:
        self._fitted()
        X, y, sample_weight = split_named(X, y, sample_weight, self.n_features_in_)
        return self._table(X), y, sample_weight

    @property
    def _posterior(self) -> Posterior:
        return self._fitted().solution.posterior

    def _table(self, X: Any) -> Table:
        table = super()._table(X)
        check_cells(table.n_rows, "rows", len(self._posterior.prior_mean), MAX_OUTPUT)
        return table

    def _exposure(self, table: Table) -> Array:
        exposure = read_exposure(table, self._model.layout)
        return constant(1.0, table.n_rows) if exposure is None else exposure

    def _by_channel(self, values: Array) -> Any:
        return values.copy() if self._family.vector else float(values[0])

    @property
    def _batch_size(self) -> int:
        """Few enough rows that no table of rows and classes is large."""
        return max(2**20 // len(self._posterior.prior_mean), 1)

    def _loss(self, table: Table, rows: Design, y: Any, sample_weight: ArrayLike | None) -> float:
        family, weight = self._posterior.family, read_weights(sample_weight, table.n_rows)
        observed = None if y is None else self._observe_scored(y, weight, table)
        size, total = self._exposure(table) if observed is None else observed.sizes(), 0.0
        count = np.einsum("i,i", weight, size) if family.has_trials else weight.sum()
        if count == 0:
            raise ValueError("y has no trials to score.")
        if observed is None and is_constant(size):  # rows with the same keys expect the same
            rows, inverse = rows.distinct()
            weight = sum_by(inverse, weight, rows.n_rows)
        # Small batches stay in the cache, but each one costs a pass over the coefficients.
        for batch in batches(rows.n_rows, min(self._batch_size, IN_CACHE + 8 * rows.width)):
            forecast = RowForecast(self._posterior, rows.take(batch))
            if observed is None:
                losses = family.expected_loss(forecast, size[batch])
            else:
                losses = self._observed_loss(forecast, observed.take(batch))
            total += np.einsum("i,i", weight[batch], losses)
        return float(total / count)

    def _observe_scored(self, y: Any, weight: Array, table: Table) -> Observations:
        return self._observe(y, weight, table, self._model.layout, self._model.classes)

    def _observed_loss(self, forecast: RowForecast, observed: Observations) -> Array:
        return self._posterior.family.observed_loss(forecast, observed.sizes(), observed.table())

    def _penalties(self) -> dict[TermName, float]:
        """Return what each term pays for each unit of its n0, for the regularizer search."""
        fitted = self._fitted().solution
        blocks = enumerate(fitted.active or [0])
        paid = {fitted.terms[at].name: fitted.posterior.penalty(block) for block, at in blocks}
        return {term.name: paid.get(term.name, 0.0) for term in fitted.terms}
