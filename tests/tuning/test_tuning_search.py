"""TuneRegSearchCV on scikit-learn's estimators, with GridSearchCV as the reference."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    MultiTaskLasso,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from sklearn_bayesreg import TuneRegSearchCV

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 12))
SIGNAL = X[:, :4] @ [0.5, -0.4, 0.3, 0.2]
Y = SIGNAL + rng.normal(size=90)
COUNTS = rng.poisson(np.exp(SIGNAL))
LABELS = np.where(Y > 0.5, "yes", "no")
CLASSES = np.digitize(Y, [-0.5, 0.8])
WEIGHT = rng.integers(0, 4, 90).astype(float)
GROUPS = np.arange(90) % 7
ALPHA = {"alpha": (1e-3, 1e3)}
RATIO = {"l1_ratio": (0, 1)}
C = {"C": (1e-3, 1e2)}
MSE = "neg_mean_squared_error"
ONE_SPLIT = [(np.arange(60), np.arange(60, 90))]


def tuner(estimator=None, bounds=ALPHA, **options):
    options = {"n_iter": 5, "cv": 3, "random_state": 0} | options
    return TuneRegSearchCV(Ridge() if estimator is None else estimator, bounds, **options)


def logistic(l1_ratio, **options):
    """LogisticRegression's `penalty` gave way to `l1_ratio` in scikit-learn 1.8."""
    options |= {"tol": 1e-9, "max_iter": 10_000, "random_state": 0}
    if getattr(LogisticRegression(), "penalty", None) != "l2":
        return LogisticRegression(l1_ratio=l1_ratio, **options)
    if l1_ratio in (0, 1):
        return LogisticRegression(penalty="l1" if l1_ratio else "l2", **options)
    return LogisticRegression(penalty="elasticnet", l1_ratio=l1_ratio, **options)


def assert_same_as_grid(search, X, y, scoring=MSE, **params):
    search.fit(X, y, **params)
    grid = [{name: [value] for name, value in c.items()} for c in search.cv_results_["params"]]
    peer = GridSearchCV(search.estimator, grid, cv=search.cv, scoring=scoring).fit(X, y, **params)
    for name, column in peer.cv_results_.items():
        if name != "params" and "time" not in name:
            assert_allclose(search.cv_results_[name], column, rtol=1e-9, err_msg=name)
    assert set(peer.cv_results_) <= set(search.cv_results_)
    assert (search.best_params_, search.best_index_) == (peer.best_params_, peer.best_index_)
    assert search.best_score_ == pytest.approx(peer.best_score_)
    assert_array_equal(search.predict(X), peer.predict(X))
    assert search.score(X, y) == pytest.approx(peer.score(X, y))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "bounds"), [(Ridge(), ALPHA), (LogisticRegression(), C)])
def test_scikit_learn_checks(estimator, bounds):
    search = tuner(estimator, bounds, n_iter=4, cv=2)
    check_estimator(search)
    check_dataframe_column_names_consistency("TuneRegSearchCV", search)


@pytest.mark.parametrize(
    ("model", "bounds", "y"),
    [
        (Ridge(), {"alpha": 20}, Y),
        (Ridge(), {"alpha": 20}, np.c_[Y, COUNTS]),
        (Lasso(tol=1e-12), {"alpha": 0.05}, Y),
        (ElasticNet(l1_ratio=0.3, tol=1e-12), {"alpha": 0.1}, Y),
        (ElasticNet(alpha=0.1, tol=1e-12), {"l1_ratio": 0.3}, np.c_[Y, COUNTS]),
        (ElasticNet(tol=1e-12), {"l1_ratio": 0.3, "alpha": 0.1}, Y),
        (PoissonRegressor(solver="newton-cholesky", tol=1e-12), {"alpha": 0.3}, COUNTS),
        (logistic(0, solver="newton-cg"), {"C": 0.3}, LABELS),
        (logistic(0, solver="newton-cg", class_weight="balanced"), {"C": 0.3}, CLASSES),
        (logistic(1, solver="liblinear", intercept_scaling=2), {"C": 0.3}, LABELS),
        (logistic(0.5, solver="saga"), {"C": 0.3, "l1_ratio": 0.4}, LABELS),
    ],
)
def test_knows_what_each_model_minimises(model, bounds, y):
    # At a minimum of loss + strengths @ penalties, d loss = −strengths @ d penalties.
    narrow = {name: (0.999 * value, 1.001 * value) for name, value in bounds.items()}
    search = tuner(model, narrow, n_iter=3, cv=ONE_SPLIT, refit=False)
    results = search.fit(X, y, sample_weight=WEIGHT).cv_results_
    strengths = [1 / value if name == "C" else value for name, value in bounds.items()]
    if len(bounds) == 2:
        ratio = bounds["l1_ratio"]
        total = np.prod(strengths) / ratio
        strengths = [total * (ratio if name == "l1_ratio" else 1 - ratio) for name in bounds]
    change = np.diff(results["mean_penalties"], axis=0) @ strengths
    assert_allclose(np.diff(results["mean_training_loss"]), -change, rtol=0.01)


@pytest.mark.parametrize(
    ("model", "bounds", "y", "scoring"),
    [
        (Ridge(), ALPHA, Y, MSE),
        (Lasso(), ALPHA, Y, MSE),
        (PoissonRegressor(), ALPHA, COUNTS, "neg_mean_poisson_deviance"),
        (LogisticRegression(), C, CLASSES, "neg_log_loss"),
    ],
)
def test_finds_the_optimum_in_ten_fits(model, bounds, y, scoring):
    search = tuner(model, bounds, n_iter=10, cv=ONE_SPLIT)
    assert_same_as_grid(search, X, y, scoring)
    ((name, ends),) = bounds.items()

    def loss(log_value):
        fitted = clone(model).set_params(**{name: np.exp(log_value)}).fit(X[:60], y[:60])
        return -search.scorer_(fitted, X[60:], y[60:])

    grid = np.linspace(*np.log(ends), 15)
    near = grid[np.argmin([loss(value) for value in grid])]
    best = minimize_scalar(loss, bounds=(near - 1, near + 1)).fun
    assert -search.best_score_ == pytest.approx(best, rel=5e-4)
    assert "linear" in search.cv_results_["step"]


def test_elastic_net_beats_a_larger_grid():
    grid = {"alpha": np.geomspace(1e-3, 10, 8), "l1_ratio": np.linspace(0.1, 1, 4)}
    bounds = {name: (values[0], values[-1]) for name, values in grid.items()}
    search = tuner(ElasticNet(), bounds, n_iter="auto").fit(X, Y)
    peer = GridSearchCV(ElasticNet(), grid, cv=3, scoring=MSE).fit(X, Y)
    assert len(search.cv_results_["params"]) == 14
    assert search.best_score_ >= peer.best_score_


def test_reaches_a_bound_exactly_and_never_repeats():
    search = tuner(bounds={"alpha": (0, 1)}, n_iter=20, cv=ONE_SPLIT)
    assert search.fit(X, Y).best_params_ == {"alpha": 1}
    assert search.fit(X, SIGNAL).best_params_ == {"alpha": 0}
    assert len(set(search.cv_results_["param_alpha"])) == 20


def test_leaves_a_plateau():
    # Every starting point zeroes all the coefficients.
    search = tuner(Lasso(), {"alpha": (1e-2, 1e8)}, n_iter=12).fit(X, Y)
    assert np.ptp(search.cv_results_["mean_test_score"][:3]) == 0
    assert search.best_estimator_.coef_.any()


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x"),
        pl.DataFrame,
        lambda X: pa.table({f"x{i}": column for i, column in enumerate(X.T)}),
        sparse.coo_array,
        np.ndarray.tolist,
    ],
)
def test_containers(convert):
    expected = tuner(Lasso(tol=1e-12)).fit(X, Y, sample_weight=WEIGHT)
    search = tuner(Lasso(tol=1e-12)).fit(convert(X), pl.Series(Y), sample_weight=list(WEIGHT))
    assert_allclose(search.predict(convert(X)), expected.predict(X), atol=1e-6)


def test_weights_and_groups():
    assert_same_as_grid(tuner(cv=GroupKFold(3)), X, Y, sample_weight=WEIGHT, groups=GROUPS)


def test_a_scorer_without_weights_warns():
    search = tuner(scoring="neg_max_error")
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search.fit(X, Y, sample_weight=WEIGHT)
    assert search.best_score_ < 0


class Stateless(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return 2 * X


def test_weights_reach_the_end_of_nested_pipelines():
    nested = make_pipeline(StandardScaler(), Stateless(), make_pipeline("passthrough", Ridge()))
    search = tuner(nested, {"pipeline__ridge__alpha": (1, 100)}, cv=ONE_SPLIT)
    assert_same_as_grid(search, X, Y, pipeline__ridge__sample_weight=WEIGHT)
    nested.set_params(**search.best_params_)
    nested.fit(X[:60], Y[:60], pipeline__ridge__sample_weight=WEIGHT[:60])
    loss = WEIGHT[:60] @ (nested.predict(X[:60]) - Y[:60]) ** 2 / 2
    assert search.cv_results_["mean_training_loss"][search.best_index_] == pytest.approx(loss)


def test_metadata_routing():
    unrouted = tuner(cv=GroupKFold(3)).fit(X, Y, sample_weight=WEIGHT, groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="not routed"):
            tuner().fit(X, Y, w=WEIGHT)
        ridge = Ridge().set_fit_request(sample_weight="w").set_score_request(sample_weight="w")
        search = tuner(make_pipeline(ridge), {"ridge__alpha": ALPHA["alpha"]}, cv=GroupKFold(3))
        search.fit(X, Y, w=WEIGHT, groups=GROUPS)
        for name in ("mean_test_score", "mean_training_loss"):
            assert_allclose(search.cv_results_[name], unrouted.cv_results_[name])
        score = search.score(X, Y, w=WEIGHT)

        scorer = make_scorer(mean_squared_error, greater_is_better=False)
        scorer.set_score_request(sample_weight="v")
        assert_same_as_grid(tuner(ridge, scoring=scorer), X, Y, scorer, w=WEIGHT, v=WEIGHT[::-1])
    assert score == pytest.approx(unrouted.score(X, Y, sample_weight=WEIGHT))


def test_candidates_share_their_splits():
    cv = KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    search = tuner(Lasso(), {"alpha": (1e3, 1e6)}, cv=cv).fit(X, Y)
    assert np.ptp(search.cv_results_["split0_test_score"]) == 0


def test_seeds_jobs_clone_and_pickle():
    search = tuner().fit(X, Y)
    candidates = search.cv_results_["params"]
    with parallel_config(backend="threading"):
        assert clone(search).set_params(n_jobs=2).fit(X, Y).cv_results_["params"] == candidates
    assert tuner(random_state=1).fit(X, Y).cv_results_["params"] != candidates
    assert pickle.loads(pickle.dumps(search)).score(X, Y) == search.score(X, Y)


def test_without_refit():
    search = tuner()
    with pytest.raises(NotFittedError):
        search.predict(X)
    assert not hasattr(search, "predict_proba")
    best = search.fit(X, Y).best_params_
    assert search.set_params(refit=False).fit(X, Y).best_params_ == best
    assert not hasattr(search, "best_estimator_")
    assert not hasattr(search, "predict")
    with pytest.raises(AttributeError, match="refit=True"):
        search.score(X, Y)


def squared_error(fitted, X, y, sample_weight=1):
    return np.sum(sample_weight * (fitted.predict(X) - y) ** 2)


def test_supplied_objective_on_a_precomputed_kernel():
    search = tuner(
        KernelRidge(kernel="precomputed"),
        scoring=MSE,
        training_loss=squared_error,
        penalties=lambda fitted: {"alpha": fitted.dual_coef_ @ fitted.X_fit_ @ fitted.dual_coef_},
    ).fit(X @ X.T, Y, sample_weight=WEIGHT + 1)
    primal = tuner(Ridge(fit_intercept=False)).fit(X, Y, sample_weight=WEIGHT + 1)
    assert_allclose(search.cv_results_["param_alpha"], primal.cv_results_["param_alpha"], 1e-6)


def test_supplied_c_divides_its_penalty():
    search = tuner(
        LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False, dual=False, tol=1e-10),
        {"C": (1e-3, 1)},
        n_iter=8,
        scoring=MSE,
        training_loss=squared_error,
        penalties=lambda fitted: {"C": fitted.coef_ @ fitted.coef_ / 2},
    ).fit(X, Y)
    ridge = tuner(Ridge(fit_intercept=False), n_iter=12).fit(X, Y)
    assert search.cv_results_["step"][3] == "linear"
    assert 0.5 / search.best_params_["C"] == pytest.approx(ridge.best_params_["alpha"], rel=0.02)


class Fragile(Ridge):
    def fit(self, X, y):
        if self.alpha < 1:
            raise FloatingPointError("alpha is too small")
        return super().fit(X, y)


@pytest.mark.parametrize("error_score", [np.nan, -99])
def test_failed_fits_get_error_score(error_score):
    with pytest.warns(FitFailedWarning, match="alpha is too small"):
        search = tuner(Fragile(), n_iter=12, error_score=error_score).fit(X, Y)
    results = search.cv_results_
    failed = results["param_alpha"].data < 1
    assert_array_equal(results["mean_test_score"][failed], error_score)
    assert_array_equal(results["rank_test_score"][failed], (~failed).sum() + 1)
    assert search.best_score_ == pytest.approx(tuner(n_iter=12).fit(X, Y).best_score_, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"error_score": "raise"},
        {"bounds": {"alpha": (0.1, 0.5)}},
        {"bounds": {"alpha": (0.1, 0.5)}, "error_score": 0},
    ],
)
def test_failures_that_raise(options):
    with pytest.raises(FloatingPointError, match="alpha is too small"):
        tuner(Fragile(), **options).fit(X, Y)


@pytest.mark.filterwarnings("ignore:R.2 score")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"param_bounds": {}}, "at least one parameter"),
        ({"param_bounds": [ALPHA]}, "must be a dict"),
        ({"param_bounds": {"alpha": [0.1, 1, 10]}}, "pair of numbers"),
        ({"param_bounds": {"alpha": (2, 1)}}, "0 <= low < high"),
        ({"param_bounds": {"alpha": (-1, 1)}}, "0 <= low < high"),
        ({"param_bounds": {"alpha": (1, np.inf)}}, "finite"),
        ({"param_bounds": {"alpha": (np.nan, 1)}}, "finite"),
        ({"param_bounds": {"alpha": {}}}, "names no term"),
        ({"param_bounds": {"alpah": (1, 2)}}, "'alpah' in param_bounds is not a parameter"),
        ({"param_bounds": {"tol": (1, 2)}}, "'tol' does not set a penalty strength.*tune alpha"),
        ({"param_bounds": {"alpha__x": (1, 2)}}, "does not set a penalty strength"),
        ({"param_bounds": ALPHA | {"alpha__x": (1, 2)}}, "more than once"),
        ({"estimator": make_pipeline(Ridge())}, "Did you mean 'ridge__alpha'"),
        ({"estimator": Lasso(), "param_bounds": RATIO}, "not a parameter"),
        ({"estimator": ElasticNet(alpha=0), "param_bounds": RATIO}, "no effect"),
        ({"estimator": ElasticNet(), "param_bounds": {"l1_ratio": (0, 2)}}, "between 0 and 1"),
        ({"estimator": LogisticRegression(), "param_bounds": RATIO}, "can tune (C|alpha) there"),
        ({"estimator": LogisticRegression(), "param_bounds": {"C": (0, 1)}}, "be positive"),
        ({"estimator": KernelRidge()}, "Pass training_loss=f and penalties=g"),
        ({"estimator": MultiTaskLasso()}, "does not know what MultiTaskLasso minimises"),
        ({"estimator": "ridge"}, "estimator must be"),
        ({"training_loss": squared_error}, "must both be functions"),
        ({"training_loss": squared_error, "penalties": lambda _: 1.0}, "keys of param_bounds"),
        ({"training_loss": squared_error, "penalties": lambda _: {"alpha": np.nan}}, "not NaN"),
        ({"training_loss": lambda *_: Y, "penalties": lambda _: {"alpha": 1}}, "one number"),
        ({"n_iter": 0}, "n_iter must be"),
        ({"n_iter": 2.5}, "n_iter must be"),
        ({"scoring": ["r2", MSE]}, "one scorer"),
        ({"scoring": lambda *_: {"a": 1}}, "one number"),
        ({"scoring": "r2", "cv": list(LeaveOneOut().split(X))[:2]}, "No candidate has a finite"),
        ({"refit": "r2"}, "refit must be"),
        ({"error_score": "ignore"}, "error_score must be"),
        ({"cv": []}, "no splits"),
    ],
)
def test_bad_settings_leave_the_search_as_it_was(change, message):
    search = tuner(n_iter=1).fit(X, Y)
    before = search.best_estimator_, search.cv_results_
    with pytest.raises(ValueError, match=message):
        search.set_params(**change).fit(X, Y)
    assert search.best_estimator_ is before[0]
    assert search.cv_results_ is before[1]


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (np.r_[np.nan, Y[1:]], {}, "NaN"),
        (Y[1:], {}, "inconsistent numbers of samples"),
        (None, {}, "requires y"),
        (Y, {"sample_weight": WEIGHT[:60]}, "sample_weight has 60 entries, but X has 90 rows"),
    ],
)
def test_bad_data(y, params, message):
    with pytest.raises(ValueError, match=message):
        tuner().fit(X, y, **params)


@pytest.mark.skipif("alpha" not in LogisticRegression().get_params(), reason="scikit-learn < 1.10")
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_logistic_alpha_is_one_over_c():
    labels = np.median(Y) < Y
    by_alpha = tuner(LogisticRegression(), {"alpha": (0.01, 100)}).fit(X, labels)
    by_c = tuner(LogisticRegression(), {"C": (0.01, 100)}).fit(X, labels)
    assert by_alpha.best_score_ == pytest.approx(by_c.best_score_, abs=1e-3)
