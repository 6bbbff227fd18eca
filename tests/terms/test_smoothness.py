"""How closely curves and surfaces follow the data, against a known truth."""

import numpy as np
import pandas as pd

from sklearn_bayesreg import ConjugateGaussian
from sklearn_bayesreg.terms import Curve, Interaction


def fit(term, X, truth, rng):
    return ConjugateGaussian(terms=[term], search=False).fit(X, rng.normal(truth))


def curve_df(truth):
    found = []
    for rng in map(np.random.default_rng, range(8)):
        x = rng.random((500, 1))
        found.append(fit(Curve(0), x, truth(x[:, 0]), rng).term_summary()["df"][-1])
    return np.mean(found)


def test_a_curve_through_a_straight_line_spends_few_degrees_of_freedom():
    assert curve_df(lambda x: x) < 4


def test_a_strong_broad_shape_does_not_free_the_narrow_ones():
    assert curve_df(lambda x: 3 * np.sin(5 * x)) < 9


def test_a_surface_and_a_curve_for_each_level_can_bend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(-1, 1, 3000), "b": rng.uniform(-1, 1, 3000)})
    truth = 2 * np.cos(3 * X.a) * np.sin(3 * X.b)
    assert np.std(fit(Interaction("a", "b"), X, truth, rng).predict(X) - truth) < 0.2
    X["b"], truth = (X.b > 0).astype(str), np.sign(X.b) * np.abs(2 * X.a)
    assert np.std(fit(Interaction("a", "b"), X, truth, rng).predict(X) - truth) < 0.1
