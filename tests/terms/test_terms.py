"""Named terms, gaps and dates."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulation import FAMILIES, bounds_of, curved, estimator, simulate
from sklearn.base import clone

from sklearn_bayesreg import ConjugateGaussian
from sklearn_bayesreg.terms import Curve, Interaction, Key

every_family = pytest.mark.parametrize("family", FAMILIES)


def test_terms_clone_pickle_and_compare():
    terms = [Key("a", "b"), Curve("x"), Interaction("x", 2)]
    assert clone(ConjugateGaussian(terms=terms)).terms == pickle.loads(pickle.dumps(terms)) == terms
    assert Curve("x") != Key("x")


def test_a_curve_recovers_a_known_function():
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(0, 6, (3000, 1)), np.linspace(0.2, 5.8, 30)[:, None]
    model = ConjugateGaussian(terms=[Curve(0)], search=False).fit(
        x, rng.normal(np.sin(x[:, 0]), 0.3)
    )
    # Some 25 df over 3000 rows leave a standard error of 0.3 × √(25 / 3000) = 0.027.
    assert np.std(model.predict(grid) - np.sin(grid[:, 0])) < 0.03


def test_an_interaction_gives_each_level_its_own_line():
    rng = np.random.default_rng(0)
    level, x = rng.integers(3, size=3000), rng.uniform(-1, 1, 3000)
    X, truth = pd.DataFrame({"kind": level.astype(str), "x": x}), (level - 1) * x
    model = ConjugateGaussian(terms=[Interaction("kind", "x")], search=False)
    assert_allclose(model.fit(X, rng.normal(truth, 0.2)).predict(X), truth, atol=0.06)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (Curve("absent"), "absent"),
        (Curve("shop"), "needs numbers or dates"),
        (Interaction("age", 17), "17"),
        ("age", "list of terms"),
    ],
)
def test_unsuitable_terms_are_refused(term, message):
    sample, model = curved("gaussian", 100), ConjugateGaussian(terms=[term])
    with pytest.raises(ValueError, match=message):
        model.fit(sample.X, sample.y)
    assert not hasattr(model, "n_features_in_")


def test_a_gap_has_its_own_effect_in_every_spelling():
    rng = np.random.default_rng(0)
    x, gap = rng.normal(size=1000), rng.random(1000) < 0.2
    y, X = rng.normal(np.where(gap, 3, x), 0.3), pd.DataFrame({"x": np.where(gap, np.nan, x)})
    expected = ConjugateGaussian().fit(X, y).predict(X)
    assert_allclose(expected[gap], 3, atol=0.08)
    for other in X.to_numpy(), X.astype("Float64"), pl.DataFrame({"x": X.x.values}).fill_nan(None):
        assert_allclose(ConjugateGaussian().fit(other, y).predict(other), expected)


def test_a_first_gap_gets_the_average_and_a_wider_interval():
    sample = simulate("gaussian", 500, n_numeric=1, seed=3)
    model = ConjugateGaussian().fit(sample.X, sample.y + sample.X.x0)
    rows = pd.DataFrame({"x0": [np.nan, sample.X.x0.mean()]})
    assert_allclose(*model.predict(rows), atol=1e-6)
    gap, known = np.ptp(bounds_of(model, rows), axis=-1)
    assert gap > 2 * known


def test_dates_are_numbers():
    rng = np.random.default_rng(0)
    days = rng.integers(700, size=1500)
    y = rng.normal(np.sin(days / 100))
    dates = pd.DataFrame({"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    fits = [ConjugateGaussian().fit(X, y).predict(X) for X in (dates, days[:, None])]
    assert_allclose(*fits, atol=1e-5)


def test_a_few_rows_get_the_answers_that_they_get_among_many():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300)})
    X["k"] = rng.choice(list("pqr"), 300)
    terms = [Curve("a"), Interaction("a", "b"), Interaction("b", "k")]
    model = estimator("gaussian", terms=terms).fit(X, X.a**2 + X.a * X.b + rng.normal(size=300))
    X.loc[0, "a"], X.loc[1, "k"], X.loc[2, "a"] = np.nan, "new", 50.0
    assert_allclose(model.predict(X[:5]), model.predict(X)[:5])
    assert_allclose(model.predict_interval(X[:5]), model.predict_interval(X)[:5])
