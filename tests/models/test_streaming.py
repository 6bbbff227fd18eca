"""partial_fit, merge and decay, set against one fit of all the rows."""

import gc
import pickle
import tracemalloc
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulation import CASES, QUICK, SHAPED_CASES, assert_same_model, messy_table, predictions
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
    ConjugateRegularizer,
)

KEYS = {
    "strings": (["ad"], ["ad"]),
    "ids": (["site"], ["site"]),
    "integers": (["shop"], ["shop"]),
    "joint": (["ad", "site"], [("ad", "site")]),
    "crossed": (["ad", "site"], ["ad", "site"]),
}
LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "string": lambda frame: frame.astype("string"),
    "category": lambda frame: frame.astype("category"),
    "shared categories": lambda frame: frame.astype(
        pd.CategoricalDtype([f"ad{key}" for key in range(20)])
    ),
    "polars categories": lambda frame: pl.from_pandas(frame).cast(pl.Categorical),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def keyed(estimator, **parameters):
    return estimator(categorical_features="all", **parameters)


@pytest.mark.parametrize(
    ("case", "keys"),
    [*product(CASES, KEYS), *zip(SHAPED_CASES, ["ids", "joint", "strings"], strict=True)],
)
@QUICK
@given(seed=st.integers(0, 999), cuts=st.sets(st.integers(1, 299), min_size=1, max_size=6))
def test_batch_equals_streamed_equals_merged(case, keys, seed, cuts):
    case, (columns, terms), data = (CASES | SHAPED_CASES)[case], KEYS[keys], messy_table(seed)
    batches = np.split(np.arange(len(data)), sorted(cuts))
    first_rows = [rows[0] for rows in batches]  # a model of one batch needs some data
    data.loc[first_rows, ["weight", "years", "misses"]] = 0.5, 1, 1
    reading = ["auto", "frequency"][seed % 2]
    X, y, weight = data[case.features(columns)], data[case.y], data["weight"]
    expected = case.model(terms, weights=reading).fit(X, y, weight)

    streamed, parts = case.model(terms, weights=reading), []
    for rows in batches:
        batch = X.iloc[rows], y.iloc[rows], case.classes, weight.iloc[rows]
        streamed.partial_fit(*batch)
        parts.append(case.model(terms, weights=reading).partial_fit(*batch))
    assert_same_model(streamed, expected, X)
    shuffled = [parts[at] for at in np.random.default_rng(seed).permutation(len(parts))]
    assert_same_model(reduce(lambda a, b: b.merge(a), shuffled), expected, X)


@pytest.mark.parametrize("first", LIBRARIES)
@pytest.mark.parametrize("second", [None, "pandas", "polars"])
def test_batches_may_come_from_any_library(first, second):
    second = second or first
    data = messy_table(0).sort_values("ad", na_position="first")  # batches of only missing keys
    X, y = data[["ad"]], data["amount"].to_numpy()
    model = keyed(ConjugateGaussian)
    for turn, rows in enumerate(np.split(np.arange(300), [3, 9, 100, 200])):
        model.partial_fit(LIBRARIES[second if turn % 2 else first](X.iloc[rows]), y[rows])
    restored = pickle.loads(pickle.dumps(model))
    expected = keyed(ConjugateGaussian).fit(X, y)
    assert_same_model(model, expected, X)
    assert_same_model(restored, expected, X)


def test_predicting_between_batches_changes_nothing():
    data = messy_table(1)
    X, y = data[["ad"]], data["clicked"]
    model = keyed(ConjugateBernoulli).fit(X[:50], y[:50])
    for end in range(100, 301, 50):
        model.partial_fit(X[end - 50 : end], y[end - 50 : end])
        assert_same_model(model, keyed(ConjugateBernoulli).fit(X[:end], y[:end]), X)


def test_a_reused_buffer_does_not_change_earlier_batches():
    X, y = pd.DataFrame({"ad": ["a", "b"], "shop": [1, 2]}), np.array([1.0, 3.0])
    model = ConjugateGaussian(0, categorical_features=[("ad", "shop")]).partial_fit(X, y)
    original = X.copy()
    X.loc[0, "ad"], X.loc[1, "shop"], y[:] = "c", 9, 7.0
    assert_allclose(model.partial_fit(X, y).predict(original), [1, 3])


def test_large_offset_in_y():
    data = messy_table(2)
    X, y = data[["ad"]], data["amount"]
    expected, streamed = keyed(ConjugateGaussian).fit(X, y), keyed(ConjugateGaussian)
    for start in range(0, 300, 7):
        streamed.partial_fit(X[start : start + 7], y[start : start + 7] + 1e9)
    halves = [keyed(ConjugateGaussian).fit(X[at::2], y[at::2] + 1e9) for at in (0, 1)]
    for model in streamed, halves[0].merge(halves[1]):
        assert_allclose(model.predict(X) - 1e9, expected.predict(X), atol=1e-5 * y.std(), rtol=0)
        assert model.dispersion_ == pytest.approx(expected.dispersion_, rel=1e-5)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"ad": ["z"]}), [2], "do not have"),
        (pd.DataFrame({"ad": ["z"]}), [np.nan], "NaN"),
        (pd.DataFrame({"ad": [7]}), [1], "'ad' of X held strings"),
        (pd.DataFrame({"site": ["z"]}), [1], "feature names"),
        (pd.DataFrame({"ad": ["z"]}), [1, 0], "inconsistent"),
    ],
)
def test_a_bad_batch_loses_nothing(X, y, message):
    good = pd.DataFrame({"ad": ["a", "b"]})
    model = keyed(ConjugateBernoulli, n0=1, prior_mean=0.5).partial_fit(good, [1, 0])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert_allclose(model.partial_fit(good, [1, 0]).predict_proba(good)[:, 1], [5 / 6, 1 / 6])


def test_a_batch_with_no_exposure_adds_nothing():
    X = pd.DataFrame({"ad": ["a", "b"], "years": [3.0, 8.0]})
    empty = pd.DataFrame({"ad": ["c"], "years": [0.0]})
    model = keyed(ConjugatePoisson, n0=2, prior_mean=1, exposure="years")
    with pytest.raises(ValueError, match="Nothing to fit"):
        model.partial_fit(empty, [0])
    model.partial_fit(X, [8, 3]).partial_fit(empty, [0])
    assert_allclose(model.predict_rate(X), [2, 0.5])


def test_labels_and_count_tables_may_alternate():
    model = keyed(ConjugateBernoulli, n0=1, prior_mean=0.5).partial_fit([["a"]], [1])
    model.partial_fit([["a"], ["b"]], np.array([[0.0, 1.0], [2.0, 0.0]]))
    assert_allclose(model.predict_proba([["a"], ["b"]])[:, 1], [5 / 6, 1 / 6])


def test_the_regularizer_holds_for_later_batches():
    model, prior = keyed(ConjugateBernoulli), ConjugateRegularizer(1, 0.5)
    model.partial_fit([["a"]], [1], regularizer=prior).partial_fit([["a"]], [1])
    assert model.predict_proba([["a"]])[0, 1] == pytest.approx(5 / 6)


def test_streaming_says_why_it_cannot_apply():
    with pytest.raises(AttributeError, match="categorical_features"):
        ConjugateGaussian().partial_fit([["a"]], [1.0])
    X, y = messy_table(0)[["ad", "price"]], messy_table(0)["amount"]
    model = ConjugateGaussian(categorical_features=["ad"])
    with pytest.raises(ValueError, match="every column but the exposure"):
        model.partial_fit(X, y)
    with pytest.raises(NotFittedError):
        model.decay(0.5)
    model.fit(X, y)
    for call in (lambda: model.merge(model), lambda: model.decay(0.5)):
        with pytest.raises(ValueError, match="every column but the exposure"):
            call()


@pytest.mark.parametrize("estimator", [ConjugateBernoulli, ConjugateMultinomial])
@pytest.mark.parametrize("lone", ["no", "yes"])
def test_merge_with_a_model_that_missed_a_class(estimator, lone):
    X = pd.DataFrame({"ad": list("aabbbcab")})
    y = np.array(["no", "yes", "yes", "yes", "no", "no", lone, lone])
    a, b = estimator().fit(X[:6], y[:6]), estimator().fit(X[6:], y[6:])
    before = a.predict_proba(X)
    for merged in a.merge(b), b.merge(a):
        assert_same_model(merged, estimator().fit(X, y), X)
    assert_allclose(a.predict_proba(X), before, rtol=0)


@pytest.mark.parametrize(
    ("other", "column", "keys", "y", "message"),
    [
        (ConjugateMultinomial(), "ad", ["a", "b"], [0, 1], "Cannot merge a"),
        (ConjugateBernoulli(n0=3), "ad", ["a", "b"], [0, 1], "differ in n0"),
        (ConjugateBernoulli(n0="ml"), "ad", ["a", "b"], [0, 1], "differ in n0"),
        (ConjugateBernoulli(prior_mean=0.1), "ad", ["a", "b"], [0, 1], "differ in prior_mean"),
        (ConjugateBernoulli(), "site", ["a", "b"], [0, 1], "different columns"),
        (ConjugateBernoulli(), "ad", ["a", "b"], ["n", "y"], "differ in classes"),
        (keyed(ConjugateBernoulli), "ad", [1, 2], [0, 1], "no key could match"),
    ],
)
def test_models_that_do_not_match_are_refused(other, column, keys, y, message):
    model = ConjugateBernoulli().fit(pd.DataFrame({"ad": ["a", "b"]}), [0, 1])
    with pytest.raises(ValueError, match=message):
        model.merge(other.fit(pd.DataFrame({column: keys}), y))


@pytest.mark.parametrize("case", CASES)
def test_decay_equals_weights(case):
    case, data = CASES[case], messy_table(3)
    X, y = data[case.features(["ad"])], data[case.y]
    weight = np.where(np.arange(300) < 200, 0.3, 1.0)
    is_classifier = hasattr(case.estimator, "predict_proba")
    # A regressor's relative weights are precisions, so there only the formula agrees.
    model = case.model(["ad"], n0="auto" if is_classifier else 3)
    weighted = clone(model).fit(X, y, weight)
    model.fit(X[:200], y[:200]).decay(0.3).partial_fit(X[200:], y[200:])
    assert_allclose(predictions(model, X), predictions(weighted, X), rtol=1e-8)
    if is_classifier:
        assert_same_model(model, weighted, X)


def test_decay_never_erodes_a_given_prior():
    model = keyed(ConjugateBernoulli, n0=1, prior_mean=0.5).fit([["a"]] * 4, [1] * 4).decay(0.5)
    assert (model.n0_, model.prior_mean_) == (1, 0.5)
    assert model.predict_proba([["a"]])[0, 1] == pytest.approx(5 / 6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_keys_that_decay_past_underflow_are_forgotten(case):
    case, data = CASES[case], messy_table(4)
    X, y = data[case.features(["ad"])], data[case.y]
    model = case.model(["ad"]).partial_fit(X.assign(ad="old"), y)
    for _ in range(12):
        model.decay(1e-30).partial_fit(X, y)
        assert np.isfinite(model.score(X, y))
    assert_same_model(model, case.model(["ad"]).fit(X, y), X)


@pytest.mark.parametrize("factor", [0, -1, 1.5, np.nan, "half", True, 1e-200])
def test_bad_decay_factors_change_nothing(factor):
    model = keyed(ConjugateBernoulli, n0=1, prior_mean=0.5).fit([["a"]] * 2, [1, 1])
    with pytest.raises(ValueError, match="factor"):
        model.decay(factor)
    assert model.predict_proba([["a"]])[0, 1] == pytest.approx(5 / 6)


@pytest.mark.parametrize("dtype", [int, str])
def test_memory_follows_the_keys(dtype):
    rng, model = np.random.default_rng(0), keyed(ConjugateGaussian)
    X = pd.DataFrame({"ad": rng.integers(500, size=5000).astype(dtype)})

    def held_after(n_batches):
        for _ in range(n_batches):
            model.partial_fit(X.copy(), rng.normal(size=5000))
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    tracemalloc.start()
    try:
        early, late = held_after(10), held_after(60)
    finally:
        tracemalloc.stop()
    assert late - early < 60 * 5000  # under one byte a row
