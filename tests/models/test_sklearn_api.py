"""The four estimators inside scikit-learn."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from simulation import FAMILIES, draw_prior, estimator, predict, simulate
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_bayesreg import ConjugateRegularizer, binomial_counts

every_family = pytest.mark.parametrize("family", FAMILIES)
FOLDS = KFold(5, shuffle=True, random_state=0)


@parametrize_with_checks([estimator(family) for family in FAMILIES])
def test_check_estimator(estimator, check):
    check(estimator)


def search_problem(kind):
    rng = np.random.default_rng(0)
    keys, amounts = rng.integers(1000, size=8000), rng.integers(1, 4, 8000)
    X = pd.DataFrame({"key": keys.astype(str)})
    if kind == "exposure":
        y = rng.poisson(draw_prior("poisson", 8, 1000, rng)[keys] * amounts)
        return estimator("poisson", exposure="years"), X.assign(years=amounts), y
    if kind == "table":
        hits = rng.binomial(amounts, draw_prior("bernoulli", 8, 1000, rng)[keys])
        return estimator("bernoulli"), X, binomial_counts(hits, amounts)
    if kind == "frame":
        counts = rng.multinomial(amounts, draw_prior("multinomial", 8, 1000, rng)[keys])
        return estimator("multinomial"), X, pd.DataFrame(counts, columns=["z", "a", "m"])
    sample = simulate(kind, 8000, [1000], n0=8)
    return estimator(kind), sample.X, sample.y


@pytest.mark.parametrize("kind", [*FAMILIES, "exposure", "table", "frame"])
@pytest.mark.parametrize("piped", [False, True])
def test_grid_search_picks_the_true_n0(kind, piped):
    model, X, y = search_problem(kind)
    name = "model__n0" if piped else "n0"
    model = Pipeline([("keep", FunctionTransformer()), ("model", model)]) if piped else model
    search = GridSearchCV(model, {name: [0, 2, 8, 32, np.inf]}, cv=FOLDS, error_score="raise")
    assert search.fit(X, y).best_params_ == {name: 8}


@every_family
def test_scaling_in_a_pipeline_changes_nothing(family):
    sample = simulate(family, 200, [10], n_numeric=2)
    scale = make_column_transformer((StandardScaler(), ["x0", "x1"]), remainder="passthrough")
    piped = Pipeline([("scale", scale), ("model", estimator(family))]).fit(sample.X, sample.y)
    bare = estimator(family).fit(sample.X, sample.y)
    assert piped.score(sample.X, sample.y) == pytest.approx(bare.score(sample.X, sample.y))


@every_family
@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_regularizer_reach_fit(family, routing):
    sample = simulate(family, 200, [10])
    X, y, weights = sample.X, sample.y, np.arange(200) % 3 + 1.0
    train, test = np.arange(150), np.arange(150, 200)
    with sklearn.config_context(enable_metadata_routing=routing):
        model = estimator(family)
        if routing:
            model.set_fit_request(sample_weight=True, regularizer=True)
            model.set_score_request(sample_weight=True)
        metadata = {"sample_weight": weights, "regularizer": ConjugateRegularizer(n0=3)}
        scores = cross_validate(model, X, y, cv=[(train, test)], params=metadata)["test_score"]
    direct = estimator(family, n0=3).fit(X[:150], y[train], weights[train])
    assert_allclose(scores, direct.score(X[150:], y[test], weights[test] if routing else None))


@every_family
@pytest.mark.parametrize("shape", [{"levels": [9]}, {"levels": [9, 4], "n_numeric": 2}])
def test_clone_and_pickle(family, shape):
    sample = simulate(family, 100, **shape)
    model = estimator(family, n0={"k0": 2}).fit(sample.X, sample.y)
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(sample.X, sample.y):
        assert np.array_equal(predict(twin, sample.X), predict(model, sample.X))
        assert np.array_equal(twin.predict_interval(sample.X), model.predict_interval(sample.X))


def test_classifier_outputs_agree():
    sample = simulate("multinomial", 100, [9], n_numeric=1)
    model = estimator("multinomial").fit(sample.X, np.array(["c", "a", "b"])[sample.y])
    shares = model.predict_proba(sample.X)
    assert_allclose(np.exp(model.predict_log_proba(sample.X)), shares)
    assert list(model.predict(sample.X)) == list(np.array(["a", "b", "c"])[shares.argmax(1)])


def test_cross_val_predict_cannot_turn_counts_into_ranks():
    model, X, y = search_problem("table")
    with pytest.raises(ValueError, match="multi-output"):
        cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")


def test_scoring_only_unseen_keys_warns():
    model = estimator("poisson", n0=1).fit([["a"], ["b"]], [1, 3])
    with pytest.warns(UserWarning, match="n0='auto'"):
        model.score([["c"]], [2])


@pytest.mark.parametrize(
    ("family", "parameters", "regularizer", "message"),
    [
        ("bernoulli", {"n0": 1}, ConjugateRegularizer(n0=2), "n0 is set both"),
        (
            "bernoulli",
            {"prior_mean": 0.5},
            ConjugateRegularizer(mean=0.1),
            "prior_mean is set both",
        ),
        ("bernoulli", {"prior_mean": 1}, None, "prior_mean"),
        ("bernoulli", {"dispersion": 2}, None, "labels"),
        ("multinomial", {"prior_mean": [0.5, 0.5]}, None, "3 shares"),
        ("multinomial", {"prior_mean": [0.5, 0.4, 0.4]}, None, "sum to 1"),
        ("poisson", {"prior_mean": 0}, None, "prior_mean"),
        ("poisson", {"exposure": "years"}, None, "years"),
        ("gaussian", {"n0": -1}, None, "n0"),
        ("gaussian", {"n0": np.nan}, None, "n0"),
        ("gaussian", {"n0": "reml"}, None, "n0"),
        ("gaussian", {"n0": {"slopes": 1}}, None, "terms are"),
        ("gaussian", {"dispersion": 0}, None, "dispersion"),
    ],
)
def test_bad_parameters_are_refused_and_change_nothing(family, parameters, regularizer, message):
    sample = simulate(family, 50, [5])
    model = estimator(family).fit(sample.X, sample.y)
    before = predict(model, sample.X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(sample.X, sample.y, regularizer=regularizer)
    assert np.array_equal(predict(model, sample.X), before)


@pytest.mark.filterwarnings("ignore:y has 1 label")
def test_a_class_missing_from_a_training_fold_does_not_stop_a_search():
    model, X, y = search_problem("multinomial")
    y = np.r_[7, y[1:]]
    search = GridSearchCV(model, {"n0": [1e6, 8, 0.1]}, cv=FOLDS, error_score="raise").fit(X, y)
    assert search.best_params_ == {"n0": 8}
    model.fit(X[1:], y[1:])
    with pytest.warns(UserWarning, match="not seen in training, such as 7"):
        loss = model.expected_loss(X[:3], y[:3])
    assert 3 * loss == pytest.approx(2 * model.expected_loss(X[1:3], y[1:3]) + 52 * np.log(2))
    with pytest.raises(ValueError, match="do not have"):
        model.score(X[:3], ["0", "1", "2"])


def test_one_term_can_be_searched_by_name():
    model, X, y = search_problem("poisson")
    search = GridSearchCV(model, {"n0__k0": [0.1, 8, 1000]}, cv=FOLDS).fit(X, y)
    assert search.best_estimator_.n0 == {"k0": 8}
    with pytest.raises(ValueError, match="'auto' or a dict"):
        estimator("poisson", n0=3).set_params(n0__k0=1)


def test_a_column_of_trials_is_not_taken_for_a_class():
    with pytest.raises(ValueError, match="looks like a total"):
        estimator("bernoulli").fit([["a"], ["b"]], pd.DataFrame({"hits": [1, 5], "trials": [9, 5]}))


@every_family
def test_importances_line_up_with_x_and_let_rfe_drop_the_noise(family):
    sample = simulate(family, 3000, [10], n_numeric=1, n0=3, seed=1)
    noise = np.random.default_rng(5).normal(size=3000)
    X = np.c_[noise, pd.factorize(sample.X.k0)[0], sample.X.x0]
    model = estimator(family, categorical_features=[1]).fit(X, sample.y)
    with pytest.raises(AttributeError, match=r"summary\('slopes'\)"):
        _ = model.coef_
    assert model.feature_importances_.sum() == pytest.approx(1)
    selector = RFE(estimator(family, categorical_features=[0]), n_features_to_select=2)
    assert selector.fit(X[:, [1, 0, 2]], sample.y).support_.tolist() == [True, False, True]


def test_importances_are_shares_of_the_variance_of_eta():
    sample = simulate("gaussian", 500, [10], n_numeric=1)
    model = estimator("gaussian").fit(sample.X, sample.y)
    parts = [model.predict(sample.X.assign(**fixed)).var() for fixed in ({"x0": 0}, {"k0": "new"})]
    assert_allclose(model.feature_importances_, parts / np.sum(parts))


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [("exposure", "column of X"), ("offset", r"exp\(offset\)"), ("trials", "binomial_counts")],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit", "score"])
def test_other_libraries_keywords_point_to_the_right_way(keyword, advice, method):
    model = estimator("poisson", categorical_features="all").fit([["a"], ["b"]], [1, 2])
    with pytest.raises(TypeError, match=advice):
        getattr(model, method)([["a"], ["b"]], [1, 2], **{keyword: [3, 4]})


@pytest.mark.parametrize("container", [lambda frame: frame, pd.DataFrame.to_numpy])
def test_predict_rate_needs_no_exposure_column(container):
    sample = simulate("poisson", 100, [5], n_numeric=1)
    X = sample.X.assign(years=2.0)[["k0", "years", "x0"]]
    model = estimator("poisson", exposure=1).fit(container(X), sample.y)
    assert_allclose(model.predict_rate(container(sample.X)), model.predict(container(X)) / 2)
    with pytest.raises(ValueError, match="feature"):
        model.predict_rate(container(X[["k0"]]))


def test_many_classes_are_predicted_and_scored_in_batches():
    keys = np.arange(120_000)[:, None] % 1000
    model = estimator("multinomial", n0=1, categorical_features="all").fit(
        keys[:2000], keys[:2000, 0]
    )
    tracemalloc.start()
    labels, score = model.predict(keys), model.score(keys, keys[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(labels, keys[:, 0])
    assert score == pytest.approx(np.log((2 + 1 / 1000) / 3))
    assert peak < 120_000 * 1000 * 8 / 10
