"""The scikit-learn search around TuneReg."""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._base.parameters import is_word
from .._input import arrow
from .._models.base import ConjugateModel
from ._conjugate_models import Conjugate
from ._folds import Outcome, Problem, n_rows
from ._named import take_named
from ._objectives import Objective, Supplied, final_step
from ._proposals import Trial, propose, starting_points
from ._results import tabulate
from ._sklearn_models import LinearModel, is_linear_model, negative_loss
from ._space import Space


def _delegate(name: str) -> Any:
    """A method that calls `best_estimator_`, and exists only where that can work."""

    def exists(search: "TuneRegSearchCV") -> bool:
        search._require_refit(name)
        return hasattr(getattr(search, "best_estimator_", search.estimator), name)

    def method(self: "TuneRegSearchCV", X: Any) -> Any:
        return getattr(self._best(name), name)(X)

    method.__name__, method.__qualname__ = name, f"TuneRegSearchCV.{name}"
    method.__doc__ = f"Call ``{name}`` on the estimator refitted with the best parameters."
    return available_if(exists)(method)


class TuneRegSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Tune penalty strengths by cross-validation, in few fits.

    Other searches learn one number from a fit, its score. This one also reads the training loss
    and the penalties, and asks `learn_linear_regularizer` which strengths would make their sum
    track the validation loss (TuneReg; Streeter, ICML 2019). When that stops helping, it takes a
    local step near the best candidate.

    Parameters
    ----------
    estimator : estimator
        Any of this package's classifiers and regressors but ConjugateNB (``n0``);
        Ridge, Lasso or PoissonRegressor (``alpha``); ElasticNet (``alpha``, ``l1_ratio``); or
        LogisticRegression (``C``, ``l1_ratio``); bare or last in a Pipeline. Any other estimator
        needs `training_loss` and `penalties`.
    param_bounds : dict
        Maps each parameter to ``(low, high)``, searched on a log scale (``l1_ratio`` on a linear
        one). Address one term of ``n0`` as ``"n0__school"`` or ``{"n0": {"school": (low, high)}}``.
        In the first form digits mean a position; tuples need the second.
    n_iter : int or "auto", default="auto"
        The number of candidates, each fitted on every split. With k parameters the first k + 2
        are random, and "auto" is 2k + 10.
    scoring : str or callable, default=None
        One scikit-learn scorer, to maximise; a smooth one needs the fewest fits. By default, minus
        the mean squared error, Poisson deviance or log loss for the scikit-learn models above, and
        the estimator's ``score`` for all others.
    training_loss : callable, default=None
        ``training_loss(fitted, X, y)`` returns the loss on the training rows, without the tuned
        penalties. If the fit is weighted, it also gets the keyword ``sample_weight``.
    penalties : callable, default=None
        ``penalties(fitted)`` returns a dict with the keys of `param_bounds`, scaled so that a fit
        minimises ``training_loss + sum(parameter * penalty)``. A parameter named ``C`` divides
        its penalty instead, as throughout scikit-learn.
    cv : int, splitter or iterable of splits, default=None
        As for GridSearchCV; five folds by default. Every candidate gets the same splits.
    refit : bool, default=True
        Fit `best_estimator_` on all the data. Prediction and `score` need it.
    n_jobs : int, default=None
        How many fits to run at once: the splits of one candidate, or of all the random ones.
    random_state : int, RandomState or None, default=None
        Seeds the choice of candidates.
    error_score : float or "raise", default=np.nan
        The score of a fit that fails, with a FitFailedWarning; the search steers away from it.
        If no candidate is left with a score, the estimator's error is raised.

    Attributes
    ----------
    best_params_ : dict
        The best candidate, in the form that ``set_params`` takes.
    best_score_ : float
        Its mean score on the test folds.
    best_index_ : int
        Its row in `cv_results_`.
    best_estimator_ : estimator
        The estimator refitted with `best_params_`, if `refit`.
    cv_results_ : dict
        The columns of GridSearchCV, one row a candidate in the order tried. Also ``step`` (how it
        was chosen: "start", "linear", "local" or "explore"), ``mean_training_loss`` and
        ``mean_penalties``.
    scorer_ : callable
        The scorer used.
    n_splits_ : int
        The number of splits.
    refit_time_ : float
        Seconds spent fitting `best_estimator_`, if `refit`.

    See Also
    --------
    learn_linear_regularizer : One step of this search, for models you have fitted yourself.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn_bayesreg import TuneRegSearchCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> search = TuneRegSearchCV(Ridge(), {"alpha": (1e-4, 1e2)}, n_iter=8, random_state=0)
    >>> print(f"{search.fit(X, y).best_score_:.0f}")  # minus the mean squared error
    -2993
    """

    def __init__(
        self,
        estimator: Any,
        param_bounds: Mapping[str, Any],
        *,
        n_iter: int | str = "auto",
        scoring: str | Callable[..., float] | None = None,
        training_loss: Callable[..., float] | None = None,
        penalties: Callable[[Any], Mapping[str, Any]] | None = None,
        cv: Any = None,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator = estimator
        self.param_bounds = param_bounds
        self.n_iter = n_iter
        self.scoring = scoring
        self.training_loss = training_loss
        self.penalties = penalties
        self.cv = cv
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.error_score = error_score

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, then refit the best candidate.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like, str or list of str, default=None
            The target. A name, a list of count columns or ``binomial_counts`` of names takes it
            out of the frame ``X``.
        **params : dict
            As for GridSearchCV: ``groups`` goes to the splitter, ``sample_weight`` to the
            estimator and the scorer, and the rest to the estimator. With metadata routing on,
            each goes where it was requested. A weight may name a column of ``X``.

        Returns
        -------
        self : TuneRegSearchCV
            The fitted search.
        """
        self._check_params()
        estimator = clone(self.estimator)
        space = Space(estimator, self.param_bounds)
        objective = _find_objective(estimator, space, self.training_loss, self.penalties)
        if y is None and get_tags(final_step(estimator)[1]).target_tags.required:
            raise ValueError("TuneRegSearchCV requires y to be passed, but the target y is None.")
        _, score_params, _, weight = self._route(params)
        weights = [weight, score_params.get("sample_weight")]
        X, y, params = take_named(X, y, params, weights, None)
        X, y = indexable(arrow.indexable(X), arrow.indexable(y))
        params = {name: arrow.indexable(value) for name, value in params.items()}
        fit_params, score_params, split_params, weight = self._route(params)
        if n_rows(weight) not in (None, n_rows(X)):
            raise ValueError(
                f"sample_weight has {n_rows(weight)} entries, but X has {n_rows(X)} rows."
            )
        splits = self._splits(X, y, split_params)
        raises = self.error_score == "raise"
        problem = Problem(
            estimator, objective, self._scorer(), X, y, fit_params, score_params, weight, raises
        )

        trials, outcomes = self._search(problem, splits)
        results = tabulate(space, trials, outcomes, np.nan if raises else float(self.error_score))
        best = int(results["rank_test_score"].argmin())

        # No attribute changes until all that can fail has run.
        if self.refit:
            start = time.perf_counter()
            estimator.set_params(**space.params(trials[best].point)).fit(X, y, **fit_params)
            self.best_estimator_, self.refit_time_ = estimator, time.perf_counter() - start
        elif hasattr(self, "best_estimator_"):
            del self.best_estimator_, self.refit_time_
        self.cv_results_, self.best_index_ = results, best
        self.best_params_ = results["params"][best]
        self.best_score_ = results["mean_test_score"][best]
        self.scorer_, self.n_splits_ = problem.scorer, len(splits)
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score `best_estimator_` with the scorer that the search used.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to score.
        y : array-like, str or list of str, default=None
            Their target, or its columns' names as in ``fit``.
        **params : dict
            Passed to the scorer, such as ``sample_weight``, which may name a column.

        Returns
        -------
        float
            Higher is better.
        """
        best = self._best("score")
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        n_features = getattr(best, "n_features_in_", None)
        X, y, params = take_named(X, y, params, [params.get("sample_weight")], n_features)
        return self.scorer_(best, X, y, **params)

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    @property
    def classes_(self) -> Any:
        """The class labels of `best_estimator_`."""
        return self._best("classes_").classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features that `best_estimator_` saw."""
        return self._best("n_features_in_").n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features that `best_estimator_` saw, if they had names."""
        return self._best("feature_names_in_").feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Route metadata to the estimator, the scorer and the splitter.

        Returns
        -------
        MetadataRouter
            The same routes as GridSearchCV has.
        """
        # The loss stands in for the model's `score`, so it follows that method's requests.
        scored_by = final_step(self.estimator)[1] if self._scores_loss() else self._scorer()
        return (
            MetadataRouter(owner=type(self).__name__)
            .add(estimator=self.estimator, method_mapping=_calls(fit="fit"))
            .add(scorer=scored_by, method_mapping=_calls(fit="score", score="score"))
            .add(splitter=self.cv, method_mapping=_calls(fit="split"))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self.estimator))
        tags.requires_fit, tags.array_api_support = True, False
        if tags.regressor_tags is not None and (self._scores_loss() or self.scoring is not None):
            tags.regressor_tags.poor_score = True  # scikit-learn's checks assume R²
        return tags

    def _search(
        self, problem: Problem, splits: list[Any]
    ) -> tuple[list[Trial], list[list[Outcome]]]:
        space = problem.objective.space
        n_iter = 2 * len(space.axes) + 10 if self.n_iter == "auto" else int(self.n_iter)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        trials: list[Trial] = []
        outcomes: list[list[Outcome]] = []
        with Parallel(n_jobs=self.n_jobs) as parallel:

            def run(points: Any, step: str) -> None:
                fits = parallel(
                    delayed(problem.evaluate)(space.params(point), *split)
                    for point in points
                    for split in splits
                )
                for i, point in enumerate(points):
                    outcomes.append(row := fits[i * len(splits) : (i + 1) * len(splits)])
                    numbers = [[-fit.test_score, fit.training_loss, *fit.penalties] for fit in row]
                    means = np.mean(numbers, axis=0)
                    trials.append(Trial(point, step, means[0], means[1], means[2:]))

            run(starting_points(len(space.axes), rng)[:n_iter], "start")
            while len(trials) < n_iter:
                point, step = propose(trials, problem.objective, rng)
                run([point], step)
        return trials, outcomes

    def _check_params(self) -> None:
        def integer(value: Any) -> bool:
            return isinstance(value, Integral) and not isinstance(value, bool)

        n_iter: Any = self.n_iter
        rules = {
            "estimator": (hasattr(self.estimator, "fit"), "an estimator"),
            "n_iter": (
                is_word(n_iter, "auto") or (integer(n_iter) and n_iter > 0),
                'a positive integer or "auto"',
            ),
            "scoring": (
                isinstance(self.scoring, str | None) or callable(self.scoring),
                "one scorer or its name",
            ),
            "refit": (isinstance(self.refit, bool | np.bool_), "True or False"),
            "n_jobs": (self.n_jobs is None or integer(self.n_jobs), "an integer or None"),
            "error_score": (
                is_word(self.error_score, "raise") or isinstance(self.error_score, Real),
                'a number or "raise"',
            ),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise ValueError(f"{name} must be {wanted}, got {getattr(self, name)!r}.")

    def _scorer(self) -> Callable[..., float]:
        return negative_loss if self._scores_loss() else check_scoring(self.estimator, self.scoring)

    def _scores_loss(self) -> bool:
        return self.scoring is None and is_linear_model(final_step(self.estimator)[1])

    def _route(self, params: dict[str, Any]) -> tuple[dict, dict, dict, Any]:
        """Keywords for fit, score and split, and the weights that reach the last step's fit."""
        prefix, model = final_step(self.estimator)
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            router = MetadataRouter(owner=type(self).__name__)
            router.add(model=model, method_mapping=_calls(fit="fit"))
            weight = router.route_params(caller="fit", params=params).model.fit.get("sample_weight")
            return (
                dict(routed.estimator.fit),
                dict(routed.scorer.score),
                routed.splitter.split,
                weight,
            )
        to_fit = {name: value for name, value in params.items() if name != "groups"}
        weight = params.get("sample_weight")
        to_score = {} if weight is None else {"sample_weight": weight}
        to_split = {"groups": params.get("groups")}
        return to_fit, to_score, to_split, params.get(f"{prefix}sample_weight", weight)

    def _splits(self, X: Any, y: Any, split_params: dict[str, Any]) -> list[Any]:
        """Listed once, since a shuffling splitter would give each candidate other rows."""
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        rows = np.arange(n_rows(X) or 0)  # indexing these turns masks and slices into positions
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, **split_params)]
        if not splits:
            raise ValueError("cv gave no splits. If it is a generator, an earlier fit used it up.")
        return splits

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"{name} needs refit=True. Or fit the estimator yourself with best_params_."
            )

    def _best(self, needed_for: str) -> Any:
        self._require_refit(needed_for)
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_


def _find_objective(estimator: Any, space: Space, training_loss: Any, penalties: Any) -> Objective:
    """The user's objective if one is given, otherwise the estimator's."""
    model = final_step(estimator)[1]
    if training_loss is not None or penalties is not None:
        if not (callable(training_loss) and callable(penalties)):
            raise ValueError(
                "training_loss and penalties must both be functions, or both be None; "
                f"got {training_loss!r} and {penalties!r}."
            )
        return Supplied(space, training_loss, penalties)
    if is_linear_model(model):
        return LinearModel(space, estimator)
    if isinstance(model, ConjugateModel):
        return Conjugate(space, estimator)
    raise ValueError(
        f"TuneRegSearchCV does not know what {type(model).__name__} minimises. Pass "
        "training_loss=f and penalties=g, where f(fitted, X, y) returns the unpenalised loss and "
        "g(fitted) returns {parameter: penalty} for the keys of param_bounds, scaled so that a fit "
        "minimises loss + sum(parameter * penalty)."
    )


def _calls(**callee_by_caller: str) -> MethodMapping:
    mapping = MethodMapping()
    for caller, callee in callee_by_caller.items():
        mapping.add(caller=caller, callee=callee)
    return mapping
