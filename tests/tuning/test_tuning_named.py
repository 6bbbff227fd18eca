"""A search whose y and weights name columns equals one that is given their values."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from simulation import messy_table
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_bayesreg as sb

DATA = messy_table(0, 90).assign(tries=lambda data: data["hits"] + data["misses"])


def search(estimator, parameter="n0", **settings):
    bounds = {parameter: (0.1, 100)}
    return sb.TuneRegSearchCV(estimator, bounds, n_iter=4, cv=3, random_state=0, **settings)


def assert_same_search(found, expected):
    assert list(found.feature_names_in_) == list(expected.feature_names_in_)
    for column in "mean_test_score", "mean_training_loss":
        assert_allclose(found.cv_results_[column], expected.cv_results_[column])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("estimator", "named", "columns", "y", "scoring"),
    [
        (sb.ConjugateGaussian, "amount", ["amount"], DATA["amount"], None),
        (sb.ConjugateBernoulli, "clicked", ["clicked"], DATA["clicked"], "neg_brier_score"),
        (sb.ConjugateMultinomial, *[["walks", "hits", "misses"]] * 2, None, None),
        (
            sb.ConjugateBernoulli,
            sb.binomial_counts("hits", "tries"),
            ["hits", "tries"],
            sb.binomial_counts(DATA["hits"], DATA["tries"]),
            None,
        ),
    ],
)
def test_named_y_and_weight(frame, estimator, named, columns, y, scoring):
    X, y, weight = DATA[["ad"]], DATA[columns] if y is None else y, DATA["weight"]
    table = frame(DATA[["weight", "ad", *columns]])
    expected = search(estimator(), scoring=scoring).fit(X, y, sample_weight=weight)
    found = search(estimator(), scoring=scoring).fit(table, named, sample_weight="weight")
    assert_same_search(found, expected)
    right = expected.score(X, y, sample_weight=weight)
    assert found.score(table, named, sample_weight="weight") == pytest.approx(right)


def test_a_pipeline_of_other_estimators():
    def fit(X, y, weight):
        pipeline = make_pipeline(StandardScaler(), Ridge())
        return search(pipeline, "ridge__alpha").fit(X, y, ridge__sample_weight=weight)

    found = fit(DATA[["price", "amount", "weight"]], "amount", "weight")
    assert_same_search(found, fit(DATA[["price"]], DATA["amount"], DATA["weight"]))


def test_a_routed_alias():
    X, y = DATA[["ad"]], DATA["amount"]
    expected = search(sb.ConjugateGaussian()).fit(X, y, sample_weight=DATA["weight"])
    with sklearn.config_context(enable_metadata_routing=True):
        model = sb.ConjugateGaussian().set_fit_request(sample_weight="w")
        found = search(model.set_score_request(sample_weight="w"))
        found.fit(DATA[["ad", "weight"]], y, w="weight")
    assert_same_search(found, expected)


def test_a_name_that_is_no_column():
    with pytest.raises(ValueError, match="sample_weight names the column 'w'"):
        search(sb.ConjugateGaussian()).fit(DATA[["ad", "amount"]], "amount", sample_weight="w")
