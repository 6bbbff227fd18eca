"""Each side of the thresholds by which input is read."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_bayesreg import ConjugateGaussian, ConjugateNB, ConjugatePoisson
from sklearn_bayesreg._input.scaling import Scaling


@pytest.mark.parametrize(("model", "limit"), [(ConjugateGaussian(), 1e150), (ConjugateNB(), 1e140)])
def test_huge_numbers_work_up_to_the_limit_and_are_refused_past_it(model, limit):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 1))
    y = (X[:, 0] + rng.normal(size=1000) > 0).astype(int)
    assert_allclose(model.fit(X * limit, y).predict(X * limit), model.fit(X, y).predict(X), 1e-6)
    with pytest.raises(ValueError, match="too large"):
        model.fit(X * limit * 10, y)


@pytest.mark.parametrize(("n_far", "span"), [(3, 1.0), (30, 1000.0)])
def test_a_few_far_values_are_outliers_but_many_are_the_range(n_far, span):
    X, ones = np.r_[np.linspace(0, 1, 1000), [1000.0] * n_far][:, None], np.ones(1000 + n_far)
    assert_allclose(Scaling.learn(X, ones, ones).inverse_range, 1 / span)


def test_rounded_rates_are_not_read_as_a_huge_number_of_tiny_events():
    rng, area = np.random.default_rng(0), np.arange(600) % 60
    X, years = area.astype(str)[:, None], rng.integers(3, 30, 600)
    rate = rng.poisson(rng.gamma(8, 1 / 8, 60)[area] * years) / years
    exact, rounded = (ConjugatePoisson().fit(X, y, years) for y in (rate, rate.round(2)))
    assert rounded.n0_ == pytest.approx(exact.n0_, rel=0.1)
    assert_allclose(rounded.predict_interval(X), exact.predict_interval(X), rtol=0.02)


def test_an_engine_checks_hundreds_of_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4, 600))).add_prefix("x")
    frame.loc[2, "x599"] = np.inf
    with pytest.raises(ValueError, match=r"x599.*infinity"):
        ConjugateGaussian(n0=1).fit(duckdb.from_df(frame), "x0")
