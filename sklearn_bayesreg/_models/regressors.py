"""What regressors share, and the two whose link is canonical."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._input.dataset import describe_exposure, read_exposure
from .._input.layout import Layout
from .._input.records import read_records
from .._input.table import Table, is_records
from .._input.targets import Observations, read_counts, read_measurements
from .._solver.posterior import RowForecast
from .._typing import Array
from ..families import Gaussian, Poisson
from ..terms import Term
from .base import ConjugateModel
from .docs import with_shared_docs
from .streaming import StreamingMixin
from .uncertainty import UncertaintyMixin


class Regressor(RegressorMixin, UncertaintyMixin, StreamingMixin):
    score = ConjugateModel.score  # in place of the mixin's R²

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the expected outcome.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted. An unseen key has no effect.
        return_std : bool, default=False
            Also return the standard deviation of a new outcome. As in scikit-learn's
            ``BayesianRidge``, it includes the noise.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The expected outcome: with an exposure, a count.
        std : ndarray of shape (n_samples,)
            Only with ``return_std``.
        """
        table = self._table(X)
        if not return_std:
            return self._as_prediction(self._model.mean(table), table)
        forecast = RowForecast(self._posterior, self._model.rows(table))
        mean = self._as_prediction(forecast.mean, table)
        return mean, np.sqrt(
            self._posterior.family.predictive_variance(forecast, self._exposure(table))
        )

    def _as_prediction(self, means: Array, table: Table) -> Array:
        exposure = read_exposure(table, self._model.layout)
        return means[..., 0] if exposure is None else means[..., 0] * exposure

    def _as_interval(self, bounds: Array, inverse: Array, table: Table) -> Array:
        return self._as_prediction(bounds.take(inverse, axis=0).transpose(2, 0, 1), table).T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = not self._family.quadratic
        tags.regressor_tags.poor_score = True  # the score is a log-likelihood, not R²
        return tags


class RateRegressor(Regressor):
    """A regressor of totals, each over its row's exposure."""

    def __init__(
        self,
        n0: Any = "auto",
        *,
        prior_mean: Any = "auto",
        categorical_features: Any = "from_dtype",
        terms: Sequence[Term] = (),
        search: bool | str = "auto",
        dispersion: float | str = "auto",
        exposure: str | int | None = None,
        weights: str = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n0,
            prior_mean=prior_mean,
            categorical_features=categorical_features,
            terms=terms,
            search=search,
            dispersion=dispersion,
            weights=weights,
            verbose=verbose,
        )
        self.exposure = exposure

    def predict_rate(self, X: Any) -> Array:
        """Return the expected events, or amount, for each unit of exposure.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted. The exposure column is not read, and may be left out.

        Returns
        -------
        ndarray of shape (n_samples,)
            Rates.
        """
        model = self._fitted()
        at, names = model.layout.exposure, self._labels().tolist()
        others = [] if at is None else names[:at] + names[at + 1 :]
        if is_records(X) and hasattr(self, "feature_names_in_"):
            table = read_records(X, names if at is None or names[at] in X[0] else others)
        else:
            table = Table(X)
        by_name = isinstance(table.labels, list) and hasattr(self, "feature_names_in_")
        if at is not None and (
            table.labels == others if by_name else table.n_columns == len(others)
        ):
            return model.mean(table, absent=at)[:, 0]
        return model.mean(self._table(X))[:, 0]

    def _observe(
        self, y: Any, weight: Array, table: Table, layout: Layout, classes: Array | None
    ) -> Observations:
        return read_counts(
            y, weight, read_exposure(table, layout), describe_exposure(table, layout)
        )


@with_shared_docs
class ConjugatePoisson(RateRegressor):
    """Event rates for many small groups: Poisson regression with Gamma priors.

    With one key, each level's rate is its exact posterior mean,
    ``(n0 × prior mean + events) / (n0 + exposure)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior's rate for each unit of exposure.
    dispersion : float or "auto", default="auto"
        The counts' variance relative to the Poisson's. ``"auto"`` estimates it within keys, at
        least 1. It moves the learned n0 and the intervals, never the formula.
    exposure : str or int, default=None
        The name or position of the column of X over which each row's events were counted. It is
        a column so that cross-validation passes it to ``score`` too.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugatePoisson
    >>> model = ConjugatePoisson(n0=2, prior_mean=1, exposure=1)
    >>> model.fit([["a", 3.0], ["b", 8.0]], [8, 3]).predict([["a", 10.0], ["b", 10.0]])
    array([20.,  5.])
    """

    _family = Poisson()


@with_shared_docs
class ConjugateGaussian(Regressor):
    """Averages for many small groups: a linear mixed model, with ridge on numeric columns.

    With one key, each level predicts its exact posterior mean,
    ``(n0 × prior mean + Σy) / (n0 + rows)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior's mean.
    dispersion : float or "auto", default="auto"
        The noise variance. It moves the learned n0 and the intervals, never the formula.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateGaussian
    >>> model = ConjugateGaussian(n0=2, prior_mean=0)
    >>> model.fit([["a"], ["a"], ["b"]], [3.0, 5.0, -3.0]).predict([["a"], ["b"], ["new"]])
    array([ 2., -1.,  0.])
    """

    _family = Gaussian()

    def _observe(
        self, y: Any, weight: Array, table: Table, layout: Layout, classes: Array | None
    ) -> Observations:
        return read_measurements(y, weight)
