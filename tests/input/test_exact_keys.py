"""Keys with more digits than a float: decimals and UUIDs."""

from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import (
    DECIMALS,
    beside,
    each_estimator,
    means,
    objects,
    pandas_arrow,
    with_even_prior,
)
from numpy.testing import assert_allclose

from sklearn_bayesreg import ConjugateBernoulli, ConjugateEncoder, ConjugateNB, load, save

pytestmark = pytest.mark.filterwarnings("error", "ignore:X (has|does not have valid) feature names")

Y = [1, 1, 0, 0]
CLOSE = [Decimal(f"0.1000000000000000000{digit}") for digit in range(3)]
HUGE = [Decimal(f"12345678901234567890.{digit}") for digit in (1, 2, 3)]
UUIDS = [UUID(int=number) for number in (1, 2, 3)]
DECIMAL_COLUMNS = [
    objects,
    pl.Series,
    pa.array,
    lambda keys: pa.array(keys, pa.decimal256(60, 30)),
    lambda keys: pandas_arrow(pa.array(keys)),
    lambda keys: pd.Series(keys, dtype="category"),
]


def uuids(keys):
    return pa.array([key.bytes for key in keys], pa.uuid())


SPELLINGS = [
    *((keys, make) for keys in (CLOSE, HUGE) for make in DECIMAL_COLUMNS),
    *((UUIDS, make) for make in (objects, uuids, lambda keys: pandas_arrow(uuids(keys)))),
    *(
        ([Decimal("0.10"), Decimal(2), Decimal("0.3")], lambda keys, w=width: pa.array(keys, w))
        for width in DECIMALS
    ),
]


def keyed(estimator=ConjugateBernoulli):
    return with_even_prior(estimator, categorical_features="all")


@each_estimator
@pytest.mark.parametrize(("keys", "make"), SPELLINGS)
def test_keys_stay_distinct(estimator, keys, make, tmp_path):
    a, b, _ = keys
    fitted = keyed(estimator).fit(beside(make([a, a, b, b])), Y)
    streamed = keyed(estimator).partial_fit(beside(make([a, b])), [1, 0])
    streamed.partial_fit(beside(make([b, a])), [0, 1])
    save(streamed, tmp_path / "model.zip")
    for model in fitted, streamed, load(tmp_path / "model.zip"):
        for X in beside(make(keys)), beside(objects(keys)):
            assert_allclose(means(model, X), [5 / 6, 1 / 6, 1 / 2])


@pytest.mark.parametrize("keys", [CLOSE, HUGE, UUIDS])
def test_the_encoder_and_naive_bayes_keep_them_too(keys):
    X = beside(objects([keys[1], keys[1], keys[0], keys[0]]))
    encoder = ConjugateEncoder(n0=1, prior_mean=0.5).fit(X, Y)
    assert encoder.categories_[0].tolist() == keys[:2]
    assert_allclose(encoder.transform(beside(objects(keys)))[:, 0], [1 / 6, 5 / 6, 1 / 2])
    assert ConjugateNB("categorical").fit(X, Y).categories_[0].tolist() == keys[:2]


@pytest.mark.parametrize("wrap", [lambda key: key, lambda key: ("a", key)], ids=["bare", "tuple"])
def test_decimals_find_the_floats_that_the_first_release_made_of_them(wrap):
    def column(keys):
        return beside(objects([wrap(key) for key in keys]))

    a, b = Decimal("0.1"), Decimal(1) / 3
    model = keyed().fit(column([float(a), float(a), float(b), float(b)]), Y)
    assert_allclose(means(model, column([a, b, Decimal("0.2")])), [5 / 6, 1 / 6, 1 / 2])
    model.partial_fit(column([a, b]), [1, 0])
    assert_allclose(means(model, column([a, b, float(b)])), [7 / 8, 1 / 8, 1 / 8])


def test_floats_find_decimals_unless_they_could_be_several():
    a, b = Decimal("0.1"), Decimal(1) / 3
    assert_allclose(means(keyed().fit([[a], [a], [b], [b]], Y), [[0.1], [1 / 3]]), [5 / 6, 1 / 6])
    assert_allclose(means(keyed().fit([[a], [0.1], [b], [b]], Y), [[a], [0.1]]), 5 / 6)
    with pytest.raises(ValueError, match="Keep such keys as decimals"):
        keyed().fit([[key] for key in CLOSE], [0, 1, 1]).predict([[0.1]])


def test_a_decimal_is_not_the_integer_that_it_rounds_to():
    model = keyed().fit([[1], [1], [0.5], [0.5]], Y)
    assert_allclose(means(model, [[Decimal("1.00000000000000000001")], [Decimal(1)]]), [0.5, 5 / 6])
