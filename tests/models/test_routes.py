"""A constant that only chooses how a number is computed gives the same number on either side."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulation import bounds_of, curved, estimator, simulate

from sklearn_bayesreg import ConjugateNB
from sklearn_bayesreg.terms import Curve, Interaction, RandomSlope


def curve():
    sample = curved("poisson", 600)
    model = estimator("poisson", n0=5, terms=[Curve("age")]).fit(sample.X, sample.y)
    return np.r_[model.predict(sample.X), model.log_likelihood_]


def levels_with_a_joint_term():
    sample = curved("bernoulli", 600)
    terms = [RandomSlope("price", by="shop"), Interaction("age", "shop")]
    table = estimator("bernoulli", n0=5, terms=terms).fit(sample.X, sample.y).summary("shop")
    return table["estimate"], table["lower"]


def scattered_ids():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2**62, size=900)[rng.integers(900, size=(3000, 1))], rng.normal(size=3000)
    return (
        estimator("gaussian", n0=1, categorical_features="all").fit(X[:2000], y[:2000]).predict(X)
    )


def stream():
    sample, model = simulate("poisson", 400, [90]), estimator("poisson", categorical_features="all")
    for rows in np.split(np.arange(400), 20):
        model.partial_fit(sample.X.iloc[rows], sample.y[rows])
    return bounds_of(model, sample.X)


def naive_bayes(family, convert=np.asarray):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=300)
    X = convert(rng.poisson(rng.gamma(2, size=(5, 8))[y]).astype(float))
    return ConjugateNB(family, n0=2).fit(X, y, rng.random(300)).predict_proba(X)


def text_of_numbers():
    """Mostly numbers, with words in the middle both by row and in sorted order."""
    x = np.random.default_rng(0).uniform(1, 9, 600)
    text = np.where(np.abs(np.arange(600) - 300) < 60, "5.0 or so", x.round(3).astype(str))
    X = pd.DataFrame({"size": text})
    return estimator("gaussian").fit(X, np.random.default_rng(1).normal(x)).predict(X)


ROUTES = [
    ("_input.integers.IN_CACHE", 37, scattered_ids),
    ("_input.numbers._SAMPLE", 10**9, text_of_numbers),
    ("_input.row_sums.IN_CACHE", 37, curve),
    ("_input.stream._BACKLOG", 0, stream),
    ("_input.stream._BACKLOG", 10**9, stream),
    ("_models.model.IN_CACHE", 37, curve),
    ("_models.model._FEW_ROWS", 10**9, curve),
    ("_naive_bayes.totals._ENTRIES_IN_CACHE", 1, lambda: naive_bayes("poisson", sparse.csr_array)),
    ("_naive_bayes.totals._FEW_CLASSES", 0, lambda: naive_bayes("gaussian")),
    ("_naive_bayes.values.IN_CACHE", 1, lambda: naive_bayes("gaussian")),
    ("_naive_bayes.values.IN_CACHE", 1, lambda: naive_bayes("multinomial")),
    ("_reports.standardise.IN_CACHE", 37, levels_with_a_joint_term),
]


@pytest.mark.parametrize(("constant", "value", "job"), ROUTES, ids=[own[0] for own in ROUTES])
def test_both_routes_agree(constant, value, job, monkeypatch):
    expected, (module, name) = job(), constant.rsplit(".", 1)
    monkeypatch.setattr(import_module(f"sklearn_bayesreg.{module}"), name, value)
    assert_allclose(job(), expected, rtol=1e-7)
