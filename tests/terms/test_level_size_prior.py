"""A trend in level size beside a prior mean."""

import numpy as np
import pytest

from sklearn_bayesreg import ConjugateGaussian
from sklearn_bayesreg.terms import LevelSize

SIZES = np.arange(1, 13)
X = np.repeat(list("abcdefghijkl"), SIZES)[:, None]
Y = np.log(np.repeat(SIZES, SIZES)) + np.random.default_rng(0).normal(size=len(X))


def test_a_given_prior_mean_is_what_an_unseen_level_gets():
    model = ConjugateGaussian(2, prior_mean=50, terms=[LevelSize(0)]).fit(X, Y)
    assert model.prior_mean_ == 50
    assert model.predict([["new"]]) == pytest.approx(50)


def test_a_learned_trend_is_found_again_from_the_regularizer():
    model, rows = ConjugateGaussian(terms=[LevelSize(0)]).fit(X, Y), [*X, ["new"]]
    again = ConjugateGaussian().fit(X, Y, regularizer=model.regularizer_)
    np.testing.assert_allclose(again.predict(rows), model.predict(rows), rtol=1e-9)
