"""Intervals, summaries, comparisons and draws, for all the regression estimators."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._base.parameters import check_count, is_between, is_word
from .._input.table import Table
from .._input.totals import MAX_OUTPUT
from .._solver.distributions import conjugate_interval, observation_interval
from .._solver.posterior import RowForecast
from .._typing import Array, TermName
from .criteria import CriteriaMixin
from .summary import check_coverage, summarize


class UncertaintyMixin(CriteriaMixin):
    """Methods that read the posterior's spread."""

    def predict_interval(self, X: Any, coverage: float = 0.9, kind: str = "mean") -> Array:
        """Return equal-tailed posterior intervals.

        With one key and a given prior these are the exact Beta, Gamma or normal quantiles. They
        widen for dispersion, unseen keys and uncertainty about a learned prior.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to be predicted.
        coverage : float, default=0.9
            The probability inside each interval, strictly between 0 and 1.
        kind : {"mean", "observation"}, default="mean"
            Bound what ``predict`` or ``predict_proba`` estimates or, for regressors, a new outcome.
            A Tweedie or negative binomial interval that starts at zero leaves both tails above it.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_classes, 2)
            Lower and upper bounds on the last axis.
        """
        check_coverage(coverage)
        table, family = self._table(X), self._posterior.family
        kinds = ("mean",) if family.has_trials else ("mean", "observation")
        if not is_word(kind, *kinds):
            raise ValueError(
                f"kind must be one of {kinds} for {type(self).__name__}; got {kind!r}."
            )
        rows = self._model.rows(table)
        if kind == "observation":
            forecast = RowForecast(self._posterior, rows)
            return observation_interval(family, forecast, self._exposure(table), coverage)
        rows, inverse = rows.distinct()
        forecast = RowForecast(self._posterior, rows)
        bounds = conjugate_interval(family, forecast.mean, forecast.strength, coverage)
        return self._as_interval(bounds, inverse, table)

    def summary(
        self, term: TermName | None = None, coverage: float = 0.9, threshold: float | None = None
    ) -> dict[str, Array]:
        """Return a row for each level of a term, sorted by key, as columns for a data frame.

        A level's estimate is standardised: the average prediction if every training row were of
        that level, and of the levels that it is nested in. So levels with different mixes of rows
        compare with each other and with the overall mean. Bernoulli values are probabilities of
        ``classes_[1]``, and Poisson values are rates.

        Parameters
        ----------
        term : column name, position, tuple, "slopes" or one of ``terms_``, default=None
            May be left out when the model has at most one key term.
        coverage : float, default=0.9
            The probability inside each interval.
        threshold : float, default=None
            Also report how sure it is that each level exceeds this value.

        Returns
        -------
        dict of ndarray
            ``key``; ``n``, the trials, exposure or rows; ``raw``; ``estimate``; ``prior_weight``,
            from 0 to 1, how far the prior rather than the data sets the level's own effect;
            ``lower`` and ``upper``; ``expected``, what an average level would have for ``raw`` on
            this level's rows; and ``ratio``, the estimate over the overall mean, with
            ``ratio_lower`` and ``ratio_upper``, all NaN if the levels lie about or below zero.
            With a threshold, ``prob_exceeds`` and ``q_value``: choosing the levels with
            ``q_value <= 0.1`` expects at most 10% false discoveries. A joint key is shown as text,
            with a ``key_<column>`` for each part. The multinomial has a column for each class, as
            in ``estimate_<class>``.

            Other terms have ``key``, ``estimate``, ``std``, ``lower`` and ``upper``, on the link
            scale. ``key`` names the column of a slope, whose ``std`` is also ``std_error``. For a
            curve it is a grid of numbers or dates, and a surface has two ``key_<column>`` instead.
        """
        check_coverage(coverage)
        if threshold is not None and not is_between(threshold, -np.inf, np.inf):
            raise ValueError(f"threshold must be a finite number; got {threshold!r}.")
        return summarize(self._fitted(), self._labels(), term, coverage, threshold)

    def prob_greater(self, X_a: Any, X_b: Any) -> Array:
        """Return, row by row, the posterior probability that A's mean exceeds B's.

        Poisson rows are compared by rate, whatever their exposure. Equal rows give 0.5.

        Parameters
        ----------
        X_a, X_b : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows to compare in pairs. Either may be one row, which is set against all the others.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            About ``classes_[1]`` for the Bernoulli, and about each class for the multinomial.
        """
        tables = self._table(X_a), self._table(X_b)
        lengths = [table.n_rows for table in tables]
        if lengths[0] != lengths[1] and min(lengths) > 1:
            raise ValueError(f"X_a and X_b must have equally many rows, or one; got {lengths}.")
        first, second = (
            rows
            if rows.n_rows == max(lengths)
            else rows.take(np.zeros(max(lengths), dtype=np.intp))
            for rows in self._model.numbered_rows(tables)
        )
        chance = self._posterior.prob_greater(first, second)
        return chance if self._family.vector else chance[:, 0]

    def sample_posterior(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw what ``predict`` or ``predict_proba`` estimates, as for Thompson sampling.

        Within a draw, rows that share a key share its value, even if the key is unseen.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            The rows to be predicted.
        n_samples : int, default=1
            How many draws. The result may hold up to a billion numbers.
        random_state : int, RandomState, Generator or None, default=None
            Pass an int for draws that repeat.

        Returns
        -------
        ndarray of shape (n_samples, n_rows) or (n_samples, n_rows, n_classes)
            Each draw is shaped like the prediction.
        """
        table = self._table(X)
        cells = (
            check_count(n_samples, "n_samples", 1) * table.n_rows * self._posterior.prior_mean.size
        )
        if cells > MAX_OUTPUT:
            raise ValueError(f"{cells:,} sampled numbers is over the limit of {MAX_OUTPUT:,}.")
        rng = as_generator(random_state)
        (rows,) = self._model.numbered_rows([table])
        return self._as_prediction(self._posterior.sample(rows, n_samples, rng), table)

    def _as_prediction(self, means: Array, table: Table) -> Array:
        """Turn channels on the last axis, for rows on the one before, into what users get."""
        raise NotImplementedError

    def _as_interval(self, bounds: Array, inverse: Array, table: Table) -> Array:
        """Turn bounds for the distinct rows' channels into what users get."""
        raise NotImplementedError


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator | int):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
