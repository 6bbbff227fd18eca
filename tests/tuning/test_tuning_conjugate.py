"""TuneRegSearchCV on this package's estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
    TuneRegSearchCV,
    binomial_counts,
)

rng = np.random.default_rng(0)
school, teacher = rng.integers(20, size=(2, 400))
X = pd.DataFrame({"school": school.astype(str), "teacher": teacher.astype(str)})
X["hours"] = rng.uniform(1, 3, 400)
EFFECT = rng.normal(0, 0.8, 20)[school] + rng.normal(0, 0.4, 20)[teacher] + 0.3 * (X.hours - 2)
Y = (EFFECT + rng.normal(size=400)).to_numpy()
TRIALS = rng.integers(1, 9, 400)
HITS = rng.binomial(TRIALS, expit(EFFECT))
SPLIT = [(np.arange(200), np.arange(200, 400))]
WIDE = (1e-2, 1e3)


def tune(model, bounds, X=X, y=Y, n_iter=6, **params):
    search = TuneRegSearchCV(model, bounds, n_iter=n_iter, cv=SPLIT, random_state=0)
    return search.fit(X, y, **params)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [ConjugatePoisson(), ConjugateMultinomial()])
def test_scikit_learn_checks(model):
    check_estimator(TuneRegSearchCV(model, {"n0": (1e-3, 1)}, n_iter=1, cv=2))


@pytest.mark.parametrize("terms", [None, ["school"], ["slopes", "teacher", "school"]])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ConjugateGaussian(), Y),
        (ConjugatePoisson(), HITS),
        (ConjugateBernoulli(), np.where(Y > 0, "pass", "fail")),
        (ConjugateBernoulli(), binomial_counts(HITS, TRIALS)),
        (ConjugateMultinomial(), np.digitize(Y, [-0.5, 0.5])),
        (ConjugateMultinomial(), pd.DataFrame({"c": HITS, "a": TRIALS - HITS, "b": TRIALS % 2})),
    ],
)
def test_knows_what_each_model_minimises(model, y, terms):
    # At a minimum of loss + n0 @ penalties, d loss = −n0 @ d penalties.
    model = clone(model).set_params(n0={"teacher": 2.0, "slopes": 7.0})
    narrow = (4.95, 5.05)
    bounds = {"n0": dict.fromkeys(terms, narrow) if terms else narrow}
    results = tune(model, bounds, y=y, n_iter=3, sample_weight=TRIALS % 3).cv_results_
    change = 5 * np.diff(np.sum(results["mean_penalties"], axis=1))
    assert_allclose(np.diff(results["mean_training_loss"]), -change, rtol=0.03)


def test_recovers_the_strength_of_a_beta_prior():
    rng = np.random.default_rng(0)
    bias = rng.beta(2, 6, 5000)
    coins = np.tile(np.arange(5000), 2)[:, None]
    flips = np.repeat([10, 1000], 5000)
    y = binomial_counts(rng.binomial(flips, np.tile(bias, 2)), flips)
    model = ConjugateBernoulli(prior_mean=0.25, categorical_features="all")
    split = [np.split(np.arange(10_000), 2)]
    search = TuneRegSearchCV(model, {"n0": WIDE}, n_iter=5, cv=split, random_state=0)
    assert search.fit(coins, y).best_params_["n0"] == pytest.approx(2 + 6, rel=0.05)


def test_finds_the_optimum_of_three_terms():
    terms = ["school", "teacher", "slopes"]
    search = tune(ConjugateGaussian(), {"n0": dict.fromkeys(terms, WIDE)}, n_iter="auto")

    def loss(log_n0):
        model = ConjugateGaussian(n0=dict(zip(terms, np.exp(log_n0), strict=True)))
        return -model.fit(X[:200], Y[:200]).score(X[200:], Y[200:])

    best = minimize(loss, np.zeros(3), bounds=[np.log(WIDE)] * 3, options={"eps": 1e-4})
    assert -search.best_score_ == pytest.approx(best.fun, abs=5e-4)


def test_every_way_to_name_a_term():
    model = ConjugateGaussian(n0={"slopes": 1.0})
    expected = tune(model, {"n0": {"school": WIDE, "teacher": WIDE}})
    assert expected.best_estimator_.n0_ == expected.best_params_["n0"]
    assert expected.best_params_["n0"]["slopes"] == 1
    assert model.n0 == {"slopes": 1.0}

    pipeline = make_pipeline(FunctionTransformer(), model)
    by_position = ConjugateGaussian(n0={"slopes": 1.0}, categorical_features=[0, 1])
    for estimator, bounds, data in [
        (model, {"n0__school": WIDE, "n0__teacher": WIDE}, pl.from_pandas(X)),
        (by_position, {"n0__0": WIDE, "n0": {1: WIDE}}, X.to_numpy(float)),
        (pipeline, {f"conjugategaussian__n0__{term}": WIDE for term in X.columns[:2]}, X),
        (pipeline, {"conjugategaussian__n0": {"school": WIDE, "teacher": WIDE}}, X),
    ]:
        search = tune(estimator, bounds, data)
        assert search.best_score_ == pytest.approx(expected.best_score_)
        again = clone(estimator).set_params(**search.best_params_)
        assert cross_val_score(again, data, Y, cv=SPLIT) == pytest.approx(search.best_score_)


def test_joint_key_with_exposure_and_a_learned_term():
    joint = ("school", "teacher")
    model = ConjugatePoisson(categorical_features=["school", joint], exposure="hours")
    search = tune(model, {"n0": {joint: WIDE}}, X, HITS, n_iter=10)
    assert list(search.best_params_["n0"]) == [joint]
    assert set(search.best_estimator_.n0_) == {"school", joint}
    grid = [clone(model).set_params(n0={joint: n0}) for n0 in np.geomspace(*WIDE, 11)]
    best = max(cross_val_score(candidate, X, HITS, cv=SPLIT)[0] for candidate in grid)
    assert search.best_score_ >= best - 1e-6


@pytest.mark.parametrize(
    ("model", "bounds", "message"),
    [
        (ConjugateGaussian(), {"prior_mean": (1, 2)}, "can tune n0 there"),
        (ConjugateGaussian(), {"n0__shcool": WIDE}, "shcool"),
        (ConjugateGaussian(), {"n0": WIDE, "n0__school": WIDE}, "more than once"),
        (ConjugateGaussian(), {"n0__school": WIDE, "n0": {"school": WIDE}}, "more than once"),
        (ConjugateGaussian(n0=3), {"n0__school": WIDE}, "n0=3 cannot apply to"),
        (ConjugateGaussian(n0="ml"), {"n0__school": WIDE}, "n0='ml' cannot apply to"),
    ],
)
def test_bad_terms(model, bounds, message):
    with pytest.raises(ValueError, match=message):
        tune(model, bounds, n_iter=1)
