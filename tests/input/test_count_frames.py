"""Count frames: sorted classes, columns that could be misread, and successes and trials by name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer

import sklearn_bayesreg as sb
from sklearn_bayesreg import binomial_counts

each_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])

X = pd.DataFrame({"ad": ["a", "b", "c"]})
VOTES = {"yes": [7, 0, 0], "no": [0, 7, 0], "blank": [0, 0, 7]}
ADS = {"views": [10, 40], "ad": ["a", "b"], "clicks": [3, 0]}


@each_frame
def test_classes_are_sorted(frame):
    right = 0.1 + 0.7 * np.eye(3)[::-1]
    settings = {"n0": 3, "prior_mean": [1 / 3] * 3, "categorical_features": "all"}
    for method in "fit", "partial_fit":
        model = getattr(sb.ConjugateMultinomial(**settings), method)(X, frame(VOTES))
        encoder = getattr(sb.ConjugateEncoder(**settings), method)(X, frame(VOTES))
        assert model.classes_.tolist() == encoder.classes_.tolist() == ["blank", "no", "yes"]
        assert_allclose(model.predict_proba(X), right)
        assert_allclose(encoder.transform(X), right)
        assert get_scorer("roc_auc_ovr")(model, X, list(VOTES)) == 1


def test_models_of_columns_in_different_orders_merge():
    votes = pd.DataFrame(VOTES)
    first, second = (
        sb.ConjugateMultinomial(6, prior_mean=[1 / 3] * 3).fit(X, y)
        for y in (votes, votes.iloc[:, ::-1])
    )
    assert_allclose(first.merge(second).predict_proba(X), 0.1 + 0.7 * np.eye(3)[::-1])


@each_frame
@pytest.mark.parametrize(
    "estimator", [sb.ConjugateBernoulli, sb.ConjugateMultinomial, sb.ConjugateEncoder]
)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"clicks": [2, 0, 5], "views": [9, 9, 5]}, r"binomial_counts\('clicks', trials='views'\)"),
        ({"miss": [1, 9, 1], "hit": [9, 1, 1]}, "not in sorted order.*binomial_counts"),
    ],
)
def test_two_columns_that_could_be_misread_are_refused(frame, estimator, columns, message):
    model = estimator(categorical_features="all")
    for method in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match=message):
            method(X, frame(columns))
    assert not hasattr(model, "n_features_in_")


def test_a_later_batch_may_have_more_successes_in_every_row():
    model = sb.ConjugateBernoulli(2, prior_mean=0.5, categorical_features="all")
    model.partial_fit(X[:1], pd.DataFrame({"no": [2], "yes": [1]}))
    model.partial_fit(X[:1], pd.DataFrame({"yes": [5], "no": [0]}))
    assert_allclose(model.predict_proba(X[:1]), [[0.3, 0.7]])


def test_a_saved_model_with_unsorted_classes_still_reads_frames_by_name(tmp_path):
    model = sb.ConjugateBernoulli(2, prior_mean=0.5, categorical_features="all")
    model.fit(X[:1], binomial_counts([1], 3))
    model._model = replace(model._model, classes=np.array(["miss", "hit"], dtype=object))
    sb.save(model, tmp_path / "model.zip")
    model = sb.load(tmp_path / "model.zip")
    for order in ["miss", "hit"], ["hit", "miss"]:
        counts = pd.DataFrame({"miss": [0], "hit": [5]})[order]
        assert model.score(X[:1], counts) == pytest.approx(np.log(0.4))
    model.partial_fit(X[:1], counts, classes=["hit", "miss"])
    assert model.classes_.tolist() == ["miss", "hit"]
    assert_allclose(model.predict_proba(X[:1]), [[0.3, 0.7]])


@each_frame
def test_binomial_counts_of_names(frame):
    ads, keys, y = frame(ADS), frame({"ad": ADS["ad"]}), binomial_counts("clicks", trials="views")
    model = sb.ConjugateBernoulli(10, prior_mean=0.1, categorical_features="all").fit(ads, y)
    assert_allclose(model.predict_proba(keys)[:, 1], [0.2, 0.02])
    right = (3 * np.log(0.2) + 7 * np.log(0.8) + 40 * np.log(0.98)) / 50
    assert model.score(ads, y) == pytest.approx(right)
    assert model.expected_loss(ads, y) == pytest.approx(-right)
    model.partial_fit(frame(ADS | {"weight": [2, 1]}), y, sample_weight="weight")
    assert_allclose(model.predict_proba(keys)[:, 1], [10 / 40, 1 / 90])
    model.fit(frame({"ad": ["a", "b"], "clicks": [3, 0]}), binomial_counts("clicks", 10))
    assert_allclose(model.predict_proba(keys)[:, 1], [0.2, 0.05])


def test_misuse_of_names():
    ads, y = pd.DataFrame(ADS), binomial_counts("clicks", "views")
    for call, message in [
        (lambda: binomial_counts("clicks", [10, 40]), "cannot mix"),
        (lambda: binomial_counts([3, 0], "views"), "cannot mix"),
        (lambda: binomial_counts("clicks", -1), "trials contains a negative"),
        (lambda: sb.ConjugateBernoulli().fit(ads, binomial_counts("clicks", "n")), "column 'n'"),
        (
            lambda: sb.ConjugateBernoulli().fit(ads, binomial_counts("views", "clicks")),
            r"successes \('views'\) exceed trials \('clicks'\), first at row 0: 10 of 3",
        ),
        (lambda: sb.ConjugateBernoulli().fit(np.eye(2), y), "only if X is a data frame"),
        (lambda: sb.ConjugateEncoder().fit(ads, y), "needs their values"),
        (lambda: sb.ConjugateNB().fit(ads, "clicks"), "needs their values"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
