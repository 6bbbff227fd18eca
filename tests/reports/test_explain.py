"""Terms' contributions, and the classifiers' η."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from trials import FAMILIES, estimator, observational, predicted

from sklearn_bayesreg import binomial_counts
from sklearn_bayesreg.terms import Curve, Fixed, Interaction, Key, LevelSize, RandomSlope

pytestmark = pytest.mark.filterwarnings("error")
MEANS = {"gaussian": np.asarray, "bernoulli": expit, "multinomial": lambda e: softmax(e, 1)[:, -1]}
EVERY_KIND = [Curve("age"), Interaction("age", "arm"), RandomSlope("dose", by="site"), Fixed("arm")]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("columns", "terms"),
    [(["site"], []), (["site"], [LevelSize("site")]), (["site", "arm", "age", "dose"], EVERY_KIND)],
    ids=["one key", "trend", "every kind"],
)
def test_contributions_sum_to_the_link_of_the_prediction(family, columns, terms):
    X, y = observational(family, 300)
    model = estimator(family, n0=5, terms=terms).fit(X[columns], y)
    X.loc[0, ["site", "age"]] = "new", np.nan
    parts = model.explain(X[columns])
    assert list(parts) == ["intercept", *(term.name for term in model.terms_)]
    assert not np.any(parts[Key("site")][0])
    eta = sum(parts.values())
    assert_allclose(MEANS.get(family, np.exp)(eta), predicted(model, X[columns]))
    assert_allclose(sum(model.explain(X[columns], by="column").values()), eta, atol=1e-12)
    if hasattr(model, "classes_"):
        assert_allclose(model.decision_function(X[columns]), eta, atol=1e-12)


def test_contributions_are_those_of_least_squares():
    X, y = observational("gaussian", 60)
    X = X[["arm", "age"]].rename(columns={"arm": "intercept"})
    treated = X.intercept == "treated"
    _, gap, slope = np.linalg.lstsq(np.c_[np.ones(60), treated, X.age], y, rcond=None)[0]
    parts = estimator("gaussian", n0=0).fit(X, y).explain(X)
    assert_allclose(parts["slopes"], slope * (X.age - X.age.mean()))
    assert_allclose(parts[Key("intercept")] - parts[Key("intercept")][~treated][0], gap * treated)
    assert not np.ptp(parts["intercept"])


def test_a_columns_contribution_is_all_that_changes_with_it():
    X, y = observational("gaussian", 200)
    terms = [Curve("dose"), Interaction("age", "arm"), RandomSlope("age", by="arm")]
    model = estimator("gaussian", n0=5, terms=terms).fit(X, y)
    parts, changed = model.explain(X, by="column"), X.assign(dose=1.0)
    assert list(parts) == ["intercept", "site", "arm", "age", "dose", ("age", "arm")]
    moved = parts["dose"] - model.explain(changed, by="column")["dose"]
    assert_allclose(moved, model.predict(X) - model.predict(changed), atol=1e-12)
    with pytest.raises(ValueError, match="by must"):
        model.explain(X, by="row")


def test_a_trend_in_size_is_the_link_of_each_levels_prior_mean():
    trials = np.array([10, 100, 1000, 10_000])
    X = pd.DataFrame({"player": list("abcd")})
    model = estimator("bernoulli", n0=1e12, terms=[LevelSize("player")], dispersion=1)
    parts = model.fit(X, binomial_counts([1, 15, 220, 3000], trials)).explain(X)
    assert_allclose(parts["player"], 0, atol=1e-6)
    assert_allclose(np.diff(parts[LevelSize("player")], 2), 0, atol=1e-9)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
@pytest.mark.parametrize("n0", [0, 2])
def test_two_classes_give_log_odds_that_agree_with_predict(family, n0):
    X, y = [["a"], ["a"], ["b"], ["c"]], ["no", "yes", "yes", "no"]
    model = estimator(family, n0=n0).fit(X, y)
    odds = model.decision_function(X)
    assert np.isfinite(odds).all()
    assert_allclose(expit(odds), model.predict_proba(X)[:, 1], atol=1e-12)
    assert_array_equal(model.classes_[(odds > 0) * 1], model.predict(X))
